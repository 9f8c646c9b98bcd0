/* No device divides integers quickly. The multiplier is that of Granlund and Montgomery, "Division by
 * invariant integers using multiplication", figure 4.1. */
#include "bytecode/eval.h"
#include "bytecode/passes/passes.h"

static bool is_power_of_two(uint64_t x) {
    return !(x & (x - 1));
}

static bc_ref unsigned_quotient(bc_builder *b, bc_ref x, uint64_t divisor) {
    if (is_power_of_two(divisor)) return bc_op_int(b, BC_SHR, x, __builtin_ctzll(divisor));
    int log = 64 - __builtin_clzll(divisor);
    uint64_t multiplier = (((UINT64_C(1) << log) - divisor) << 32) / divisor + 1;
    bc_ref high = bc_op_int(b, BC_MULHI, x, (int64_t)multiplier);
    bc_ref half = bc_op_int(b, BC_SHR, bc_op2(b, BC_SUB, x, high), 1);
    return bc_op_int(b, BC_SHR, bc_op2(b, BC_ADD, high, half), log - 1);
}

/* All ones if `x` is negative, else zero. */
static bc_ref sign_mask(bc_builder *b, bc_ref x) {
    return bc_op_int(b, BC_SHR, x, bc_is_64(bc_scalar_of(b->code, x)) ? 63 : 31);
}

static bc_ref quotient(bc_builder *b, bc_ref x, uint64_t divisor) {
    kvm_scalar type = bc_scalar_of(b->code, x);
    if (!bc_is_signed(type)) return unsigned_quotient(b, x, divisor);
    bc_ref size =
        bc_bits(b, type, unsigned_quotient(b, bc_bits(b, bc_unsigned(type), bc_op1(b, BC_ABS, x)), divisor));
    bc_ref sign = sign_mask(b, x);
    return bc_op2(b, BC_SUB, bc_op2(b, BC_XOR, size, sign), sign);
}

static bc_ref reduce(bc_builder *b, const bc_inst *inst, uint64_t divisor) {
    bc_ref x = inst->src[0];
    bool is_signed = bc_is_signed(bc_scalar_of(b->code, x));
    if (inst->op == BC_DIV) return quotient(b, x, divisor);
    if (is_power_of_two(divisor) && (!is_signed || inst->op == BC_MOD))
        return bc_op_int(b, BC_AND, x, (int64_t)(divisor - 1));
    bc_ref remainder = bc_op2(b, BC_SUB, x, bc_op2(b, BC_MUL, quotient(b, x, divisor), inst->src[1]));
    if (!is_signed || inst->op == BC_REM) return remainder;
    return bc_op2(b, BC_ADD, remainder, bc_op2(b, BC_AND, sign_mask(b, remainder), inst->src[1]));
}

typedef struct reducer {
    bool only_by_bits, has_changed;
} reducer;

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    if ((inst->op != BC_DIV && inst->op != BC_REM && inst->op != BC_MOD) ||
        !bc_is_constant(b->code, inst->src[1]))
        return false;
    kvm_scalar type = bc_scalar_of(b->code, inst->src[1]);
    uint64_t divisor = b->code->values.at[inst->src[1]].bits;
    if (!bc_is_int(type) || bc_eval(BC_LE, type, KVM_BOOL, divisor, 0, 0)) return false;
    reducer *r = context;
    if ((bc_is_64(type) || r->only_by_bits) && !is_power_of_two(divisor)) return false;
    if (r->only_by_bits && type == KVM_I32 && inst->op != BC_MOD) return false;
    bc_assign(b, inst->dst[0], reduce(b, inst, divisor));
    return r->has_changed = true;
}

bool bc_reduce_divisions(bc_code *code, bool only_by_bits) {
    reducer r = {only_by_bits, false};
    bc_rewrite(code, rewrite, &r);
    return r.has_changed;
}
