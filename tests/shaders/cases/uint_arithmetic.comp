#version 450
#include "common.glsl"

void main() {
    uint a = U(0), b = U(1) >> 12 | 1;
    put(a + b); put(b - a); put(a * b); put(a / b); put(a % b); put(a / 7); put(a % 10);
    put(min(a, U(2))); put(max(a, U(2))); put(clamp(a, 1u << 30, 3u << 30));
}
