/* Reshapes innermost loops so that the driver's compiler can make the most of them. */
#ifndef EXEC_CUDA_PTX_LOOPS_H
#define EXEC_CUDA_PTX_LOOPS_H

#include "bytecode/builder.h"

/* The compiler neither unrolls a loop that has checks in it, nor starts a load before the check in front of
 * it has passed. So where one test before a loop can decide its checks, this adds a copy without them. */
void ptx_version_loops(bc_code *code);

/* Writes out short loops over shared and local arrays. The compiler then merges neighbouring loads, and keeps
 * local arrays in registers. Small loops that load from global memory run several trips at a time. */
void ptx_unroll_loops(bc_code *code);

#endif
