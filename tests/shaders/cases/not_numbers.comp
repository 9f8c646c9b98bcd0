#version 450
#include "common.glsl"

void main() {
    float x = uintBitsToFloat(L % 3 == 0 ? 0x7fc00000u : L % 3 == 1 ? 0xff800000u : floatBitsToUint(F(0)));
    put(isnan(x)); put(isinf(x));
}
