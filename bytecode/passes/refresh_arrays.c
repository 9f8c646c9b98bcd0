/* A func's arrays exist once, and must be zeros at each call. The executor zeroes them for the first. */
#include "bytecode/passes/passes.h"

typedef struct refresher {
    uint32_t block_threads;
    kvm_scalar index_type;
    bool *declared;
    bool in_loop[BC_MAX_LOWERED_NESTING + 1];
    unsigned depth;
} refresher;

static void zero_elements(bc_builder *b, const refresher *r, bc_ref array, bc_ref first, uint32_t step) {
    bc_value value = b->code->values.at[array];
    bc_ref zero = bc_constant(b->code, bc_widened(value.type.scalar), 0), index = bc_variable(b, first);
    bc_loop(b);
    bc_break(b, bc_op2(b, BC_LE, bc_constant(b->code, KVM_U32, value.bits), index));
    bc_ref element = bc_to(b, r->index_type, index);
    for (unsigned c = 1; c <= value.type.components; c++)
        bc_emit(b, BC_STORE, BC_NONE, array, element, zero)->aux = value.type.components > 1 ? c : 0;
    bc_emit(b, BC_ADD, index, index, bc_int(b, KVM_U32, step), BC_NONE);
    bc_end(b);
}

static void zero_together(bc_builder *b, const refresher *r, bc_ref array) {
    bc_ref warp_start = bc_op_int(b, BC_MUL, bc_builtin_value(b->code, BC_WARP), BC_WARP_SIZE);
    zero_elements(b, r, array, bc_op2(b, BC_ADD, warp_start, bc_builtin_value(b->code, BC_LANE)),
                  r->block_threads);
    bc_emit(b, BC_BARRIER, BC_NONE, BC_NONE, BC_NONE, BC_NONE);
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    refresher *r = context;
    if (inst->op == BC_IF || inst->op == BC_LOOP) {
        r->in_loop[r->depth + 1] = r->in_loop[r->depth] || inst->op == BC_LOOP;
        r->depth++;
    }
    r->depth -= inst->op == BC_END;
    if (inst->op != BC_SHARED && inst->op != BC_LOCAL) return false;
    bc_ref array = inst->dst[0];
    bool may_be_used = r->declared[array] || r->in_loop[r->depth];
    r->declared[array] = true;
    if (may_be_used && inst->op == BC_SHARED) zero_together(b, r, array);
    if (may_be_used && inst->op == BC_LOCAL) zero_elements(b, r, array, bc_int(b, KVM_U32, 0), 1);
    return true;
}

void bc_refresh_arrays(bc_code *code, const bc_function *kernel, bool wide) {
    bc_arena *scratch = bc_arena_child(code->arena);
    refresher r = {.block_threads = bc_block_threads(kernel),
                   .index_type = wide ? KVM_U64 : KVM_U32,
                   .declared = BC_NEW(scratch, bool, code->values.count)};
    bc_rewrite(code, rewrite, &r);
    bc_arena_free(scratch);
}
