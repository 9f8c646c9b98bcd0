/* Arithmetic that a target lacks, or leaves undefined at its edges, written with what every target has. */
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

typedef struct adapter {
    const bc_gpu_lowering *g;
    bc_builder *b;
} adapter;

static bc_ref apply(const adapter *a, bc_op op, bc_ref x, bc_ref y);

static kvm_scalar type_of(const adapter *a, bc_ref x) {
    return bc_scalar_of(a->b->code, x);
}

static unsigned width_of(kvm_scalar type) {
    return bc_is_64(type) ? 64 : 32;
}

static uint64_t sign_of(kvm_scalar type) {
    return bc_type_mask(type) / 2 + 1;
}

static bc_ref as_unsigned(const adapter *a, bc_ref x) {
    return bc_bits(a->b, bc_unsigned(type_of(a, x)), x);
}

static bc_ref masked(bc_builder *b, bc_ref x, uint64_t mask) {
    return bc_op2(b, BC_AND, x, bc_like(b, x, mask));
}

static bc_ref magnitude_bits(const adapter *a, bc_ref x) {
    return masked(a->b, as_unsigned(a, x), sign_of(type_of(a, x)) - 1);
}

static bc_ref infinity_bits(const adapter *a, kvm_scalar type) {
    return bc_constant(a->b->code, bc_unsigned(type), type == KVM_F32 ? 0x7f800000 : 0x7ff0000000000000);
}

/* Equal operands differ at most in the sign of zero. */
static bc_ref float_extreme(const adapter *a, bc_op op, bc_ref x, bc_ref y) {
    bc_builder *b = a->b;
    bc_ref x_bits = as_unsigned(a, x), y_bits = as_unsigned(a, y);
    bc_ref wins = op == BC_MIN ? bc_op2(b, BC_LT, x, y) : bc_op2(b, BC_LT, y, x);
    bc_ref chosen = bc_select(b, bc_op2(b, BC_OR, wins, apply(a, BC_ISNAN, y, BC_NONE)), x_bits, y_bits);
    bc_ref merged = bc_op2(b, op == BC_MIN ? BC_OR : BC_AND, x_bits, y_bits);
    return bc_select(b, bc_op2(b, BC_EQ, x, y), merged, chosen);
}

static bc_ref round_to_even(const adapter *a, bc_ref x) {
    bc_builder *b = a->b;
    bc_ref size = apply(a, BC_ABS, x, BC_NONE), below = bc_op1(b, BC_FLOOR, size);
    bc_ref fraction = bc_op2(b, BC_SUB, size, below), half = bc_op_float(b, BC_MUL, below, 0.5);
    bc_ref is_odd = bc_op2(b, BC_NE, bc_op1(b, BC_FLOOR, half), half);
    bc_ref tie_goes_up = bc_op2(b, BC_AND, is_odd, bc_op_float(b, BC_EQ, fraction, 0.5));
    bc_ref up = bc_op2(b, BC_OR, tie_goes_up, bc_op2(b, BC_LT, bc_float(b, type_of(a, x), 0.5), fraction));
    return apply(a, BC_COPYSIGN, bc_select(b, up, bc_op_float(b, BC_ADD, below, 1), below), x);
}

static bc_ref shift_to_nearest_even(bc_builder *b, bc_ref x, bc_ref shift) {
    bc_ref half = bc_op2(b, BC_SHL, bc_u32(b, 1), bc_op_int(b, BC_SUB, shift, 1));
    bc_ref bias = bc_op2(b, BC_ADD, half, bc_op_int(b, BC_AND, bc_op2(b, BC_SHR, x, shift), 1));
    return bc_op2(b, BC_SHR, bc_op_int(b, BC_SUB, bc_op2(b, BC_ADD, x, bias), 1), shift);
}

static bc_ref pack_f16(const adapter *a, bc_ref x) {
    enum { LEAST_NORMAL = 127 - 14, LEAST_NONZERO = 127 - 25 };
    bc_builder *b = a->b;
    bc_ref size = magnitude_bits(a, x), exponent = bc_op_int(b, BC_SHR, size, 23);
    exponent = bc_op_int(b, BC_MIN, bc_op_int(b, BC_MAX, exponent, LEAST_NONZERO - 1), LEAST_NORMAL);
    bc_ref subnormal = bc_op_int(b, BC_OR, masked(b, size, 0x7fffff), 0x800000);
    bc_ref normal = bc_op_int(b, BC_SUB, size, (127 - 15) << 23);
    bc_ref unrounded = bc_select(b, bc_op_int(b, BC_LT, exponent, LEAST_NORMAL), subnormal, normal);
    bc_ref half = shift_to_nearest_even(b, unrounded, bc_op2(b, BC_SUB, bc_u32(b, 126), exponent));
    half = bc_op_int(b, BC_MIN, half, 0x7c00);
    half = bc_select(b, bc_op2(b, BC_LT, infinity_bits(a, KVM_F32), size), bc_u32(b, 0x7e00), half);
    return bc_op2(b, BC_OR, half, masked(b, bc_op_int(b, BC_SHR, as_unsigned(a, x), 16), 0x8000));
}

static bc_ref unpack_f16(const adapter *a, bc_ref half) {
    bc_builder *b = a->b;
    bc_ref size = masked(b, half, 0x7fff), raised = bc_op_int(b, BC_SHL, size, 13);
    bc_ref bias = bc_select(b, bc_op_int(b, BC_LT, size, 0x7c00), bc_u32(b, (127 - 15) << 23),
                            bc_u32(b, (255 - 31) << 23));
    bc_ref subnormal = as_unsigned(a, bc_op_float(b, BC_MUL, bc_to(b, KVM_F32, size), 0x1p-24));
    bc_ref normal = bc_op2(b, BC_ADD, raised, bias);
    bc_ref bits = bc_select(b, bc_op_int(b, BC_LT, size, 0x400), subnormal, normal);
    return bc_bits(b, KVM_F32, bc_op2(b, BC_OR, bits, bc_op_int(b, BC_SHL, masked(b, half, 0x8000), 16)));
}

static bc_ref float_op(const adapter *a, bc_op op, bc_ref x, bc_ref y) {
    bc_builder *b = a->b;
    kvm_scalar type = type_of(a, x);
    bc_ref sign = bc_constant(b->code, bc_unsigned(type), sign_of(type));
    switch (op) {
    case BC_PACK_F16: return pack_f16(a, x);
    case BC_ISNAN: return bc_op2(b, BC_LT, infinity_bits(a, type), magnitude_bits(a, x));
    case BC_ISINF: return bc_op2(b, BC_EQ, infinity_bits(a, type), magnitude_bits(a, x));
    case BC_ROUND: return round_to_even(a, x);
    case BC_ABS: return bc_bits(b, type, magnitude_bits(a, x));
    case BC_NEG: return bc_bits(b, type, bc_op2(b, BC_XOR, as_unsigned(a, x), sign));
    case BC_COPYSIGN:
        sign = bc_op2(b, BC_AND, as_unsigned(a, y), sign);
        return bc_bits(b, type, bc_op2(b, BC_OR, magnitude_bits(a, x), sign));
    default: return bc_bits(b, type, float_extreme(a, op, x, y));
    }
}

static bc_ref saturate(const adapter *a, kvm_scalar to, bc_ref x) {
    bc_builder *b = a->b;
    kvm_scalar from = type_of(a, x);
    double half = (double)sign_of(to);
    uint64_t least = bc_is_signed(to) ? sign_of(to) : 0;
    bc_ref floor = bc_float(b, from, bc_is_signed(to) ? -half : 0),
           ceiling = bc_float(b, from, bc_is_signed(to) ? half : 2 * half);
    bc_ref above_floor = bc_op2(b, BC_LE, floor, x);
    bc_ref fits = bc_op2(b, BC_AND, above_floor, bc_op2(b, BC_LT, x, ceiling));
    bc_ref result = bc_to(b, to, bc_select(b, fits, x, bc_like(b, x, 0)));
    if (least) result = bc_select(b, bc_op2(b, BC_LT, x, floor), bc_like(b, result, least), result);
    return bc_select(b, bc_op2(b, BC_LE, ceiling, x), bc_like(b, result, least - 1), result);
}

static bc_ref negated_if(bc_builder *b, bc_ref condition, bc_ref x) {
    return bc_select(b, condition, bc_op1(b, BC_NEG, x), x);
}

/* Converts the top 32 significant bits, the last of which stands for all below it, and scales the result. */
static bc_ref wide_integer_to_f32(const adapter *a, bc_ref x) {
    bc_builder *b = a->b;
    bool is_signed = bc_is_signed(type_of(a, x));
    bc_ref words[2], size = as_unsigned(a, is_signed ? apply(a, BC_ABS, x, BC_NONE) : x);
    bc_gpu_split(b, size, words);
    bc_ref dropped = bc_op2(b, BC_SUB, bc_u32(b, 32), apply(a, BC_CLZ, words[1], BC_NONE));
    bc_ref count = bc_to(b, KVM_U64, dropped), top = bc_op2(b, BC_SHR, size, count);
    bc_ref sticky = bc_to(b, KVM_U32, bc_op2(b, BC_NE, bc_op2(b, BC_SHL, top, count), size));
    bc_ref scale = bc_op_int(b, BC_SHL, bc_op_int(b, BC_ADD, dropped, 127), 23);
    if (is_signed) {
        bc_gpu_split(b, x, words);
        scale = bc_op2(b, BC_OR, scale, masked(b, words[1], sign_of(KVM_F32)));
    }
    bc_ref rounded = bc_to(b, KVM_F32, bc_op2(b, BC_OR, bc_to(b, KVM_U32, top), sticky));
    return bc_op2(b, BC_MUL, rounded, bc_bits(b, KVM_F32, scale));
}

static bc_ref signed_division(const adapter *a, bc_op op, bc_ref x, bc_ref y) {
    bc_builder *b = a->b;
    if (op == BC_DIV) {
        bc_ref negates = bc_op_int(b, BC_EQ, y, -1);
        return negated_if(b, negates, bc_op2(b, BC_DIV, x, bc_select(b, negates, bc_like(b, y, 1), y)));
    }
    if (op == BC_REM) return bc_op2(b, BC_SUB, x, bc_op2(b, BC_MUL, apply(a, BC_DIV, x, y), y));
    bc_ref rest = apply(a, BC_REM, x, y), signs_differ = bc_op_int(b, BC_LT, bc_op2(b, BC_XOR, rest, y), 0);
    bc_ref wraps = bc_op2(b, BC_AND, signs_differ, bc_op_int(b, BC_NE, rest, 0));
    return bc_select(b, wraps, bc_op2(b, BC_ADD, rest, y), rest);
}

static bc_ref multiply_high(const adapter *a, bc_ref x, bc_ref y) {
    bc_builder *b = a->b;
    kvm_scalar type = type_of(a, x);
    unsigned half = width_of(type) / 2;
    if (bc_is_signed(type)) {
        bc_ref x_bits = as_unsigned(a, x),
               high = bc_bits(b, type, apply(a, BC_MULHI, x_bits, as_unsigned(a, y)));
        high = bc_op2(b, BC_SUB, high, bc_op2(b, BC_AND, bc_op_int(b, BC_SHR, x, 2 * half - 1), y));
        return bc_op2(b, BC_SUB, high, bc_op2(b, BC_AND, bc_op_int(b, BC_SHR, y, 2 * half - 1), x));
    }
    uint64_t low = bc_type_mask(type) >> half;
    bc_ref x0 = masked(b, x, low), x1 = bc_op_int(b, BC_SHR, x, half), y0 = masked(b, y, low),
           y1 = bc_op_int(b, BC_SHR, y, half);
    bc_ref carry = bc_op_int(b, BC_SHR, bc_op2(b, BC_MUL, x0, y0), half);
    bc_ref middle = bc_op2(b, BC_ADD, bc_op2(b, BC_MUL, x1, y0), carry), other = bc_op2(b, BC_MUL, x0, y1);
    carry = bc_op_int(b, BC_SHR, bc_op2(b, BC_ADD, other, masked(b, middle, low)), half);
    carry = bc_op2(b, BC_ADD, carry, bc_op_int(b, BC_SHR, middle, half));
    return bc_op2(b, BC_ADD, bc_op2(b, BC_MUL, x1, y1), carry);
}

static bc_ref bits_of_64(const adapter *a, bc_op op, bc_ref x) {
    bc_builder *b = a->b;
    bc_ref words[2];
    bc_gpu_split(b, x, words);
    bc_ref results[] = {apply(a, op, words[1], BC_NONE), apply(a, op, words[0], BC_NONE)};
    if (op == BC_BREV) return bc_gpu_join(b, KVM_U64, results);
    bc_ref count = bc_op2(b, BC_ADD, results[0], results[1]), nearer = results[op == BC_CTZ];
    return bc_to(b, KVM_U64,
                 op == BC_POPCNT ? count : bc_select(b, bc_op_int(b, BC_LT, nearer, 32), nearer, count));
}

static bc_ref bits_of_32(const adapter *a, bc_op op, bc_ref x) {
    static const uint32_t fields[] = {0x55555555, 0x33333333, 0x0f0f0f0f, 0x00ff00ff, 0x0000ffff};
    bc_builder *b = a->b;
    if (op == BC_CTZ) {
        bc_ref below = bc_op_int(b, BC_SUB, x, 1);
        return apply(a, BC_POPCNT, bc_op2(b, BC_AND, below, bc_op1(b, BC_NOT, x)), BC_NONE);
    }
    for (unsigned k = 0; k < BC_COUNT(fields); k++) {
        bc_ref upper = bc_op_int(b, BC_SHR, x, 1 << k), lower = masked(b, x, fields[k]);
        if (op == BC_CLZ)
            x = bc_op2(b, BC_OR, x, upper);
        else
            x = bc_op2(b, BC_ADD, op == BC_BREV ? bc_op_int(b, BC_SHL, lower, 1 << k) : lower,
                       masked(b, upper, fields[k]));
    }
    return op == BC_CLZ ? apply(a, BC_POPCNT, bc_op1(b, BC_NOT, x), BC_NONE) : x;
}

static bc_ref integer_op(const adapter *a, bc_op op, bc_ref x, bc_ref y) {
    bc_builder *b = a->b;
    kvm_scalar type = type_of(a, x);
    if (op == BC_UNPACK_F16) return unpack_f16(a, x);
    if (op == BC_MULHI) return multiply_high(a, x, y);
    if (op == BC_DIV || op == BC_REM || op == BC_MOD) return signed_division(a, op, x, y);
    if (bc_is_signed(type)) {
        x = as_unsigned(a, x);
        return bc_bits(b, type, apply(a, op, x, y == BC_NONE ? y : as_unsigned(a, y)));
    }
    if (op != BC_ROTL) return bc_is_64(type) ? bits_of_64(a, op, x) : bits_of_32(a, op, x);
    bc_ref raised = apply(a, BC_SHL, x, y);
    return bc_op2(b, BC_OR, raised, apply(a, BC_SHR, x, bc_op1(b, BC_NEG, y)));
}

bool bc_gpu_is_optional_arithmetic(bc_op op, kvm_scalar type) {
    switch (op) {
    case BC_MIN:
    case BC_MAX:
    case BC_NEG:
    case BC_ABS: return bc_is_float(type);
    case BC_DIV:
    case BC_REM:
    case BC_MOD: return bc_is_signed(type);
    case BC_COPYSIGN:
    case BC_ISNAN:
    case BC_ISINF:
    case BC_ROUND:
    case BC_ROTL:
    case BC_MULHI:
    case BC_CLZ:
    case BC_CTZ:
    case BC_POPCNT:
    case BC_BREV:
    case BC_PACK_F16:
    case BC_UNPACK_F16: return true;
    default: return false;
    }
}

static bool is_shift(bc_op op) {
    return op == BC_SHL || op == BC_SHR || op == BC_ROTL;
}

static bool is_lacking(const adapter *a, bc_op op, kvm_scalar type) {
    return bc_gpu_is_optional_arithmetic(op, type) && !bc_gpu_has_op(a->g, op, type);
}

static bc_ref apply(const adapter *a, bc_op op, bc_ref x, bc_ref y) {
    bc_builder *b = a->b;
    kvm_scalar type = type_of(a, x);
    if (is_lacking(a, op, type)) return bc_is_float(type) ? float_op(a, op, x, y) : integer_op(a, op, x, y);
    if (is_shift(op)) {
        uint64_t most = width_of(type) - 1;
        y = bc_is_constant(b->code, y) ? bc_like(b, y, b->code->values.at[y].bits & most)
                                       : masked(b, y, most);
    }
    return bc_op2(b, op, x, y);
}

static bool is_untrusted_rounding(const bc_gpu_lowering *g, bc_op op) {
    if (op == BC_TRUNC && g->target->truncates_wrongly) return true;
    return (op == BC_FLOOR || op == BC_CEIL || op == BC_TRUNC) && g->target->rounds_loosely &&
           !g->kernel->function->fast;
}

static bc_ref whole_number(const adapter *a, bc_op op, bc_ref x) {
    bc_ref whole =
        op == BC_TRUNC ? bc_op1(a->b, BC_FLOOR, apply(a, BC_ABS, x, BC_NONE)) : bc_op1(a->b, op, x);
    return apply(a, BC_COPYSIGN, whole, x);
}

static bool is_lacking_conversion(const adapter *a, const bc_inst *inst) {
    kvm_scalar from = type_of(a, inst->src[0]), to = type_of(a, inst->dst[0]);
    bool may_lack = bc_is_float(from) ? bc_is_int(to) : bc_is_64(from) && to == KVM_F32;
    return inst->op == BC_TO && inst->aux != BC_GPU_FITS && may_lack &&
           !bc_gpu_has(a->g, (bc_gpu_need){.op = BC_TO, .type = from, .result = to});
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    const adapter a = {context, b};
    if (!bc_op_is(inst->op, BC_IS_PURE)) return false;
    bc_ref x = inst->src[0];
    kvm_scalar type = type_of(&a, x), result = type_of(&a, inst->dst[0]);
    if (is_lacking_conversion(&a, inst))
        bc_assign(b, inst->dst[0], bc_is_float(type) ? saturate(&a, result, x) : wide_integer_to_f32(&a, x));
    else if (is_shift(inst->op) || is_lacking(&a, inst->op, type))
        bc_assign(b, inst->dst[0], apply(&a, inst->op, x, inst->src_count > 1 ? inst->src[1] : BC_NONE));
    else if (is_untrusted_rounding(a.g, inst->op))
        bc_assign(b, inst->dst[0], whole_number(&a, inst->op, x));
    else
        return false;
    return true;
}

void bc_gpu_adapt_arithmetic(bc_gpu_lowering *g) {
    bc_rewrite(g->code, rewrite, g);
}
