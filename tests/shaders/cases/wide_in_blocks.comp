#version 450
#include "common.glsl"

layout(binding = 5) buffer Noise { uint head; int64_t longs[128]; double doubles[]; };
void main() {
    longs[ID] = longs[ID] * 3 + head; doubles[ID] = double(I(0)) / 8; put(doubles.length());
}
