#version 450
// tolerance: 1e-4
#include "common.glsl"

void main() {
    vec3 ray = normalize(F3(0)), normal = normalize(F3(3));
    put(reflect(ray, normal)); put(refract(ray, normal, 1.3)); put(faceforward(normal, ray, F3(6)));
}
