#version 450
#include "common.glsl"

struct Item { int keys[3]; bool seen; vec2 weight; };
void main() {
    Item items[4];
    for (int i = 0; i < 4; i++) items[i] = Item(int[](I(i), i, 3), I(i) > 0, F2(i));
    items[U(5) & 3].keys[U(6) % 3]++;
    Item chosen = items[U(7) & 3];
    put(chosen.keys[0] + chosen.keys[1] + chosen.keys[2]); put(chosen.seen); put(chosen.weight);
}
