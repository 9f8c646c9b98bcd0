/* The workloads of further.kasm, in the manner of peers.c. */
#include "peers.h"

#include <math.h>
#include <string.h>

static inline uint8_t edge(const uint8_t *up, const uint8_t *row, const uint8_t *down, int left, int x,
                           int right) {
    int16_t across =
        (int16_t)(up[right] + 2 * row[right] + down[right] - up[left] - 2 * row[left] - down[left]);
    int16_t along = (int16_t)(down[left] + 2 * down[x] + down[right] - up[left] - 2 * up[x] - up[right]);
    int16_t sum = (int16_t)((across < 0 ? -across : across) + (along < 0 ? -along : along));
    return (uint8_t)(sum > 255 ? 255 : sum);
}

/* The last vector overlaps the one before, so that no scalar tail is left. */
void sobel(const uint8_t *src, uint8_t *dst, int rows, int cols) {
#pragma omp parallel for
    for (int y = 0; y < rows; y++) {
        const uint8_t *row = src + (size_t)y * cols, *up = y ? row - cols : row + cols;
        const uint8_t *down = y + 1 < rows ? row + cols : row - cols;
        uint8_t *out = dst + (size_t)y * cols;
#pragma omp simd
        for (int x = 1; x < cols - 63; x++) out[x] = edge(up, row, down, x - 1, x, x + 1);
#pragma omp simd
        for (int x = cols - 65; x < cols - 1; x++) out[x] = edge(up, row, down, x - 1, x, x + 1);
        out[0] = edge(up, row, down, 1, 0, 1);
        out[cols - 1] = edge(up, row, down, cols - 2, cols - 1, cols - 2);
    }
}

static inline float filtered(const float *const taps[5], const float *weights, int x, int cols) {
    float sum = 0;
    for (int j = 0; j < 5; j++)
        for (int k = 0; k < 5; k++) sum += weights[j * 5 + k] * taps[j][clamp(x + k - 2, cols)];
    return sum;
}

void halo_filter(const float *src, const float *restrict weights, float *restrict dst, int rows, int cols) {
#pragma omp parallel for
    for (int y = 0; y < rows; y++) {
        const float *taps[5];
        float *out = dst + (size_t)y * cols;
        for (int j = 0; j < 5; j++) taps[j] = src + (size_t)clamp(y + j - 2, rows) * cols;
        for (int next = 2; next < cols - 2; next += 16) {
            int x = next < cols - 18 ? next : cols - 18;
            f32x16 sums[5] = {{0}};
#pragma GCC unroll 25
            for (int k = 0; k < 25; k++)
                sums[k / 5] += weights[k] * *(const f32x16 *)(taps[k / 5] + x + k % 5 - 2);
            *(f32x16 *)(out + x) = sums[0] + sums[1] + sums[2] + sums[3] + sums[4];
        }
        for (int x = 0; x < 2; x++) {
            out[x] = filtered(taps, weights, x, cols);
            out[cols - 1 - x] = filtered(taps, weights, cols - 1 - x, cols);
        }
    }
}

static inline __attribute__((always_inline)) void collide(const float *const from[9], const uint8_t *solid,
                                                          float *restrict to, size_t plane, int left, int x,
                                                          int right) {
    static const int east[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, north[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    static const int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
    float f[9], density = 0, ux = 0, uy = 0;
#pragma GCC unroll 9
    for (int q = 0; q < 9; q++) {
        f[q] = from[q][east[q] > 0 ? left : east[q] < 0 ? right : x];
        density += f[q];
        if (east[q]) ux += f[q] * (float)east[q];
        if (north[q]) uy += f[q] * (float)north[q];
    }
    ux /= density;
    uy /= density;
#pragma GCC unroll 9
    for (int q = 0; q < 9; q++) {
        float along = 3 * (ux * (float)east[q] + uy * (float)north[q]), share = q > 4 ? 1.f / 36
                                                                                : q   ? 1.f / 9
                                                                                      : 4.f / 9;
        float balanced = share * density * (1 + along + 0.5f * along * along - 1.5f * (ux * ux + uy * uy));
        float relaxed = f[q] + 1.25f * (balanced - f[q]);
        to[q * plane + x] = solid[x] ? f[opposite[q]] : relaxed;
    }
}

void lattice(const float *src, const uint8_t *solid, float *dst, int rows, int cols) {
    static const int north[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
    size_t plane = (size_t)rows * cols;
#pragma omp parallel for
    for (int y = 0; y < rows; y++) {
        const float *from[9];
        const uint8_t *walls = solid + (size_t)y * cols;
        float *to = dst + (size_t)y * cols;
        for (int q = 0; q < 9; q++) from[q] = src + q * plane + (size_t)((y - north[q] + rows) % rows) * cols;
#pragma omp simd
        for (int x = 1; x < cols - 1; x++) collide(from, walls, to, plane, x - 1, x, x + 1);
        collide(from, walls, to, plane, cols - 1, 0, 1);
        collide(from, walls, to, plane, cols - 2, cols - 1, 0);
    }
}

void row_scan(const u32x16 *src, u32x16 *dst, int rows, int cols) {
#pragma omp parallel for
    for (int y = 0; y < rows; y++)
        scan_stretch(src + (size_t)y * cols / 16, dst + (size_t)y * cols / 16, cols / 16, 0);
}

void layer_norm(const float *xs, const float *gains, const float *biases, float *ys, int rows, int cols) {
#pragma omp parallel for
    for (int row = 0; row < rows; row++) {
        const float *x = xs + (size_t)row * cols;
        float *y = ys + (size_t)row * cols, sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = 0; i < cols; i++) sum += x[i];
        float mean = sum / (float)cols;
#pragma omp simd reduction(+ : squares)
        for (int i = 0; i < cols; i++) squares += (x[i] - mean) * (x[i] - mean);
        float scale = 1 / sqrtf(squares / (float)cols + 1e-5f);
#pragma omp simd
        for (int i = 0; i < cols; i++) y[i] = (x[i] - mean) * scale * gains[i] + biases[i];
    }
}

void byte_matvec(const int8_t *w, const int8_t *x, int32_t *y, int rows, int cols) {
#pragma omp parallel for
    for (int row = 0; row < rows; row++) {
        int32_t sum = 0;
        for (int i = 0; i < cols; i++) sum += w[(size_t)row * cols + i] * x[i];
        y[row] = sum;
    }
}

/* `count` is a multiple of 64. */
void forces(const float *places, const int *neighbours, float *force, int count, int most) {
    enum { TOGETHER = 64 };
#pragma omp parallel for
    for (int first = 0; first < count; first += TOGETHER) {
        float here[3][TOGETHER], totals[4][TOGETHER] = {{0}};
        for (int i = 0; i < TOGETHER; i++)
            for (int c = 0; c < 3; c++) here[c][i] = places[4 * (first + i) + c];
        for (int k = 0; k < most; k++)
#pragma omp simd
            for (int i = 0; i < TOGETHER; i++) {
                int other = 4 * neighbours[(size_t)k * count + first + i];
                float x = here[0][i] - places[other], y = here[1][i] - places[other + 1],
                      z = here[2][i] - places[other + 2];
                float square = x * x + y * y + z * z, inverse = 1 / square,
                      sixth = inverse * inverse * inverse;
                float strength = square < 16 ? inverse * sixth * (1.5f * sixth - 2) : 0;
                totals[0][i] += x * strength;
                totals[1][i] += y * strength;
                totals[2][i] += z * strength;
            }
        for (int i = 0; i < TOGETHER; i++)
            for (int c = 0; c < 4; c++) force[4 * (first + i) + c] = totals[c][i];
    }
}

/* Counting how many keys are less vectorises, where comparing and swapping would not. */
void pair_sort(uint32_t *keys, uint32_t *values, int n) {
    enum { STRETCH = 256 };
#pragma omp parallel for
    for (int first = 0; first < n; first += STRETCH) {
        uint32_t own[2][STRETCH], ranks[STRETCH] = {0};
        memcpy(own[0], keys + first, sizeof own[0]);
        memcpy(own[1], values + first, sizeof own[1]);
        for (int j = 0; j < STRETCH; j++)
#pragma omp simd
            for (int i = 0; i < STRETCH; i++) ranks[i] += own[0][j] < own[0][i];
        for (int i = 0; i < STRETCH; i++) {
            keys[first + ranks[i]] = own[0][i];
            values[first + ranks[i]] = own[1][i];
        }
    }
}
