#version 450
#extension GL_KHR_shader_subgroup_arithmetic : require
#define BLOCK local_size_x = 4
#include "common.glsl"

#define ALL(name, x) put(subgroup##name(x)); put(subgroupInclusive##name(x)); put(subgroupExclusive##name(x))
void main() {
    if (L == 1 + GROUP) return;
    ALL(Min, I(2)); ALL(Min, F(3));
}
