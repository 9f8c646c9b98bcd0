/* The transformations of a kernel's atomics. They run under bc_try, and fail as bc_end_transform does. */
#ifndef BYTECODE_TRANSFORM_ATOMICS_H
#define BYTECODE_TRANSFORM_ATOMICS_H

#include "bytecode/transform/stages.h"

/* Writes the atomics on `arrays`, which bc_owned_arrays gave, as loads and stores. The new kernel is
 * function 0. */
bc_module *bc_make_updates_plain(bc_arena *arena, const bc_module *source, uint32_t kernel, uint64_t arrays,
                                 kvm_error *error);

/* Assembles a source with some constants overridden. The assembler lies above this folder. */
typedef bc_module *bc_assembler(bc_arena *arena, const char *text, const char *const *defines, size_t count);

/* A kernel whose sums go through the accumulator of accumulator.kasm. */
typedef struct bc_accumulation {
    bc_module *module;
    const bc_function *source;
    uint32_t kernel;    /* the source, rewritten */
    uint32_t finish[2]; /* the kernels that round the sums of f32 and of f64 */
} bc_accumulation;

/* For a device that has no accumulator of its own. It needs only 32-bit integer atomics. */
bc_accumulation bc_accumulate_sums(bc_arena *arena, const bc_module *source, uint32_t kernel,
                                   bc_assembler *assemble, kvm_error *error);

/* The stages of one launch. `terms` is what bc_count_accesses gave. */
bc_stages bc_schedule_sums(bc_arena *arena, const bc_accumulation *accumulation, const uint32_t threads[3],
                           const bc_argument *args, const double *terms, bc_scratch_budget budget,
                           kvm_error *error);

#endif
