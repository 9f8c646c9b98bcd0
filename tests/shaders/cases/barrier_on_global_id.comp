#version 450
// blocks: 2
#include "common.glsl"

shared int ring[THREADS];
void main() {
    uvec3 id = gl_GlobalInvocationID;
    uint rounds = id.y + id.x / THREADS + (int(id.x) >> 7) + (id.x - gl_LocalInvocationID.x);
    int x = I(0);
    for (uint i = 0; i <= rounds; i++) { ring[L] = x; barrier(); x += ring[(L + 1) % THREADS]; barrier(); }
    put(x); put(id.x / 32); put(id.x >> 5); put(id.x - gl_LocalInvocationID.y);
}
