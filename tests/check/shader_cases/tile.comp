#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const int FAULT = 0;
layout(binding = 0) buffer Y { float y[]; };
shared vec4 tile[64];

void main() {
    uint i = gl_LocalInvocationID.x;
    tile[i].x = i;
    tile[63 - i].yz += 1;
    if (gl_GlobalInvocationID.x >= y.length()) return;
    if (FAULT == 1) y[i] = tile[63 - i].x;
    barrier();
    mat2 discarded = mat2(0 / y[i]);
    y[i] = max(discarded[i % 2][0], tile[63 - i].x);
}
