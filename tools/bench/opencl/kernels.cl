// The workloads in OpenCL C. Every kernel takes (a, b, out).
typedef uint u32;
typedef ulong u64;
#include "sizes.h"
#include "walk.h"

#define ARGS(T) global const T *restrict a, global const T *restrict b, global T *restrict out

kernel void saxpy(ARGS(float)) {
    size_t i = get_global_id(0);
    out[i] += SAXPY_FACTOR * a[i];
}

kernel void reduce(ARGS(uint)) {
    local uint part[256];
    size_t l = get_local_id(0);
    part[l] = a[get_global_id(0)];
    for (uint s = 128; s; s >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < s) part[l] += part[l + s];
    }
    if (l == 0) atomic_add(out, part[0]);
}

kernel void stencil(ARGS(float)) {
    size_t x = get_global_id(0), y = get_global_id(1), i = y * GRID + x;
    if (x > 0 && x < GRID - 1 && y > 0 && y < GRID - 1)
        out[i] = 0.2f * (b[i] + b[i - 1] + b[i + 1] + b[i - GRID] + b[i + GRID]);
}

kernel void matmul(ARGS(float)) {
    local float ta[16][16], tb[16][16];
    size_t x = get_global_id(0), y = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);
    float sum = 0;
    for (int t = 0; t < MATRIX; t += 16) {
        ta[ly][lx] = a[y * MATRIX + t + lx];
        tb[ly][lx] = b[(t + ly) * MATRIX + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++) sum += ta[ly][k] * tb[k][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[y * MATRIX + x] = sum;
}

kernel void mandelbrot(ARGS(uint)) {
    int px = get_global_id(0), py = get_global_id(1), n = 0;
    float cr = px * (3.0f / IMAGE) - 2, ci = py * (3.0f / IMAGE) - 1.5f, x = 0, y = 0;
    for (; n < ITERATIONS && x * x + y * y <= 4; n++) {
        float t = x * x - y * y + cr;
        y = 2 * x * y + ci, x = t;
    }
    out[py * IMAGE + px] = n;
}

kernel void nbody(ARGS(float)) {
    global const float *x = a, *y = x + BODIES, *z = y + BODIES, *m = z + BODIES;
    size_t i = get_global_id(0);
    float xi = x[i], yi = y[i], zi = z[i], ax = 0, ay = 0, az = 0;
    for (int j = 0; j < BODIES; j++) {
        float dx = x[j] - xi, dy = y[j] - yi, dz = z[j] - zi;
        float r2 = 0.01f + dx * dx + dy * dy + dz * dz, s = m[j] / (r2 * sqrt(r2));
        ax += dx * s, ay += dy * s, az += dz * s;
    }
    out[i] = ax, out[BODIES + i] = ay, out[2 * BODIES + i] = az;
}

kernel void histogram(ARGS(uint)) { atomic_inc(&out[a[get_global_id(0)] & (BINS - 1)]); }

kernel void hist_private(ARGS(uint)) {
    local uint bins[BINS];
    size_t l = get_local_id(0), base = get_group_id(0) * 256 * 64 + l;
    bins[l] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 64; k++) atomic_inc(&bins[a[base + k * 256] & (BINS - 1)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&out[l], bins[l]);
}

constant int directions[6][3] = DIRECTIONS;

kernel void walk(ARGS(uint)) {
    uint id = get_global_id(0);
    if (id >= WALKERS) return;
    ulong state = seed_state(SEED, id);
    uint first = (uint)state, second = (uint)(state >> 32);
    int x = 0, y = 0, z = 0;
    for (int n = 0; n < STEPS; n++) {
        uint old = first, choice = (ulong)random_word(old) * 6 >> 32;
        first = next_first(old, second), second = next_second(old, second);
        x += directions[choice][0], y += directions[choice][1], z += directions[choice][2];
        if ((x | y | z) == 0) { atomic_inc(out); break; }
    }
}
