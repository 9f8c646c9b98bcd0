#version 450
#include "common.glsl"

layout(binding = 5) buffer B { uint noise[]; };
void main() {
    atomicAdd(noise[U(0) & 7], U(1)); atomicMin(noise[8], U(1)); atomicMax(noise[9], U(1)); atomicAnd(noise[10], ~(1u << (L & 15)));
    atomicOr(noise[11], 1u << (L & 15)); atomicXor(noise[12], U(2));
    put(atomicExchange(noise[100 + ID], ID)); put(atomicCompSwap(noise[100 + ID], ID & ~1u, 77u));
}
