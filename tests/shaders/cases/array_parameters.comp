#version 450
#include "common.glsl"

float pick(float a[5], uint k) { a[k] *= 2; return a[k] + a[(k + 1) % 5]; }
float[5] fill(int from) { float a[5]; for (int i = 0; i < 5; i++) a[i] = F(from + i); return a; }
void main() {
    float a[5] = fill(0);
    put(pick(a, U(0) % 5)); put(pick(a, U(0) % 5)); put(pick(fill(5), U(1) % 5));
}
