/* Finds the loads that must not be NonWritable, because a driver could hoist them out of their loop.
 *
 * Mesa takes such a load to be free of effects. If its address is the same on every trip, Intel's compiler
 * makes it before the loop: in front of its bounds check, and even if the loop makes no trip. So a load in a
 * loop is NonWritable only if its index changes from trip to trip. */
#include "bytecode/analysis/flow.h"
#include "exec_vulkan/spirv/translator.h"

typedef struct search {
    const bc_flow *flow;
    uint32_t loop; /* the innermost LOOP around the load */
    uint32_t budget;
} search;

/* False if in doubt. `is_carried` says that the value goes round to the next trip, so that any instruction
 * which computes it makes the trips differ. */
static bool changes(search *s, uint32_t number, bool is_carried) {
    const bc_flow *flow = s->flow;
    const bc_node *node = &flow->nodes.at[number];
    if (!s->budget || node->inst < s->loop || node->inst > flow->partners[s->loop]) return false;
    s->budget--;
    if (node->kind == BC_NODE_MERGE) {
        bool is_head = node->inst == s->loop;
        if (is_head && is_carried) return false;
        for (uint32_t e = node->first_in; e; e = flow->edges.at[e].next_in)
            if (bc_brings_value(flow, &flow->edges.at[e]) &&
                changes(s, flow->edges.at[e].from, is_carried || is_head))
                return true;
        return false;
    }
    if (node->kind != BC_NODE_RESULT) return false;
    const bc_inst *inst = &flow->code->insts.at[node->inst];
    if (is_carried && inst->op != BC_COPY && inst->op != BC_BITS) return true;
    /* It stays in the loop: it is not NonWritable, or its own index changes. */
    if (bc_op_is(inst->op, BC_IS_ACCESS) && bc_is_register(flow->code, inst->src[0])) return true;
    for (unsigned k = 0; k < inst->src_count; k++)
        if (changes(s, bc_operand_node(flow, node->inst, k), is_carried)) return true;
    return false;
}

vks_hoisting vks_find_hoisting(bc_arena *arena, const bc_code *code) {
    enum { MOST_NODES = 256 };
    bool *may_hoist = BC_NEW(arena, bool, code->insts.count),
         *must_stay = BC_NEW(arena, bool, code->insts.count);
    vks_hoisting found = {may_hoist, must_stay};
    if (!bc_contains(code, BC_LOOP)) return found;
    bc_arena *scratch = bc_arena_child(arena);
    const bc_flow *flow = bc_build_flow(scratch, code);
    uint32_t loops[BC_MAX_LOWERED_NESTING + 1], depth = 0;
    for (uint32_t at = 0; at < code->insts.count; at++) {
        const bc_inst *inst = &code->insts.at[at];
        if (inst->op == BC_LOOP) loops[depth++] = at;
        if (depth && at == flow->partners[loops[depth - 1]]) depth--;
        if (!depth || inst->op != BC_LOAD || bc_type_of(code, inst->src[0]).access != KVM_IN) continue;
        search s = {flow, loops[depth - 1], MOST_NODES};
        may_hoist[at] = !changes(&s, bc_operand_node(flow, at, 1), false);
        must_stay[s.loop] |= depth > 1 && !may_hoist[at];
    }
    bc_arena_free(scratch);
    return found;
}
