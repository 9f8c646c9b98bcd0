#version 450
#include "common.glsl"

void main() {
    uint n = (U(0) & 255) + 1, steps = 0;
    while (n != 1) { n = (n & 1) == 0 ? n / 2 : 3 * n + 1; steps++; }
    put(steps);
    for (int i = 10, j = 0; i > j; i -= 2, j += I(1) & 3) put(i * j);
    for (;;) if (++steps % 7 == 0) break;
    put(steps);
}
