#version 450
#include "common.glsl"

struct Packed { uint16_t scale; int8_t values[14]; };
layout(binding = 5) buffer Noise { uint16_t noise[]; };
layout(binding = 5) buffer Bytes { u8vec4 bytes[]; };
layout(binding = 5) buffer Words { int words[]; };
layout(binding = 5) buffer Longs { uint64_t longs[]; };
layout(binding = 5) buffer Reals { float reals[]; };
layout(binding = 5) buffer Packs { Packed packs[]; };
void main() {
    put(uint(noise[8 * ID + 3])); put64(longs[2 * ID]); put(ivec4(bytes[4 * ID + 1]));
    bytes[4 * ID].y = uint8_t(ID); noise[8 * ID + 1] = uint16_t(I(0)); reals[4 * ID + 1] = F(0); longs[2 * ID + 1] *= 3;
    put(atomicAdd(words[4 * ID + 2], 7)); put(int(packs[ID].values[U(1) % 14])); put(uint(packs[ID].scale));
    atomicMin(words[4000 + ID % 3], I(2));
    put(bytes.length()); put(longs.length()); put(packs.length()); put(noise.length());
}
