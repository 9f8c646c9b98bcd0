/* Loop-invariant code motion. Nothing leaves an `if`, whose arm may be rare and dear.
 *
 * A load of an `in` array and its check move too, but only if the loop's first trip is sure to reach them
 * before it does anything that shows. So the same threads trap, at the same point of their work. */
#include "bytecode/analysis/flow.h"
#include "bytecode/analysis/loops.h"
#include "bytecode/passes/passes.h"

typedef struct hoister {
    const bc_code *code;
    const bc_flow *flow;
    const uint32_t *assignments;
    bc_loops loops;
    uint32_t *moved_before; /* for each instruction: the LOOP that it now precedes, plus one */
    uint32_t open[BC_MAX_LOWERED_NESTING + 1], depth;
    uint32_t busy_depth; /* the open loops down to this one may have done something that shows, or ended */
} hoister;

static bool must_be_reached(const hoister *h, const bc_inst *inst) {
    return inst->op == BC_CHECK_INDEX ||
           (inst->op == BC_LOAD && bc_type_of(h->code, inst->src[0]).access == KVM_IN);
}

static bool can_move(const hoister *h, const bc_inst *inst) {
    if (inst->op == BC_CHECK_INDEX) return true;
    if ((!bc_op_is(inst->op, BC_IS_PURE) && !must_be_reached(h, inst)) || inst->dst_count != 1) return false;
    /* An integer division must stay behind its check. */
    bool divides = (inst->op == BC_DIV || inst->op == BC_REM || inst->op == BC_MOD) &&
                   !(bc_is_constant(h->code, inst->src[1]) && h->code->values.at[inst->src[1]].bits);
    return h->assignments[inst->dst[0]] != BC_ASSIGNED_OFTEN &&
           !(divides && bc_is_int(bc_scalar_of(h->code, inst->dst[0])));
}

static bool operands_precede(const hoister *h, uint32_t i, uint32_t loop) {
    for (unsigned k = 0; k < h->code->insts.at[i].src_count; k++) {
        uint32_t at = h->flow->nodes.at[bc_operand_node(h->flow, i, k)].inst;
        if (at == BC_NONE || at < loop) continue;
        if (!h->moved_before[at] || h->moved_before[at] - 1 > loop) return false;
    }
    return true;
}

static bool lets_first_trip_go_on(const hoister *h, uint32_t i) {
    bc_op op = h->code->insts.at[i].op;
    if (op != BC_BREAK) return bc_op_is(op, BC_IS_PURE) || op == BC_LOAD || op == BC_LOOP;
    uint32_t first = h->open[h->depth - 1];
    if (h->code->insts.at[first].op != BC_LOOP) return false;
    const bc_loop_facts *loop = bc_loop_at(&h->loops, first);
    return loop->has_exact_trips && loop->exit == i && loop->most_trips;
}

static void choose_places(hoister *h) {
    for (uint32_t i = 0; i < h->code->insts.count; i++) {
        const bc_inst *inst = &h->code->insts.at[i];
        if (inst->op == BC_IF || inst->op == BC_LOOP) h->open[h->depth++] = i;
        if (inst->op == BC_END && h->depth) h->depth--;
        uint32_t depth = h->depth, least = must_be_reached(h, inst) ? h->busy_depth : 0;
        for (; can_move(h, inst) && depth > least; depth--) {
            uint32_t loop = h->open[depth - 1];
            if (h->code->insts.at[loop].op != BC_LOOP || !operands_precede(h, i, loop)) break;
            h->moved_before[i] = loop + 1;
        }
        if (!lets_first_trip_go_on(h, i)) h->busy_depth = depth;
    }
}

void bc_hoist(bc_code *code) {
    if (!bc_contains(code, BC_LOOP)) return;
    bc_arena *scratch = bc_arena_child(code->arena);
    uint32_t count = code->insts.count;
    hoister h = {.code = code,
                 .flow = bc_build_flow(scratch, code),
                 .assignments = bc_find_assignments(scratch, code),
                 .loops = bc_find_loops(scratch, code),
                 .moved_before = BC_NEW(scratch, uint32_t, count)};
    choose_places(&h);

    /* For each loop, a list of what precedes it, in the old order. Nothing moves from index 0. */
    uint32_t *next = BC_NEW(scratch, uint32_t, count);
    for (uint32_t i = count; i--;) {
        if (!h.moved_before[i]) continue;
        next[i] = next[h.moved_before[i] - 1];
        next[h.moved_before[i] - 1] = i;
    }
    const bc_inst *old = bc_duplicate(scratch, code->insts.at, count, sizeof *old);
    for (uint32_t i = 0, placed = 0; i < count; i++) {
        if (h.moved_before[i]) continue;
        for (uint32_t moved = next[i]; moved; moved = next[moved]) code->insts.at[placed++] = old[moved];
        code->insts.at[placed++] = old[i];
    }
    bc_arena_free(scratch);
}
