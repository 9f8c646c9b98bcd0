#version 450
layout(local_size_x = 64) in;
layout(constant_id = 0) const int FAULT = 0;
struct Particle { vec3 direction; uint id; };
layout(binding = 0) buffer State { uint count; Particle particles[]; };
shared uint ids[64];

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (particles[i].id != 0) return;
    ids[i] = i;
    if (FAULT != 1) barrier();
    particles[i].id = ids[63 - i];
    vec3 unit = normalize(particles[i].direction);
    if (FAULT == 2) particles[i].direction = unit;
}
