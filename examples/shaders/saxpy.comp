#version 450
// kvm saxpy.comp --threads 4 a=2 x=1,2,3,4 y=10,20,30,40
layout(local_size_x = 256) in;

layout(push_constant) uniform Scale { float a; };
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Y { float y[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    y[i] = fma(a, x[i], y[i]);
}
