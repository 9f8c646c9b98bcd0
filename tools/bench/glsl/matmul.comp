#version 450
// c = a b, for a side that is a multiple of TILE. A thread keeps 4 x 4 sums, SIDE apart.
const uint SIDE = 16, TILE = 4 * SIDE;
layout(local_size_x = 16, local_size_y = 16) in;
layout(push_constant) uniform Push { uint side; };
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) readonly buffer B { float b[]; };
layout(binding = 2) writeonly buffer C { float c[]; };

shared float ta[TILE][SIDE], tb[SIDE][TILE];

void store_row(uint at, vec4 sums) {
    c[at] = sums.x;
    c[at + SIDE] = sums.y;
    c[at + 2 * SIDE] = sums.z;
    c[at + 3 * SIDE] = sums.w;
}

void main() {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
    uint top = gl_WorkGroupID.y * TILE, left = gl_WorkGroupID.x * TILE;
    mat4 sums = mat4(0);
    for (uint base = 0; base < side; base += SIDE) {
        for (uint offset = 0; offset < TILE; offset += SIDE) {
            ta[y + offset][x] = a[(top + y + offset) * side + base + x];
            tb[y][x + offset] = b[(base + y) * side + left + x + offset];
        }
        barrier();
        for (uint k = 0; k < SIDE; k++) {
            vec4 bs = vec4(tb[k][x], tb[k][x + SIDE], tb[k][x + 2 * SIDE], tb[k][x + 3 * SIDE]);
            sums[0] = fma(vec4(ta[y][k]), bs, sums[0]);
            sums[1] = fma(vec4(ta[y + SIDE][k]), bs, sums[1]);
            sums[2] = fma(vec4(ta[y + 2 * SIDE][k]), bs, sums[2]);
            sums[3] = fma(vec4(ta[y + 3 * SIDE][k]), bs, sums[3]);
        }
        barrier();
    }
    uint at = (top + y) * side + left + x;
    store_row(at, sums[0]);
    store_row(at + SIDE * side, sums[1]);
    store_row(at + 2 * SIDE * side, sums[2]);
    store_row(at + 3 * SIDE * side, sums[3]);
}
