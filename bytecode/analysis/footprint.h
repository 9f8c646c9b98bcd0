/* How the threads of a kernel spread their accesses over the array parameters that have atomics: whether each
 * element belongs to one thread, and how many accesses there can be. Also how long a thread can run.
 * All answers err on the safe side. */
#ifndef BYTECODE_ANALYSIS_FOOTPRINT_H
#define BYTECODE_ANALYSIS_FOOTPRINT_H

#include "bytecode/lower.h"

typedef struct bc_footprint bc_footprint;

/* Runs under bc_try. */
const bc_footprint *bc_find_footprint(bc_arena *arena, const bc_module *module, uint32_t kernel);

/* The arrays whose atomics can be plain updates in such a launch, as a bit for each parameter. No two threads
 * touch one element, and no scalar of a sum has two terms. */
uint64_t bc_owned_arrays(const bc_footprint *footprint, const uint32_t threads[3]);

/* For each parameter, the most accesses to single scalars that the launch makes; infinite if that is unknown.
 */
void bc_count_accesses(const bc_footprint *footprint, const uint32_t threads[3], const bc_argument *args,
                       double counts[BC_MAX_KERNEL_PARAMS]);

enum { BC_MATH_COST = 32 }; /* in instructions, of a math function */

/* The most instructions that one thread runs; infinite if that is unknown. */
double bc_count_instructions(const bc_footprint *footprint, const uint32_t threads[3],
                             const bc_argument *args);

#endif
