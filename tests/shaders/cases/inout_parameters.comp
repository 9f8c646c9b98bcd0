#version 450
#include "common.glsl"

void swap(inout int a, inout int b) { int t = a; a = b; b = t; }
void halves(vec4 v, out vec2 low, out vec2 high) { low = v.xy; high = v.zw; v = vec4(0); }
void rotate(inout int a[3]) { swap(a[0], a[1]); swap(a[1], a[2]); }
void main() {
    int a[3] = int[](I(0), I(1), I(2));
    rotate(a); swap(a[U(3) & 1], a[2]); put(a[0]); put(a[1]); put(a[2]);
    vec4 v = F4(0), w;
    halves(v, w.wx, w.yz); put(v); put(w);
}
