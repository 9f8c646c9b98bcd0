#version 450
#include "common.glsl"

void main() {
    int a = I(0);
    uint b = U(1), n = U(2) & 31;
    put(a & I(3)); put(a | I(3)); put(a ^ I(3)); put(~a); put(a << n); put(a >> n); put(b << n); put(b >> int(n));
}
