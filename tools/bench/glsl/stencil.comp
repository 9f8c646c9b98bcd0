#version 450
// One sweep of a five-point average. The border keeps its values.
layout(local_size_x = 256) in;
layout(push_constant) uniform Push { uint side; };
layout(binding = 0) readonly buffer From { float from[]; };
layout(binding = 1) writeonly buffer Next { float next[]; };

void main() {
    uint x = gl_GlobalInvocationID.x, y = gl_GlobalInvocationID.y, i = y * side + x;
    if (y == 0 || y >= side - 1 || x == 0 || x >= side - 1) return;
    next[i] = (from[i] + from[i - 1] + from[i + 1] + from[i - side] + from[i + side]) * 0.2;
}
