/* The bare CUDA driver, with a module that nvcc made. A failure ends the program. */
#ifndef BENCH_CUDA_SESSION_H
#define BENCH_CUDA_SESSION_H

#include "../bench.h"
#include "exec_cuda/driver/api.h"

#include <dlfcn.h>
#include <string.h>

enum { MAX_IMAGE = 16 << 20 };

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define CUDA_FUNCTION(name, symbol, parameters) CUresult(*name) parameters;
#include "exec_cuda/driver/functions.def"
#undef CUDA_FUNCTION
} driver;

static inline void check(const char *call, CUresult result) {
    const char *name = NULL;
    if (result == CUDA_SUCCESS) return;
    fail(call, driver.cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error");
}

#define CALL(name, ...) check(#name, driver.name(__VA_ARGS__))

static inline void find_function(void *library, const char *symbol, void *pointer) {
    void *function = dlsym(library, symbol);
    if (!function) fail(symbol, "the driver lacks it");
    memcpy(pointer, &function, sizeof function);
}

static inline void load_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!library) fail("libcuda.so.1", dlerror());
#define CUDA_FUNCTION(name, symbol, parameters) find_function(library, #symbol, &driver.name);
#include "exec_cuda/driver/functions.def"
#undef CUDA_FUNCTION
}

typedef struct session {
    CUdevice device;
    CUmodule module;
    CUstream stream;
} session;

static inline void open_session(session *s, const char *path) {
    char *image = allocated(calloc(MAX_IMAGE + 1, 1));
    FILE *file = fopen(path, "rb");
    if (!file || !fread(image, 1, MAX_IMAGE, file) || !feof(file) || fclose(file))
        fail(path, "cannot read it");
    CUcontext context;
    load_driver();
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &s->device, 0);
    CALL(cuDevicePrimaryCtxRetain, &context, s->device);
    CALL(cuCtxPushCurrent, context);
    CALL(cuModuleLoadDataEx, &s->module, image, 0, NULL, NULL);
    CALL(cuStreamCreate, &s->stream, CU_STREAM_NON_BLOCKING);
    free(image);
}

static inline void close_session(const session *s) {
    CUcontext context;
    CALL(cuStreamDestroy, s->stream);
    CALL(cuModuleUnload, s->module);
    CALL(cuCtxPopCurrent, &context);
    CALL(cuDevicePrimaryCtxRelease, s->device);
}

static inline CUfunction kernel_named(const session *s, const char *name) {
    CUfunction kernel;
    CALL(cuModuleGetFunction, &kernel, s->module, name);
    return kernel;
}

#endif
