/* Kernels with more local memory than a driver copes with.
 *
 * Lavapipe 22.3 takes a second to compile each 16 KiB of private arrays, and crashes at 256 KiB. So no launch
 * of such a kernel counts as short, and its resumable variant keeps its arrays among the saved words all
 * along. */
#ifndef BYTECODE_GPU_LARGE_LOCALS_H
#define BYTECODE_GPU_LARGE_LOCALS_H

#include "bytecode/gpu/passes.h"

static inline bool bc_gpu_has_large_locals(const bc_gpu_lowering *g) {
    enum { MOST_PRIVATE_BYTES = 16 << 10 };
    return g->kernel->function->facts.local_bytes > MOST_PRIVATE_BYTES;
}

#endif
