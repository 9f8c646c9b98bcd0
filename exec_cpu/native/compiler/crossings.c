/* Leaving the fast copy for the same place in the general one. Nothing crosses back, but after a barrier a
 * full group starts in the fast copy again. */
#include "exec_cpu/native/compiler/generator.h"

/* Whether an instruction that has just run can run again, to the same effect. */
static bool can_repeat(const generator *g, const bc_inst *inst) {
    if (inst->op == BC_BREAK || inst->op == BC_CONTINUE) return inst->src_count;
    if (inst->op == BC_CHECK_INDEX || inst->op == BC_CHECK_DIVISOR || inst->op == BC_CHECK_STEP) return true;
    bool only_reads = bc_op_is(inst->op, BC_IS_PURE) || inst->op == BC_LOAD;
    return only_reads && inst->dst_count == 1 && g->assignments[inst->dst[0]] == gen_number_of(g, inst);
}

/* Going back as far as it can lets many tests share one crossing, at which few registers are live. */
static uint32_t find_crossing(const generator *g) {
    uint32_t first = g->at;
    while (first && can_repeat(g, &g->code.insts.at[first - 1])) first--;
    return first;
}

void gen_assume(generator *g, ir condition) {
    ir_block *crossing = &g->crossings[find_crossing(g)];
    if (!*crossing) *crossing = gen_block(g);
    gen_unless(g, condition, *crossing, GEN_RARELY);
}

bool gen_can_cross_cleanly(const generator *g) {
    uint32_t first = find_crossing(g);
    return !g->is_in_loop ||
           (g->code.insts.at[first - 1].op == BC_LOOP && !bc_loop_at(&g->loops, first - 1)->depth);
}

/* Those that something before here assigns, and that something from here on, or a later trip, may read. */
static const bool *find_live(const generator *g, bc_arena *arena) {
    bool *is_assigned = BC_NEW(arena, bool, g->code.values.count),
         *is_live = BC_NEW(arena, bool, g->code.values.count);
    uint32_t first_read = g->at;
    BC_EACH (const bc_loop_facts, loop, g->loops.all)
        if (loop->first < first_read && loop->last >= g->at) first_read = loop->first;
    for (const bc_inst *inst = g->code.insts.at; inst < &g->code.insts.at[g->at]; inst++)
        for (unsigned k = 0; k < inst->dst_count; k++) is_assigned[inst->dst[k]] = true;
    for (uint32_t i = first_read; i < g->code.insts.count; i++)
        for (unsigned k = 0; k < g->code.insts.at[i].src_count; k++)
            is_live[g->code.insts.at[i].src[k]] = is_assigned[g->code.insts.at[i].src[k]];
    return is_live;
}

void gen_take_registers(generator *g) {
    bc_arena *scratch = bc_arena_child(g->arena);
    const bool *is_live = find_live(g, scratch);
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        if (!is_live[v] || g->fast->variables[v].at[0] == g->general.variables[v].at[0]) continue;
        g->copy = g->fast;
        gen_value value = gen_read_held(g, v);
        g->copy = &g->general;
        gen_overwrite(g, v, value);
    }
    bc_arena_free(scratch);
}
