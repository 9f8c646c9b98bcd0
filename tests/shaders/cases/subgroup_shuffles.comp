#version 450
// pairs
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_quad : require
#include "common.glsl"

#define OF(lane) ints[(ID - L % 32 + (lane)) * 16]
void main() {
    uint lane = L % 32;
    int x = I(0);
    same(subgroupShuffle(x, U(1) & 31), OF(U(1) & 31)); same(subgroupShuffleXor(x, 21), OF(lane ^ 21));
    same(subgroupShuffleUp(x, 3), OF(lane < 3 ? lane : lane - 3)); same(subgroupShuffleDown(x, 5), OF(lane > 26 ? lane : lane + 5));
    subgroupBarrier();
    same(subgroupQuadBroadcast(x, 2), OF(lane & 28 | 2)); same(subgroupQuadSwapHorizontal(x), OF(lane ^ 1));
    same(subgroupQuadSwapVertical(x), OF(lane ^ 2)); same(subgroupQuadSwapDiagonal(x), OF(lane ^ 3));
}
