#version 450
#include "common.glsl"

void main() {
    int a = I(0), b = I(1) >> 20 | 1;
    put(a + b); put(a - b); put(a * b); put(a / b); put(-a); put(abs(a)); put(sign(b));
    put((a & 0x7fffffff) % abs(b)); put(min(a, b)); put(max(a, b)); put(clamp(a, -1000, 1 << 30));
}
