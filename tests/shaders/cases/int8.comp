#version 450
#include "common.glsl"

void main() {
    i8vec4 a = unpack8(I(0));
    u8vec4 b = unpack8(U(1));
    put(ivec4(a * a.yzwx)); put(ivec4(b + b.wzyx)); put(ivec4(-a)); put(ivec4(u8vec4(a) / (b | uint8_t(1))));
    put(pack32(a.wzyx)); put(ivec4(lessThan(a, i8vec4(b)))); put(int(int16_t(b.x))); put(uint(uint16_t(a.x)));
}
