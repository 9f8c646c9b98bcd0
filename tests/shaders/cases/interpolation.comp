#version 450
#include "common.glsl"

void main() {
    put(mix(F3(0), F3(3), F(6))); put(step(F2(0), F2(2))); put(smoothstep(-2.0, 3.0, F4(4))); put(clamp(F3(0), -1.0, 2.0));
    put(min(F2(0), F(5))); put(max(F2(0), F2(2)));
}
