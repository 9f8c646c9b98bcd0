#version 450
#include "common.glsl"

int run() {
    int total = 0;
    for (int pc = 0; pc < 16; pc++) {
        switch (U(pc) & 7) {
        case 0: if (total > 20) break; continue;
        case 1: if (pc > 8) return -total; break;
        case 2:
            switch (U(pc) >> 30) { case 0: continue; case 1: if (pc == 3) break; total *= 2; break; case 2: return total; }
            total += 5;
        }
        total += pc;
    }
    return total;
}
void main() { put(run()); }
