#version 450
// tolerance: 1e-4
#include "common.glsl"

void main() {
    mat4 m = mat4(F4(0), F4(4), F4(8), F4(12)) / 4 + mat4(4);
    put(determinant(m)); put(determinant(mat3(m))); put(determinant(mat2(m)));
    for (int c = 0; c < 4; c++) put(inverse(m)[c]);
    for (int c = 0; c < 3; c++) put(inverse(mat3(m))[c]);
    for (int c = 0; c < 2; c++) put(inverse(mat2(m))[c]);
}
