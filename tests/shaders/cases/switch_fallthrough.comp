#version 450
#include "common.glsl"

void main() {
    for (int k = 0; k < 8; k++) {
        int x = 1;
        switch (U(k) & 7) {
        case 5: x += 10;
        case 1: x *= 3; if (I(k + 1) > 0) break;
        default: x += 100;
        case 2: x = -x; break;
        case 3: x = 7;
        }
        put(x);
    }
}
