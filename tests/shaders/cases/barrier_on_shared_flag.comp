#version 450
#include "common.glsl"

shared bool changed;
shared uint labels[THREADS];
void main() {
    labels[L] = U(0) >> 20;
    do {
        barrier();
        if (L == 0) changed = false;
        uint least = min(labels[L], labels[L / 2]);
        barrier();
        if (least != labels[L]) { labels[L] = least; changed = true; }
        barrier();
    } while (changed);
    put(labels[L]);
}
