#version 450
#include "common.glsl"

void main() {
    ivec2 a[2][2][3][2][2];
    for (int i = 0; i < 48; i++) a[i / 24][i / 12 % 2][i / 4 % 3][i / 2 % 2][i % 2] = ivec2(i, I(0) + i);
    for (int k = 0; k < 4; k++) put(a[U(k) & 1][U(k + 1) & 1][U(k + 2) % 3][U(k + 3) & 1][U(k + 4) & 1][U(k + 5) & 1]);
}
