#version 450
#include "common.glsl"

void main() {
    float x = F(0), half_way = floor(F(1)) + 0.5, whole;
    put(int(floor(x))); put(int(ceil(x))); put(int(trunc(x))); put(int(round(x))); put(int(roundEven(half_way)));
    put(fract(x)); put(modf(x, whole)); put(whole); put(sign(x)); put(abs(x));
}
