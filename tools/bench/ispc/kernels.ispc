// The workloads in ISPC. Each function does items, or rows, lo to hi; peer.c spreads them over threads.
typedef unsigned int32 u32;
typedef unsigned int64 u64;
#include "../sizes.h"
#include "../walk.h"

#define RANGE uniform int lo, uniform int hi

export void saxpy(RANGE, uniform float x[], uniform float y[]) {
    foreach (i = lo ... hi) y[i] += SAXPY_FACTOR * x[i];
}

export void reduce(RANGE, uniform u32 x[], uniform u32 out[]) {
    u32 s = 0;
    foreach (i = lo ... hi) s += x[i];
    atomic_add_global(out, (uniform u32)reduce_add(s));
}

export void sweep(RANGE, uniform float p[], uniform float q[]) {
    for (uniform int y = lo ? lo : 1; y < hi && y < GRID - 1; y++)
        foreach (x = 0 ... GRID) { // from 0, so that stores are aligned
            int i = y * GRID + x;
            float v = 0.2f * (p[i] + p[i - 1] + p[i + 1] + p[i - GRID] + p[i + GRID]);
            if (x > 0 & x < GRID - 1) q[i] = v;
        }
}

// Four rows by four vectors of sums stay in registers.
export void matmul(RANGE, uniform float a[], uniform float b[], uniform float c[]) {
    for (uniform int j = 0; j < MATRIX; j += 4 * programCount)
        for (uniform int i = lo; i < hi; i += 4) {
            float s[4][4] = {{0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, 0}};
            for (uniform int k = 0; k < MATRIX; k++)
                for (uniform int r = 0; r < 4; r++)
                    for (uniform int v = 0; v < 4; v++)
                        s[r][v] += a[(i + r) * MATRIX + k] * b[k * MATRIX + j + v * programCount + programIndex];
            for (uniform int r = 0; r < 4; r++)
                for (uniform int v = 0; v < 4; v++)
                    c[(i + r) * MATRIX + j + v * programCount + programIndex] = s[r][v];
        }
}

export void mandelbrot(RANGE, uniform u32 out[]) {
    for (uniform int py = lo; py < hi; py++)
        foreach (px = 0 ... IMAGE) {
            float cr = px * (3.0f / IMAGE) - 2, ci = py * (3.0f / IMAGE) - 1.5f, x = 0, y = 0;
            int n = 0;
            for (; n < ITERATIONS; n++) {
                if (x * x + y * y > 4) break;
                float t = x * x - y * y + cr, u = 2 * x * y + ci;
                unmasked { x = t; y = u; }
            }
            out[py * IMAGE + px] = n;
        }
}

export void nbody(RANGE, uniform float p[], uniform float out[]) {
    foreach (i = lo ... hi) {
        float x = p[i], y = p[BODIES + i], z = p[2 * BODIES + i], ax = 0, ay = 0, az = 0;
        for (uniform int j = 0; j < BODIES; j++) {
            float dx = p[j] - x, dy = p[BODIES + j] - y, dz = p[2 * BODIES + j] - z;
            float r2 = 0.01f + dx * dx + dy * dy + dz * dz;
            float s = p[3 * BODIES + j] / (r2 * sqrt(r2));
            ax += dx * s, ay += dy * s, az += dz * s;
        }
        out[i] = ax, out[BODIES + i] = ay, out[2 * BODIES + i] = az;
    }
}

export void histogram(RANGE, uniform u32 x[], uniform u32 bins[]) {
    foreach (i = lo ... hi) atomic_add_global(&bins[x[i] & (BINS - 1)], 1);
}

export void hist_private(RANGE, uniform u32 x[], uniform u32 bins[]) {
    uniform u32 mine[BINS];
    foreach (b = 0 ... BINS) mine[b] = 0;
    for (uniform int i = lo; i < hi; i++) mine[x[i] & (BINS - 1)]++;
    for (uniform int b = 0; b < BINS; b++) atomic_add_global(&bins[b], mine[b]);
}

static const uniform int directions[6][3] = DIRECTIONS;

// The high word of r * 6, without leaving 32-bit lanes.
static inline int choose(u32 r) {
    u32 half = r >> 1;
    return (half + ((r - half) >> 1)) >> 29;
}

// Where it fits, a column of the table is held in a register: indexing would compile to a gather.
#if TARGET_WIDTH >= 6
#define STEP(choice, axis) shuffle(columns[axis], choice)
#else
#define STEP(choice, axis) directions[choice][axis]
#endif

export void walk(RANGE, uniform u32 out[]) {
    u32 returns = 0;
    int row = programIndex % 6;
    int columns[3] = {directions[row][0], directions[row][1], directions[row][2]};
    foreach (i = lo ... hi) {
        u64 state = seed_state(SEED, i);
        u32 first = (u32)state, second = (u32)(state >> 32);
        int x = 0, y = 0, z = 0;
        for (int n = 0; n < STEPS; n++) {
            unmasked { // keeps the mask out of the generator's dependency chain
                u32 old = first;
                int choice = choose(random_word(old));
                first = next_first(old, second), second = next_second(old, second);
                x += STEP(choice, 0), y += STEP(choice, 1), z += STEP(choice, 2);
            }
            if ((x | y | z) == 0) { returns++; break; }
        }
    }
    atomic_add_global(out, (uniform u32)reduce_add(returns));
}
