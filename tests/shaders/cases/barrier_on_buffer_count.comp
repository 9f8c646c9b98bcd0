#version 450
#include "common.glsl"

layout(binding = 5) buffer B { uint noise[]; };
shared int ring[THREADS];
void main() {
    uint rounds[2] = uint[](noise[GROUP] & 3, noise[7] & 3);
    int x = I(0);
    for (int k = 0; k < 2; k++)
        for (uint i = 0; i <= rounds[k]; i++) { ring[L] = x; barrier(); x += ring[(L + 1) % THREADS]; barrier(); }
    put(x);
}
