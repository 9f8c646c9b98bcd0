#version 450
#include "common.glsl"

int history[4] = int[](5, 6, 7, 8);
uint cursor = 1;
void remember(int x) { history[cursor++ & 3] += x; }
void main() {
    for (uint i = 0; i < (U(0) & 7); i++) remember(I(i));
    for (int i = 0; i < 4; i++) put(history[i]);
}
