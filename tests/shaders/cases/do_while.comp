#version 450
#include "common.glsl"

void main() {
    uint x = U(0), digits = 0;
    do { digits++; if ((x & 3) == 1) continue; put(x & 7); } while ((x >>= 3) != 0);
    do { if (I(1) > 0) break; digits += 100; if (I(2) > 0) break; digits += 1000; } while (false);
    put(digits);
}
