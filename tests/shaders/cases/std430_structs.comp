#version 450
#include "common.glsl"

struct Particle { vec3 at; float mass; vec2 speed; int tags[3]; };
layout(std430, binding = 4) buffer Quarters { int count; Particle particles[]; };
void main() {
    Particle p = particles[ID];
    p.at.xy += p.speed * p.mass; p.tags[U(0) % 3] = particles.length();
    particles[ID] = p; particles[ID].tags[U(1) % 3]++; put(count);
}
