/* The functions of GLSL.std.450 that work on each component, and those that pack and unpack. */
#include "assembler/spirv/importer.h"

#include <math.h>
#include <spirv/unified1/GLSL.std.450.h>

enum { FIRST_OPERAND = 5 };

static bc_ref with(spv_importer *im, bc_op op, bc_ref x, double y) {
    return spv_op2(im, op, x, spv_like(im, x, y));
}

static bc_ref from(spv_importer *im, bc_op op, double x, bc_ref y) {
    return spv_op2(im, op, spv_like(im, y, x), y);
}

static bc_ref clamp(spv_importer *im, bc_ref x, double low, double high) {
    return with(im, BC_MIN, with(im, BC_MAX, x, low), high);
}

static bc_ref pick(spv_importer *im, bc_ref condition, bc_ref yes, bc_ref no) {
    return spv_op3(im, BC_SELECT, condition, yes, no);
}

/* ---- Hyperbolic functions, arranged neither to cancel near 0 nor to overflow early ---- */

static bc_ref log_of_one_plus(spv_importer *im, bc_ref x) {
    bc_ref sum = with(im, BC_ADD, x, 1), rounded = with(im, BC_SUB, sum, 1), log = spv_op1(im, BC_LOG, sum);
    bc_ref corrected = spv_op2(im, BC_MUL, log, spv_op2(im, BC_DIV, x, rounded));
    corrected = pick(im, spv_op1(im, BC_ISINF, x), log, corrected);
    return pick(im, with(im, BC_EQ, rounded, 0), x, corrected);
}

static bc_ref hyperbolic_cosine(spv_importer *im, bc_ref x) {
    bc_ref root = spv_op1(im, BC_EXP, with(im, BC_MUL, spv_op1(im, BC_ABS, x), 0.5));
    bc_ref half = spv_op2(im, BC_MUL, with(im, BC_MUL, root, 0.5), root);
    return spv_op2(im, BC_ADD, half, from(im, BC_DIV, 0.25, half));
}

/* log(a + sqrt(a * a + offset)), for an offset of 1 or -1. */
static bc_ref area(spv_importer *im, bc_ref a, bool is_sine) {
    bc_ref is_large = with(im, BC_GT, a, 0x1p28), excess;
    if (is_sine) {
        bc_ref square = spv_op2(im, BC_MUL, a, a);
        bc_ref divisor = with(im, BC_ADD, spv_op1(im, BC_SQRT, with(im, BC_ADD, square, 1)), 1);
        excess = spv_op2(im, BC_ADD, a, spv_op2(im, BC_DIV, square, divisor));
    } else {
        bc_ref below = with(im, BC_SUB, a, 1);
        bc_ref root = spv_op1(im, BC_SQRT, below);
        excess = spv_op2(im, BC_ADD, below,
                         spv_op2(im, BC_MUL, root, spv_op1(im, BC_SQRT, with(im, BC_ADD, a, 1))));
    }
    bc_ref log = log_of_one_plus(im, pick(im, is_large, a, excess));
    return pick(im, is_large, with(im, BC_ADD, log, M_LN2), log);
}

static bc_ref area_tangent(spv_importer *im, bc_ref x) {
    bc_ref a = spv_turn_by(im, x, x), twice = spv_op2(im, BC_ADD, a, a);
    bc_ref log = log_of_one_plus(im, spv_op2(im, BC_DIV, twice, from(im, BC_SUB, 1, a)));
    return spv_turn_by(im, with(im, BC_MUL, log, 0.5), x);
}

/* ---- Exponents ---- */

typedef struct format {
    kvm_scalar type, bits;
    int fraction_bits, bias;
} format;

static format format_of(const spv_importer *im, bc_ref x) {
    return bc_is_64(bc_scalar_of(im->b.code, x)) ? (format){KVM_F64, KVM_U64, 52, 1023}
                                                 : (format){KVM_F32, KVM_U32, 23, 127};
}

/* Three factors reach every result. The odd one goes first, so that only the last product can round. */
static bc_ref scale(spv_importer *im, bc_ref x, bc_ref exponent) {
    format f = format_of(im, x);
    int64_t most = 3LL * (f.bias - 1);
    bc_ref left = spv_to(im, KVM_I32, spv_op_int(im, BC_MAX, spv_op_int(im, BC_MIN, exponent, most), -most)),
           steps[3];
    for (int k = 3; k--;) {
        steps[k] = spv_op_int(im, BC_MAX, spv_op_int(im, BC_MIN, left, f.bias), 1 - f.bias);
        if (k) left = spv_op2(im, BC_SUB, left, steps[k]);
    }
    for (int k = 0; k < 3; k++) {
        bc_ref biased = spv_to(im, f.bits, spv_op_int(im, BC_ADD, steps[k], f.bias));
        x = spv_op2(im, BC_MUL, x, spv_bits(im, f.type, spv_op_int(im, BC_SHL, biased, f.fraction_bits)));
    }
    return x;
}

/* The fraction is a product, and not made of bits, so that it has a derivative. */
static bc_ref split_exponent(spv_importer *im, bc_ref x, bc_ref *exponent) {
    format f = format_of(im, x);
    bc_ref size = spv_op1(im, BC_STOP_GRADIENT, spv_op1(im, BC_ABS, x)),
           is_tiny = with(im, BC_LT, size, 0x1p-64);
    bc_ref bits = spv_bits(im, f.bits, pick(im, is_tiny, with(im, BC_MUL, size, 0x1p64), size));
    bc_ref field = spv_to(im, KVM_I32, spv_op_int(im, BC_SHR, bits, f.fraction_bits));
    bc_ref bias =
        pick(im, is_tiny, bc_int(&im->b, KVM_I32, f.bias + 63), bc_int(&im->b, KVM_I32, f.bias - 1));
    bc_ref is_finite = with(im, BC_LT, size, INFINITY),
           is_plain = spv_op2(im, BC_AND, is_finite, with(im, BC_NE, size, 0));
    *exponent = pick(im, is_plain, spv_op2(im, BC_SUB, field, bias), bc_int(&im->b, KVM_I32, 0));
    return pick(im, is_plain, scale(im, x, spv_op1(im, BC_NEG, *exponent)), x);
}

static bc_ref split_whole(spv_importer *im, bc_ref x, bc_ref *whole) {
    *whole = spv_op1(im, BC_TRUNC, x);
    bc_ref fraction = spv_op2(im, BC_SUB, x, *whole);
    return spv_sign_zero(im, pick(im, spv_op1(im, BC_ISINF, x), spv_like(im, x, 0), fraction), x);
}

/* The second result goes through a pointer, or else both make a struct. */
static void split(spv_importer *im, bc_ref (*split_part)(spv_importer *, bc_ref, bc_ref *),
                  bool has_pointer) {
    spv_value x = spv_numbers_at(im, FIRST_OPERAND), result = spv_result(im), second;
    uint32_t count = x.type->scalars;
    SPV_NEED(im, has_pointer || (result.type->members && result.type->length == 2),
             "a result has the wrong type");
    if (has_pointer)
        second = spv_zero(im, spv_pointer_at(im, FIRST_OPERAND + 1).type);
    else
        second =
            (spv_value){result.type->members[1].type, result.parts + result.type->members[1].first_scalar};
    SPV_NEED(im, result.type->scalars >= count && second.type->scalar && second.type->scalars == count,
             "a result has the wrong type");
    for (uint32_t k = 0; k < count; k++) {
        bc_ref other;
        result.parts[k] = split_part(im, x.parts[k], &other);
        second.parts[k] = spv_fit(im, second.type->scalar, other);
    }
    if (has_pointer) spv_store(im, spv_pointer_at(im, FIRST_OPERAND + 1), second);
}

/* ---- Packing ---- */

/* `range` is what 1.0 becomes, negative where the values have a sign, and 0 for halves. */
static void pack(spv_importer *im, uint32_t count, double range) {
    spv_value vector = spv_numbers_at(im, FIRST_OPERAND);
    bc_ref word = spv_u32(im, 0);
    for (uint32_t k = 0, width = 32 / count; k < count; k++) {
        bc_ref x = spv_part(im, vector, k);
        if (range)
            x = spv_op1(im, BC_ROUND, with(im, BC_MUL, clamp(im, x, range < 0 ? -1 : 0, 1), fabs(range)));
        x = range ? spv_extend(im, spv_to(im, KVM_I32, x), width, false) : spv_op1(im, BC_PACK_F16, x);
        word = k ? spv_op2(im, BC_OR, word, spv_op_int(im, BC_SHL, x, (int64_t)k * width)) : x;
    }
    spv_value result = spv_numbers_result(im);
    result.parts[0] = spv_fit(im, result.type->scalar, word);
}

static void unpack(spv_importer *im, uint32_t count, double range) {
    bc_ref word = spv_integer(im, spv_value_at(im, FIRST_OPERAND), 0, false);
    spv_value result = spv_numbers_result(im);
    SPV_NEED(im, result.type->scalars == count, "a result has the wrong type");
    for (uint32_t k = 0, width = 32 / count; k < count; k++) {
        bc_ref x = spv_extend(im, spv_op_int(im, BC_SHR, word, (int64_t)k * width), width, range < 0);
        x = range ? with(im, BC_DIV, spv_to(im, KVM_F32, x), fabs(range)) : spv_op1(im, BC_UNPACK_F16, x);
        result.parts[k] = range < 0 ? with(im, BC_MAX, x, -1) : x;
    }
}

/* ---- Each component ---- */

static const bc_op direct[] = {
    [GLSLstd450Round] = BC_ROUND,       [GLSLstd450RoundEven] = BC_ROUND, [GLSLstd450Trunc] = BC_TRUNC,
    [GLSLstd450FAbs] = BC_ABS,          [GLSLstd450SAbs] = BC_ABS,        [GLSLstd450Floor] = BC_FLOOR,
    [GLSLstd450Ceil] = BC_CEIL,         [GLSLstd450Sin] = BC_SIN,         [GLSLstd450Cos] = BC_COS,
    [GLSLstd450Tan] = BC_TAN,           [GLSLstd450Asin] = BC_ASIN,       [GLSLstd450Acos] = BC_ACOS,
    [GLSLstd450Atan] = BC_ATAN,         [GLSLstd450Tanh] = BC_TANH,       [GLSLstd450Atan2] = BC_ATAN2,
    [GLSLstd450Pow] = BC_POW,           [GLSLstd450Exp] = BC_EXP,         [GLSLstd450Log] = BC_LOG,
    [GLSLstd450Exp2] = BC_EXP2,         [GLSLstd450Log2] = BC_LOG2,       [GLSLstd450Sqrt] = BC_SQRT,
    [GLSLstd450InverseSqrt] = BC_RSQRT, [GLSLstd450FMin] = BC_MIN,        [GLSLstd450UMin] = BC_MIN,
    [GLSLstd450SMin] = BC_MIN,          [GLSLstd450NMin] = BC_MIN,        [GLSLstd450FMax] = BC_MAX,
    [GLSLstd450UMax] = BC_MAX,          [GLSLstd450SMax] = BC_MAX,        [GLSLstd450NMax] = BC_MAX,
    [GLSLstd450Fma] = BC_FMA,
};

static bc_ref operand(spv_importer *im, uint32_t which, uint32_t k) {
    spv_value value = spv_numbers_at(im, FIRST_OPERAND + which);
    switch (spv_word(im, 4)) {
    case GLSLstd450SAbs:
    case GLSLstd450SSign:
    case GLSLstd450SMin:
    case GLSLstd450SMax:
    case GLSLstd450SClamp:
    case GLSLstd450FindSMsb: return spv_integer(im, value, k, true);
    case GLSLstd450UMin:
    case GLSLstd450UMax:
    case GLSLstd450UClamp:
    case GLSLstd450FindILsb:
    case GLSLstd450FindUMsb: return spv_integer(im, value, k, false);
    default: SPV_NEED(im, value.type->scalar->kind == SPV_FLOAT, "an operand is no float");
    }
    return spv_part(im, value, k);
}

static bc_ref highest_bit(spv_importer *im, bc_ref x) {
    kvm_scalar type = bc_scalar_of(im->b.code, x);
    int top = bc_is_64(type) ? 63 : 31;
    if (bc_is_signed(type)) x = spv_op2(im, BC_XOR, x, spv_op_int(im, BC_SHR, x, top));
    return spv_op2(im, BC_SUB, bc_int(&im->b, KVM_I32, top), spv_to(im, KVM_I32, spv_op1(im, BC_CLZ, x)));
}

static bc_ref smooth_step(spv_importer *im, bc_ref low, bc_ref high, bc_ref x) {
    bc_ref offset = spv_op2(im, BC_SUB, x, low);
    bc_ref t = clamp(im, spv_op2(im, BC_DIV, offset, spv_op2(im, BC_SUB, high, low)), 0, 1);
    bc_ref square = spv_op2(im, BC_MUL, t, t);
    return spv_op2(im, BC_MUL, square, from(im, BC_SUB, 3, with(im, BC_MUL, t, 2)));
}

static bc_ref of_three(spv_importer *im, uint32_t function, bc_ref x, uint32_t k) {
    bc_ref y = operand(im, 1, k), z = operand(im, 2, k);
    if (function == GLSLstd450SmoothStep) return smooth_step(im, x, y, z);
    if (function != GLSLstd450FMix) return spv_op2(im, BC_MIN, spv_op2(im, BC_MAX, x, y), z);
    bc_ref first = spv_op2(im, BC_MUL, x, from(im, BC_SUB, 1, z));
    return spv_op2(im, BC_ADD, first, spv_op2(im, BC_MUL, y, z));
}

static bc_ref compute(spv_importer *im, uint32_t function, uint32_t k) {
    bc_ref x = operand(im, 0, k), y;
    const spv_type *type = spv_numbers_at(im, FIRST_OPERAND).type->scalar;
    if (function == GLSLstd450Fma && type->width == 16) {
        y = operand(im, 1, k);
        return spv_fma_of_halves(im, x, y, operand(im, 2, k));
    }
    if (function < BC_COUNT(direct) && direct[function]) {
        const char *operands = bc_ops[direct[function]].signature + 2;
        y = operands[1] ? operand(im, 1, k) : BC_NONE;
        return spv_op3(im, direct[function], x, y, operands[1] && operands[2] ? operand(im, 2, k) : BC_NONE);
    }
    switch (function) {
    case GLSLstd450FSign:
        y = spv_op2(im, BC_COPYSIGN, spv_like(im, x, 1), x);
        return pick(im, with(im, BC_GT, spv_op1(im, BC_ABS, x), 0), y,
                    spv_op1(im, BC_TRUNC, x)); /* no derivative */
    case GLSLstd450SSign: return spv_op_int(im, BC_MIN, spv_op_int(im, BC_MAX, x, -1), 1);
    case GLSLstd450Fract: return spv_fract(im, type, x);
    case GLSLstd450Radians: return with(im, BC_MUL, x, M_PI / 180);
    case GLSLstd450Degrees: return with(im, BC_MUL, x, 180 / M_PI);
    case GLSLstd450Sinh: y = spv_op1(im, BC_TANH, x); return spv_op2(im, BC_MUL, y, hyperbolic_cosine(im, x));
    case GLSLstd450Cosh: return hyperbolic_cosine(im, x);
    case GLSLstd450Asinh: return spv_turn_by(im, area(im, spv_turn_by(im, x, x), true), x);
    case GLSLstd450Acosh: return area(im, x, false);
    case GLSLstd450Atanh: return area_tangent(im, x);
    case GLSLstd450Step: return spv_op1(im, BC_NOT, spv_op2(im, BC_LT, operand(im, 1, k), x));
    case GLSLstd450Ldexp: return scale(im, x, spv_integer(im, spv_value_at(im, FIRST_OPERAND + 1), k, true));
    case GLSLstd450FindILsb:
        y = spv_to(im, KVM_I32, spv_op1(im, BC_CTZ, x));
        return pick(im, spv_op_int(im, BC_EQ, x, 0), bc_int(&im->b, KVM_I32, -1), y);
    case GLSLstd450FindSMsb:
    case GLSLstd450FindUMsb: return highest_bit(im, x);
    case GLSLstd450FClamp:
    case GLSLstd450UClamp:
    case GLSLstd450SClamp:
    case GLSLstd450NClamp:
    case GLSLstd450FMix:
    case GLSLstd450SmoothStep: return of_three(im, function, x, k);
    default: spv_refuse(im, "function %u of GLSL.std.450 is not supported", function);
    }
}

static void each_part(spv_importer *im, uint32_t function) {
    spv_value result = spv_numbers_result(im);
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] = spv_fit(im, result.type->scalar, compute(im, function, k));
}

void spv_glsl_function(spv_importer *im) {
    uint32_t function = spv_word(im, 4);
    switch (function) {
    case GLSLstd450Modf:
    case GLSLstd450ModfStruct: split(im, split_whole, function == GLSLstd450Modf); break;
    case GLSLstd450Frexp:
    case GLSLstd450FrexpStruct: split(im, split_exponent, function == GLSLstd450Frexp); break;
    case GLSLstd450PackSnorm4x8: pack(im, 4, -INT8_MAX); break;
    case GLSLstd450PackUnorm4x8: pack(im, 4, UINT8_MAX); break;
    case GLSLstd450PackSnorm2x16: pack(im, 2, -INT16_MAX); break;
    case GLSLstd450PackUnorm2x16: pack(im, 2, UINT16_MAX); break;
    case GLSLstd450PackHalf2x16: pack(im, 2, 0); break;
    case GLSLstd450UnpackSnorm4x8: unpack(im, 4, -INT8_MAX); break;
    case GLSLstd450UnpackUnorm4x8: unpack(im, 4, UINT8_MAX); break;
    case GLSLstd450UnpackSnorm2x16: unpack(im, 2, -INT16_MAX); break;
    case GLSLstd450UnpackUnorm2x16: unpack(im, 2, UINT16_MAX); break;
    case GLSLstd450UnpackHalf2x16: unpack(im, 2, 0); break;
    case GLSLstd450PackDouble2x32:
    case GLSLstd450UnpackDouble2x32: spv_bitcast(im, FIRST_OPERAND); break;
    default:
        if (!spv_glsl_geometry(im, function)) each_part(im, function);
    }
}
