/* What is known of each loop of scalar code: its invariants, its induction variables, and its counter.
 *
 *     i = 3                      start: 3
 *     loop
 *         done = le n, i         bound: n
 *         break done             exit
 *         ...
 *         i = add i, 2           update, with a step of 2
 *     end
 *
 * Every `for` is lowered to this shape, and stays counted through the passes: the checker sees to that. A
 * `while` or a shader's loop is counted if it has the shape too. Copies and changes of sign may stand
 * between the parts, the update may come first, and the exit may be an `if` whose arm ends in a `break`.
 *
 * Long kernels are made safe to run on these answers, so they hold for any code at all. */
#ifndef BYTECODE_ANALYSIS_LOOPS_H
#define BYTECODE_ANALYSIS_LOOPS_H

#include "bytecode/analysis/trips.h"

/* An integer register that each trip changes once: `variable = op variable, step`, by an invariant step. */
typedef struct bc_induction {
    bc_ref variable, step;
    bc_op op;
    uint32_t operation; /* the instruction with that opcode */
    uint32_t update;    /* the one that assigns the variable: the same, or a copy of its result */
    uint32_t initial;   /* the one that has always assigned it when the loop starts, or BC_NONE */
    bc_ref start;       /* the constant that this gives it, or BC_NONE */
} bc_induction;

typedef struct bc_loop_facts {
    uint32_t first, last; /* its LOOP and its END */
    uint32_t depth;       /* among loops, from 0 */
    bool is_innermost, has_continue;
    bool repeats; /* false if no path leads to a second trip */
    BC_LIST(bc_induction) inductions;

    /* The rest describes the first exit that tests an induction variable on every trip. The loop may have
     * other exits, and the bound need not be invariant. */
    const bc_induction *counter; /* NULL if there is none */
    uint32_t test, exit;         /* the comparison, and its BREAK or IF */
    bc_ref bound;
    bc_counting counting;
    uint64_t most_trips; /* that get past the exit, judged by constants alone; else BC_ENDLESS */
    bool has_exact_trips;
} bc_loop_facts;

typedef struct bc_loops {
    BC_LIST(bc_loop_facts) all; /* in the order of their LOOPs */
    uint32_t *numbers;          /* for each LOOP: its place in `all` */

    /* The instructions that assign value v are assigners[k], for k from starts[v] to before starts[v + 1]. */
    uint32_t value_count, *starts, *assigners;
} bc_loops;

/* The result does not point into the code, and so still describes it as it was while a pass rewrites it. */
bc_loops bc_find_loops(bc_arena *arena, const bc_code *code);

static inline const bc_loop_facts *bc_loop_at(const bc_loops *loops, uint32_t first) {
    return &loops->all.at[loops->numbers[first]];
}

/* Whether nothing in the loop assigns the value. One that was added since the analysis counts as such. */
bool bc_is_invariant(const bc_loops *loops, const bc_loop_facts *loop, bc_ref value);

/* Whether an instruction only copies, or changes an integer's sign. A float is not ordered as its bits are.
 */
static inline bool bc_keeps_bits(const bc_code *code, const bc_inst *inst) {
    if (inst->op != BC_BITS) return inst->op == BC_COPY;
    return bc_is_int(bc_scalar_of(code, inst->src[0])) && bc_is_int(bc_scalar_of(code, inst->dst[0]));
}

/* These look back through such instructions, where registers have one assignment. The code must be unchanged.
 */
bc_ref bc_source_of(const bc_loops *loops, const bc_code *code, bc_ref value);
bool bc_have_same_bits(const bc_loops *loops, const bc_code *code, bc_ref x, bc_ref y);

#endif
