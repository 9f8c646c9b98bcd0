#version 450
// Doubles the mass of each body.
layout(local_size_x = 64) in;

struct Body {
    vec3 at;
    float mass;
};
layout(binding = 0) buffer Bodies { Body bodies[]; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < bodies.length()) bodies[i].mass *= 2;
}
