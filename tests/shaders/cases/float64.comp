#version 450
#include "common.glsl"

void main() {
    double a = double(F(0)) + 1e-9lf, b = double(I(0));
    put64(doubleBitsToUint64(a + b)); put64(doubleBitsToUint64(a * b)); put(float(a / b)); put(float(sqrt(abs(b))));
    put(int(floor(a * 1e8lf))); put(unpackDouble2x32(b).y); put(float(packDouble2x32(uvec2(U(1), 0x40000000))));
    put(vec3(normalize(dvec3(F3(1)))));
}
