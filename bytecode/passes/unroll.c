/* Writes out the trips of a short loop in which threads cooperate, as in a tree of shuffles or barriers; or,
 * for a GPU, of any that touches memory. Its distances then become constants, which decide lanes and bounds.
 *
 *     d = 2                             d = 2
 *     while gt d, 0                     v = warp.shfl_xor v, d
 *         v = warp.shfl_xor v, d   =>   d = shr d, 1
 *         d = shr d, 1                  v = warp.shfl_xor v, d
 *     end                               d = shr d, 1
 */
#include "bytecode/analysis/loops.h"
#include "bytecode/eval.h"
#include "bytecode/passes/passes.h"

typedef struct policy {
    uint32_t most_trips, longest_loop, longest_unrolled, most_growth;
    bool takes_accesses;
} policy;

static const policy trees = {10, 48, 512, 512, false}, accesses = {32, 256, 1024, 4096, true};

/* Whether it has the work that the policy is for, and its exit is its only jump. `block.*` instructions are
 * too long to copy. */
static bool suits(const policy *p, const bc_inst *insts, const bc_loop_facts *loop) {
    bool has_work = false;
    for (uint32_t at = loop->first + 1; at < loop->last; at++) {
        bc_op op = insts[at].op;
        if ((op == BC_BREAK) != (at == loop->exit) || (bc_op_is(op, BC_IS_BLOCK) && op != BC_BARRIER))
            return false;
        has_work |=
            op == BC_WARP_SHFL || op == BC_BARRIER || (p->takes_accesses && bc_op_is(op, BC_IS_ACCESS));
    }
    return has_work;
}

/* Whether a value that unrolling makes constant meets work that remains. `known_in` holds, for each value,
 * the end of the loop in which it is such a constant. */
static bool gains(const bc_code *code, const bc_inst *insts, const bc_loop_facts *loop, uint32_t *known_in) {
    BC_EACH (const bc_induction, induction, loop->inductions)
        if (induction->start != BC_NONE && bc_is_constant(code, induction->step))
            known_in[induction->variable] = loop->last;
    for (const bc_inst *inst = &insts[loop->first + 1]; inst < &insts[loop->last]; inst++) {
        bool reads_known = false, folds = bc_can_eval(inst->op);
        for (unsigned k = 0; k < inst->src_count; k++) {
            bool is_known = known_in[inst->src[k]] == loop->last;
            reads_known |= is_known;
            folds &= is_known || bc_is_constant(code, inst->src[k]);
        }
        if (folds) known_in[inst->dst[0]] = loop->last;
        if (reads_known && !folds && inst->op != BC_BREAK) return true;
    }
    return false;
}

static void copy_range(bc_code *code, const bc_inst *insts, uint32_t first, uint32_t end) {
    for (uint32_t at = first; at < end; at++) bc_add_copy(code, &insts[at]);
}

static bool unroll(bc_code *code, const policy *p) {
    if (!bc_contains(code, BC_LOOP)) return false;
    bc_arena *scratch = bc_arena_child(code->arena);
    bc_loops loops = bc_find_loops(scratch, code);
    uint32_t count = code->insts.count, *known_in = BC_NEW(scratch, uint32_t, code->values.count);
    uint64_t room = p->most_growth;
    const bc_inst *old = bc_duplicate(scratch, code->insts.at, count, sizeof *old);
    code->insts.count = 0;
    for (uint32_t at = 0; at < count; at++) {
        const bc_loop_facts *loop = old[at].op == BC_LOOP ? bc_loop_at(&loops, at) : NULL;
        bool is_short = loop && loop->has_exact_trips && loop->most_trips <= p->most_trips &&
                        loop->is_innermost && !loop->has_continue && loop->last - at <= p->longest_loop;
        uint64_t length = is_short ? loop->most_trips * (loop->last - at - 1) + loop->exit - at : 0;
        if (!is_short || length > room || length > p->longest_unrolled || !suits(p, old, loop) ||
            !gains(code, old, loop, known_in)) {
            BC_PUSH(code->arena, code->insts, old[at]);
            continue;
        }
        room -= length;
        for (uint64_t trip = 0; trip <= loop->most_trips; trip++) {
            copy_range(code, old, at + 1, loop->exit);
            if (trip < loop->most_trips) copy_range(code, old, loop->exit + 1, loop->last);
        }
        at = loop->last;
    }
    bc_arena_free(scratch);
    if (room == p->most_growth) return false;
    bc_split_registers(code);
    return true;
}

bool bc_unroll(bc_code *code) {
    return unroll(code, &trees);
}

/* The second round takes the loops around the first's, as in a stencil of 3 by 3. */
bool bc_unroll_accesses(bc_code *code) {
    if (!unroll(code, &accesses)) return false;
    unroll(code, &accesses);
    return true;
}
