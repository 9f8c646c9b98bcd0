/* Puts a check before everything that can trap, and turns an access's indices into one element number.
 *
 *     v = load a[i, j]        check i < len(a, 0)
 *                        =>   check j < len(a, 1)
 *                             v = load a[i * len(a, 1) + j]
 */
#include "bytecode/passes/passes.h"

typedef struct checker {
    const bc_module *module;
    kvm_scalar index_type;
    const bc_ref **shapes; /* for each shared or local array, its constants */
} checker;

static bc_ref length_of(bc_builder *b, const checker *c, bc_ref array, unsigned dimension) {
    const bc_value *value = &b->code->values.at[array];
    if (value->kind == BC_TABLE)
        return bc_int(b, KVM_U32, c->module->tables.at[value->bits].shape[dimension]);
    if (value->kind != BC_REGISTER) return c->shapes[array][dimension];
    bc_ref length = bc_temporary(b, KVM_U32);
    bc_emit(b, BC_LEN, length, array, BC_NONE, BC_NONE)->aux = dimension;
    return length;
}

/* A negative index reads as a huge unsigned one: past 2^31, or past 2^63 where dimensions may be larger. */
static bc_ref checked_index(bc_builder *b, const checker *c, const bc_inst *access, unsigned dimension,
                            bc_ref length) {
    unsigned rank = bc_type_of(b->code, access->src[0]).rank;
    bc_ref index = access->src[1 + dimension], operands[2 + KVM_MAX_RANK];
    kvm_scalar compared = bc_is_64(bc_scalar_of(b->code, index)) ? KVM_U64 : c->index_type;
    operands[0] = bc_to(b, compared, index);
    operands[1] = bc_to(b, compared, length);
    for (unsigned d = 0; d < rank; d++) operands[2 + d] = access->src[1 + d];
    bc_emit_copy(b, &(bc_inst){.op = BC_CHECK_INDEX,
                               .src_count = (uint16_t)(2 + rank),
                               .aux = dimension,
                               .dst = operands,
                               .src = operands,
                               .text = access->text});
    return bc_to(b, c->index_type, operands[0]);
}

static void emit_access(bc_builder *b, const checker *c, const bc_inst *inst) {
    bc_ref array = inst->src[0], operands[4] = {array};
    unsigned rank = bc_type_of(b->code, array).rank, values = bc_access_value_count(inst->op);
    for (unsigned d = 0; d < rank; d++) {
        bc_ref length = length_of(b, c, array, d), index = checked_index(b, c, inst, d, length);
        if (d)
            index = bc_op2(b, BC_ADD, bc_op2(b, BC_MUL, operands[1], bc_to(b, c->index_type, length)), index);
        operands[1] = index;
    }
    for (unsigned k = 0; k < values; k++) operands[2 + k] = inst->src[1 + rank + k];
    bc_inst flat = *inst;
    flat.src = operands;
    flat.src_count = (uint16_t)(2 + values);
    flat.text = NULL;
    bc_emit_copy(b, &flat);
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    checker *c = context;
    bc_op op = inst->op;
    if (op == BC_SHARED || op == BC_LOCAL) c->shapes[inst->dst[0]] = inst->src;
    if ((op == BC_DIV || op == BC_REM || op == BC_MOD) && bc_is_int(bc_scalar_of(b->code, inst->src[0])))
        bc_emit(b, BC_CHECK_DIVISOR, BC_NONE, inst->src[1], inst->src[0], BC_NONE)->aux = op;
    if (op == BC_LEN && !bc_is_register(b->code, inst->src[0])) {
        bc_assign(b, inst->dst[0], length_of(b, c, inst->src[0], inst->aux));
        return true;
    }
    if (!bc_op_is(op, BC_IS_ACCESS)) return false;
    emit_access(b, c, inst);
    return true;
}

void bc_add_checks(bc_code *code, const bc_module *module, bool wide) {
    typedef const bc_ref *shape;
    bc_arena *scratch = bc_arena_child(code->arena);
    bc_rewrite(code, rewrite,
               &(checker){module, wide ? KVM_U64 : KVM_U32, BC_NEW(scratch, shape, code->values.count)});
    bc_arena_free(scratch);
}
