#version 450
// tolerance: 1e-4
#include "common.glsl"

void main() {
    put(sinh(F(0))); put(cosh(F(0))); put(tanh(F(0))); put(asinh(F(1))); put(acosh(abs(F(2)) + 1.01)); put(atanh(F(3) / 4.1));
}
