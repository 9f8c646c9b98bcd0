// The workloads as one would write them for Vulkan, by the same algorithms as ../kvmrt. Define one of the names.
#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#include "../sizes.h"

#if defined(saxpy) || defined(stencil) || defined(matmul) || defined(nbody)
#define T float
#else
#define T uint
#endif

layout(binding = 0) readonly restrict buffer A { T a[]; };
layout(binding = 1) readonly restrict buffer B { T b[]; };
layout(binding = 2) restrict buffer Out { T result[]; };

#if defined(matmul) || defined(mandelbrot)
layout(local_size_x = 16, local_size_y = 16) in;
#else
layout(local_size_x = 256) in;
#endif

#define gid gl_GlobalInvocationID
#define lid gl_LocalInvocationID
#define bid gl_WorkGroupID
// 65,536 groups are one more than a device need allow along an axis.
#define ITEM (gid.y * gl_NumWorkGroups.x * 256 + gid.x)

#ifdef saxpy
void main() { result[ITEM] += SAXPY_FACTOR * a[ITEM]; }
#endif

#ifdef reduce
shared uint part[256];
void main() {
    uint sum = 0;
    for (uint k = 0; k < 64; k++) sum += a[bid.x * 256 * 64 + k * 256 + lid.x];
    part[lid.x] = sum;
    for (uint s = 128; s > 0; s >>= 1) {
        barrier();
        if (lid.x < s) part[lid.x] += part[lid.x + s];
    }
    if (lid.x == 0) atomicAdd(result[0], part[0]);
}
#endif

#ifdef stencil
void main() {
    uint x = gid.x, y = gid.y, i = y * GRID + x;
    if (x > 0 && x < GRID - 1 && y > 0 && y < GRID - 1)
        result[i] = 0.2 * (b[i] + b[i - 1] + b[i + 1] + b[i - GRID] + b[i + GRID]);
}
#endif

#ifdef matmul
shared float ta[64][16], tb[16][64];
void main() {
    uint top = bid.y * 64 + lid.y, left = bid.x * 64 + lid.x;
    mat4 sums = mat4(0);
    for (uint base = 0; base < MATRIX; base += 16) {
        for (uint offset = 0; offset < 64; offset += 16) {
            ta[lid.y + offset][lid.x] = a[(top + offset) * MATRIX + base + lid.x];
            tb[lid.y][lid.x + offset] = b[(base + lid.y) * MATRIX + left + offset];
        }
        barrier();
        for (uint k = 0; k < 16; k++) {
            vec4 bs = vec4(tb[k][lid.x], tb[k][lid.x + 16], tb[k][lid.x + 32], tb[k][lid.x + 48]);
            for (uint row = 0; row < 4; row++) sums[row] += ta[lid.y + 16 * row][k] * bs;
        }
        barrier();
    }
    for (uint row = 0; row < 4; row++)
        for (uint col = 0; col < 4; col++) result[(top + 16 * row) * MATRIX + left + 16 * col] = sums[row][col];
}
#endif

#ifdef mandelbrot
void main() {
    float cr = gid.x * (3.0 / IMAGE) - 2, ci = gid.y * (3.0 / IMAGE) - 1.5, x = 0, y = 0;
    uint n = 0;
    for (; n < ITERATIONS && x * x + y * y <= 4; n++) {
        float t = x * x - y * y + cr;
        y = 2 * x * y + ci, x = t;
    }
    result[gid.y * IMAGE + gid.x] = n;
}
#endif

#ifdef nbody
vec3 position(uint i) { return vec3(a[i], a[BODIES + i], a[2 * BODIES + i]); }
void main() {
    vec3 here = position(gid.x), sum = vec3(0);
    for (uint j = 0; j < BODIES; j++) {
        vec3 d = position(j) - here;
        float r2 = 0.01 + dot(d, d);
        sum += d * (a[3 * BODIES + j] / (r2 * sqrt(r2)));
    }
    for (uint k = 0; k < 3; k++) result[k * BODIES + gid.x] = sum[k];
}
#endif

#ifdef histogram
void main() { atomicAdd(result[a[ITEM] & (BINS - 1)], 1); }
#endif

#ifdef hist_private
shared uint bins[BINS];
void main() {
    bins[lid.x] = 0;
    barrier();
    for (uint k = 0; k < 64; k++) atomicAdd(bins[a[bid.x * 256 * 64 + k * 256 + lid.x] & (BINS - 1)], 1);
    barrier();
    atomicAdd(result[lid.x], bins[lid.x]);
}
#endif

#ifdef walk
const ivec3 directions[6] = {{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1}};
uint rotate(uint x, int count) { return x << count | x >> (32 - count); }
void main() {
    if (gid.x >= WALKERS) return;
    uint64_t z = (uint64_t(SEED) << 32 | gid.x) + 0x9e3779b97f4a7c15ul;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ul;
    z = (z ^ z >> 27) * 0x94d049bb133111ebul;
    uvec2 state = unpackUint2x32(max(z ^ z >> 31, 1ul));
    ivec3 at = ivec3(0);
    for (uint n = 0; n < STEPS; n++) {
        uint choice, low, mixed = state.x ^ state.y;
        umulExtended(rotate(state.x * 0x9e3779bbu, 5) * 5, 6, choice, low);
        state = uvec2(rotate(state.x, 26) ^ mixed ^ mixed << 9, rotate(mixed, 13));
        at += directions[choice];
        if (at == ivec3(0)) {
            atomicAdd(result[0], 1);
            break;
        }
    }
}
#endif
