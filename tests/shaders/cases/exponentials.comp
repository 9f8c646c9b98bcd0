#version 450
#include "common.glsl"

void main() {
    float x = abs(F(0)) + 0.01;
    put(exp(F(1))); put(exp2(F(1))); put(log(x)); put(log2(x)); put(pow(x, F(2))); put(sqrt(x)); put(inversesqrt(x));
}
