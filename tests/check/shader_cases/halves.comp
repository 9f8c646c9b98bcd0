#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(constant_id = 0) const int FAULT = 0;
layout(binding = 0) buffer Halves { float16_t scale; uint8_t flag; u16vec2 pairs[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    pairs[i / 2][i % 2] = uint16_t(1);
    pairs[i / 2][i % 2] += uint16_t(1);
    flag = uint8_t(FAULT == 1 ? i : 7);
    if (FAULT == 2 && i == 0) pairs[0].x = pairs[0].y;
    if (FAULT == 3 && i == 0) scale = mod(scale + 1.0hf, scale);
}
