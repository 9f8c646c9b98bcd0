#version 450
#include "common.glsl"

ivec2 find(int wanted) {
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) {
            if (i == j) continue;
            if ((I(i * 4 + j) & 15) == wanted) return ivec2(i, j);
        }
    return ivec2(-1);
}
void main() {
    for (int k = 0; k < 6; k++) {
        ivec2 at = find(k);
        if (at.x == 3) return;
        put(at.x * 4 + at.y);
    }
}
