#version 450
#include "common.glsl"

void main() {
    bvec4 c = lessThan(F4(0), F4(4));
    put(any(c)); put(all(c)); put(ivec4(not(c))); put(ivec4(equal(c, c.wzyx))); put(c.x ^^ c.y);
    put(mix(F4(0), F4(4), c)); put(c == bvec4(true, false, true, false));
}
