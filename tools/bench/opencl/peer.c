/* PoCL's CPU device, for both drivers. The environment sets its threads and its cache. */
#include "../bench.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <string.h>

typedef struct session {
    cl_context context;
    cl_command_queue queue;
    cl_program program;
} session;

struct peer {
    session cl;
    cl_kernel kernel;
    cl_mem buffers[ARRAYS];
};

struct runtime {
    session cl;
    cl_kernel saxpy, empty;
};

static void check(cl_int status, const char *call) {
    if (status == CL_SUCCESS) return;
    char why[32];
    snprintf(why, sizeof why, "OpenCL error %d", status);
    fail(call, why);
}

#define CHECK(call) check(call, #call)

static cl_device_id find_pocl(void) {
    enum { MAX_PLATFORMS = 16 };
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS) count = 0;
    for (cl_uint k = 0; k < count && k < MAX_PLATFORMS; k++) {
        char name[256];
        cl_device_id device;
        CHECK(clGetPlatformInfo(platforms[k], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (strcmp(name, "Portable Computing Language") != 0) continue;
        CHECK(clGetDeviceIDs(platforms[k], CL_DEVICE_TYPE_CPU, 1, &device, NULL));
        return device;
    }
    fail("OpenCL", "PoCL is not installed");
}

static session open_session(const char *source, const char *options) {
    cl_device_id device = find_pocl();
    cl_int status;
    session s;
    s.context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    s.queue = clCreateCommandQueue(s.context, device, 0, &status);
    check(status, "clCreateCommandQueue");
    s.program = clCreateProgramWithSource(s.context, 1, &source, NULL, &status);
    check(status, "clCreateProgramWithSource");
    CHECK(clBuildProgram(s.program, 1, &device, options, NULL, NULL));
    return s;
}

static void close_session(const session *s) {
    CHECK(clReleaseProgram(s->program));
    CHECK(clReleaseCommandQueue(s->queue));
    CHECK(clReleaseContext(s->context));
}

static cl_kernel find_kernel(const session *s, const char *name) {
    cl_int status;
    cl_kernel kernel = clCreateKernel(s->program, name, &status);
    check(status, "clCreateKernel");
    return kernel;
}

static cl_mem new_buffer(const session *s, cl_mem_flags flags, void *memory, uint32_t words) {
    cl_int status;
    cl_mem buffer =
        clCreateBuffer(s->context, flags, sizeof(uint32_t) * (words ? words : 1), memory, &status);
    check(status, "clCreateBuffer");
    return buffer;
}

static void set_argument(cl_kernel kernel, cl_uint index, cl_mem buffer) {
    CHECK(clSetKernelArg(kernel, index, sizeof(cl_mem), &buffer));
}

peer *peer_open(const job *j, const char *device, uint32_t threads) {
    (void)device, (void)threads;
    peer *p = allocated(calloc(1, sizeof *p));
    p->cl = open_session("#include \"opencl/kernels.cl\"\n", "-I.");
    p->kernel = find_kernel(&p->cl, j->name);
    return p;
}

void peer_bind(peer *p, const job *j) {
    for (int k = 0; k < ARRAYS; k++)
        p->buffers[k] = new_buffer(&p->cl, CL_MEM_USE_HOST_PTR, j->arrays[k], j->lengths[k]);
}

void peer_run(peer *p, const job *j) {
    static const struct {
        size_t global[2], local[2];
    } shapes[] = {
        [SAXPY] = {{ITEMS, 1}, {256, 1}},
        [REDUCE] = {{ITEMS, 1}, {256, 1}},
        [STENCIL] = {{GRID, GRID}, {256, 1}},
        [MATMUL] = {{MATRIX, MATRIX}, {16, 16}},
        [MANDELBROT] = {{IMAGE, IMAGE}, {64, 1}},
        [NBODY] = {{BODIES, 1}, {256, 1}},
        [HISTOGRAM] = {{ITEMS, 1}, {256, 1}},
        [HIST_PRIVATE] = {{ITEMS / 64, 1}, {256, 1}},
        [WALK] = {{((size_t)WALKERS + 255) / 256 * 256, 1}, {256, 1}},
    };
    cl_command_queue queue = p->cl.queue;
    for (int s = 0; s < (j->id == STENCIL ? SWEEPS : 1); s++) {
        bool outward = j->id == STENCIL && s % 2 == 0;
        set_argument(p->kernel, 0, p->buffers[A]);
        set_argument(p->kernel, 1, p->buffers[outward ? OUT : B]);
        set_argument(p->kernel, 2, p->buffers[outward ? B : OUT]);
        CHECK(clEnqueueNDRangeKernel(queue, p->kernel, 2, NULL, shapes[j->id].global, shapes[j->id].local, 0,
                                     NULL, NULL));
    }
    CHECK(clFinish(queue));
}

void peer_unbind(peer *p) {
    /* Only a map promises that the answer is in the host's memory. */
    size_t size;
    cl_int status;
    cl_mem out = p->buffers[OUT];
    CHECK(clGetMemObjectInfo(out, CL_MEM_SIZE, sizeof size, &size, NULL));
    void *mapped =
        clEnqueueMapBuffer(p->cl.queue, out, CL_TRUE, CL_MAP_READ, 0, size, 0, NULL, NULL, &status);
    check(status, "clEnqueueMapBuffer");
    CHECK(clEnqueueUnmapMemObject(p->cl.queue, out, mapped, 0, NULL, NULL));
    CHECK(clFinish(p->cl.queue));
    for (int k = 0; k < ARRAYS; k++) CHECK(clReleaseMemObject(p->buffers[k]));
}

void peer_close(peer *p) {
    CHECK(clReleaseKernel(p->kernel));
    close_session(&p->cl);
    free(p);
}

runtime *runtime_open(const char *device, uint32_t threads) {
    (void)device, (void)threads;
    runtime *r = allocated(calloc(1, sizeof *r));
    r->cl = open_session("kernel void empty() {}\n"
                         "kernel void saxpy(float a, global float *x, global float *y) {\n"
                         "    size_t i = get_global_id(0);\n"
                         "    y[i] += a * x[i];\n"
                         "}\n",
                         "");
    r->saxpy = find_kernel(&r->cl, "saxpy");
    r->empty = find_kernel(&r->cl, "empty");
    return r;
}

static void queue_kernel(runtime *r, cl_kernel kernel, size_t threads) {
    CHECK(clEnqueueNDRangeKernel(r->cl.queue, kernel, 1, NULL, &threads, NULL, 0, NULL, NULL));
}

void runtime_saxpy(runtime *r, const float *x, float *y, uint32_t count) {
    const float factor = SAXPY_FACTOR;
    cl_mem from = new_buffer(&r->cl, CL_MEM_COPY_HOST_PTR, (void *)x, count);
    cl_mem to = new_buffer(&r->cl, CL_MEM_COPY_HOST_PTR, y, count);
    CHECK(clSetKernelArg(r->saxpy, 0, sizeof factor, &factor));
    set_argument(r->saxpy, 1, from);
    set_argument(r->saxpy, 2, to);
    queue_kernel(r, r->saxpy, count);
    CHECK(clEnqueueReadBuffer(r->cl.queue, to, CL_TRUE, 0, count * sizeof *y, y, 0, NULL, NULL));
    CHECK(clReleaseMemObject(from));
    CHECK(clReleaseMemObject(to));
}

void runtime_queue_empty(runtime *r) {
    queue_kernel(r, r->empty, 1);
}

void runtime_wait(runtime *r) {
    CHECK(clFinish(r->cl.queue));
}

void runtime_close(runtime *r) {
    CHECK(clReleaseKernel(r->saxpy));
    CHECK(clReleaseKernel(r->empty));
    close_session(&r->cl);
    free(r);
}
