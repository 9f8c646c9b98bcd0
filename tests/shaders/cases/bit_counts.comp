#version 450
#include "common.glsl"

void main() {
    int a = L == 0 ? 0 : L == 1 ? -1 : I(0) >> (L & 31);
    put(bitCount(a)); put(findLSB(a)); put(findMSB(a)); put(findMSB(uint(a))); put(bitfieldReverse(a));
}
