#version 450
#include "common.glsl"

void main() {
    int a = I(0), b = I(1), c = I(2), last = 0;
    for (uint i = 0; i < (U(3) & 7); i++) { last = a; int t = a; a = b; b = c; c = t; }
    put(a); put(b); put(c); put(last);
}
