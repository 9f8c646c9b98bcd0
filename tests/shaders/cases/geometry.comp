#version 450
#include "common.glsl"

void main() {
    vec3 a = F3(0), b = F3(3);
    put(dot(a, b)); put(length(a)); put(length(F(0))); put(distance(a, b)); put(normalize(a)); put(cross(a, b));
}
