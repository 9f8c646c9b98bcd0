#version 450
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_ARB_shader_ballot : require
#extension GL_ARB_shader_group_vote : require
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

    // The older ARB forms.
    put64(ballotARB(I(0) > 0)); put(readInvocationARB(F2(0), 2u)); put(uint(gl_SubGroupLtMaskARB));
    put(anyInvocationARB(L == 1)); put(allInvocationsARB(L != 1 || GROUP == 0)); put(allInvocationsEqualARB(L < 2 + 2 * GROUP));
    if (L > 0) put(readFirstInvocationARB(I(8)));
}
