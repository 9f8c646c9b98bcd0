#version 450
#include "common.glsl"

void main() {
    int a = I(0) >> 30, b = I(1) >> 30;
    float x = floor(F(0)), y = floor(F(1));
    put(a < b); put(a <= b); put(a > b); put(a >= b); put(a == b); put(a != b);
    put(uint(a) < uint(b)); put(uint(a) <= uint(b)); put(uint(a) > uint(b)); put(uint(a) >= uint(b));
    put(x < y); put(x <= y); put(x > y); put(x >= y); put(x == y); put(x != y);
}
