/* The workloads in plain C with OpenMP. Built without threads, it also gives the answers that all must match.
 */
#include "../bench.h"

#include <math.h>

typedef uint32_t u32;
typedef uint64_t u64;
#include "../walk.h"

static void saxpy(const float *restrict x, float *restrict y) {
#pragma omp parallel for simd
    for (int i = 0; i < ITEMS; i++) y[i] += SAXPY_FACTOR * x[i];
}

static void reduce(const u32 *x, u32 *total) {
    u32 sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < ITEMS; i++) sum += x[i];
    *total = sum;
}

static void sweep(const float *restrict from, float *restrict to) {
#pragma omp parallel for
    for (int y = 1; y < GRID - 1; y++)
#pragma omp simd
        for (int i = y * GRID + 1; i < (y + 1) * GRID - 1; i++)
            to[i] = 0.2f * (from[i] + from[i - 1] + from[i + 1] + from[i - GRID] + from[i + GRID]);
}

static void stencil(float *grid, float *scratch) {
    for (int s = 0; s < SWEEPS; s += 2) {
        sweep(grid, scratch);
        sweep(scratch, grid);
    }
}

static void matmul(const float *restrict a, const float *restrict b, float *restrict c) {
#pragma omp parallel for
    for (int i = 0; i < MATRIX; i++) {
        float row[MATRIX] = {0};
        for (int k = 0; k < MATRIX; k++)
            for (int j = 0; j < MATRIX; j++) row[j] += a[i * MATRIX + k] * b[k * MATRIX + j];
        for (int j = 0; j < MATRIX; j++) c[i * MATRIX + j] = row[j];
    }
}

static void mandelbrot(u32 *counts) {
#pragma omp parallel for schedule(dynamic)
    for (int py = 0; py < IMAGE; py++)
        for (int px = 0; px < IMAGE; px++) {
            float cr = (float)px * (3.0f / IMAGE) - 2, ci = (float)py * (3.0f / IMAGE) - 1.5f, x = 0, y = 0;
            int n = 0;
            for (; n < ITERATIONS && x * x + y * y <= 4; n++) {
                float next_x = x * x - y * y + cr;
                y = 2 * x * y + ci;
                x = next_x;
            }
            counts[py * IMAGE + px] = n;
        }
}

static void nbody(const float *bodies, float *pull) {
    const float *x = bodies, *y = x + BODIES, *z = y + BODIES, *mass = z + BODIES;
#pragma omp parallel for
    for (int i = 0; i < BODIES; i++) {
        float ax = 0, ay = 0, az = 0;
#pragma omp simd reduction(+ : ax, ay, az)
        for (int j = 0; j < BODIES; j++) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float r2 = 0.01f + dx * dx + dy * dy + dz * dz, s = mass[j] / (r2 * sqrtf(r2));
            ax += dx * s, ay += dy * s, az += dz * s;
        }
        pull[i] = ax, pull[BODIES + i] = ay, pull[2 * BODIES + i] = az;
    }
}

static void histogram(const u32 *x, u32 *bins) {
#pragma omp parallel for
    for (int i = 0; i < ITEMS; i++) {
#pragma omp atomic
        bins[x[i] % BINS]++;
    }
}

static void hist_private(const u32 *x, u32 *bins) {
#pragma omp parallel for reduction(+ : bins[:BINS])
    for (int i = 0; i < ITEMS; i++) bins[x[i] % BINS]++;
}

static void walk(u32 *returned) {
    static const int directions[6][3] = DIRECTIONS;
    u32 count = 0;
#pragma omp parallel for schedule(dynamic, 256) reduction(+ : count)
    for (int i = 0; i < WALKERS; i++) {
        u64 state = seed_state(SEED, i);
        u32 first = (u32)state, second = (u32)(state >> 32);
        int x = 0, y = 0, z = 0;
        for (int n = 0; n < STEPS; n++) {
            u32 old = first;
            const int *step = directions[(u64)random_word(old) * 6 >> 32];
            first = next_first(old, second), second = next_second(old, second);
            x += step[0], y += step[1], z += step[2];
            if ((x | y | z) == 0) {
                count++;
                break;
            }
        }
    }
    *returned = count;
}

void peer_run(peer *p, const job *j) {
    (void)p;
    void *a = j->arrays[A], *b = j->arrays[B], *out = j->arrays[OUT];
    switch (j->id) {
    case SAXPY: saxpy(a, out); break;
    case REDUCE: reduce(a, out); break;
    case STENCIL: stencil(out, b); break;
    case MATMUL: matmul(a, b, out); break;
    case MANDELBROT: mandelbrot(out); break;
    case NBODY: nbody(a, out); break;
    case HISTOGRAM: histogram(a, out); break;
    case HIST_PRIVATE: hist_private(a, out); break;
    case WALK: walk(out); break;
    }
}
