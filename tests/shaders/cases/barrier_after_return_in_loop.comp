#version 450
#include "common.glsl"

shared int tile[THREADS];
int exchange(int mine, uint partner) {
    tile[L] = mine;
    barrier();
    int theirs = tile[partner];
    barrier();
    return theirs;
}
void main() {
    int sum = I(0) >> 8;
    for (uint trip = 0; trip < 6; trip++) {
        if (trip == 2) continue;
        sum += exchange(sum, (L + 8) % THREADS | 3);
        put(sum);
        if (L % 4 == trip / 2) return;
    }
    put(exchange(sum, L ^ 4));
}
