/* A kernel may find its block from `gid`, by dividing it or by subtracting `lid`.
 * Such an instruction gives the same from the block's first id, and is then seen to be uniform. */
#include "bytecode/builder.h"
#include "bytecode/verify/broadcasts.h"

typedef struct finder {
    const uint32_t *block;
    const bc_flow *flow;
    bc_ref *origins; /* for each node: the built-in or constant whose bits it holds, plus one */
    uint32_t position;
} finder;

static void find_origins(finder *f, const bc_code *code) {
    for (uint32_t n = 0; n < f->flow->nodes.count; n++)
        if (f->flow->nodes.at[n].kind == BC_NODE_ENTRY) f->origins[n] = f->flow->nodes.at[n].value + 1;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (!f->flow->reached[i] || (inst->op != BC_COPY && inst->op != BC_TO && inst->op != BC_BITS))
            continue;
        if (bc_is_word(code, inst->src[0]) && bc_is_word(code, inst->dst[0]))
            f->origins[bc_result_node(f->flow, i, 0)] = f->origins[bc_operand_node(f->flow, i, 0)];
    }
}

static bc_value origin_of(const finder *f, const bc_code *code, uint32_t i, unsigned k) {
    bc_ref origin = f->origins[bc_operand_node(f->flow, i, k)];
    bc_value value = origin ? code->values.at[origin - 1] : (bc_value){0};
    if (value.kind == BC_BUILTIN && !value.component) return (bc_value){0};
    if (value.kind != BC_BUILTIN || value.bits != BC_BDIM) return value;
    return (bc_value){.type = value.type, .kind = BC_CONSTANT, .bits = f->block[value.component - 1]};
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    finder *f = context;
    uint32_t i = f->position++;
    if (inst->op != BC_SUB && inst->op != BC_DIV && inst->op != BC_SHR) return false;
    bc_value left = origin_of(f, b->code, i, 0), right = origin_of(f, b->code, i, 1);
    if (left.kind != BC_BUILTIN || left.bits != BC_GID) return false;
    kvm_scalar type = bc_scalar_of(b->code, inst->src[0]);
    uint32_t axis = left.component - 1U, size = f->block[axis];
    uint64_t divisor = inst->op == BC_SHR ? 1ULL << (right.bits & 31) : type == KVM_U32 ? right.bits : 1;
    bool is_same =
        inst->op == BC_SUB
            ? right.kind == BC_BUILTIN && right.bits == BC_LID && right.component == left.component
            : right.kind == BC_CONSTANT && bc_is_int(right.type.scalar) && size && divisor % size == 0;
    if (!is_same) return false;
    bc_ref block = bc_component(b->code, bc_builtin_value(b->code, BC_BID), axis);
    bc_ref first = bc_to(b, type, bc_op_int(b, BC_MUL, block, size));
    if (inst->op == BC_SUB)
        bc_assign(b, inst->dst[0], first);
    else
        bc_emit(b, inst->op, inst->dst[0], first, inst->src[1], BC_NONE);
    return true;
}

void bc_rewrite_block_ids(bc_code *code, const uint32_t *block) {
    bc_arena *arena = bc_arena_child(code->arena);
    finder f = {.block = block, .flow = bc_build_flow(arena, code)};
    f.origins = BC_NEW(arena, bc_ref, f.flow->nodes.count);
    find_origins(&f, code);
    bc_rewrite(code, rewrite, &f);
    bc_arena_free(arena);
}
