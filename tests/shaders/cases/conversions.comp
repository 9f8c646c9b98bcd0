#version 450
#include "common.glsl"

void main() {
    put(int(F(0) * 1000)); put(uint(abs(F(1)) * 1e9)); put(float(I(0))); put(float(U(0))); put(float(I(1) > 0));
    put(bool(I(2) & 1)); put(floatBitsToInt(F(2))); put(uintBitsToFloat(U(3) & 0xbfffffffu | 0x3f000000u));
}
