/* The core instructions that work on each component by itself. */
#include "assembler/spirv/importer.h"

/* How an instruction reads its operands. */
typedef enum reading { AS_THEY_ARE, AS_FIRST, AS_SIGNED, AS_UNSIGNED } reading;

typedef struct plain {
    SpvOp from;
    bc_op op;
    reading reads;
    bool negates;
} plain;

/* An unordered comparison is the opposite of an ordered one. */
static const plain plains[] = {
    {SpvOpIAdd, BC_ADD, AS_FIRST, false},
    {SpvOpISub, BC_SUB, AS_FIRST, false},
    {SpvOpIMul, BC_MUL, AS_FIRST, false},
    {SpvOpFAdd, BC_ADD, AS_THEY_ARE, false},
    {SpvOpFSub, BC_SUB, AS_THEY_ARE, false},
    {SpvOpFMul, BC_MUL, AS_THEY_ARE, false},
    {SpvOpFDiv, BC_DIV, AS_THEY_ARE, false},
    {SpvOpVectorTimesScalar, BC_MUL, AS_THEY_ARE, false},
    {SpvOpMatrixTimesScalar, BC_MUL, AS_THEY_ARE, false},
    {SpvOpSNegate, BC_NEG, AS_SIGNED, false},
    {SpvOpFNegate, BC_NEG, AS_THEY_ARE, false},
    {SpvOpUDiv, BC_DIV, AS_UNSIGNED, false},
    {SpvOpSDiv, BC_DIV, AS_SIGNED, false},
    {SpvOpUMod, BC_REM, AS_UNSIGNED, false},
    {SpvOpSRem, BC_REM, AS_SIGNED, false},
    {SpvOpSMod, BC_MOD, AS_SIGNED, false},
    {SpvOpBitwiseOr, BC_OR, AS_FIRST, false},
    {SpvOpBitwiseXor, BC_XOR, AS_FIRST, false},
    {SpvOpBitwiseAnd, BC_AND, AS_FIRST, false},
    {SpvOpNot, BC_NOT, AS_FIRST, false},
    {SpvOpShiftLeftLogical, BC_SHL, AS_FIRST, false},
    {SpvOpShiftRightLogical, BC_SHR, AS_UNSIGNED, false},
    {SpvOpShiftRightArithmetic, BC_SHR, AS_SIGNED, false},
    {SpvOpBitCount, BC_POPCNT, AS_UNSIGNED, false},
    {SpvOpConvertSToF, BC_COPY, AS_SIGNED, false},
    {SpvOpConvertUToF, BC_COPY, AS_UNSIGNED, false},
    {SpvOpSConvert, BC_COPY, AS_SIGNED, false},
    {SpvOpUConvert, BC_COPY, AS_UNSIGNED, false},
    {SpvOpFConvert, BC_COPY, AS_THEY_ARE, false},
    {SpvOpIsNan, BC_ISNAN, AS_THEY_ARE, false},
    {SpvOpIsInf, BC_ISINF, AS_THEY_ARE, false},
    {SpvOpLogicalEqual, BC_EQ, AS_THEY_ARE, false},
    {SpvOpLogicalNotEqual, BC_NE, AS_THEY_ARE, false},
    {SpvOpLogicalOr, BC_OR, AS_THEY_ARE, false},
    {SpvOpLogicalAnd, BC_AND, AS_THEY_ARE, false},
    {SpvOpLogicalNot, BC_NOT, AS_THEY_ARE, false},
    {SpvOpIEqual, BC_EQ, AS_FIRST, false},
    {SpvOpINotEqual, BC_NE, AS_FIRST, false},
    {SpvOpUGreaterThan, BC_GT, AS_UNSIGNED, false},
    {SpvOpSGreaterThan, BC_GT, AS_SIGNED, false},
    {SpvOpUGreaterThanEqual, BC_GE, AS_UNSIGNED, false},
    {SpvOpSGreaterThanEqual, BC_GE, AS_SIGNED, false},
    {SpvOpULessThan, BC_LT, AS_UNSIGNED, false},
    {SpvOpSLessThan, BC_LT, AS_SIGNED, false},
    {SpvOpULessThanEqual, BC_LE, AS_UNSIGNED, false},
    {SpvOpSLessThanEqual, BC_LE, AS_SIGNED, false},
    {SpvOpFOrdEqual, BC_EQ, AS_THEY_ARE, false},
    {SpvOpFUnordNotEqual, BC_NE, AS_THEY_ARE, false},
    {SpvOpFOrdLessThan, BC_LT, AS_THEY_ARE, false},
    {SpvOpFOrdGreaterThan, BC_GT, AS_THEY_ARE, false},
    {SpvOpFOrdLessThanEqual, BC_LE, AS_THEY_ARE, false},
    {SpvOpFOrdGreaterThanEqual, BC_GE, AS_THEY_ARE, false},
    {SpvOpFUnordLessThan, BC_GE, AS_THEY_ARE, true},
    {SpvOpFUnordGreaterThan, BC_LE, AS_THEY_ARE, true},
    {SpvOpFUnordLessThanEqual, BC_GT, AS_THEY_ARE, true},
    {SpvOpFUnordGreaterThanEqual, BC_LT, AS_THEY_ARE, true},
};

static bc_ref read_part(spv_importer *im, uint32_t word, uint32_t k, reading reads) {
    spv_value value = spv_numbers_at(im, word);
    if (reads == AS_THEY_ARE) return spv_part(im, value, k);
    return spv_integer(
        im, value, k, reads == AS_FIRST ? spv_numbers_at(im, 3).type->scalar->is_signed : reads == AS_SIGNED);
}

static bc_ref plain_part(spv_importer *im, const plain *how, uint32_t k) {
    bc_ref x = read_part(im, 3, k, how->reads), y = BC_NONE;
    if (how->op == BC_COPY) return x;
    if (how->op == BC_SHL || how->op == BC_SHR) {
        uint32_t width = spv_numbers_at(im, 3).type->scalar->width;
        y = read_part(im, 4, k, AS_THEY_ARE);
        if (width < 32) y = spv_op_int(im, BC_AND, y, width - 1);
    } else if (bc_ops[how->op].signature[3]) {
        y = read_part(im, 4, k, how->reads);
    }
    x = spv_op2(im, how->op, x, y);
    return how->negates ? spv_op1(im, BC_NOT, x) : x;
}

static bc_ref float_remainder(spv_importer *im, const spv_type *type, uint32_t k) {
    bc_ref x = read_part(im, 3, k, AS_THEY_ARE), y = read_part(im, 4, k, AS_THEY_ARE);
    SPV_NEED(im,
             type->kind == SPV_FLOAT && bc_is_float(bc_scalar_of(im->b.code, x)) &&
                 bc_is_float(bc_scalar_of(im->b.code, y)),
             "an operand is no float");
    return spv_float_remainder(im, type, x, y, im->inst.op == SpvOpFMod);
}

static bc_ref ordered_difference(spv_importer *im, const spv_type *type, uint32_t k) {
    (void)type;
    bc_ref x = read_part(im, 3, k, AS_THEY_ARE), y = read_part(im, 4, k, AS_THEY_ARE);
    bc_ref below = spv_op2(im, BC_LT, x, y), differ = spv_op2(im, BC_OR, below, spv_op2(im, BC_GT, x, y));
    return im->inst.op == SpvOpFOrdNotEqual ? differ : spv_op1(im, BC_NOT, differ);
}

static bc_ref float_to_integer(spv_importer *im, const spv_type *type, uint32_t k) {
    bool is_signed = im->inst.op == SpvOpConvertFToS;
    kvm_scalar wide = type->width == 64 ? (is_signed ? KVM_I64 : KVM_U64) : is_signed ? KVM_I32 : KVM_U32;
    bc_ref x = spv_to(im, wide, read_part(im, 3, k, AS_THEY_ARE));
    if (type->width >= 32) return x;
    int64_t most = (1 << (type->width - is_signed)) - 1;
    return spv_op_int(im, BC_MAX, spv_op_int(im, BC_MIN, x, most), is_signed ? -most - 1 : 0);
}

static bc_ref quantize(spv_importer *im, const spv_type *type, uint32_t k) {
    (void)type;
    bc_ref x = spv_op1(im, BC_UNPACK_F16, spv_op1(im, BC_PACK_F16, read_part(im, 3, k, AS_THEY_ARE)));
    bc_ref is_tiny = spv_op2(im, BC_LT, spv_op1(im, BC_ABS, x), spv_like(im, x, 0x1p-14));
    return spv_op3(im, BC_SELECT, is_tiny, spv_op2(im, BC_COPYSIGN, spv_like(im, x, 0), x), x);
}

static bc_ref reverse_bits(spv_importer *im, const spv_type *type, uint32_t k) {
    bc_ref reversed = spv_op1(im, BC_BREV, read_part(im, 3, k, AS_UNSIGNED));
    return spv_op_int(im, BC_SHR, reversed, type->width < 32 ? 32 - type->width : 0);
}

/* A count may be 0 or the whole width, where a shift would wrap. */
static bc_ref bit_field(spv_importer *im, const spv_type *type, uint32_t k) {
    (void)type;
    bool inserts = im->inst.op == SpvOpBitFieldInsert;
    bc_ref base = read_part(im, 3, k, im->inst.op == SpvOpBitFieldSExtract ? AS_SIGNED : AS_UNSIGNED);
    bc_ref offset = spv_to(im, KVM_U32, spv_scalar_at(im, 4 + inserts));
    bc_ref count = spv_to(im, KVM_U32, spv_scalar_at(im, 5 + inserts));
    kvm_scalar scalar = bc_scalar_of(im->b.code, base);
    bc_ref spare = spv_op2(im, BC_SUB, spv_u32(im, bc_is_64(scalar) ? 64 : 32), count);
    bc_ref is_empty = spv_op_int(im, BC_EQ, count, 0);
    if (!inserts) {
        bc_ref field =
            spv_op2(im, BC_SHR, spv_op2(im, BC_SHL, base, spv_op2(im, BC_SUB, spare, offset)), spare);
        return spv_op3(im, BC_SELECT, is_empty, bc_int(&im->b, scalar, 0), field);
    }
    bc_ref mask = spv_op2(im, BC_SHL, spv_op2(im, BC_SHR, bc_int(&im->b, scalar, -1), spare), offset);
    bc_ref changes = spv_op2(im, BC_XOR, base, spv_op2(im, BC_SHL, read_part(im, 4, k, AS_UNSIGNED), offset));
    return spv_op3(im, BC_SELECT, is_empty, base,
                   spv_op2(im, BC_XOR, base, spv_op2(im, BC_AND, changes, mask)));
}

static bool each_part(spv_importer *im, bc_ref (*part)(spv_importer *, const spv_type *, uint32_t)) {
    spv_value result = spv_numbers_result(im);
    const spv_type *type = result.type->scalar;
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] = spv_fit(im, type, part(im, type, k));
    return true;
}

/* The result is a struct of the low part and the carry, borrow or high part. */
static bool two_results(spv_importer *im, bc_op op, reading reads) {
    spv_value result = spv_result(im);
    const spv_type *type = spv_numbers_at(im, 3).type, *scalar = type->scalar;
    SPV_NEED(im, result.type->scalars == 2 * type->scalars, "a result has the wrong type");
    for (uint32_t k = 0; k < type->scalars; k++) {
        bc_ref x = read_part(im, 3, k, reads), y = read_part(im, 4, k, reads), low = spv_op2(im, op, x, y);
        bc_ref high = op == BC_ADD         ? spv_op2(im, BC_LT, spv_extend(im, low, scalar->width, false), x)
                      : op == BC_SUB       ? spv_op2(im, BC_LT, x, y)
                      : scalar->width < 32 ? spv_op_int(im, BC_SHR, low, scalar->width)
                                           : spv_op2(im, BC_MULHI, x, y);
        result.parts[k] = spv_fit(im, scalar, low);
        result.parts[type->scalars + k] = spv_fit(im, scalar, high);
    }
    return true;
}

bool spv_arithmetic(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpFMod:
    case SpvOpFRem: return each_part(im, float_remainder);
    case SpvOpFOrdNotEqual:
    case SpvOpFUnordEqual: return each_part(im, ordered_difference);
    case SpvOpConvertFToS:
    case SpvOpConvertFToU: return each_part(im, float_to_integer);
    case SpvOpQuantizeToF16: return each_part(im, quantize);
    case SpvOpBitReverse: return each_part(im, reverse_bits);
    case SpvOpBitFieldInsert:
    case SpvOpBitFieldSExtract:
    case SpvOpBitFieldUExtract: return each_part(im, bit_field);
    case SpvOpIAddCarry: return two_results(im, BC_ADD, AS_UNSIGNED);
    case SpvOpISubBorrow: return two_results(im, BC_SUB, AS_UNSIGNED);
    case SpvOpUMulExtended: return two_results(im, BC_MUL, AS_UNSIGNED);
    case SpvOpSMulExtended: return two_results(im, BC_MUL, AS_SIGNED);
    default: break;
    }
    for (const plain *how = plains; how < plains + BC_COUNT(plains); how++) {
        if (how->from != im->inst.op) continue;
        spv_value result = spv_numbers_result(im);
        for (uint32_t k = 0; k < result.type->scalars; k++)
            result.parts[k] = spv_fit(im, result.type->scalar, plain_part(im, how, k));
        return true;
    }
    return false;
}
