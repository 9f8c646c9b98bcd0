#version 450
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Halves { uint count; uint16_t halves[]; };

void main() {
    halves[gl_GlobalInvocationID.x] = uint16_t(1);
    halves[gl_GlobalInvocationID.x] += uint16_t(1);
}
