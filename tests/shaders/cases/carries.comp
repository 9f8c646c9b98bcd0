#version 450
#include "common.glsl"

void main() {
    uint high, low;
    put(uaddCarry(U(0), U(1), high)); put(high); put(usubBorrow(U(0), U(1), high)); put(high);
    umulExtended(U(0), U(1), high, low); put(high); put(low);
    ivec2 top, bottom;
    imulExtended(ivec2(I(0), I(1)), ivec2(I(2), I(3)), top, bottom); put(ivec4(top, bottom));
}
