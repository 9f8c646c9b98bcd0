#version 450
#include "common.glsl"

shared uint bins[8];
shared int least;
void main() {
    if (L < 8) bins[L] = 0;
    if (L == 0) least = 0;
    barrier();
    atomicAdd(bins[U(0) & 7], 1); atomicMin(least, I(1));
    barrier();
    put(bins[L & 7]); put(least);
}
