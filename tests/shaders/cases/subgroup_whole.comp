#version 450
// pairs
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_clustered : require
#include "common.glsl"

#define OF(lane) ints[(ID - gl_SubgroupInvocationID + (lane)) * 16]
void main() {
    same(gl_SubgroupSize, 32); same(gl_NumSubgroups, 2); same(gl_SubgroupID, L / 32); same(gl_SubgroupInvocationID, L % 32);
    int sum = 0, before = 1, cluster = 0, most = -2147483647 - 1;
    bool odd = false;
    for (uint k = 0; k < 32; k++) {
        if ((OF(k) & 3) == 0) continue;
        sum += OF(k); odd = odd != OF(k) > 0;
        if (k < L % 32) before *= OF(k) | 1;
        if (k <= L % 32) most = max(most, OF(k));
        if (k / 8 == L % 32 / 8) cluster ^= OF(k);
    }
    if ((I(0) & 3) == 0) return;
    same(subgroupAdd(I(0)), sum); same(subgroupExclusiveMul(I(0) | 1), before); same(subgroupInclusiveMax(I(0)), most);
    same(subgroupClusteredXor(I(0), 8), cluster); same(subgroupXor(I(0) > 0), odd);
}
