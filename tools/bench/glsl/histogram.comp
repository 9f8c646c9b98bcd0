#version 450
// Counts the low bytes of x, with one global atomic for each.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Bins { uint bins[]; };

void main() {
    atomicAdd(bins[x[gl_GlobalInvocationID.x] & 255], 1);
}
