#version 450
#include "common.glsl"

struct Vertex { vec3 at; vec3 normal; float u; };
layout(scalar, binding = 4) buffer Quarters { Vertex vertices[]; };
void main() {
    vertices[ID].normal = vertices[ID].at.zxy + vertices[ID].u; put(vertices.length());
}
