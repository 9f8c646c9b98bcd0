#version 450
// The source of bindings.kbc, whose `bind` section has every kind of resource and layout. The file is never
// made again: tests/unit/test_format.c and tests/shaders/test_blocks.py read it as it was first written.
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(local_size_x = 1) in;
struct Item { vec3 at; float16_t weight; int8_t step; double total; };
layout(push_constant) uniform Push { float gain; uvec2 size; };
layout(set = 0, binding = 1) uniform Shape { layout(row_major) mat2x3 turn; float w[2]; };
layout(set = 2, binding = 3) buffer Items { uint count; Item items[]; };
void main() {
    count = items.length() + size.y;
    items[1].total = gain * w[1] + turn[1].z + items[1].at.y + float(items[1].weight) + int(items[1].step);
}
