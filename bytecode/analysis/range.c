#include "bytecode/analysis/range.h"

#include "bytecode/eval.h"

static uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

bool bc_reads_as_unsigned(kvm_scalar type, bc_range range) {
    return !bc_is_float(type) && (!bc_is_signed(type) || range.most <= bc_type_mask(type) >> 1);
}

bool bc_step_cannot_wrap(bc_op op, kvm_scalar type, bc_range step, bc_range bound) {
    if (step.exact && step.most <= 1) return step.most == 1;
    uint64_t ones = bc_type_mask(type), zero = bc_is_signed(type) ? ones / 2 + 1 : 0;
    if (!bound.exact && !bc_reads_as_unsigned(type, bound)) return false;
    /* As distances from the least of the type. */
    uint64_t highest = bound.most ^ zero, lowest = bound.exact ? highest : zero;
    return step.most - 1 <= (op == BC_STEP_UP ? ones - highest : lowest);
}

uint64_t bc_bound_of_input(const bc_function *kernel, const bc_value *value) {
    if (value->kind == BC_BUILTIN && value->bits == BC_LID) return kernel->block[value->component - 1] - 1;
    if (value->kind == BC_BUILTIN && value->bits == BC_LANE)
        return smaller(bc_block_threads(kernel), BC_WARP_SIZE) - 1;
    if (value->kind == BC_BUILTIN && value->bits == BC_WARP)
        return (bc_block_threads(kernel) - 1) / BC_WARP_SIZE;
    return bc_type_mask(value->type.scalar);
}

/* Where neither operand is negative. UINT64_MAX says nothing. */
static uint64_t bound_of_unsigned(bc_op op, kvm_scalar type, bc_range a, bc_range b) {
    switch (op) {
    case BC_DIV: return b.exact && b.most ? a.most / b.most : a.most;
    case BC_REM:
    case BC_MOD: return smaller(a.most, b.most - 1);
    case BC_MIN: return smaller(a.most, b.most);
    case BC_MAX: return larger(a.most, b.most);
    case BC_MULHI: return bc_eval(BC_MULHI, type, type, a.most, b.most, 0);
    default: return UINT64_MAX;
    }
}

static uint64_t bound(bc_op op, kvm_scalar type, const bc_range *operands) {
    bc_range a = operands[0], b = operands[1];
    bool a_unsigned = bc_reads_as_unsigned(type, a), b_unsigned = bc_reads_as_unsigned(type, b);
    unsigned width = bc_is_64(type) ? 64 : 32, count = b.most & (width - 1);
    uint64_t most;
    switch (op) {
    case BC_COPY:
    case BC_BITS: return a.most;
    case BC_TO:
    case BC_ABS: return a_unsigned ? a.most : UINT64_MAX;
    case BC_SELECT: return larger(b.most, operands[2].most);
    case BC_AND: return smaller(a.most, b.most);
    case BC_OR:
    case BC_XOR: return UINT64_MAX >> __builtin_clzll(a.most | b.most | 1);
    case BC_ADD: return __builtin_add_overflow(a.most, b.most, &most) ? UINT64_MAX : most;
    case BC_MUL: return __builtin_mul_overflow(a.most, b.most, &most) ? UINT64_MAX : most;
    case BC_SUB: return a.exact && b.most <= a.most ? a.most : UINT64_MAX;
    case BC_SHL: return b.exact && a.most <= UINT64_MAX >> count ? a.most << count : UINT64_MAX;
    case BC_SHR: return !a_unsigned ? UINT64_MAX : b.exact ? a.most >> count : a.most;
    case BC_CLZ:
    case BC_CTZ:
    case BC_POPCNT: return width;
    case BC_PACK_F16: return UINT16_MAX;
    case BC_MIN:
    case BC_MAX:
    case BC_DIV:
    case BC_REM:
    case BC_MOD:
    case BC_MULHI: break;
    default: return UINT64_MAX;
    }
    if (a_unsigned && b_unsigned) return bound_of_unsigned(op, type, a, b);
    if (op == BC_MOD && b_unsigned) return b.most - 1;
    return op == BC_MAX && (a_unsigned || b_unsigned) ? bc_type_mask(type) >> 1 : UINT64_MAX;
}

uint64_t bc_bound_of_op(bc_op op, kvm_scalar type, kvm_scalar result, const bc_range *operands) {
    return smaller(bc_is_int(result) ? bound(op, type, operands) : UINT64_MAX, bc_type_mask(result));
}

uint64_t bc_bound_of_result(const bc_code *code, const bc_inst *inst, const bc_range *operands) {
    kvm_scalar result = bc_scalar_of(code, inst->dst[0]);
    uint64_t any = bc_type_mask(result);
    if (!bc_is_int(result) || !inst->src_count) return any;
    kvm_scalar type = bc_scalar_of(code, inst->src[0]);
    if (inst->op == BC_LOAD) return type == KVM_U8 ? UINT8_MAX : type == KVM_U16 ? UINT16_MAX : any;
    return bc_bound_of_op(inst->op, type, result, operands);
}
