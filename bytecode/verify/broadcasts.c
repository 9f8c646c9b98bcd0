#include "bytecode/verify/broadcasts.h"

#include "bytecode/builder.h"
#include "bytecode/marks.h"

typedef struct finder {
    const bc_flow *flow;
    const bool *varies; /* for each node */
    bool *broadcasts;   /* for each instruction */
    uint32_t position;  /* of the rewriting */
} finder;

/* One such as `lid.y` may be the same throughout a block, but only because of its size. */
static bool is_thread_id(const bc_flow *flow, uint32_t n) {
    const bc_node *node = &flow->nodes.at[n];
    return node->kind == BC_NODE_ENTRY && bc_is_thread_id(&flow->code->values.at[node->value]);
}

/* Whether the block is together and agrees on the result, but not because it agrees on the operands. */
static bool can_broadcast(const finder *f, uint32_t n) {
    const bc_flow *flow = f->flow;
    const bc_node *node = &flow->nodes.at[n];
    if (node->kind != BC_NODE_RESULT || f->varies[n] || f->varies[flow->controls[node->inst]]) return false;
    for (uint32_t e = node->first_in; e; e = flow->edges.at[e].next_in)
        if (f->varies[flow->edges.at[e].from] || is_thread_id(flow, flow->edges.at[e].from)) return true;
    const bc_inst *inst = &flow->code->insts.at[node->inst];
    return bc_op_is(inst->op, BC_IS_WARP) ||
           (inst->op == BC_LOAD && bc_type_of(flow->code, inst->src[0]).access != KVM_IN);
}

static void find_broadcasts(finder *f, bool *needed) {
    const bc_flow *flow = f->flow;
    BC_LIST(uint32_t) pending = {0};
    for (uint32_t n = 0; n < flow->nodes.count; n++) {
        if (needed[n]) BC_PUSH(flow->arena, pending, n);
        needed[n] = false;
    }
    while (pending.count) {
        uint32_t n = pending.at[--pending.count];
        if (needed[n]) continue;
        needed[n] = true;
        if (can_broadcast(f, n)) {
            f->broadcasts[flow->nodes.at[n].inst] = true;
            BC_PUSH(flow->arena, pending, flow->controls[flow->nodes.at[n].inst]);
            continue;
        }
        for (uint32_t e = flow->nodes.at[n].first_in; e; e = flow->edges.at[e].next_in)
            BC_PUSH(flow->arena, pending, flow->edges.at[e].from);
    }
}

/* A `for` whose own test or update goes through a broadcast no longer has the shape of a counted loop. */
static void unmark_counted_loops(const finder *f, bc_code *code) {
    uint32_t open[BC_MAX_LOWERED_NESTING + 1], depth = 0;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (inst->op == BC_IF || inst->op == BC_LOOP) open[depth++] = i;
        if (!depth) continue;
        bc_inst *start = &code->insts.at[open[depth - 1]];
        const bc_inst *end = &code->insts.at[f->flow->partners[open[depth - 1]]];
        if (f->broadcasts[i] && (inst->origin == start->origin || inst->origin == end->origin))
            start->is_counted = false;
        depth -= inst->op == BC_END;
    }
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    finder *f = context;
    if (!f->broadcasts[f->position++]) return false;
    if (inst->op == BC_DIV && bc_is_signed(bc_scalar_of(b->code, inst->src[0])))
        bc_emit(b, BC_ASSERT, BC_NONE, bc_op_int(b, BC_GE, inst->src[0], 0), BC_NONE, BC_NONE)->text =
            "a barrier depends on this division, which is uniform only for numbers that are not negative";
    bc_emit_copy(b, inst);
    bc_emit(b, BC_BLOCK_FIRST, inst->dst[0], inst->dst[0], BC_NONE, BC_NONE)->aux = BC_IMPLIED;
    return true;
}

void bc_add_broadcasts(bc_code *code, bc_flow *flow, const bc_spread_rules *rules, bool *needed) {
    finder f = {.flow = flow,
                .varies = bc_find_varying_in_block(flow, rules),
                .broadcasts = BC_NEW(flow->arena, bool, code->insts.count)};
    find_broadcasts(&f, needed);
    unmark_counted_loops(&f, code);
    bc_rewrite(code, rewrite, &f);
}

/* A local array is uniform if all that is stored in it is. */
static void connect_local_arrays(bc_flow *flow) {
    for (uint32_t i = 0; i < flow->code->insts.count; i++) {
        const bc_inst *inst = &flow->code->insts.at[i];
        if (!flow->reached[i] || !bc_op_is(inst->op, BC_IS_ACCESS) || inst->op == BC_LOAD) continue;
        uint32_t array = bc_operand_node(flow, i, 0);
        const bc_node *node = &flow->nodes.at[array];
        if (node->kind != BC_NODE_RESULT || flow->code->insts.at[node->inst].op != BC_LOCAL) continue;
        bc_add_edge(flow, flow->controls[i], array);
        for (unsigned k = 1; k < inst->src_count; k++) bc_add_edge(flow, bc_operand_node(flow, i, k), array);
    }
}

void bc_add_shader_broadcasts(bc_code *code, const uint32_t *block) {
    bc_rewrite_block_ids(code, block);
    bc_arena *scratch = bc_arena_child(code->arena);
    bc_flow *flow = bc_build_flow(scratch, code);
    connect_local_arrays(flow);
    bool *needed = BC_NEW(scratch, bool, flow->nodes.count);
    for (uint32_t i = 0; i < code->insts.count; i++)
        needed[flow->controls[i]] |= code->insts.at[i].op == BC_BARRIER;
    bc_add_broadcasts(code, flow, &(bc_spread_rules){.block = block, .is_shader = true}, needed);
    bc_arena_free(scratch);
}
