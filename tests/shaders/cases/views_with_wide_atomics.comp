#version 450
#extension GL_EXT_shader_atomic_int64 : require
#include "common.glsl"

layout(binding = 5) buffer Words { int words[]; };
layout(binding = 5) buffer Noise { uint64_t noise[]; };
layout(binding = 5) buffer Bytes { uint8_t bytes[]; };
void main() {
    atomicAdd(noise[1000 + ID % 2], uint64_t(U(0)) << 8);
    atomicAdd(words[3000 + ID % 4], I(1)); atomicMax(words[3004 + ID % 3], I(2));
    put(atomicCompSwap(words[2 * ID + 1], words[2 * ID + 1] & ~1, 5)); put(atomicExchange(words[2 * ID], -3));
    bytes[8 * ID + U(3) % 8] = uint8_t(ID); put64(noise[ID]); words[2 * ID + 1] += 1; put(words.length());
}
