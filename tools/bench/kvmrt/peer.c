/* kvmrt through its public API, for both drivers. Each workload is the .kasm file of its name, or with
 * $BENCH_SHADERS set the shader, whose arrays are flat. */
#include "../bench.h"

#include <kvmrt/kvm.h>
#include <string.h>

/* How many items one thread of reduce or hist_private takes. */
enum { ITEMS_PER_THREAD = 64 };

typedef struct session {
    kvm_vm *vm;
    kvm_module *module;
    kvm_error error;
    bool is_shader;
} session;

struct peer {
    session s;
    const kvm_function *kernel;
    kvm_buffer *buffers[ARRAYS];
};

struct runtime {
    session s;
    const kvm_function *saxpy, *empty;
};

static void check(const session *s, kvm_status status) {
    if (status == KVM_OK) return;
    char text[4096];
    kvm_format_error(text, sizeof text, &s->error);
    fail("kvmrt", text);
}

static void add_launch_time(void *device_ms, const kvm_span *span) {
    if (span->kind == KVM_SPAN_LAUNCH) *(double *)device_ms += (double)span->duration_ns * 1e-6;
}

/* `device_ms` may be NULL. */
static void open_session(session *s, const char *device, uint32_t threads, const char *name,
                         double *device_ms) {
    char path[4096];
    const char *folder = getenv("BENCH_KERNELS");
    s->is_shader = getenv("BENCH_SHADERS") != NULL;
    if (s->is_shader)
        snprintf(path, sizeof path, "glsl/%s.comp", name);
    else
        snprintf(path, sizeof path, "%s/%s.kasm", folder ? folder : "kvmrt", name);
    kvm_vm_options options = {.size = sizeof options, .device = device, .cpu_threads = threads};
    if (device_ms && strncmp(device, "cuda", strlen("cuda")) == 0) {
        options.on_span = add_launch_time;
        options.user = device_ms;
    }
    check(s, kvm_vm_create(&options, &s->vm, &s->error));
    check(s, kvm_module_from_file(s->vm, path, NULL, &s->module, &s->error));
}

static void close_session(session *s) {
    kvm_module_release(s->module);
    kvm_vm_release(s->vm);
}

static void finish(session *s) {
    check(s, kvm_vm_sync(s->vm, NULL, &s->error));
}

static kvm_buffer *wrap(session *s, void *memory, uint32_t words) {
    kvm_buffer *buffer = NULL;
    if (words > 0) check(s, kvm_buffer_wrap(s->vm, memory, words * sizeof(uint32_t), &buffer, &s->error));
    return buffer;
}

static void launch(session *s, const kvm_function *kernel, kvm_grid grid, const kvm_value *args,
                   size_t count) {
    check(s, kvm_launch(kernel, grid, args, count, NULL, NULL, &s->error));
}

#define LAUNCH(s, kernel, grid, ...)                               \
    do {                                                           \
        const kvm_value args[] = {__VA_ARGS__};                    \
        launch(s, kernel, grid, args, sizeof args / sizeof *args); \
    } while (0)

static kvm_value in_rows(kvm_value array, uint32_t rows) {
    array.type.rank = 2;
    array.as.array.shape[1] = array.as.array.shape[0] / rows;
    array.as.array.shape[0] = rows;
    return array;
}

peer *peer_open(const job *j, const char *device, uint32_t threads) {
    peer *p = allocated(calloc(1, sizeof *p));
    open_session(&p->s, device, threads, j->name, j->device_ms);
    p->kernel = kvm_module_find(p->s.module, j->name);
    return p;
}

void peer_bind(peer *p, const job *j) {
    for (int k = 0; k < ARRAYS; k++) p->buffers[k] = wrap(&p->s, j->arrays[k], j->lengths[k]);
}

/* Returns false for a shader that takes what its twin does. */
static bool launch_flat(session *s, const kvm_function *kernel, const job *j, kvm_value a, kvm_value b,
                        kvm_value out) {
    uint32_t n = j->size;
    switch (j->id) {
    case STENCIL:
        for (int sweep = 0; sweep < SWEEPS; sweep++)
            LAUNCH(s, kernel, kvm_threads(n, n, 1), kvm_u32(n), sweep % 2 ? b : out, sweep % 2 ? out : b);
        return true;
    case MATMUL:
        LAUNCH(s, kernel, kvm_blocks(n / MATMUL_TILE, n / MATMUL_TILE, 1), kvm_u32(n), a, b, out);
        return true;
    case MANDELBROT:
        LAUNCH(s, kernel, kvm_threads(n, n, 1), kvm_f32(3.0f / (float)n), kvm_u32(ITERATIONS), kvm_u32(n),
               out);
        return true;
    case NBODY: LAUNCH(s, kernel, kvm_threads(n, 1, 1), a, out); return true;
    default: return false;
    }
}

void peer_run(peer *p, const job *j) {
    session *s = &p->s;
    const kvm_function *kernel = p->kernel;
    uint32_t n = j->size;
    kvm_scalar type = j->is_float ? KVM_F32 : KVM_U32;
    kvm_value a = kvm_array(p->buffers[A], type, j->lengths[A]);
    kvm_value b = kvm_array(p->buffers[B], type, j->lengths[B]);
    kvm_value out = kvm_array(p->buffers[OUT], type, j->lengths[OUT]);
    if (s->is_shader && launch_flat(s, kernel, j, a, b, out)) {
        finish(s);
        return;
    }
    switch (j->id) {
    case SAXPY: LAUNCH(s, kernel, kvm_threads(n, 1, 1), kvm_f32(SAXPY_FACTOR), a, out); break;
    case REDUCE:
    case HIST_PRIVATE: LAUNCH(s, kernel, kvm_threads(n / ITEMS_PER_THREAD, 1, 1), a, out); break;
    case STENCIL:
        for (int sweep = 0; sweep < SWEEPS; sweep++)
            LAUNCH(s, kernel, kvm_threads(n, n, 1), in_rows(sweep % 2 ? b : out, n),
                   in_rows(sweep % 2 ? out : b, n));
        break;
    case MATMUL:
        LAUNCH(s, kernel, kvm_blocks(n / MATMUL_TILE, n / MATMUL_TILE, 1), in_rows(a, n), in_rows(b, n),
               in_rows(out, n));
        break;
    case MANDELBROT:
        LAUNCH(s, kernel, kvm_threads(n, n, 1), kvm_f32(3.0f / (float)n), kvm_u32(ITERATIONS),
               in_rows(out, n));
        break;
    case NBODY: LAUNCH(s, kernel, kvm_threads(n, 1, 1), in_rows(a, 4), in_rows(out, 3)); break;
    case HISTOGRAM: LAUNCH(s, kernel, kvm_threads(n, 1, 1), a, out); break;
    case WALK: LAUNCH(s, kernel, kvm_threads(n, 1, 1), kvm_u32(SEED), kvm_u32(STEPS), out); break;
    }
    finish(s);
}

void peer_unbind(peer *p) {
    for (int k = 0; k < ARRAYS; k++) kvm_buffer_release(p->buffers[k]);
}

void peer_close(peer *p) {
    close_session(&p->s);
    free(p);
}

runtime *runtime_open(const char *device, uint32_t threads) {
    runtime *r = allocated(calloc(1, sizeof *r));
    open_session(&r->s, device, threads, "overheads", NULL);
    r->saxpy = kvm_module_find(r->s.module, "saxpy");
    r->empty = kvm_module_find(r->s.module, "empty");
    return r;
}

void runtime_saxpy(runtime *r, const float *x, float *y, uint32_t count) {
    kvm_buffer *from = wrap(&r->s, (void *)x, count), *to = wrap(&r->s, y, count);
    LAUNCH(&r->s, r->saxpy, kvm_threads(count, 1, 1), kvm_f32(SAXPY_FACTOR), kvm_array(from, KVM_F32, count),
           kvm_array(to, KVM_F32, count));
    finish(&r->s);
    kvm_buffer_release(from);
    kvm_buffer_release(to);
}

void runtime_queue_empty(runtime *r) {
    launch(&r->s, r->empty, kvm_threads(1, 1, 1), NULL, 0);
}

void runtime_wait(runtime *r) {
    finish(&r->s);
}

void runtime_close(runtime *r) {
    close_session(&r->s);
    free(r);
}
