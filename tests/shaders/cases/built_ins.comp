#version 450
// blocks: 2,1,2
#define BLOCK local_size_x = 4, local_size_y = 3, local_size_z = 2
#include "common.glsl"

void main() {
    put(ivec4(gl_GlobalInvocationID, L)); put(ivec4(gl_LocalInvocationID, 1)); put(ivec4(gl_WorkGroupID, 2));
    put(ivec4(gl_NumWorkGroups, 3)); put(ivec4(gl_WorkGroupSize, 4));
}
