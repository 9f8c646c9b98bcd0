#version 450
#include "common.glsl"

layout(binding = 4) buffer A { vec4 quarters[]; };
layout(binding = 5) buffer B { uvec2 noise[]; };
void main() {
    quarters[ID] = quarters[ID].wzyx * 2; quarters[ID].y += 1; quarters[ID][U(0) & 3] = 5;
    noise[ID].yx = noise[ID] + uvec2(quarters.length(), noise.length()); put(noise[ID][U(1) & 1]);
}
