#version 450
#include "common.glsl"

struct Entry { int key; vec2 value; bool flags[2]; };
shared Entry entries[THREADS];
shared mat2 common_turn;
void main() {
    entries[L] = Entry(I(0), F2(0), bool[](I(1) > 0, true));
    if (L == 5) common_turn = mat2(F4(4));
    barrier();
    Entry other = entries[U(2) % THREADS];
    put(other.key); put(common_turn * other.value); put(other.flags[U(3) & 1]);
}
