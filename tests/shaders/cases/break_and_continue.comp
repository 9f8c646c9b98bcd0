#version 450
#include "common.glsl"

void main() {
    int sum = 0;
    for (int i = 0; i < 8; i++) {
        if ((I(i) & 3) == 0) continue;
        for (int j = 0; j < 8; j++) {
            if ((I(j + 8) & 7) == i) break;
            if (j == 2) continue;
            sum += i * j;
        }
        if (sum > 150) break;
        put(sum);
    }
    put(sum);
}
