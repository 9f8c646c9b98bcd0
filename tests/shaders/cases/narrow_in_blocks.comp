#version 450
#include "common.glsl"

struct Packed { uint8_t bytes[3]; int8_t small; int16_t pair[2]; float16_t scale; };
layout(binding = 5) buffer Noise { Packed items[]; };
void main() {
    put(uint(items[ID].bytes[U(0) % 3])); put(int(items[ID].small)); put(int(items[ID].pair[U(1) & 1])); put(items.length());
    items[ID].bytes[U(2) % 3] = uint8_t(ID); items[ID].pair[1] = int16_t(I(3)); items[ID].scale = float16_t(ID);
}
