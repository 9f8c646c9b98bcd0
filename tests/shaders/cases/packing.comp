#version 450
#include "common.glsl"

void main() {
    vec4 v = F4(0) / 3;
    put(packUnorm4x8(v)); put(packSnorm4x8(v)); put(packUnorm2x16(v.xy)); put(packSnorm2x16(v.zw));
    put(packHalf2x16(floor(v.xy * 64) / 16));
    put(unpackUnorm4x8(U(0))); put(unpackSnorm4x8(U(0))); put(unpackUnorm2x16(U(1))); put(unpackSnorm2x16(U(1)));
    put(unpackHalf2x16(U(2) & 0xbfffbfffu));
}
