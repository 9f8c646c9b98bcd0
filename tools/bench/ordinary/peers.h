/* What workloads.py and further.py call. */
#ifndef BENCH_ORDINARY_PEERS_H
#define BENCH_ORDINARY_PEERS_H

#include <stddef.h>
#include <stdint.h>

/* From omp.h, which comes with each compiler and so not with the linter. */
int omp_get_thread_num(void);
int omp_get_num_threads(void);

typedef float f32x16 __attribute__((vector_size(64), aligned(4)));
typedef uint32_t u32x16 __attribute__((vector_size(64), aligned(4)));
typedef int32_t i32x16 __attribute__((vector_size(64), aligned(4)));
typedef uint8_t u8x16 __attribute__((vector_size(16), aligned(1)));

enum { MOST_THREADS = 1024 };

static inline int clamp(int i, int n) {
    return i < 0 ? 0 : i >= n ? n - 1 : i;
}

static inline void scan_stretch(const u32x16 *x, u32x16 *sums, int count, uint32_t start) {
    const u32x16 zero = {0};
    u32x16 carried = zero + start;
    for (int i = 0; i < count; i++) {
        u32x16 v = x[i];
        v += __builtin_shufflevector(zero, v, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30);
        v += __builtin_shufflevector(zero, v, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29);
        v += __builtin_shufflevector(zero, v, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27);
        v += __builtin_shufflevector(zero, v, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23);
        sums[i] = v + carried;
        carried +=
            __builtin_shufflevector(v, v, 15, 15, 15, 15, 15, 15, 15, 15, 15, 15, 15, 15, 15, 15, 15, 15);
    }
}

void sort_u32(uint32_t *keys, uint32_t *spare, int n);
void sort_f32(uint32_t *keys, uint32_t *spare, int n);
void scan(uint32_t *x, int n);
void reduce(const float *x, float *sum, int n);
void spmv(const int *starts, const int *cols, const float *vals, const float *x, float *y, int rows);
void softmax(const float *xs, float *ys, int rows, int cols);
void q4_matvec(const u8x16 *q, const uint16_t *scales, const f32x16 *x, float *y, int rows, int groups);
void ray_tracer(const float *spheres, const float *colours, const float *finishes, float *image, int count,
                int width, int height);
void life(uint8_t *a, uint8_t *b, int n, int generations);
void blur(const uint32_t *src, uint32_t *between, uint32_t *dst, int rows, int cols);
void scatter(const float (*particles)[4], float *grid, int count, int n);
void transpose(const float *src, float *dst, int size);
void black_scholes(float rate, float volatility, const float *spots, const float *strikes, const float *years,
                   float *calls, float *puts, int n);
void stencil3d(double *a, double *b, int size, int steps);

void sobel(const uint8_t *src, uint8_t *dst, int rows, int cols);
void halo_filter(const float *src, const float *weights, float *dst, int rows, int cols);
void lattice(const float *src, const uint8_t *solid, float *dst, int rows, int cols);
void row_scan(const u32x16 *src, u32x16 *dst, int rows, int cols);
void layer_norm(const float *xs, const float *gains, const float *biases, float *ys, int rows, int cols);
void byte_matvec(const int8_t *w, const int8_t *x, int32_t *y, int rows, int cols);
void forces(const float *places, const int *neighbours, float *force, int count, int most);
void pair_sort(uint32_t *keys, uint32_t *values, int n);

#endif
