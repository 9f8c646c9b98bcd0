#version 450
#include "common.glsl"

#define ONE(n) else if (x == (n)) { y = (n) * (n) + I(1); exact_count = 1; }
#define FOUR(n) ONE(n) ONE(n + 1) ONE(n + 2) ONE(n + 3)
#define SIXTEEN(n) FOUR(n) FOUR(n + 4) FOUR(n + 8) FOUR(n + 12)
void main() {
    int x = int(L), y = 0;
    if (x == 0) y = 5; SIXTEEN(1) SIXTEEN(17) SIXTEEN(33) FOUR(49) FOUR(53) else y = -1;
    put(y);
}
