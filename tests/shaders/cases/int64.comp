#version 450
#include "common.glsl"

void main() {
    int64_t a = pack64(ivec2(I(0), I(1))), b = int64_t(I(2)) | 1;
    put64(a + b); put64(a * b); put64(a / b); put64(uint64_t(a) % uint64_t(abs(b))); put64(a >> (U(3) & 63));
    put64(uint64_t(a) >> (U(3) & 63)); put64(min(a, b)); put(a < b); put(unpack32(a).y); put(float(a)); put64(int64_t(F(0) * 1e12));
}
