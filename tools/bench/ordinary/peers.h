/* What workloads.py calls. */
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

#endif
