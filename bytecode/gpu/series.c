/* An `fma` in integers takes some 150 instructions, and a math function has up to 30 in a row. Such a series,
 * by Horner's rule, becomes a loop, or else drivers take minutes over a few dozen calls.
 *
 *     p = fma c0, x, c1        p = c0
 *     p = fma p, x, c2         for k in 1, 4
 *     p = fma p, x, c3    =>       p = fma p, x, (c1, c2 or c3, chosen by k)
 *                              end
 */
#include "bytecode/gpu/passes.h"

/* A driver may limit loop iterations, so a trip takes more than one term. */
enum { LEAST_TERMS = 6, MOST_TERMS = 32, TERMS_A_TRIP = 2 };

static bool is_term(const bc_gpu_lowering *g, const bc_inst *inst) {
    return inst->op == BC_FMA && bc_is_constant(g->code, inst->src[2]) &&
           bc_gpu_fuses_in_integers(g, bc_scalar_of(g->code, inst->dst[0]));
}

/* BC_NONE unless `factor` is one. */
static bc_ref other_factor(const bc_inst *term, bc_ref factor) {
    return term->src[0] == factor ? term->src[1] : term->src[1] == factor ? term->src[0] : BC_NONE;
}

/* How many instructions from `first` on multiply the last one's result by `*x`, and add a constant. */
static uint32_t count_terms(const bc_gpu_lowering *g, const uint32_t *uses, const bc_inst *first,
                            const bc_inst *end, bc_ref *x) {
    if (end - first < LEAST_TERMS || !is_term(g, first) || !is_term(g, first + 1)) return 0;
    *x = other_factor(first + 1, first->dst[0]);
    if (*x == BC_NONE || other_factor(first, *x) == BC_NONE) return 0;
    uint32_t count = 1;
    for (const bc_inst *next = first + 1; next < end && count < MOST_TERMS; next++, count++) {
        bc_ref sum = next[-1].dst[0];
        if (!is_term(g, next) || uses[sum] != 1 || other_factor(next, sum) != *x) break;
    }
    return count;
}

/* The loop is marked as brief, since a place to pause would be longer than what it saves. */
static void emit_series(bc_builder *b, const bc_inst *terms, uint32_t trips, bc_ref x) {
    bc_ref sum = bc_variable(b, other_factor(terms, x)), trip = bc_variable(b, bc_u32(b, 0));
    bc_emit(b, BC_LOOP, BC_NONE, BC_NONE, BC_NONE, BC_NONE)->aux = (trips + 2) << BC_GPU_ITERATIONS_SHIFT;
    bc_break(b, bc_op2(b, BC_LE, bc_u32(b, trips), trip));
    for (const bc_inst *term = terms; term < terms + TERMS_A_TRIP; term++) {
        bc_ref addend = term->src[2];
        for (size_t k = 1; k < trips; k++)
            addend =
                bc_select(b, bc_op_int(b, BC_EQ, trip, (int64_t)k), term[k * TERMS_A_TRIP].src[2], addend);
        bc_emit(b, BC_FMA, sum, sum, x, addend);
    }
    bc_emit(b, BC_ADD, trip, trip, bc_u32(b, 1), BC_NONE);
    bc_end(b);
    bc_assign(b, terms[trips * TERMS_A_TRIP - 1].dst[0], sum);
}

void bc_gpu_roll_series(bc_gpu_lowering *g) {
    if (g->kernel->function->fast || !bc_contains(g->code, BC_FMA)) return;
    bc_arena *scratch = bc_arena_child(g->arena);
    const uint32_t *uses = bc_count_uses(scratch, g->code);
    bc_gpu_old_code old = bc_gpu_take_code(g);
    for (const bc_inst *inst = old.at, *end = old.at + old.count; inst < end;) {
        bc_ref x = BC_NONE;
        uint32_t count = count_terms(g, uses, inst, end, &x);
        if (count < LEAST_TERMS) {
            bc_gpu_keep(g, inst++, 1);
            continue;
        }
        emit_series(&(bc_builder){g->code, inst->loc, inst->origin}, inst, count / TERMS_A_TRIP, x);
        inst += count - count % TERMS_A_TRIP;
    }
    bc_arena_free(scratch);
}
