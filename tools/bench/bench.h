/* What a peer gives the two drivers, workloads.c and overheads.c. Programs run in this folder. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "sizes.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef enum workload {
    SAXPY,
    REDUCE,
    STENCIL,
    MATMUL,
    MANDELBROT,
    NBODY,
    HISTOGRAM,
    HIST_PRIVATE,
    WALK
} workload;

/* The side of the square that one block of matmul computes on a GPU. */
enum { MATMUL_TILE = 64 };

/* Two inputs and one output. The stencil sweeps from OUT to B and back. */
enum { A, B, OUT, ARRAYS };

typedef struct job {
    workload id;
    bool is_float; /* else u32 */
    const char *name;
    uint32_t size; /* its items, side, bodies or walkers, as in sizes.h unless the peer is BENCH_SHRINKS */
    uint32_t lengths[ARRAYS];
    void *arrays[ARRAYS];
    double
        *device_ms; /* a peer on CUDA adds its launches' times by device events, which then count instead */
} job;

/* What a peer keeps for one job. */
typedef struct peer peer;

/* Only peer_run is timed, and it returns when the work is done. The job's arrays belong to the peer from
 * peer_bind to peer_unbind, after which the answer is in OUT. Only our own peer reads `device`. */
peer *peer_open(const job *j, const char *device, uint32_t threads);
void peer_bind(peer *p, const job *j);
void peer_run(peer *p, const job *j);
void peer_unbind(peer *p);
void peer_close(peer *p);

/* A runtime that has built a saxpy and an empty kernel from source. */
typedef struct runtime runtime;

runtime *runtime_open(const char *device, uint32_t threads);
void runtime_saxpy(runtime *r, const float *x, float *y, uint32_t count);
void runtime_queue_empty(runtime *r);
void runtime_wait(runtime *r);
void runtime_close(runtime *r);

static inline _Noreturn void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static inline void *allocated(void *memory) {
    if (!memory) fail("the benchmark", "out of memory");
    return memory;
}

static inline uint32_t parse_count(const char *text) {
    char *end;
    unsigned long count = strtoul(text, &end, 10);
    if (*end || count == 0 || count > UINT32_MAX) fail(text, "not a count");
    return (uint32_t)count;
}

/* On a slow device, the bundle divides each side of a workload by $BENCH_SHRINK, a power of two up to 32.
 * Only programs built with BENCH_SHRINKS heed it, since the other peers gain from constant sizes. */
static inline uint32_t requested_shrink(void) {
#ifdef BENCH_SHRINKS
    const char *text = getenv("BENCH_SHRINK");
    if (text) return parse_count(text);
#endif
    return 1;
}

static inline double clock_ms(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return (double)t.tv_sec * 1e3 + (double)t.tv_nsec * 1e-6;
}

static inline double now_ms(void) {
    return clock_ms(CLOCK_MONOTONIC);
}

static inline int compare_doubles(const void *left, const void *right) {
    double x = *(const double *)left, y = *(const double *)right;
    return (x > y) - (x < y);
}

/* Sorts the values. */
static inline double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

#endif
