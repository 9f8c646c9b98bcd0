#version 450
#include "common.glsl"

int classify(int x) {
    if (x < 0) return -1;
    if ((x & 1) == 0) { if ((x & 2) == 0) return 4; x >>= 1; }
    return x & 255;
}
void main() {
    put(classify(I(0))); put(classify(I(1)));
    if (I(2) > 0) return;
    put(classify(I(3)));
}
