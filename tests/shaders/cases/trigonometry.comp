#version 450
// tolerance: 1e-3
#include "common.glsl"

void main() {
    put(sin(F(0) * 0.78)); put(cos(F(0) * 0.78)); put(tan(F(1) / 4)); put(asin(F(2) / 4)); put(acos(F(2) / 4)); put(atan(F(3)));
    put(atan(F(4), F(5))); put(radians(F(6))); put(degrees(F(6)));
}
