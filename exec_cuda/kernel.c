/* From PTX to a function that can be launched. */
#include "exec_cuda/kernel.h"

#include <string.h>

static kvm_status translate(const cuda_kernel *kernel, bc_gpu_variant variant, cuda_translation *ptx,
                            kvm_error *error) {
    kvm_status status = cuda_find_translation(kernel->device, kernel->source, variant, ptx, error);
    uint32_t offered = kernel->device->gpu->max_dynamic_shared_bytes;
    if (status || ptx->dynamic_shared_bytes <= offered) return status;
    return bc_fail(error, KVM_ERROR_UNSUPPORTED,
                   "kernel '%s' needs %u bytes of shared memory, with padding and those for its block "
                   "instructions, and device '%s' has %u",
                   kernel->source->name, ptx->dynamic_shared_bytes, kernel->device->name, offered);
}

kvm_status cuda_kernel_new(cuda_device *device, const kvm_kernel_source *source, cuda_kernel **kernel,
                           kvm_error *error) {
    cuda_kernel *k = cuda_host_alloc(device->services, sizeof *k);
    if (!k || uv_mutex_init(&k->compiling)) {
        cuda_host_free(device->services, k);
        return bc_out_of_memory(error);
    }
    k->device = device;
    k->source = source;
    kvm_status status = translate(k, BC_GPU_FIRST_VARIANT, &k->first, error);
    const bc_module *module = source->internal;
    k->base = (gpu_kernel){module, &module->functions.at[source->function], k->first.interface};
    if (status)
        cuda_kernel_free(k);
    else
        *kernel = k;
    return status;
}

static void free_program(cuda_device *device, cuda_program *program) {
    if (program->module && program->module->module)
        cuda_retire(device, program->module);
    else
        cuda_host_free(device->services, program->module);
    cuda_host_free(device->services, program);
}

void cuda_kernel_free(cuda_kernel *kernel) {
    const kvm_allocator *allocator = &kernel->device->services->allocator;
    for (cuda_program *program; (program = bc_take_variant(&kernel->programs, allocator));)
        free_program(kernel->device, program);
    uv_mutex_destroy(&kernel->compiling);
    cuda_host_free(kernel->device->services, kernel->first.bytes);
    cuda_host_free(kernel->device->services, kernel);
}

/* The driver takes its options' numbers in the place of pointers. */
static void *as_option(uintptr_t number) {
    void *value;
    memcpy(&value, &number, sizeof value);
    return value;
}

/* Not through cuLink, which would hand back an image to cache, but compiles relocatable code. With driver 590
 * that took 55 registers for a ray tracer, against 40. */
static kvm_status load_module(const cuda_api *api, const cuda_translation *ptx, CUmodule *module,
                              kvm_error *error) {
    enum { LOG_BYTES = 512 };
    char log[LOG_BYTES] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              CU_JIT_GENERATE_LINE_INFO};
    void *values[] = {log, as_option(sizeof log - 1), as_option(1)};
    CUmodule loaded;
    kvm_status status =
        cuda_check(api, api->cuModuleLoadDataEx(&loaded, ptx->text, BC_COUNT(options), options, values),
                   error, "cuModuleLoadDataEx of %s", ptx->entry);
    if (!status) *module = loaded;
    if (status && log[0]) bc_hint(error, "the compiler says: %.*s", (int)strcspn(log, "\n"), log);
    return status;
}

/* Each of these calls may stall: a driver that loads lazily does so at the second. */
static kvm_status load_program(cuda_device *device, const cuda_translation *ptx, cuda_program *program,
                               kvm_error *error) {
    const cuda_api *api = device->api;
    int bytes = (int)ptx->dynamic_shared_bytes;
    uv_rwlock_wrlock(&device->stall);
    kvm_status status = load_module(api, ptx, &program->module->module, error);
    if (!status)
        status =
            cuda_check(api, api->cuModuleGetFunction(&program->function, program->module->module, ptx->entry),
                       error, "cuModuleGetFunction of %s", ptx->entry);
    if (!status && bytes)
        status = cuda_check(api,
                            api->cuFuncSetAttribute(program->function,
                                                    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes),
                            error, "cuFuncSetAttribute of %d bytes of shared memory", bytes);
    uv_rwlock_wrunlock(&device->stall);
    return status;
}

/* The program's copy of the interface lies behind it. */
static kvm_status add_program(cuda_kernel *kernel, bc_gpu_variant variant, const cuda_translation *ptx,
                              kvm_error *error) {
    const kvm_services *services = kernel->device->services;
    cuda_program *program = cuda_host_alloc(services, sizeof *program + ptx->interface->size);
    if (!program) return bc_out_of_memory(error);
    gpu_start_program(&program->base, memcpy(program + 1, ptx->interface, ptx->interface->size),
                      &kernel->device->traits);
    program->dynamic_shared_bytes = ptx->dynamic_shared_bytes;
    program->module = cuda_host_alloc(services, sizeof *program->module);
    kvm_status status =
        program->module ? load_program(kernel->device, ptx, program, error) : bc_out_of_memory(error);
    if (!status &&
        !bc_add_variant(&kernel->programs, &services->allocator, &variant, sizeof variant, program))
        status = bc_out_of_memory(error);
    if (status) free_program(kernel->device, program);
    return status;
}

static kvm_status compile(cuda_kernel *kernel, bc_gpu_variant variant, kvm_error *error) {
    const kvm_services *services = kernel->device->services;
    uint64_t start = uv_hrtime();
    bool is_first = !memcmp(&variant, &BC_GPU_FIRST_VARIANT, sizeof variant);
    cuda_translation other = {0};
    const cuda_translation *ptx = is_first ? &kernel->first : &other;
    kvm_status status = is_first ? KVM_OK : translate(kernel, variant, &other, error);
    if (!status) status = add_program(kernel, variant, ptx, error);
    if (!status)
        services->translated(services, kernel->device->name, kernel->source, uv_hrtime() - start,
                             ptx->was_cached);
    cuda_host_free(services, other.bytes);
    return status;
}

kvm_status cuda_compile(cuda_kernel *kernel, bc_gpu_variant variant, kvm_error *error) {
    uv_mutex_lock(&kernel->compiling);
    kvm_status status = cuda_find_program(kernel, variant) ? KVM_OK : compile(kernel, variant, error);
    uv_mutex_unlock(&kernel->compiling);
    return status;
}
