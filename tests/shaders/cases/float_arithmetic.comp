#version 450
#include "common.glsl"

void main() {
    float a = F(0), b = abs(F(1)) + 0.5;
    put(a + b); put(a - b); put(a * b); put(a / b); put(-a); put(fma(a, b, F(2))); put(mod(a, 0.75)); put(mod(F2(3), -2.0));
}
