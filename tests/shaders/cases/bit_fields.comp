#version 450
#include "common.glsl"

void main() {
    int count = int(L % 32), offset = int(U(2) % (32 - count));
    put(bitfieldExtract(I(0), offset, count)); put(bitfieldExtract(U(0), offset, count));
    put(bitfieldInsert(U(0), U(1), offset, count)); put(bitfieldExtract(I(0), 0, 32)); put(bitfieldInsert(I(0), I(1), 0, 32));
}
