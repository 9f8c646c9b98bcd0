#version 450
// y = a x + y
layout(local_size_x = 256) in;
layout(push_constant) uniform Push { float a; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    y[i] = fma(a, x[i], y[i]);
}
