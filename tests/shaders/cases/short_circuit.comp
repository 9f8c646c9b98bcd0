#version 450
#include "common.glsl"

int calls = 0;
bool odd(int x) { calls++; return (x & 1) != 0; }
void main() {
    put(odd(I(0)) && odd(I(1))); put(odd(I(2)) || odd(I(3)) && odd(I(4))); put(odd(I(5)) ? odd(I(6)) : false);
    int d = I(7) & 1;
    put(d != 0 && I(8) / d > 0); put(calls);
}
