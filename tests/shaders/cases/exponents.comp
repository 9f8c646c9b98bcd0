#version 450
#include "common.glsl"

void main() {
    int e;
    ivec2 pair;
    put(floatBitsToInt(frexp(F(0) * 1024, e))); put(e);
    put(frexp(F2(1), pair)); put(pair.x); put(pair.y); put(floatBitsToInt(ldexp(F(3), I(1) >> 25)));
    put(frexp(F(4) * 0, e)); put(e);
}
