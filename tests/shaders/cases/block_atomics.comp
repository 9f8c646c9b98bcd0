#version 450
#include "common.glsl"

layout(binding = 5) coherent buffer Noise { int least, most; uint count; ivec2 sums[4]; };
void main() {
    atomicMin(least, I(0)); atomicMax(most, I(0)); atomicAdd(sums[U(1) & 3][U(2) & 1], I(3)); memoryBarrierBuffer();
    put(atomicAdd(count, 0u) == 0);
}
