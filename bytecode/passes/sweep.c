/* Removes what nothing needs, and tidies what the other passes leave. */
#include "bytecode/analysis/flow.h"
#include "bytecode/passes/passes.h"

static bool *find_needed(const bc_flow *flow) {
    const bc_code *code = flow->code;
    bool *needed = BC_NEW(flow->arena, bool, flow->nodes.count);
    BC_LIST(uint32_t) pending = {0};
    for (uint32_t i = 0; i < code->insts.count; i++)
        for (unsigned k = 0; bc_op_is(code->insts.at[i].op, BC_IS_EFFECT) && k < code->insts.at[i].src_count;
             k++)
            BC_PUSH(flow->arena, pending, bc_operand_node(flow, i, k));
    while (pending.count) {
        uint32_t node = pending.at[--pending.count];
        if (needed[node] || flow->nodes.at[node].kind == BC_NODE_CONTROL) continue;
        needed[node] = true;
        for (uint32_t e = flow->nodes.at[node].first_in; e; e = flow->edges.at[e].next_in)
            BC_PUSH(flow->arena, pending, flow->edges.at[e].from);
    }
    return needed;
}

static void remove_dead_code(bc_code *code, bc_arena *scratch) {
    const bc_flow *flow = bc_build_flow(scratch, code);
    const bool *needed = find_needed(flow);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        bc_inst *inst = &code->insts.at[i];
        bool used = false;
        for (unsigned k = 0; k < inst->dst_count; k++) used |= needed[bc_result_node(flow, i, k)];
        if (!flow->reached[i] || (!used && !bc_op_is(inst->op, BC_IS_EFFECT))) inst->op = BC_NOP;
        if (!used && bc_op_is(inst->op, BC_IS_ATOMIC) && inst->op != BC_ATOMIC_LOAD) inst->dst_count = 0;
    }
    bc_compact(code);
}

static bool is_plain_jump(const bc_inst *inst) {
    return (inst->op == BC_BREAK || inst->op == BC_CONTINUE) && !inst->src_count;
}

static bool is_integer_order(const bc_code *code, const bc_inst *inst) {
    return (inst->op == BC_LT || inst->op == BC_LE) && bc_is_int(bc_scalar_of(code, inst->src[0]));
}

/* Folds `inst` into the instruction before it, whose result only `inst` reads. */
static bool absorb(const bc_code *code, bc_inst *before, const bc_inst *inst) {
    if (inst->op == BC_NOT && (before->op == BC_EQ || before->op == BC_NE)) {
        before->op = before->op == BC_EQ ? BC_NE : BC_EQ;
    } else if (inst->op == BC_NOT && is_integer_order(code, before)) {
        bc_ref first = before->src[0];
        before->op = before->op == BC_LT ? BC_LE : BC_LT;
        before->src[0] = before->src[1];
        before->src[1] = first;
    } else if (inst->op != BC_COPY) {
        return false;
    }
    before->dst[0] = inst->dst[0];
    return true;
}

static void join_neighbours(bc_code *code, bc_arena *scratch) {
    const uint32_t *uses = bc_count_uses(scratch, code), *assignments = bc_find_assignments(scratch, code);
    bc_inst *out = code->insts.at;
    uint32_t n = 0;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        bc_inst inst = code->insts.at[i];
        bc_ref operand = inst.src_count == 1 ? inst.src[0] : BC_NONE;
        if (inst.op == BC_COPY && inst.dst[0] == operand) continue;
        if (n && out[n - 1].dst_count == 1 && out[n - 1].dst[0] == operand && uses[operand] == 1 &&
            assignments[operand] != BC_ASSIGNED_OFTEN && absorb(code, &out[n - 1], &inst))
            continue;
        if (inst.op == BC_END && n && out[n - 1].op == BC_ELSE) n--;
        if (inst.op == BC_END && n && out[n - 1].op == BC_IF) {
            n--;
        } else if (inst.op == BC_END && n >= 2 && out[n - 2].op == BC_IF && is_plain_jump(&out[n - 1])) {
            n--;
            out[n - 1].op = out[n].op;
        } else {
            out[n++] = inst;
        }
    }
    code->insts.count = n;
}

void bc_sweep(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    remove_dead_code(code, scratch);
    join_neighbours(code, scratch);
    bc_arena_free(scratch);
}
