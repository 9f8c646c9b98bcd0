/* What a GPU's own compiler does to a `fast` kernel, for a device that has none. It comes before the math
 * functions are written out, since those rely on each of their roundings.
 *
 *     t = mul a, b                    r = sqrt x
 *     y = add t, c                    y = div a, r
 *
 *     y = fma a, b, c                 y = mul a, rsqrt(x)
 */
#include "bytecode/analysis/flow.h"
#include "bytecode/passes/passes.h"

typedef struct contractor {
    uint32_t *producers; /* for each instruction: the one that it takes in, plus one */
    uint8_t *sides;      /* and which of its operands that gives */
    bool *is_taken;
    bc_ref (*operands)[2]; /* for each that is taken: copies of them, since their registers may change */
    uint32_t next;
} contractor;

static bool can_take(const bc_code *code, const bc_inst *inst, unsigned side, bc_op producer) {
    kvm_scalar type = bc_scalar_of(code, inst->src[0]);
    if (inst->op == BC_DIV) return side == 1 && producer == BC_SQRT && type == KVM_F32;
    return (inst->op == BC_ADD || inst->op == BC_SUB) && producer == BC_MUL && bc_is_float(type);
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    contractor *c = context;
    uint32_t i = c->next++;
    for (unsigned k = 0; c->is_taken[i] && k < inst->src_count; k++)
        c->operands[i][k] = bc_variable(b, inst->src[k]);
    if (!c->producers[i]) return false;
    const bc_ref *taken = c->operands[c->producers[i] - 1];
    bc_ref other = inst->src[!c->sides[i]];
    if (inst->op == BC_DIV) {
        bc_emit(b, BC_MUL, inst->dst[0], other, bc_op1(b, BC_RSQRT, taken[0]), BC_NONE);
        return true;
    }
    bc_ref factor = inst->op == BC_SUB && c->sides[i] ? bc_op1(b, BC_NEG, taken[0]) : taken[0];
    if (inst->op == BC_SUB && !c->sides[i]) other = bc_op1(b, BC_NEG, other);
    bc_emit(b, BC_FMA, inst->dst[0], factor, taken[1], other);
    return true;
}

void bc_contract(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    const bc_flow *flow = bc_build_flow(scratch, code);
    uint32_t count = code->insts.count;
    contractor c = {BC_NEW(scratch, uint32_t, count), BC_NEW(scratch, uint8_t, count),
                    BC_NEW(scratch, bool, count), bc_alloc(scratch, count, sizeof *c.operands), 0};
    for (uint32_t i = 0; i < count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (uint8_t side = 0; flow->reached[i] && inst->src_count == 2 && side < 2 && !c.producers[i];
             side++) {
            uint32_t node = bc_operand_node(flow, i, side), at = flow->nodes.at[node].inst;
            if (flow->nodes.at[node].kind != BC_NODE_RESULT ||
                !can_take(code, inst, side, code->insts.at[at].op))
                continue;
            c.producers[i] = at + 1;
            c.sides[i] = side;
            c.is_taken[at] = true;
        }
    }
    bc_rewrite(code, rewrite, &c);
    bc_arena_free(scratch);
}
