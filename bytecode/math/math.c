/* Chooses a math function's width and its emitter. */
#include "bytecode/math/math.h"

#include "bytecode/math/emit.h"

#include <assert.h>

static bc_math for_type(bc_builder *b, kvm_scalar type, bool has_exp) {
    if (type == KVM_F32) return (bc_math){b, &bc_math_f32, KVM_F32, KVM_I32, KVM_U32, 32, 23, 127, has_exp};
    return (bc_math){b, &bc_math_f64, KVM_F64, KVM_I64, KVM_U64, 64, 52, 1023, has_exp};
}

static bc_ref emit(bc_builder *b, bc_op op, bc_ref x, bc_ref y, bool has_exp) {
    const bc_math m = for_type(b, bc_scalar_of(b->code, x), has_exp);
    switch (op) {
    case BC_EXP: return bc_math_exp(&m, x);
    case BC_EXP2: return bc_math_exp2(&m, x);
    case BC_LOG: return bc_math_log(&m, x);
    case BC_LOG2: return bc_math_log2(&m, x);
    case BC_POW: return bc_math_pow(&m, x, y);
    case BC_SIN: return bc_math_sin(&m, x);
    case BC_COS: return bc_math_cos(&m, x);
    case BC_TAN: return bc_math_tan(&m, x);
    case BC_ASIN: return bc_math_asin(&m, x);
    case BC_ACOS: return bc_math_acos(&m, x);
    case BC_ATAN: return bc_math_atan(&m, x);
    case BC_ATAN2: return bc_math_atan2(&m, x, y);
    case BC_TANH: return bc_math_tanh(&m, x);
    case BC_ERF: return bc_math_erf(&m, x);
    default: assert(op == BC_RSQRT); return divide(&m, number(&m, 1), bc_op1(b, BC_SQRT, x));
    }
}

bc_ref bc_emit_math(bc_builder *b, bc_op op, bc_ref x, bc_ref y) {
    return emit(b, op, x, y, false);
}

bc_ref bc_emit_math_with_exp(bc_builder *b, bc_op op, bc_ref x, bc_ref y) {
    return emit(b, op, x, y, true);
}
