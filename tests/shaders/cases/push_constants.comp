#version 450
// push: 2.5 -7 1 _ 1.0,2.0,3.0 9
#include "common.glsl"

layout(push_constant) uniform Push { float gain; int offset; bool flag; vec3 shift; uint count; } p;
void main() {
    put(F3(0) * p.gain + p.shift); put(I(0) + p.offset); put(p.flag); put(p.count); put(p.shift[U(1) % 3]);
}
