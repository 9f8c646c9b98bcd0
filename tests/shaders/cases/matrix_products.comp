#version 450
#include "common.glsl"

void main() {
    mat3x2 a = mat3x2(F2(0), F2(2), F2(4));
    mat2x3 b = mat2x3(F3(6), F3(9));
    put(a * F3(12)); put(F2(12) * a); put((a * b)[1]); put((b * a)[2]); put((a * 2.0 + a)[0]);
    put(transpose(a)[1]); put(outerProduct(F3(0), F2(3))[1]); put(matrixCompMult(a, a)[2]);
}
