/* A kernel on one GPU. Each variant is translated and compiled when a launch first needs it. */
#ifndef EXEC_CUDA_KERNEL_H
#define EXEC_CUDA_KERNEL_H

#include "bytecode/variants.h"
#include "exec_cuda/device.h"
#include "exec_cuda/ptx/ptx.h"

typedef struct cuda_program {
    cuda_resource *module;
    CUfunction function;
    uint32_t dynamic_shared_bytes;
    bool has_loops;
    bc_gpu_interface *interface;
} cuda_program;

/* The key of the variant that a launch needs. */
typedef struct cuda_choice {
    bc_gpu_variant variant;
    uint32_t unaligned; /* a bool, but with no padding behind it */
} cuda_choice;

typedef struct cuda_kernel {
    cuda_device *device;
    const kvm_kernel_source *source;
    const bc_function *function;
    bc_gpu_interface *first; /* of BC_GPU_FIRST_VARIANT */
    uv_mutex_t compiling;
    bc_variant_table programs; /* by cuda_choice */
} cuda_kernel;

kvm_status cuda_kernel_new(cuda_device *device, const kvm_kernel_source *source, cuda_kernel **kernel,
                           kvm_error *error);
void cuda_kernel_free(cuda_kernel *kernel);

/* NULL until it is compiled. */
static inline const cuda_program *cuda_find_program(const cuda_kernel *kernel, cuda_choice choice) {
    return bc_find_variant(&kernel->programs, &choice, sizeof choice);
}

/* Needs the context, and may stall. */
kvm_status cuda_compile(cuda_kernel *kernel, cuda_choice choice, kvm_error *error);

/* On success, the result lives in `*arena`, which the caller frees. */
kvm_status cuda_translate(const kvm_services *services, const kvm_kernel_source *source,
                          const ptx_options *options, bc_arena **arena, ptx_module *ptx, kvm_error *error);

/* image.c: loads PTX, by way of the cache or else the driver's compiler. */
kvm_status cuda_load_module(cuda_device *device, const ptx_module *ptx, CUmodule *module, bool *cache_hit,
                            kvm_error *error);

#endif
