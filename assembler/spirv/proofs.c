/* Two things hold of a valid shader that the verifier cannot see in its translation.
 *
 * A value is defined wherever it is used, but flags hide that, so such a register starts as zero.
 *
 * Threads that load one place together get one value, unless they race, so shaders branch around barriers on
 * what is in shared memory or in a buffer. `block.first` behind such a load makes it so even in a race.
 * The same goes for a result that the block agrees on though its operands differ: see spread.c. */
#include "assembler/spirv/importer.h"

typedef struct prover {
    const bc_code *code;
    bc_flow *flow;
    bool *varies;      /* for each node, if loads are as uniform as their indices */
    bool *is_needed;   /* for each node: a barrier needs it uniform */
    bool *broadcasts;  /* for each instruction */
    bool *needs_zero;  /* for each value */
    uint32_t position; /* of the rewriting */
} prover;

static void find_unassigned(prover *p) {
    const bool *unassigned = bc_find_unassigned(p->flow);
    bool *is_assigned = BC_NEW(p->flow->arena, bool, p->code->values.count);
    BC_EACH (const bc_ref, param, p->code->params) is_assigned[*param] = true;
    for (uint32_t i = 0; i < p->code->insts.count; i++) {
        const bc_inst *inst = &p->code->insts.at[i];
        for (unsigned k = 0; k < inst->src_count; k++) {
            bc_ref ref = inst->src[k];
            if (!bc_is_register(p->code, ref) || p->code->values.at[ref].part) continue;
            p->needs_zero[ref] |= !is_assigned[ref] || unassigned[bc_operand_node(p->flow, i, k)];
        }
        for (unsigned k = 0; k < inst->dst_count; k++) is_assigned[inst->dst[k]] = true;
    }
}

/* A local array is uniform if all that is stored in it is. */
static void connect_local_arrays(prover *p) {
    bc_flow *flow = p->flow;
    for (uint32_t i = 0; i < p->code->insts.count; i++) {
        const bc_inst *inst = &p->code->insts.at[i];
        if (!flow->reached[i] || !bc_op_is(inst->op, BC_IS_ACCESS) || inst->op == BC_LOAD) continue;
        uint32_t array = bc_operand_node(flow, i, 0);
        const bc_node *node = &flow->nodes.at[array];
        if (node->kind != BC_NODE_RESULT || p->code->insts.at[node->inst].op != BC_LOCAL) continue;
        bc_add_edge(flow, flow->controls[i], array);
        for (unsigned k = 1; k < inst->src_count; k++) bc_add_edge(flow, bc_operand_node(flow, i, k), array);
    }
}

static bool can_broadcast(const prover *p, uint32_t n) {
    const bc_node *node = &p->flow->nodes.at[n];
    if (node->kind != BC_NODE_RESULT || p->varies[n] || p->varies[p->flow->controls[node->inst]])
        return false;
    const bc_inst *inst = &p->code->insts.at[node->inst];
    for (unsigned k = 0; k < inst->src_count; k++)
        if (p->varies[bc_operand_node(p->flow, node->inst, k)]) return true;
    return bc_op_is(inst->op, BC_IS_WARP) ||
           (inst->op == BC_LOAD && bc_type_of(p->code, inst->src[0]).access != KVM_IN);
}

static void find_broadcasts(prover *p) {
    const bc_flow *flow = p->flow;
    BC_LIST(uint32_t) pending = {0};
    for (uint32_t i = 0; i < p->code->insts.count; i++)
        if (p->code->insts.at[i].op == BC_BARRIER) BC_PUSH(flow->arena, pending, flow->controls[i]);
    while (pending.count) {
        uint32_t n = pending.at[--pending.count];
        if (p->is_needed[n]) continue;
        p->is_needed[n] = true;
        if (can_broadcast(p, n)) {
            p->broadcasts[flow->nodes.at[n].inst] = true;
            BC_PUSH(flow->arena, pending, flow->controls[flow->nodes.at[n].inst]);
            continue;
        }
        for (uint32_t e = flow->nodes.at[n].first_in; e; e = flow->edges.at[e].next_in)
            BC_PUSH(flow->arena, pending, flow->edges.at[e].from);
    }
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    prover *p = context;
    for (bc_ref ref = 0, count = p->position ? 0 : b->code->values.count; ref < count; ref++)
        if (p->needs_zero[ref]) bc_assign(b, ref, bc_constant(b->code, bc_scalar_of(b->code, ref), 0));
    if (!p->broadcasts[p->position++]) return false;
    if (inst->op == BC_DIV && bc_is_signed(bc_scalar_of(b->code, inst->src[0])))
        bc_emit(b, BC_ASSERT, BC_NONE, bc_op_int(b, BC_GE, inst->src[0], 0), BC_NONE, BC_NONE)->text =
            "a barrier depends on this division, which is uniform only for numbers that are not negative";
    bc_emit_copy(b, inst);
    bc_emit(b, BC_BLOCK_FIRST, inst->dst[0], inst->dst[0], BC_NONE, BC_NONE);
    return true;
}

void spv_help_proofs(spv_importer *im) {
    bc_code *code = im->b.code;
    bc_arena *arena = im->scratch;
    bc_flow *flow = bc_build_flow(arena, code);
    prover p = {.code = code,
                .flow = flow,

                .is_needed = BC_NEW(arena, bool, flow->nodes.count),
                .broadcasts = BC_NEW(arena, bool, code->insts.count),
                .needs_zero = BC_NEW(arena, bool, code->values.count)};
    find_unassigned(&p);
    connect_local_arrays(&p);
    p.varies = spv_find_varying(im->kernel, flow);
    find_broadcasts(&p);
    bc_rewrite(code, rewrite, &p);
}
