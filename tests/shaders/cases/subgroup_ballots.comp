#version 450
#extension GL_KHR_shader_subgroup_ballot : require
#define BLOCK local_size_x = 4
#include "common.glsl"

void main() {
    for (int k = 0; k < 4; k++) {
        uvec4 mask = subgroupBallot(I(k) > 0 || L == 2);
        put(ivec4(mask)); put(subgroupBallotBitCount(mask)); put(subgroupBallotInclusiveBitCount(mask));
        put(subgroupBallotExclusiveBitCount(mask)); put(subgroupBallotFindLSB(mask)); put(subgroupBallotFindMSB(mask));
        put(subgroupBallotBitExtract(mask, 1)); put(subgroupInverseBallot(mask)); put(subgroupBroadcast(F2(k), 3));
        if (I(k) > 0) put(subgroupBroadcastFirst(I(9)));
    }
    put(gl_SubgroupEqMask.x); put(gl_SubgroupLtMask.x); put(gl_SubgroupLeMask.x); put(gl_SubgroupGtMask.x & 15); put(gl_SubgroupGeMask.x & 15);
}
