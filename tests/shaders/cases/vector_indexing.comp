#version 450
#include "common.glsl"

void main() {
    vec4 v = F4(0);
    put(v[U(0) & 3]); v[U(1) & 3] = 9; v[U(2) & 3] *= 2; put(v);
    put((v + 1)[U(3) & 3]); put(v.zyx[U(4) % 3]); put(gl_GlobalInvocationID[U(5) % 3]);
}
