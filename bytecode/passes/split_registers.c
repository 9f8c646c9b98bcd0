/* Programs reuse names. Assignments that never reach the same operand get different registers, so that most
 * end up with a single assignment, and the rest are just the variables that paths or trips carry.
 *
 *     t = load x[0]        t1 = load x[0]
 *     store y[0], t        store y[0], t1
 *     t = load x[1]   =>   t2 = load x[1]
 *     store y[1], t        store y[1], t2
 */
#include "bytecode/analysis/flow.h"
#include "bytecode/passes/passes.h"

typedef struct splitter {
    bc_code *code;
    const bc_flow *flow;
    uint32_t *parents; /* union-find over nodes; 0 for a root */
    bc_ref *registers; /* for each root, plus one */
    bool *taken;       /* for each of the old registers */
} splitter;

static uint32_t root_of(const splitter *s, uint32_t node) {
    uint32_t root = node;
    while (s->parents[root]) root = s->parents[root];
    for (uint32_t next; node != root; node = next) {
        next = s->parents[node];
        s->parents[node] = root;
    }
    return root;
}

static void join_merged_nodes(splitter *s) {
    const bool *live = bc_find_live(s->flow);
    BC_EACH (const bc_edge, edge, s->flow->edges) {
        if (!live[edge->to] || edge->from == BC_UNASSIGNED_NODE || !bc_brings_value(s->flow, edge)) continue;
        uint32_t from = root_of(s, edge->from), to = root_of(s, edge->to);
        if (from != to) s->parents[to] = from;
    }
}

static bc_ref register_of(splitter *s, uint32_t node, bc_ref old) {
    if (!bc_is_register(s->code, old)) return old;
    if (node == BC_UNASSIGNED_NODE) return bc_constant(s->code, bc_scalar_of(s->code, old), 0);
    bc_ref *found = &s->registers[root_of(s, node)];
    if (!*found) *found = 1 + (s->taken[old] ? bc_add_value(s->code, s->code->values.at[old]) : old);
    s->taken[old] = true;
    return *found - 1;
}

typedef BC_LIST(bc_ref) ref_list;

static bool start_as_zeros(bc_builder *b, const bc_inst *inst, void *context) {
    ref_list *registers = context;
    (void)inst;
    BC_EACH (const bc_ref, ref, *registers)
        bc_assign(b, *ref, bc_constant(b->code, bc_scalar_of(b->code, *ref), 0));
    registers->count = 0;
    return false;
}

void bc_split_registers(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    const bc_flow *flow = bc_build_flow(scratch, code);
    splitter s = {.code = code,
                  .flow = flow,
                  .parents = BC_NEW(scratch, uint32_t, flow->nodes.count),
                  .registers = BC_NEW(scratch, bc_ref, flow->nodes.count),
                  .taken = BC_NEW(scratch, bool, code->values.count)};
    join_merged_nodes(&s);

    /* A pass's flags open paths that no thread takes, on which a register may be unassigned. */
    const bool *unassigned = bc_find_unassigned(flow);
    bool *listed = BC_NEW(scratch, bool, flow->nodes.count);
    ref_list needing_zero = {0};
    listed[BC_UNASSIGNED_NODE] = true;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        bc_inst *inst = &code->insts.at[i];
        if (!flow->reached[i]) {
            inst->op = BC_NOP;
            continue;
        }
        for (unsigned k = 0; k < inst->src_count; k++) {
            uint32_t node = bc_operand_node(flow, i, k);
            inst->src[k] = register_of(&s, node, inst->src[k]);
            if (!unassigned[node] || listed[root_of(&s, node)]) continue;
            listed[root_of(&s, node)] = true;
            BC_PUSH(scratch, needing_zero, inst->src[k]);
        }
        for (unsigned k = 0; k < inst->dst_count; k++)
            inst->dst[k] = register_of(&s, bc_result_node(flow, i, k), inst->dst[k]);
    }
    bc_compact(code);
    if (needing_zero.count) bc_rewrite(code, start_as_zeros, &needing_zero);
    bc_arena_free(scratch);
}
