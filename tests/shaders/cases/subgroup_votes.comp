#version 450
#extension GL_KHR_shader_subgroup_vote : require
#define BLOCK local_size_x = 4
#include "common.glsl"

void main() {
    for (int k = 0; k < 8; k++) {
        put(subgroupAll((I(k) & 7) != 0)); put(subgroupAny((I(k) & 7) == 0)); put(subgroupAllEqual(I(k) >> 31));
        if (I(k + 1) > 0) put(subgroupElect());
    }
}
