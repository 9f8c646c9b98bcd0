#version 450
#include "common.glsl"

// The block agrees on `same` and on the trips, but nothing proves it.
shared int tile[THREADS];
int rotate(int mine) { barrier(); tile[L] = mine; barrier(); return tile[(L + 1) % THREADS]; }
void main() {
    int value = I(0) >> 8, history[4] = int[](0, 0, 0, 0);
    uint same = (U(1) | 1) / (U(1) | 1) + GROUP;
    for (uint k = L; k < L + 7; k++) {
        switch ((k - L + same) % 4) {
        case 0: value += rotate(value); break;
        case 1: value ^= 5;
        case 2: value -= rotate(value * 3); if (same == 2) continue; break;
        default:
            if (same == 1) value = rotate(value); else value = rotate(-value);
        }
        for (int n = 0; n < 3; n++) { if (n == (value & 3)) break; history[n] += value; }
        put(value);
    }
    put(history[U(2) & 3]);
}
