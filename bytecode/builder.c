#include "bytecode/builder.h"

#include "bytecode/eval.h"

bc_inst *bc_emit(bc_builder *b, bc_op op, bc_ref dst, bc_ref x, bc_ref y, bc_ref z) {
    if (op == BC_GT || op == BC_GE) return bc_emit(b, op == BC_GT ? BC_LT : BC_LE, dst, y, x, z);
    const bc_ref src[] = {x, y, z};
    unsigned count = x == BC_NONE ? 0 : y == BC_NONE ? 1 : z == BC_NONE ? 2 : 3;
    bc_inst *inst = bc_add_inst(b->code, op, dst != BC_NONE, count, b->loc);
    inst->origin = b->origin;
    if (dst != BC_NONE) inst->dst[0] = dst;
    memcpy(inst->src, src, count * sizeof *src);
    return inst;
}

bc_inst *bc_emit_copy(bc_builder *b, const bc_inst *inst) {
    bc_inst *copy = bc_add_copy(b->code, inst);
    copy->loc = b->loc;
    copy->origin = b->origin;
    return copy;
}

bc_ref bc_temporary(bc_builder *b, kvm_scalar type) {
    return bc_add_register(b->code, bc_scalar_type(type), NULL);
}

static kvm_scalar result_type(const bc_code *code, bc_op op, bc_ref x, bc_ref y) {
    switch (bc_ops[op].signature[0]) {
    case 'B':
    case 'b': return KVM_BOOL;
    case 'U':
    case 'u': return KVM_U32;
    case 'F':
    case 'f': return KVM_F32;
    case 'q': return KVM_U64;
    default: return bc_scalar_of(code, op == BC_SELECT ? y : x);
    }
}

bc_ref bc_op3(bc_builder *b, bc_op op, bc_ref x, bc_ref y, bc_ref z) {
    bc_ref result = bc_temporary(b, result_type(b->code, op, x, y));
    bc_emit(b, op, result, x, y, z);
    return result;
}

bc_ref bc_op2(bc_builder *b, bc_op op, bc_ref x, bc_ref y) {
    return bc_op3(b, op, x, y, BC_NONE);
}

bc_ref bc_op1(bc_builder *b, bc_op op, bc_ref x) {
    return bc_op3(b, op, x, BC_NONE, BC_NONE);
}

bc_ref bc_op_int(bc_builder *b, bc_op op, bc_ref x, int64_t y) {
    return bc_op2(b, op, x, bc_int(b, bc_scalar_of(b->code, x), y));
}

bc_ref bc_op_float(bc_builder *b, bc_op op, bc_ref x, double y) {
    return bc_op2(b, op, x, bc_float(b, bc_scalar_of(b->code, x), y));
}

static bc_ref convert(bc_builder *b, bc_op op, kvm_scalar type, bc_ref x) {
    if (bc_scalar_of(b->code, x) == type) return x;
    bc_ref result = bc_temporary(b, type);
    bc_emit(b, op, result, x, BC_NONE, BC_NONE);
    return result;
}

bc_ref bc_to(bc_builder *b, kvm_scalar type, bc_ref x) {
    return convert(b, BC_TO, type, x);
}

bc_ref bc_bits(bc_builder *b, kvm_scalar type, bc_ref x) {
    return convert(b, BC_BITS, type, x);
}

bc_ref bc_int(bc_builder *b, kvm_scalar type, int64_t value) {
    return bc_constant(b->code, type, (uint64_t)value);
}

bc_ref bc_float(bc_builder *b, kvm_scalar type, double value) {
    return bc_constant(b->code, type, type == KVM_F32 ? bc_f32_bits((float)value) : bc_f64_bits(value));
}

bc_ref bc_variable(bc_builder *b, bc_ref initial) {
    return bc_op1(b, BC_COPY, initial);
}

void bc_assign(bc_builder *b, bc_ref variable, bc_ref value) {
    bc_emit(b, BC_COPY, variable, value, BC_NONE, BC_NONE);
}

static void flow(bc_builder *b, bc_op op, bc_ref condition) {
    bc_emit(b, op, BC_NONE, condition, BC_NONE, BC_NONE);
}

void bc_if(bc_builder *b, bc_ref condition) {
    flow(b, BC_IF, condition);
}

void bc_else(bc_builder *b) {
    flow(b, BC_ELSE, BC_NONE);
}

void bc_loop(bc_builder *b) {
    flow(b, BC_LOOP, BC_NONE);
}

void bc_break(bc_builder *b, bc_ref condition) {
    flow(b, BC_BREAK, condition);
}

void bc_end(bc_builder *b) {
    flow(b, BC_END, BC_NONE);
}

void bc_rewrite(bc_code *code, bool (*rewrite)(bc_builder *b, const bc_inst *inst, void *context),
                void *context) {
    bc_arena *scratch = bc_arena_child(code->arena);
    uint32_t count = code->insts.count;
    const bc_inst *old = bc_duplicate(scratch, code->insts.at, count, sizeof *old);
    code->insts.count = 0;
    for (uint32_t i = 0; i < count; i++) {
        bc_builder b = {code, old[i].loc, old[i].origin};
        if (!rewrite(&b, &old[i], context)) BC_PUSH(code->arena, code->insts, old[i]);
        if (code->insts.count > BC_MAX_LOWERED_INSTS) bc_throw(code->arena, KVM_ERROR_UNSUPPORTED);
    }
    bc_arena_free(scratch);
}
