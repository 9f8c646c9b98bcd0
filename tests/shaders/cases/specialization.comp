#version 450
#include "common.glsl"

layout(constant_id = 3) const int N = 5;
layout(constant_id = 4) const bool FLIP = true;
layout(constant_id = 5) const float GAIN = 1.5;
const int M = N * 2 - (N >> 1) + (FLIP ? N % 3 : 0);
const ivec2 PAIR = ivec2(N, M).yx;
void main() {
    int a[M];
    for (int i = 0; i < M; i++) a[i] = FLIP && N > 2 ? -I(i) : I(i);
    put(a[U(0) % M]); put(PAIR.x); put(uint(M) / 3u); put(F(0) * GAIN);
}
