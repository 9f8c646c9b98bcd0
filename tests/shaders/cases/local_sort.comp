#version 450
#include "common.glsl"

void main() {
    int a[12];
    for (int i = 0; i < a.length(); i++) {
        int j = i, x = I(i);
        for (; j > 0 && a[j - 1] > x; j--) a[j] = a[j - 1];
        a[j] = x;
    }
    for (int i = 0; i < 12; i++) put(a[i]);
}
