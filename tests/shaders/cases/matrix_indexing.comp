#version 450
#include "common.glsl"

void main() {
    mat3 m = mat3(F3(0), F3(3), F3(6));
    m[U(0) % 3][U(1) % 3] = 7; m[U(2) % 3].zx = F2(9);
    put(m[0]); put(m[1]); put(m[2]); put(m[U(3) % 3].y);
}
