#version 450
#include "common.glsl"

shared uint keys[THREADS];
void exchange(uint span, uint run) {
    uint mine = keys[L], theirs = keys[L ^ span];
    barrier();
    keys[L] = ((L & span) == 0) == ((L & run) == 0) ? min(mine, theirs) : max(mine, theirs);
    barrier();
}
void main() {
    keys[L] = U(0); barrier();
    for (uint run = 2; run <= THREADS; run *= 2)
        [[dont_unroll]] for (uint span = run / 2; span > 0; span /= 2) exchange(span, run);
    put(keys[L]);
}
