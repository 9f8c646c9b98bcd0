#version 450
#include "common.glsl"

void main() {
    int16_t a = int16_t(I(0)), b = int16_t(I(1) >> 24 | 1);
    uint16_t u = uint16_t(a), v = uint16_t(b);
    put(int(a + b)); put(int(a * b)); put(int(a / b)); put(uint(u - v)); put(uint(u / v)); put(uint(~u)); put(int(a >> 3s));
    put(uint(u << 5us)); put(a < b); put(u < v); put(int(abs(a))); put(uint(max(u, v))); put(pack32(u16vec2(u, v))); put(float(a));
}
