/* The pure instructions that GPU code can have, given what compile.c admits to.
 * Some forms are chosen so that a driver's faulty rule cannot match; docs/drivers.md lists the faults. */
#include "bytecode/gpu/literals.h"
#include "exec_vulkan/spirv/translator.h"

#include <assert.h>
#include <math.h>

typedef enum family { FLOATS, SIGNED, UNSIGNED, BOOLS, FAMILIES } family;

/* An opcode of the core, or with this bit one of GLSL.std.450. */
enum { EXTENDED = 1 << 15 };
#define GLSL(name) (EXTENDED | GLSLstd450##name)

/* Those that are one instruction with the same operands. */
static const uint16_t direct[BC_OP_LIMIT][FAMILIES] = {
    [BC_SELECT] = {[BOOLS] = SpvOpSelect},
    [BC_ADD] = {SpvOpFAdd, SpvOpIAdd, SpvOpIAdd},
    [BC_SUB] = {SpvOpFSub, SpvOpISub, SpvOpISub},
    [BC_MUL] = {SpvOpFMul, SpvOpIMul, SpvOpIMul},
    [BC_DIV] = {SpvOpFDiv, SpvOpSDiv, SpvOpUDiv},
    [BC_REM] = {[UNSIGNED] = SpvOpUMod},
    [BC_MOD] = {[UNSIGNED] = SpvOpUMod},
    [BC_NEG] = {SpvOpFNegate, SpvOpSNegate, SpvOpSNegate},
    [BC_ABS] = {GLSL(FAbs), GLSL(SAbs), SpvOpCopyObject},
    [BC_MIN] = {GLSL(NMin), GLSL(SMin), GLSL(UMin)},
    [BC_MAX] = {GLSL(NMax), GLSL(SMax), GLSL(UMax)},
    [BC_FMA] = {GLSL(Fma)},
    [BC_SQRT] = {GLSL(Sqrt)},
    [BC_FLOOR] = {GLSL(Floor)},
    [BC_CEIL] = {GLSL(Ceil)},
    [BC_TRUNC] = {GLSL(Trunc)},
    [BC_ROUND] = {GLSL(RoundEven)},
    [BC_ISNAN] = {SpvOpIsNan},
    [BC_ISINF] = {SpvOpIsInf},
    [BC_RSQRT] = {GLSL(InverseSqrt)},
    [BC_EXP] = {GLSL(Exp)},
    [BC_EXP2] = {GLSL(Exp2)},
    [BC_LOG] = {GLSL(Log)},
    [BC_LOG2] = {GLSL(Log2)},
    [BC_SIN] = {GLSL(Sin)},
    [BC_COS] = {GLSL(Cos)},
    [BC_AND] = {0, SpvOpBitwiseAnd, SpvOpBitwiseAnd, SpvOpLogicalAnd},
    [BC_OR] = {0, SpvOpBitwiseOr, SpvOpBitwiseOr, SpvOpLogicalOr},
    [BC_XOR] = {0, SpvOpBitwiseXor, SpvOpBitwiseXor, SpvOpLogicalNotEqual},
    [BC_NOT] = {0, SpvOpNot, SpvOpNot, SpvOpLogicalNot},
    [BC_SHL] = {0, SpvOpShiftLeftLogical, SpvOpShiftLeftLogical},
    [BC_SHR] = {0, SpvOpShiftRightArithmetic, SpvOpShiftRightLogical},
    [BC_POPCNT] = {0, SpvOpBitCount, SpvOpBitCount},
    [BC_BREV] = {0, SpvOpBitReverse, SpvOpBitReverse},
    [BC_EQ] = {SpvOpFOrdEqual, SpvOpIEqual, SpvOpIEqual, SpvOpLogicalEqual},
    [BC_NE] = {SpvOpFUnordNotEqual, SpvOpINotEqual, SpvOpINotEqual, SpvOpLogicalNotEqual},
    [BC_LT] = {SpvOpFOrdLessThan, SpvOpSLessThan, SpvOpULessThan},
    [BC_LE] = {SpvOpFOrdLessThanEqual, SpvOpSLessThanEqual, SpvOpULessThanEqual},
};

static family family_of(kvm_scalar type) {
    return type == KVM_BOOL ? BOOLS : bc_is_float(type) ? FLOATS : bc_is_signed(type) ? SIGNED : UNSIGNED;
}

static vks_id exactly(vks_translator *t, vks_id result) {
    VKS_PUT(&t->w, VKS_DECORATIONS, SpvOpDecorate, result, SpvDecorationNoContraction);
    return result;
}

/* A `fast` kernel may contract, but its math functions would not survive having their sums regrouped. */
static bool may_be_rewritten(const vks_translator *t, const bc_inst *inst) {
    if (!t->source->fast) return false;
    if (inst->op != BC_ADD && inst->op != BC_SUB) return true;
    return t->values[inst->src[0]].is_product || t->values[inst->src[1]].is_product;
}

static vks_id compute_directly(vks_translator *t, const bc_inst *inst, const vks_id *operands) {
    family kind = family_of(bc_scalar_of(t->code, inst->src[0]));
    uint32_t op = direct[inst->op][kind], words[5] = {t->glsl, op & ~(uint32_t)EXTENDED};
    assert(op && inst->src_count <= 3);
    size_t count = op & EXTENDED ? 2 : 0;
    for (unsigned i = 0; i < inst->src_count; i++) words[count++] = operands[i];
    vks_id type = vks_type(t, bc_scalar_of(t->code, inst->dst[0]));
    vks_id result =
        vks_result(&t->w, t->section, op & EXTENDED ? SpvOpExtInst : (SpvOp)op, type, words, count);
    if (kind != FLOATS) return result;
    t->values[inst->dst[0]].is_product = inst->op == BC_MUL;
    return may_be_rewritten(t, inst) ? result : exactly(t, result);
}

static vks_id convert_float(vks_translator *t, kvm_scalar from, kvm_scalar to, vks_id x) {
    if (to == KVM_BOOL) return exactly(t, VKS_OP(t, SpvOpFUnordNotEqual, to, x, vks_constant(t, from, 0)));
    if (bc_is_float(to)) return exactly(t, VKS_OP(t, SpvOpFConvert, to, x));
    return exactly(t, VKS_OP(t, bc_is_signed(to) ? SpvOpConvertFToS : SpvOpConvertFToU, to, x));
}

static vks_id convert_to_float(vks_translator *t, kvm_scalar from, kvm_scalar to, vks_id x) {
    SpvOp op = bc_is_signed(from) ? SpvOpConvertSToF : SpvOpConvertUToF;
    x = exactly(t, VKS_OP(t, op, to, vks_hide(t, from, x)));
    /* Mesa 22.3 would merge this with a later conversion to f32, and skip the first rounding. */
    return bc_is_64(from) && to == KVM_F64 ? vks_hide_always(t, to, x) : x;
}

/* Mesa 22.3 compares the result of OpSConvert with a constant wrongly, so this joins two words. */
static vks_id extend_sign(vks_translator *t, kvm_scalar to, vks_id x) {
    vks_id high = VKS_OP(t, SpvOpShiftRightArithmetic, KVM_I32, x, vks_u32(t, 31));
    vks_id words =
        vks_result(&t->w, t->section, SpvOpCompositeConstruct, vks_vector_type(t, 2), VKS_OPERANDS(x, high));
    return VKS_OP(t, SpvOpBitcast, to, words);
}

static vks_id convert(vks_translator *t, kvm_scalar from, kvm_scalar to, vks_id x) {
    if (from == to) return x;
    if (bc_is_float(from)) return convert_float(t, from, to, x);
    if (from == KVM_BOOL) {
        from = KVM_U32;
        x = VKS_OP(t, SpvOpSelect, from, x, vks_u32(t, 1), vks_u32(t, 0));
    }
    if (to == KVM_BOOL) return VKS_OP(t, SpvOpINotEqual, to, x, vks_constant(t, from, 0));
    if (bc_is_float(to)) return convert_to_float(t, from, to, x);
    if (bc_is_64(from) == bc_is_64(to)) return x;
    return from == KVM_I32 ? extend_sign(t, to, x) : VKS_OP(t, SpvOpUConvert, to, x);
}

static vks_id reinterpret(vks_translator *t, kvm_scalar from, kvm_scalar to, vks_id x) {
    if (bc_is_float(from) == bc_is_float(to)) return x;
    return VKS_OP(t, SpvOpBitcast, to, bc_is_float(to) ? vks_hide(t, from, x) : x);
}

static vks_id multiply_high(vks_translator *t, kvm_scalar type, vks_id x, vks_id y) {
    vks_id half = vks_type(t, type), pair = vks_global(&t->w, SpvOpTypeStruct, 0, VKS_OPERANDS(half, half));
    SpvOp op = bc_is_signed(type) ? SpvOpSMulExtended : SpvOpUMulExtended;
    vks_id product = vks_result(&t->w, t->section, op, pair, VKS_OPERANDS(x, y));
    return VKS_OP(t, SpvOpCompositeExtract, type, product, 1);
}

/* GLSL's Fma may be split, as RADV does on its older GPUs. Debian 12's headers predate these numbers. */
static vks_id fuse(vks_translator *t, kvm_scalar type, const vks_id *operands) {
    enum { CAPABILITY_FMA_KHR = 6030, OP_FMA_KHR = 4427 };
    vks_need(&t->w, (SpvCapability)CAPABILITY_FMA_KHR);
    vks_need_extension(&t->w, "SPV_KHR_fma");
    return exactly(t, vks_result(&t->w, t->section, (SpvOp)OP_FMA_KHR, vks_type(t, type), operands, 3));
}

static bool looks_like_infinity(const bc_value *value) {
    return bc_is_64(value->type.scalar) ? (value->bits & INT64_MAX) == bc_f64_bits(INFINITY)
                                        : (value->bits & INT32_MAX) == bc_f32_bits(INFINITY);
}

/* Whether a rule that changes results looks for this operand. */
static bool is_risky_literal(const vks_translator *t, const bc_inst *inst, unsigned k) {
    const bc_value *value = &t->code->values.at[inst->src[k]];
    kvm_scalar type = value->type.scalar;
    if (value->kind != BC_CONSTANT || type == KVM_BOOL || t->source->is_probe) return false;
    /* Mesa takes a select between the bits of 1.0 or -1.0 and those of either zero for a conversion. It makes
     * selects of branches around copies, and of integer arithmetic on a truth value. */
    bool is_chosen = inst->op == BC_SELECT || inst->op == BC_COPY;
    if ((is_chosen || bc_is_int(type)) && bc_gpu_looks_like_one(value)) return true;
    /* Mesa 26.2 drops the `abs` of a value that it knows is negative only as -0 or -infinity. It also finds
     * `abs` in a mask that clears or sets the sign. */
    uint64_t magnitude = bc_type_mask(type) >> 1;
    if ((inst->op == BC_AND && value->bits == magnitude) ||
        (inst->op == BC_OR && value->bits == magnitude + 1))
        return true;
    bool gives_float = bc_is_float(bc_scalar_of(t->code, inst->dst[0]));
    if ((is_chosen || gives_float) && looks_like_infinity(value)) return true;
    /* Drivers fold x + 0, x * 0 and `x <= 0 ? x : 0`, and lose signed zeros and NaNs. */
    bool is_arithmetic = inst->op == BC_ADD || inst->op == BC_SUB || inst->op == BC_MUL || inst->op == BC_FMA;
    bool is_zero = bc_is_float(type) && !(value->bits & magnitude);
    return is_zero && (is_chosen || is_arithmetic || !t->source->fast);
}

vks_id vks_compute(vks_translator *t, const bc_inst *inst) {
    vks_id operands[3] = {0};
    for (unsigned i = 0; i < inst->src_count; i++)
        operands[i] =
            is_risky_literal(t, inst, i) ? vks_read_hidden(t, inst->src[i]) : vks_read(t, inst->src[i]);
    vks_id x = operands[0];
    kvm_scalar from = bc_scalar_of(t->code, inst->src[0]), to = bc_scalar_of(t->code, inst->dst[0]);
    switch (inst->op) {
    case BC_COPY: return x;
    case BC_TO: return convert(t, from, to, x);
    case BC_BITS: return reinterpret(t, from, to, x);
    case BC_FMA:
        if (t->source->fast || !vks_floats(t->profile, to)->has_fma)
            return compute_directly(t, inst, operands);
        return fuse(t, to, operands);
    case BC_MULHI: return multiply_high(t, to, x, operands[1]);
    /* Mesa 22.3 takes a shifted `abs` to be never negative, and finds `abs` in selects and maxima too. */
    case BC_SHR:
        if (bc_is_signed(to)) operands[0] = vks_hide_always(t, to, x);
        return compute_directly(t, inst, operands);
    /* Both searches give -1 for a zero. */
    case BC_CLZ:
        x = VKS_GLSL(t, GLSLstd450FindUMsb, to, x);
        return VKS_OP(t, SpvOpISub, to, vks_u32(t, 31), x);
    case BC_CTZ:
        x = VKS_GLSL(t, GLSLstd450FindILsb, to, x);
        return VKS_GLSL(t, GLSLstd450UMin, to, x, vks_u32(t, 32));
    default: return compute_directly(t, inst, operands);
    }
}
