/* A model of a GPU, which runs GPU code thread by thread and refuses whatever bytecode/gpu/gpu.h rules out.
 * What a device may leave arbitrary is garbage here, and what it may round badly is rounded badly. */
#ifndef TESTS_GPU_MODEL_MODEL_H
#define TESTS_GPU_MODEL_MODEL_H

#include "bytecode/gpu/gpu.h"

typedef struct model_dispatch {
    const bc_gpu_kernel *kernel;
    const bc_gpu_target *target;
    const void *arguments;
    const uint64_t *array_bytes; /* for each input */
    const uint32_t *grid;
    uint64_t most_iterations; /* of one thread's loops */
} model_dispatch;

/* Runs under bc_try. Throws KVM_ERROR_DEVICE, with the broken rule in `error`. */
void model_run(bc_arena *arena, const model_dispatch *dispatch, kvm_error *error);

/* A pure instruction's result. Sets `*objection` if the operands leave it undefined. */
uint64_t model_compute(const bc_gpu_kernel *kernel, const bc_gpu_target *target, const bc_inst *inst,
                       const uint64_t operands[3], const char **objection);

#endif
