/* Modules, which it takes only as PTX, alone or in an uncompressed fatbin, and launches. */
#include "tests/cuda_standin/driver/driver.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    JIT_ERROR_LOG = 5,
    JIT_ERROR_LOG_SIZE = 6,
    JIT_OPTION_COUNT = 35,
    FUNCTION_MOST_DYNAMIC_SHARED = 8,
    MOST_BLOCK_DEPTH = 64,
};

struct CUmod_st {
    object base;
    program *program;
    CUfunction *functions; /* one for each kernel */
};

struct CUfunc_st {
    object base;
    kernel *kernel;
};

/* CUDA 11.x reads PTX 7.x, and so on, but for the skipped 12.7. */
static unsigned newest_ptx_version(void) {
    unsigned major = (unsigned)driver.version / 1000, minor = (unsigned)driver.version % 1000 / 10;
    return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

static result parse(const call *c, const char *text, program **out, char message[MESSAGE_SIZE]) {
    ptx_host host = {&driver.memory, c->context->device, c->context->capability, newest_ptx_version()};
    result status = program_parse(text, &host, out, message);
    return status == SUCCESS ? SUCCESS : refuse(c->name, status, "%s", message);
}

/* A fatbin has a header, and then entries that each start with one too. The PTX of one ends in a zero. */
static const char *find_ptx(const char *image) {
    enum { PTX = 1 };
    struct {
        uint16_t kind, version;
        uint32_t header_size;
        uint64_t size;
    } entry;
    struct {
        uint32_t magic;
        uint16_t version, header_size;
        uint64_t size;
    } fatbin;
    if (strncmp(image, "\x50\xed\x55\xba", sizeof fatbin.magic) != 0) return image;
    memcpy(&fatbin, image, sizeof fatbin);
    const char *first = image + fatbin.header_size;
    for (const char *at = first; at < first + fatbin.size; at += entry.header_size + entry.size) {
        memcpy(&entry, at, sizeof entry);
        if (entry.kind == PTX) return at + entry.header_size;
    }
    return image;
}

static result read_options(call c, unsigned count, const CUjit_option *options, void **values, char **log,
                           size_t *log_size) {
    REQUIRE(count == 0 || (options && values), ERROR_INVALID_VALUE, "the options are NULL");
    for (unsigned i = 0; i < count; i++) {
        REQUIRE(options[i] < JIT_OPTION_COUNT, ERROR_INVALID_VALUE, "%u is no option", options[i]);
        if (options[i] == JIT_ERROR_LOG) *log = values[i];
        if (options[i] == JIT_ERROR_LOG_SIZE) *log_size = (unsigned)(uintptr_t)values[i];
    }
    return SUCCESS;
}

EXPORT cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned option_count, CUjit_option *options,
                          void **values) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(module);
    REQUIRE_POINTER(image);
    char *log = NULL, message[MESSAGE_SIZE];
    size_t log_size = 0;
    result status = read_options(c, option_count, options, values, &log, &log_size);
    if (status != SUCCESS) return status;
    program *p;
    status = parse(&c, find_ptx(image), &p, message);
    if (status != SUCCESS && log) snprintf(log, log_size, "%s", message);
    if (status != SUCCESS) return status;
    CUmodule m = *module = object_create(&c, OBJECT_MODULE, sizeof *m);
    m->program = p;
    m->functions = allocate_zeros(p->kernel_count, sizeof(CUfunction));
    for (size_t i = 0; i < p->kernel_count; i++) {
        m->functions[i] = object_create(&c, OBJECT_FUNCTION, sizeof(struct CUfunc_st));
        m->functions[i]->kernel = &p->kernels[i];
    }
    return SUCCESS;
}

EXPORT cuModuleUnload(CUmodule module) {
    ENTER_TO_RELEASE(NEEDS_CONTEXT);
    REQUIRE_HANDLE(module, OBJECT_MODULE);
    object_destroy(&module->base);
    for (size_t i = 0; i < module->program->kernel_count; i++) object_destroy(&module->functions[i]->base);
    finish_context(c.context);
    program_free(module->program);
    free(module->functions);
    return c.status;
}

EXPORT cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(function);
    REQUIRE_POINTER(name);
    REQUIRE_HANDLE(module, OBJECT_MODULE);
    for (size_t i = 0; i < module->program->kernel_count; i++) {
        if (strcmp(module->program->kernels[i].name, name) != 0) continue;
        *function = module->functions[i];
        return SUCCESS;
    }
    return refuse(c.name, ERROR_NOT_FOUND, "the module has no kernel %s", name);
}

EXPORT cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(function, OBJECT_FUNCTION);
    REQUIRE(attribute == FUNCTION_MOST_DYNAMIC_SHARED, ERROR_INVALID_VALUE, "the stand-in lacks attribute %u",
            attribute);
    int most = most_shared_memory(c.context->capability) - (int)function->kernel->space_size[SPACE_SHARED];
    REQUIRE(value >= 0 && value <= most, ERROR_INVALID_VALUE,
            "%d bytes of dynamic shared memory are not within %d", value, most);
    function->kernel->most_dynamic_shared = (uint32_t)value;
    return SUCCESS;
}

static result check_launch_limits(call c, const launch_request *r) {
    static const uint32_t largest_grid[] = {INT32_MAX, UINT16_MAX, UINT16_MAX};
    static const uint32_t largest_block[] = {MOST_THREADS, MOST_THREADS, MOST_BLOCK_DEPTH};
    const kernel *k = r->kernel;
    for (unsigned axis = 0; axis < 3; axis++) {
        REQUIRE(r->grid[axis] - 1 < largest_grid[axis], ERROR_INVALID_VALUE,
                "the grid has %u blocks along %c", r->grid[axis], "xyz"[axis]);
        REQUIRE(r->block[axis] - 1 < largest_block[axis], ERROR_INVALID_VALUE,
                "the block has %u threads along %c", r->block[axis], "xyz"[axis]);
        REQUIRE(!k->required_block[0] || r->block[axis] == k->required_block[axis], ERROR_INVALID_VALUE,
                "the block is not the .reqntid of %s", k->name);
    }
    uint32_t threads = r->block[0] * r->block[1] * r->block[2];
    REQUIRE(threads <= k->most_threads, ERROR_INVALID_VALUE, "the block has %u threads, and %s allows %u",
            threads, k->name, k->most_threads);
    REQUIRE(r->dynamic_shared <= k->most_dynamic_shared, ERROR_INVALID_VALUE,
            "%u bytes of dynamic shared memory are more than the %u that %s allows", r->dynamic_shared,
            k->most_dynamic_shared, k->name);
    return SUCCESS;
}

EXPORT cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      CUstream stream, void **params, void **extra) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(function, OBJECT_FUNCTION);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    REQUIRE(!extra, ERROR_NOT_SUPPORTED, "the stand-in takes no `extra`");
    const kernel *k = function->kernel;
    launch_request request = {.kernel = k,
                              .device = c.context->device,
                              .grid = {grid_x, grid_y, grid_z},
                              .block = {block_x, block_y, block_z},
                              .dynamic_shared = shared_bytes,
                              .instruction_limit = driver.instruction_limit};
    result status = check_launch_limits(c, &request);
    if (status != SUCCESS) return status;
    for (size_t i = 0; i < k->parameter_count; i++)
        REQUIRE(params && params[i], ERROR_INVALID_VALUE, "parameter %zu of %s is missing", i, k->name);
    request.parameters = allocate_zeros(k->space_size[SPACE_PARAM], 1);
    for (size_t i = 0; i < k->parameter_count; i++) {
        const variable *v = &k->program->variables[k->first_parameter + i];
        memcpy(request.parameters + v->storage, params[i], v->size);
    }
    driver.launches++;
    enqueue(stream, (work){.kind = WORK_LAUNCH, .launch = launch_create(&request)});
    return SUCCESS;
}
