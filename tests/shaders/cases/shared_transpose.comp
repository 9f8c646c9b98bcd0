#version 450
// blocks: 1,2
#define BLOCK local_size_x = 8, local_size_y = 8
#include "common.glsl"

shared vec3 tile[8][9];
void main() {
    uvec2 at = gl_LocalInvocationID.xy;
    tile[at.y][at.x] = F3(0); groupMemoryBarrier(); barrier();
    put(tile[at.x][at.y]); put(tile[at.x][0].z);
}
