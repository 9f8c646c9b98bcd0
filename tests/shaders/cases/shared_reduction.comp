#version 450
#include "common.glsl"

shared int partial[THREADS];
void main() {
    partial[L] = I(0);
    for (uint span = THREADS / 2; span > 0; span >>= 1) {
        memoryBarrierShared(); barrier();
        if (L < span) partial[L] += partial[L + span];
    }
    barrier(); put(partial[0]);
}
