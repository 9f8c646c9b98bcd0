#version 450
// uniform: 3 _ _ _ 1.0,2.0,3.0,4.0,5.0,6.0,7.0,8.0,9.0,1.5,2.5,3.5,4.5,5.5,6.5,7.5 1,2,3,4,5,6,7,8 0.5 4
#include "common.glsl"

struct Light { float power; int kind; };
layout(binding = 6) uniform Scene { int count; mat4 view; ivec4 table[2]; Light light; };
void main() {
    put(view * F4(0)); put(view[U(0) & 3]); put(table[U(1) & 1]); put(table[1][U(2) & 3]);
    put(light.power); put(light.kind + count);
}
