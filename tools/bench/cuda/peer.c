/* CUDA C through the bare driver, for both drivers. The device's name is the file that nvcc made of
 * kernels.cu. After "copy:", the time of saxpy is instead that of a device copy that moves as many bytes. */
#include "session.h"

enum { BLOCK = 256, SIDE = 16, ITEMS_PER_THREAD = 64 };

static CUdeviceptr upload(const session *s, const void *words, uint32_t count) {
    CUdeviceptr array;
    CALL(cuMemAlloc, &array, (count + 1) * sizeof(uint32_t));
    if (count) CALL(cuMemcpyHtoDAsync, array, words, count * sizeof(uint32_t), s->stream);
    CALL(cuStreamSynchronize, s->stream);
    return array;
}

static void download(const session *s, void *words, CUdeviceptr array, uint32_t count) {
    CALL(cuMemcpyDtoHAsync, words, array, count * sizeof(uint32_t), s->stream);
    CALL(cuStreamSynchronize, s->stream);
}

typedef struct shape {
    unsigned blocks_x, blocks_y, block_width;
    uint32_t n;
    uint32_t size; /* these two only for the kernels that take them */
    float pixel;
} shape;

static void launch(const session *s, CUfunction kernel, shape size, CUdeviceptr a, CUdeviceptr b,
                   CUdeviceptr out) {
    void *params[] = {&a, &b, &out, &size.n, &size.size, &size.pixel};
    CALL(cuLaunchKernel, kernel, size.blocks_x, size.blocks_y, 1, size.block_width, BLOCK / size.block_width,
         1, 0, s->stream, params, NULL);
}

static shape in_a_row(uint32_t threads, uint32_t n) {
    return (shape){(threads + BLOCK - 1) / BLOCK, 1, BLOCK, n, threads, 0};
}

static shape shape_of(const job *j) {
    uint32_t n = j->size;
    switch (j->id) {
    case REDUCE:
    case HIST_PRIVATE: return in_a_row(n / ITEMS_PER_THREAD, n);
    case STENCIL: return (shape){(n + BLOCK - 1) / BLOCK, n, BLOCK, n, 0, 0};
    case MATMUL: return (shape){n / MATMUL_TILE, n / MATMUL_TILE, SIDE, n, 0, 0};
    case MANDELBROT: return (shape){n / SIDE, n / SIDE, SIDE, ITERATIONS, n, 3.0f / (float)n};
    case WALK: return in_a_row(n, STEPS);
    default: return in_a_row(n, n);
    }
}

struct peer {
    session s;
    CUfunction kernel;
    CUevent marks[SWEEPS][2];
    const job *bound;
    CUdeviceptr arrays[ARRAYS];
    CUdeviceptr spare; /* what a copy moves, if one is timed */
};

/* Saxpy reads two arrays and writes one; a copy of this size moves as much. */
static size_t copied_bytes(const job *j) {
    return (size_t)3 * j->size * sizeof(float) / 2;
}

peer *peer_open(const job *j, const char *device, uint32_t threads) {
    (void)threads;
    peer *p = allocated(calloc(1, sizeof *p));
    bool copies = strncmp(device, "copy:", strlen("copy:")) == 0;
    open_session(&p->s, copies ? device + strlen("copy:") : device);
    if (copies) CALL(cuMemAlloc, &p->spare, 2 * copied_bytes(j));
    p->kernel = kernel_named(&p->s, j->name);
    for (int k = 0; k < 2 * SWEEPS; k++) CALL(cuEventCreate, &p->marks[k / 2][k % 2], CU_EVENT_DEFAULT);
    return p;
}

void peer_bind(peer *p, const job *j) {
    p->bound = j;
    for (int k = 0; k < ARRAYS; k++) p->arrays[k] = upload(&p->s, j->arrays[k], j->lengths[k]);
}

/* Each launch is timed apart, as kvmrt's timeline does. */
void peer_run(peer *p, const job *j) {
    const session *s = &p->s;
    int launches = j->id == STENCIL ? SWEEPS : 1;
    for (int k = 0; k < launches; k++) {
        bool swaps = j->id == STENCIL && k % 2 == 0;
        CALL(cuEventRecord, p->marks[k][0], s->stream);
        launch(s, p->kernel, shape_of(j), p->arrays[A], p->arrays[swaps ? OUT : B],
               p->arrays[swaps ? B : OUT]);
        CALL(cuEventRecord, p->marks[k][1], s->stream);
    }
    if (p->spare) {
        CALL(cuEventRecord, p->marks[0][0], s->stream);
        CALL(cuMemcpyDtoDAsync, p->spare, p->spare + copied_bytes(j), copied_bytes(j), s->stream);
        CALL(cuEventRecord, p->marks[0][1], s->stream);
    }
    CALL(cuStreamSynchronize, s->stream);
    for (int k = 0; k < launches; k++) {
        float ms;
        CALL(cuEventElapsedTime, &ms, p->marks[k][0], p->marks[k][1]);
        *j->device_ms += ms;
    }
}

void peer_unbind(peer *p) {
    download(&p->s, p->bound->arrays[OUT], p->arrays[OUT], p->bound->lengths[OUT]);
    for (int k = 0; k < ARRAYS; k++) CALL(cuMemFree, p->arrays[k]);
}

void peer_close(peer *p) {
    for (int k = 0; k < 2 * SWEEPS; k++) CALL(cuEventDestroy, p->marks[k / 2][k % 2]);
    if (p->spare) CALL(cuMemFree, p->spare);
    close_session(&p->s);
    free(p);
}

struct runtime {
    session s;
    CUfunction saxpy, empty;
};

runtime *runtime_open(const char *device, uint32_t threads) {
    (void)threads;
    runtime *r = allocated(calloc(1, sizeof *r));
    open_session(&r->s, device);
    r->saxpy = kernel_named(&r->s, "saxpy");
    r->empty = kernel_named(&r->s, "empty");
    return r;
}

void runtime_saxpy(runtime *r, const float *x, float *y, uint32_t count) {
    CUdeviceptr from = upload(&r->s, x, count), to = upload(&r->s, y, count);
    launch(&r->s, r->saxpy, in_a_row(count, count), from, 0, to);
    download(&r->s, y, to, count);
    CALL(cuMemFree, from);
    CALL(cuMemFree, to);
}

void runtime_queue_empty(runtime *r) {
    launch(&r->s, r->empty, in_a_row(1, 0), 0, 0, 0);
}

void runtime_wait(runtime *r) {
    CALL(cuStreamSynchronize, r->s.stream);
}

void runtime_close(runtime *r) {
    close_session(&r->s);
    free(r);
}
