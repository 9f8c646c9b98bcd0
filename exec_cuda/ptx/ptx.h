/* From a verified kernel to PTX. Nothing here needs a driver. */
#ifndef EXEC_CUDA_PTX_PTX_H
#define EXEC_CUDA_PTX_PTX_H

#include "bytecode/gpu/gpu.h"

/* Compute capabilities, as ten times the major number plus the minor, at which the output changes. */
enum { PTX_PASCAL = 60, PTX_VOLTA = 70, PTX_AMPERE = 80 };

typedef struct ptx_options {
    unsigned capability; /* at least PTX_PASCAL */
    bc_gpu_variant variant;
    const bc_settings *settings; /* or NULL */
} ptx_options;

/* The entry has one parameter, the interface's argument block, unless that is empty. */
typedef struct ptx_module {
    bc_buffer text;
    const char *entry;
    const bc_gpu_interface *interface;
    uint32_t dynamic_shared_bytes; /* for the launch to give */
} ptx_module;

/* Runs under bc_try, and fails, as bc_lower_for_gpu does. */
ptx_module ptx_translate(bc_arena *arena, const bc_module *module, uint32_t function,
                         const ptx_options *options, kvm_error *error);

/* Reads words like "sm_90,unchecked,resumable". What they leave open is what serves most launches. */
kvm_status ptx_parse_options(const char *words, ptx_options *options, kvm_error *error);

#endif
