#version 450
#include "common.glsl"

layout(binding = 4) buffer Quarters { layout(row_major) mat2x3 rows[128]; mat3x2 columns[128]; };
void main() {
    put(rows[ID] * F2(0)); put(rows[ID][U(0) & 1]); put(rows[ID][1][U(1) % 3]);
    columns[ID] = transpose(rows[ID]); rows[ID][U(2) & 1].z = 3;
}
