/* What a lowered kernel needs in order to run as lanes in lock step, under masks. */
#ifndef BYTECODE_ANALYSIS_LANES_H
#define BYTECODE_ANALYSIS_LANES_H

#include "bytecode/analysis/flow.h"

typedef struct bc_lanes {
    /* For each value: whether lanes may hold different bits. If not, one copy serves them all, and whatever
     * assigns it reads only such values. */
    const bool *varies;
    /* For each IF and LOOP: whether lanes may diverge there. */
    const bool *diverges;
    /* For each instruction: bit k is set if result k must be kept in the lanes that are not active. */
    const uint8_t *masked_results;
} bc_lanes;

/* What an executor knows of an instruction's results, beyond what its operands say. */
typedef enum bc_agreement { BC_AS_OPERANDS, BC_AGREES, BC_DISAGREES } bc_agreement;

/* `agreements` is NULL, or has one for each instruction. `builtin_varies` is asked about each scalar
 * built-in. The lanes must belong to one block if the kernel has block instructions with a result, and see
 * the same shared arrays. */
bc_lanes bc_analyse_lanes(bc_arena *arena, const bc_code *code,
                          bool (*builtin_varies)(const bc_value *builtin, const void *context),
                          const void *context, const bc_agreement *agreements);

/* Spreads the marks, a flag for each node, to all that lanes in lock step may then disagree about.
 * Returns that for each value. Adds edges to the flow. */
bool *bc_spread_variation(bc_arena *arena, bc_flow *flow, const bool *live, bool *marked);

#endif
