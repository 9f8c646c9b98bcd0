#version 450
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#define BLOCK local_size_x = 4
#include "common.glsl"

shared uint ring[THREADS];
void main() {
    uint x = U(0) % 1000;
    while (subgroupAny(x > 9)) { ring[L] = x; barrier(); x = ring[(L + 1) % THREADS] / 2; barrier(); }
    if (gl_SubgroupID == 0 && subgroupMax(x) > 0) { ring[L] = x; barrier(); x += ring[0]; }
    put(x);
}
