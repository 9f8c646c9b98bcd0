/* A kernel on one GPU. Each variant is translated and compiled when a launch first needs it. */
#ifndef EXEC_CUDA_KERNEL_H
#define EXEC_CUDA_KERNEL_H

#include "bytecode/variants.h"
#include "exec_cuda/device.h"
#include "exec_cuda/ptx/ptx.h"

/* One variant as PTX. */
typedef struct cuda_translation {
    void *bytes; /* which the rest points into; the caller frees them */
    const bc_gpu_interface *interface;
    const char *entry, *text;
    uint32_t dynamic_shared_bytes;
    bool was_cached;
} cuda_translation;

typedef struct cuda_program {
    gpu_program base;
    cuda_resource *module;
    CUfunction function;
    uint32_t dynamic_shared_bytes;
} cuda_program;

typedef struct cuda_kernel {
    gpu_kernel base;
    cuda_device *device;
    const kvm_kernel_source *source;
    cuda_translation first; /* of BC_GPU_FIRST_VARIANT */
    uv_mutex_t compiling;
    bc_variant_table programs; /* by bc_gpu_variant */
} cuda_kernel;

kvm_status cuda_kernel_new(cuda_device *device, const kvm_kernel_source *source, cuda_kernel **kernel,
                           kvm_error *error);
void cuda_kernel_free(cuda_kernel *kernel);

/* NULL until it is compiled. */
static inline cuda_program *cuda_find_program(const cuda_kernel *kernel, bc_gpu_variant variant) {
    return bc_find_variant(&kernel->programs, &variant, sizeof variant);
}

/* Needs the context, and may stall. */
kvm_status cuda_compile(cuda_kernel *kernel, bc_gpu_variant variant, kvm_error *error);

/* translate.c. On success, the result lives in `*arena`, which the caller frees. */
kvm_status cuda_translate(const kvm_services *services, const kvm_kernel_source *source,
                          const ptx_options *options, bc_arena **arena, ptx_module *ptx, kvm_error *error);

/* The same by way of the cache. */
kvm_status cuda_find_translation(const cuda_device *device, const kvm_kernel_source *source,
                                 bc_gpu_variant variant, cuda_translation *found, kvm_error *error);

#endif
