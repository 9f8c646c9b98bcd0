/* The workloads' sizes, for C, ISPC and OpenCL C. */
#ifndef BENCH_SIZES_H
#define BENCH_SIZES_H

#define ITEMS (1 << 24) /* saxpy, reduce and the histograms */
#define SAXPY_FACTOR 2.5f
#define BINS 256
#define GRID 2048 /* the stencil's side */
#define SWEEPS 20
#define MATRIX 1024
#define IMAGE 2048 /* mandelbrot's side */
#define ITERATIONS 256
#define BODIES 8192
#define WALKERS 100000
#define STEPS 1000
#define SEED 1

#endif
