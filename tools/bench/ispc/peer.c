/* Runs the ISPC kernels on OpenMP threads. */
#include "../bench.h"

/* The build puts ISPC's own header first, so the compiler checks these against it. */
void saxpy(int32_t lo, int32_t hi, float *x, float *y);
void reduce(int32_t lo, int32_t hi, uint32_t *x, uint32_t *out);
void sweep(int32_t lo, int32_t hi, float *p, float *q);
void matmul(int32_t lo, int32_t hi, float *a, float *b, float *c);
void mandelbrot(int32_t lo, int32_t hi, uint32_t *out);
void nbody(int32_t lo, int32_t hi, float *p, float *out);
void histogram(int32_t lo, int32_t hi, uint32_t *x, uint32_t *bins);
void hist_private(int32_t lo, int32_t hi, uint32_t *x, uint32_t *bins);
void walk(int32_t lo, int32_t hi, uint32_t *out);

static void run_range(workload id, int lo, int hi, void *a, void *b, void *out) {
    switch (id) {
    case SAXPY: saxpy(lo, hi, a, out); break;
    case REDUCE: reduce(lo, hi, a, out); break;
    case STENCIL: sweep(lo, hi, b, out); break;
    case MATMUL: matmul(lo, hi, a, b, out); break;
    case MANDELBROT: mandelbrot(lo, hi, out); break;
    case NBODY: nbody(lo, hi, a, out); break;
    case HISTOGRAM: histogram(lo, hi, a, out); break;
    case HIST_PRIVATE: hist_private(lo, hi, a, out); break;
    case WALK: walk(lo, hi, out); break;
    }
}

static void spread(workload id, void *a, void *b, void *out) {
    static const struct {
        int count, chunk;
    } splits[] = {
        [SAXPY] = {ITEMS, ITEMS / 16},     [REDUCE] = {ITEMS, ITEMS / 16},
        [STENCIL] = {GRID, 128},           [MATMUL] = {MATRIX, 64},
        [MANDELBROT] = {IMAGE, 4},         [NBODY] = {BODIES, 256},
        [HISTOGRAM] = {ITEMS, ITEMS / 16}, [HIST_PRIVATE] = {ITEMS, ITEMS / 16},
        [WALK] = {WALKERS, 256},
    };
    int count = splits[id].count, chunk = splits[id].chunk;
#pragma omp parallel for schedule(dynamic)
    for (int lo = 0; lo < count; lo += chunk)
        run_range(id, lo, lo + chunk < count ? lo + chunk : count, a, b, out);
}

void peer_run(peer *p, const job *j) {
    (void)p;
    void *a = j->arrays[A], *b = j->arrays[B], *out = j->arrays[OUT];
    if (j->id != STENCIL) {
        spread(j->id, a, b, out);
        return;
    }
    for (int s = 0; s < SWEEPS; s += 2) {
        spread(STENCIL, a, out, b);
        spread(STENCIL, a, b, out);
    }
}
