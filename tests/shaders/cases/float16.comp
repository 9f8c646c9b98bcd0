#version 450
// tolerance: 4e-3
#include "common.glsl"

layout(binding = 5) writeonly buffer B { f16vec2 noise[]; };
void main() {
    f16vec2 a = f16vec2(F2(0) / 4), b = f16vec2(abs(F2(2)) + 1);
    put(vec2(a + b)); put(vec2(a * b)); put(vec2(a / b)); put(vec2(max(a, -a))); put(float(sqrt(b.x)));
    f16vec2 whole = f16vec2(ivec2(I(0), I(1)) >> 22);
    noise[ID] = whole; put(packFloat2x16(whole)); put(int(whole.x));
}
