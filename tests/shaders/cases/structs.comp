#version 450
#include "common.glsl"

struct Inner { vec2 at; bool alive; };
struct Outer { int tag; Inner parts[2]; };
Outer make(int k) { return Outer(I(k) & 1, Inner[](Inner(F2(k), true), Inner(vec2(1), I(k) > 0))); }
void main() {
    Outer a = make(0), b = I(5) > 0 ? a : make(2);
    put(a == b); b.parts[1] = a.parts[0]; put(b.parts[1].at); put(b.tag); put(a.parts[1].alive);
}
