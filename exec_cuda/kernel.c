#include "exec_cuda/kernel.h"

#include <string.h>

typedef struct translation {
    const kvm_kernel_source *source;
    const ptx_options *options;
    bc_arena *arena;
    ptx_module *ptx;
    kvm_error *error;
} translation;

static void translate(void *context) {
    const translation *t = context;
    ptx_options options = *t->options;
    options.settings = t->source->settings;
    *t->ptx = ptx_translate(t->arena, t->source->internal, t->source->function, &options, t->error);
}

kvm_status cuda_translate(const kvm_services *services, const kvm_kernel_source *source,
                          const ptx_options *options, bc_arena **arena, ptx_module *ptx, kvm_error *error) {
    *arena = bc_arena_new(&services->allocator);
    translation t = {source, options, *arena, ptx, error};
    kvm_status status = *arena ? bc_try(*arena, translate, &t) : KVM_ERROR_MEMORY;
    if (!status) return KVM_OK;
    bc_arena_free(*arena);
    *arena = NULL;
    if (status == KVM_ERROR_MEMORY)
        bc_fail(error, status, "out of memory while translating '%s'", source->name);
    else if (status == KVM_ERROR_STATE && error->status != status)
        bc_fail(error, status, "a bug in kvmrt left '%s' with an instruction that PTX lacks", source->name);
    return status;
}

static kvm_status translate_choice(const cuda_kernel *kernel, cuda_choice choice, bc_arena **arena,
                                   ptx_module *ptx, kvm_error *error) {
    ptx_options options = {.capability = cuda_capability(kernel->device->gpu),
                           .variant = choice.variant,
                           .unaligned = choice.unaligned};
    return cuda_translate(kernel->device->services, kernel->source, &options, arena, ptx, error);
}

static bc_gpu_interface *copy_interface(const cuda_device *device, const bc_gpu_interface *interface) {
    bc_gpu_interface *copy = cuda_host_alloc(device->services, interface->size);
    return copy ? memcpy(copy, interface, interface->size) : NULL;
}

static kvm_status check_shared(const cuda_kernel *kernel, const ptx_module *ptx, kvm_error *error) {
    uint32_t offered = kernel->device->gpu->max_dynamic_shared_bytes;
    if (ptx->dynamic_shared_bytes <= offered) return KVM_OK;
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
    k->function = &((const bc_module *)source->internal)->functions.at[source->function];
    bc_arena *arena;
    ptx_module ptx;
    kvm_status status =
        translate_choice(k, (cuda_choice){.variant = BC_GPU_FIRST_VARIANT}, &arena, &ptx, error);
    if (!status) status = check_shared(k, &ptx, error);
    if (!status) k->first = copy_interface(device, ptx.interface);
    if (!status && !k->first) status = bc_out_of_memory(error);
    bc_arena_free(arena);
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
    cuda_host_free(device->services, program->interface);
    cuda_host_free(device->services, program);
}

void cuda_kernel_free(cuda_kernel *kernel) {
    const kvm_allocator *allocator = &kernel->device->services->allocator;
    for (cuda_program *program; (program = bc_take_variant(&kernel->programs, allocator));)
        free_program(kernel->device, program);
    uv_mutex_destroy(&kernel->compiling);
    cuda_host_free(kernel->device->services, kernel->first);
    cuda_host_free(kernel->device->services, kernel);
}

/* A driver that loads lazily does so here, and may stall. */
static kvm_status find_entry(cuda_device *device, const ptx_module *ptx, cuda_program *program,
                             kvm_error *error) {
    const cuda_api *api = device->api;
    int bytes = (int)ptx->dynamic_shared_bytes;
    uv_rwlock_wrlock(&device->stall);
    kvm_status status =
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

static kvm_status build(const cuda_kernel *kernel, const ptx_module *ptx, cuda_program *program,
                        bool *cache_hit, kvm_error *error) {
    cuda_device *device = kernel->device;
    *program = (cuda_program){.module = cuda_host_alloc(device->services, sizeof *program->module),
                              .dynamic_shared_bytes = ptx->dynamic_shared_bytes,
                              .has_loops = ptx->has_loops,
                              .interface = copy_interface(device, ptx->interface)};
    if (!program->module || !program->interface) return bc_out_of_memory(error);
    kvm_status status = check_shared(kernel, ptx, error);
    if (!status) status = cuda_load_module(device, ptx, &program->module->module, cache_hit, error);
    return status ? status : find_entry(device, ptx, program, error);
}

static kvm_status compile(cuda_kernel *kernel, cuda_choice choice, kvm_error *error) {
    cuda_device *device = kernel->device;
    uint64_t start = uv_hrtime();
    cuda_program *program = cuda_host_alloc(device->services, sizeof *program);
    if (!program) return bc_out_of_memory(error);
    bc_arena *arena;
    ptx_module ptx;
    bool cache_hit = false;
    kvm_status status = translate_choice(kernel, choice, &arena, &ptx, error);
    if (!status) status = build(kernel, &ptx, program, &cache_hit, error);
    bc_arena_free(arena);
    if (!status &&
        !bc_add_variant(&kernel->programs, &device->services->allocator, &choice, sizeof choice, program))
        status = bc_out_of_memory(error);
    if (status) {
        free_program(device, program);
        return status;
    }
    device->services->translated(device->services, device->name, kernel->source, uv_hrtime() - start,
                                 cache_hit);
    return KVM_OK;
}

kvm_status cuda_compile(cuda_kernel *kernel, cuda_choice choice, kvm_error *error) {
    uv_mutex_lock(&kernel->compiling);
    kvm_status status = cuda_find_program(kernel, choice) ? KVM_OK : compile(kernel, choice, error);
    uv_mutex_unlock(&kernel->compiling);
    return status;
}
