#version 450
#include "common.glsl"

shared int ring[THREADS];
void main() {
    int x = I(0);
    for (int i = 0; i < 6; i++) {
        barrier(); ring[L] = x; barrier();
        if ((I(i) & 1) == 0) continue;
        x ^= ring[(L + i + 1) % THREADS];
    }
    put(x);
}
