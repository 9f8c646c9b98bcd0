#version 450
#include "common.glsl"

// lavapipe ends a block when one of its subgroups has returned, so some threads of each stay.
#define R (L % 4 * 16 + L / 4)
shared int tile[THREADS];
void main() {
    tile[R] = I(0) >> 8;
    if (R >= 40 + GROUP) { put(-1); return; }
    for (uint reach = 32; reach > 0; reach /= 2) {
        barrier();
        if (R < reach) tile[R] += tile[R + reach];
    }
    barrier();
    put(tile[0]);
}
