#version 450
// blocks: 2
#include "common.glsl"

shared int ring[THREADS];
int x;
void pass_on() { ring[L] = x; barrier(); x += ring[(L + 1) % THREADS]; barrier(); }

void main() {
    x = I(0);
    for (uint k = L; k < 3 * THREADS; k += THREADS) { x ^= int(k); pass_on(); }
    for (int k = int(gl_GlobalInvocationID.x); k <= 255; k += int(gl_NumWorkGroups.x * THREADS)) pass_on();
    for (uint k = 2 * L; !(k >= 256); k += 2 * THREADS) pass_on();
    if (int(gl_GlobalInvocationID.x) / 64 == 1) pass_on();
    if ((gl_GlobalInvocationID.x & ~63u) == 0) { x *= 3; pass_on(); }
    if (gl_WorkGroupID.x * THREADS + L > 63) { x *= 5; pass_on(); }
    put(x);
}
