#version 450
#include "common.glsl"

layout(binding = 4) buffer A { int16_t quarters[]; };
layout(binding = 5) buffer B { u8vec4 noise[]; };
void main() {
    put(int(quarters[ID])); quarters[ID] += int16_t(I(0)); put(ivec4(noise[ID])); noise[ID].z = noise[ID].x * uint8_t(3);
}
