#version 450
#include "common.glsl"

void main() {
    for (int k = 0; k < 8; k++)
        switch (I(k) >> 29) {
        case -4: case 2: put(1); break;
        case -1: if (I(k + 1) > 0) break; put(2); break;
        default: put(3); break;
        case 0: break;
        }
}
