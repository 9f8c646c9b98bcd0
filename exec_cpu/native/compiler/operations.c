/* The pure instructions, as bytecode/eval.c defines them. Each is defined for any operands, since inactive
 * lanes compute too, and none has a fast-math flag. */
#include "bytecode/op_cases.h"
#include "exec_cpu/native/compiler/generator.h"

#include <math.h>

static unsigned width_of(kvm_scalar type) {
    return bc_is_64(type) ? 64 : 32;
}

static ir reinterpret(generator *g, ir value, kvm_scalar type) {
    return gen_cast(g, LLVMBitCast, value, gen_scalar_type(type));
}

static ir compare_reals(generator *g, LLVMRealPredicate predicate, ir a, ir b) {
    return LLVMBuildFCmp(g->b, predicate, a, b, "");
}

static ir call(generator *g, const char *name, ir a, ir b, ir c) {
    return gen_intrinsic(g, name, (ir[]){a, b, c}, c ? 3 : b ? 2 : 1);
}

/* Whether `b` is a constant that is the answer both to a tie and to a NaN, as the bounds of a clamp are. */
static bool wins_ties(generator *g, bool is_min, kvm_scalar type, ir b) {
    if (!LLVMIsConstant(b)) return false;
    ir raw = reinterpret(g, b, bc_unsigned(type));
    uint64_t losing_zero = is_min ? 0 : UINT64_C(1) << (bc_is_64(type) ? 63 : 31);
    return LLVMIsNull(compare_reals(g, LLVMRealUNO, b, b)) &&
           LLVMIsNull(gen_compare(g, LLVMIntEQ, raw, gen_int(raw, losing_zero)));
}

static ir float_extreme(generator *g, bool is_min, kvm_scalar type, ir a, ir b) {
    ir winner = gen_choose(g, compare_reals(g, is_min ? LLVMRealOLT : LLVMRealOGT, a, b), a, b);
    if (wins_ties(g, is_min, type, b)) return winner;
    kvm_scalar bits = bc_unsigned(type);
    ir tie = gen_op(g, is_min ? LLVMOr : LLVMAnd, reinterpret(g, a, bits), reinterpret(g, b, bits));
    winner = gen_choose(g, compare_reals(g, LLVMRealUNO, b, b), a, winner);
    return gen_choose(g, compare_reals(g, LLVMRealOEQ, a, b), reinterpret(g, tie, type), winner);
}

static ir estimate_root(generator *g, ir x) {
    if (!gen_is_vector(x)) return gen_lane(g, estimate_root(g, gen_splat(g, x)), 0);
    bool has_avx512 = g->request->target.has_avx512;
    unsigned lanes = gen_count_lanes(x), half = lanes / 2;
    if (lanes > (has_avx512 ? 2 * FEWEST_VECTOR_LANES : FEWEST_VECTOR_LANES))
        return gen_concatenate(g,
                               (ir[]){estimate_root(g, gen_slice(g, x, 0, 1, half)),
                                      estimate_root(g, gen_slice(g, x, half, 1, half))},
                               2);
    if (!has_avx512) return call(g, "llvm.x86.avx.rsqrt.ps.256", x, NULL, NULL);
    return call(
        g, lanes == FEWEST_VECTOR_LANES ? "llvm.x86.avx512.rsqrt14.ps.256" : "llvm.x86.avx512.rsqrt14.ps.512",
        x, x, LLVMConstAllOnes(LLVMIntType(lanes)));
}

/* Only in a `fast` kernel, and as the interpreter does it. */
static ir reciprocal_root(generator *g, ir x) {
    ir y = estimate_root(g, x);
    ir residue = call(g, "llvm.fma", LLVMBuildFNeg(g->b, gen_op(g, LLVMFMul, x, y), ""), y, gen_real(x, 1));
    ir better = call(g, "llvm.fma", gen_op(g, LLVMFMul, y, gen_real(x, 0.5)), residue, y);
    return gen_choose(g, compare_reals(g, LLVMRealORD, better, better), better, y);
}

static ir operate_float(generator *g, bc_op op, kvm_scalar type, ir a, ir b, ir c) {
    switch (op) {
    case BC_ADD: return gen_op(g, LLVMFAdd, a, b);
    case BC_SUB: return gen_op(g, LLVMFSub, a, b);
    case BC_MUL: return gen_op(g, LLVMFMul, a, b);
    case BC_DIV: return gen_op(g, LLVMFDiv, a, b);
    case BC_SQRT: return call(g, "llvm.sqrt", a, NULL, NULL);
    case BC_FMA: return call(g, "llvm.fma", a, b, c);
    case BC_NEG: return LLVMBuildFNeg(g->b, a, "");
    case BC_ABS: return call(g, "llvm.fabs", a, NULL, NULL);
    case BC_COPYSIGN: return call(g, "llvm.copysign", a, b, NULL);
    case BC_MIN:
    case BC_MAX: return float_extreme(g, op == BC_MIN, type, a, b);
    case BC_FLOOR: return call(g, "llvm.floor", a, NULL, NULL);
    case BC_CEIL: return call(g, "llvm.ceil", a, NULL, NULL);
    case BC_TRUNC: return call(g, "llvm.trunc", a, NULL, NULL);
    case BC_ROUND: return call(g, "llvm.roundeven", a, NULL, NULL);
    case BC_ISNAN: return gen_held(g, compare_reals(g, LLVMRealUNO, a, a));
    case BC_ISINF:
        return gen_held(
            g, compare_reals(g, LLVMRealOEQ, call(g, "llvm.fabs", a, NULL, NULL), gen_real(a, INFINITY)));
    case BC_EQ: return gen_held(g, compare_reals(g, LLVMRealOEQ, a, b));
    case BC_NE: return gen_held(g, compare_reals(g, LLVMRealUNE, a, b));
    case BC_LT: return gen_held(g, compare_reals(g, LLVMRealOLT, a, b));
    case BC_LE: return gen_held(g, compare_reals(g, LLVMRealOLE, a, b));
    case BC_CASES_MOVES:
    case BC_CASES_ON_INTEGERS:
    case BC_CASES_STEPS:
    case BC_CASES_GREATER:
    case BC_CASES_NOT_EVALUATED: break;
    }
    bc_throw(g->arena, KVM_ERROR_UNSUPPORTED);
}

/* There is no vector instruction for it, but f64 is exact for 32-bit integers. */
static ir quotient(generator *g, kvm_scalar type, ir a, ir b) {
    bool is_signed = bc_is_signed(type);
    if (!gen_is_vector(a) || bc_is_64(type) || LLVMIsConstant(b))
        return gen_op(g, is_signed ? LLVMSDiv : LLVMUDiv, a, b);
    LLVMOpcode widen = is_signed ? LLVMSIToFP : LLVMUIToFP;
    ir real =
        gen_op(g, LLVMFDiv, gen_cast(g, widen, a, LLVMDoubleType()), gen_cast(g, widen, b, LLVMDoubleType()));
    return gen_cast(g, is_signed ? LLVMFPToSI : LLVMFPToUI, real, LLVMInt32Type());
}

static ir divide(generator *g, bc_op op, kvm_scalar type, ir a, ir b) {
    ir zero = gen_int(a, 0), one = gen_int(a, 1);
    b = gen_choose(g, gen_compare(g, LLVMIntEQ, b, zero), one, b);
    ir q;
    if (bc_is_signed(type)) {
        ir negates = gen_compare(g, LLVMIntEQ, b, gen_int(b, UINT64_MAX));
        q = gen_choose(g, negates, gen_op(g, LLVMSub, zero, a),
                       quotient(g, type, a, gen_choose(g, negates, one, b)));
    } else {
        q = quotient(g, type, a, b);
    }
    if (op == BC_DIV) return q;
    ir rest = gen_op(g, LLVMSub, a, gen_op(g, LLVMMul, q, b));
    if (op == BC_REM || !bc_is_signed(type)) return rest;
    ir wraps = gen_op(g, LLVMAnd, gen_compare(g, LLVMIntNE, rest, zero),
                      gen_compare(g, LLVMIntSLT, gen_op(g, LLVMXor, rest, b), zero));
    return gen_choose(g, wraps, gen_op(g, LLVMAdd, rest, b), rest);
}

static ir multiply_high(generator *g, kvm_scalar type, ir a, ir b) {
    LLVMOpcode extend = bc_is_signed(type) ? LLVMSExt : LLVMZExt;
    LLVMTypeRef wide = LLVMIntType(2 * width_of(type));
    ir product = gen_op(g, LLVMMul, gen_cast(g, extend, a, wide), gen_cast(g, extend, b, wide));
    return gen_cast(g, LLVMTrunc, gen_op_int(g, LLVMLShr, product, width_of(type)), gen_scalar_type(type));
}

static ir operate_int(generator *g, bc_op op, kvm_scalar type, ir a, ir b, ir c) {
    bool is_signed = bc_is_signed(type);
    ir no = gen_constant(KVM_BOOL, false);
    switch (op) {
    case BC_ADD: return gen_op(g, LLVMAdd, a, b);
    case BC_SUB: return gen_op(g, LLVMSub, a, b);
    case BC_STEP_UP: return gen_op(g, LLVMAdd, a, call(g, "llvm.umin", gen_op(g, LLVMSub, c, a), b, NULL));
    case BC_STEP_DOWN: return gen_op(g, LLVMSub, a, call(g, "llvm.umin", gen_op(g, LLVMSub, a, c), b, NULL));
    case BC_MUL: return gen_op(g, LLVMMul, a, b);
    case BC_DIV:
    case BC_REM:
    case BC_MOD: return divide(g, op, type, a, b);
    case BC_NEG: return LLVMBuildNeg(g->b, a, "");
    case BC_ABS: return is_signed ? call(g, "llvm.abs", a, no, NULL) : a;
    case BC_MIN: return call(g, is_signed ? "llvm.smin" : "llvm.umin", a, b, NULL);
    case BC_MAX: return call(g, is_signed ? "llvm.smax" : "llvm.umax", a, b, NULL);
    case BC_AND: return gen_op(g, LLVMAnd, a, b);
    case BC_OR: return gen_op(g, LLVMOr, a, b);
    case BC_XOR: return gen_op(g, LLVMXor, a, b);
    case BC_NOT: return gen_not(g, a);
    case BC_SHL: return gen_op(g, LLVMShl, a, gen_op_int(g, LLVMAnd, b, width_of(type) - 1));
    case BC_SHR:
        return gen_op(g, is_signed ? LLVMAShr : LLVMLShr, a, gen_op_int(g, LLVMAnd, b, width_of(type) - 1));
    case BC_ROTL: return call(g, "llvm.fshl", a, a, b);
    case BC_MULHI: return multiply_high(g, type, a, b);
    case BC_CLZ: return call(g, "llvm.ctlz", a, no, NULL);
    case BC_CTZ: return call(g, "llvm.cttz", a, no, NULL);
    case BC_POPCNT: return call(g, "llvm.ctpop", a, NULL, NULL);
    case BC_BREV: return call(g, "llvm.bitreverse", a, NULL, NULL);
    case BC_EQ: return gen_held(g, gen_compare(g, LLVMIntEQ, a, b));
    case BC_NE: return gen_held(g, gen_compare(g, LLVMIntNE, a, b));
    case BC_LT: return gen_held(g, gen_compare(g, is_signed ? LLVMIntSLT : LLVMIntULT, a, b));
    case BC_LE: return gen_held(g, gen_compare(g, is_signed ? LLVMIntSLE : LLVMIntULE, a, b));
    case BC_CASES_MOVES:
    case BC_CASES_ON_FLOATS:
    case BC_CASES_GREATER:
    case BC_CASES_NOT_EVALUATED: break;
    }
    bc_throw(g->arena, KVM_ERROR_UNSUPPORTED);
}

/* LLVM's own saturating conversions go lane by lane. */
static ir saturate(generator *g, kvm_scalar to, ir x) {
    bool is_signed = bc_is_signed(to);
    uint64_t half = UINT64_C(1) << (width_of(to) - 1);
    ir r = gen_cast(g, is_signed ? LLVMFPToSI : LLVMFPToUI, x, gen_scalar_type(to));
    r = gen_choose(g, compare_reals(g, LLVMRealOGE, x, gen_real(x, (is_signed ? 1 : 2) * (double)half)),
                   gen_int(r, is_signed ? half - 1 : UINT64_MAX), r);
    if (!is_signed) return gen_choose(g, compare_reals(g, LLVMRealOGT, x, gen_real(x, 0)), r, gen_int(r, 0));
    r = gen_choose(g, compare_reals(g, LLVMRealOLE, x, gen_real(x, -(double)half)), gen_int(r, half), r);
    return gen_choose(g, compare_reals(g, LLVMRealORD, x, x), r, gen_int(r, 0));
}

static ir convert(generator *g, kvm_scalar from, kvm_scalar to, ir a) {
    LLVMTypeRef scalar = gen_scalar_type(to), type = gen_type_like(a, scalar);
    if (from == to) return a;
    if (to == KVM_BOOL) return gen_operate(g, BC_NE, from, to, a, LLVMConstNull(LLVMTypeOf(a)), NULL);
    if (bc_is_float(from)) return bc_is_float(to) ? LLVMBuildFPCast(g->b, a, type, "") : saturate(g, to, a);
    if (from == KVM_BOOL) a = gen_cast(g, LLVMZExt, gen_truth(g, a), LLVMInt32Type());
    if (!bc_is_float(to)) return LLVMBuildIntCast2(g->b, a, type, bc_is_signed(from), "");
    return gen_cast(g, bc_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, a, scalar);
}

static ir shift_to_nearest_even(generator *g, ir x, unsigned shift) {
    ir odd = gen_op_int(g, LLVMAnd, gen_op_int(g, LLVMLShr, x, shift), 1);
    return gen_op_int(g, LLVMLShr,
                      gen_op(g, LLVMAdd, gen_op_int(g, LLVMAdd, x, (1u << (shift - 1)) - 1), odd), shift);
}

static ir pack_f16(generator *g, ir value) {
    ir half = gen_cast(g, LLVMBitCast, gen_cast(g, LLVMFPTrunc, value, LLVMHalfType()), LLVMInt16Type());
    return gen_cast(g, LLVMZExt, half, LLVMInt32Type());
}

static ir unpack_f16(generator *g, ir word) {
    ir half = gen_cast(g, LLVMBitCast, gen_cast(g, LLVMTrunc, word, LLVMInt16Type()), LLVMHalfType());
    return gen_cast(g, LLVMFPExt, half, LLVMFloatType());
}

/* The processor's own conversion would flush subnormals. */
static ir pack_bf16(generator *g, ir value) {
    ir bits = reinterpret(g, value, KVM_U32);
    return gen_choose(g, compare_reals(g, LLVMRealUNO, value, value),
                      gen_op_int(g, LLVMOr, gen_op_int(g, LLVMLShr, bits, 16), 0x40),
                      shift_to_nearest_even(g, bits, 16));
}

ir gen_to_stored(generator *g, kvm_scalar stored, ir value) {
    if (!bc_is_storage_only(stored)) return value;
    if (stored == KVM_F16) value = pack_f16(g, value);
    if (stored == KVM_BF16) value = pack_bf16(g, value);
    return gen_cast(g, LLVMTrunc, value, gen_scalar_type(stored));
}

ir gen_from_stored(generator *g, kvm_scalar stored, ir value) {
    if (!bc_is_storage_only(stored)) return value;
    value = gen_cast(g, bc_widened(stored) == KVM_I32 ? LLVMSExt : LLVMZExt, value, LLVMInt32Type());
    if (stored == KVM_BF16) return reinterpret(g, gen_op_int(g, LLVMShl, value, 16), KVM_F32);
    return stored == KVM_F16 ? unpack_f16(g, value) : value;
}

ir gen_operate(generator *g, bc_op op, kvm_scalar type, kvm_scalar result, ir a, ir b, ir c) {
    if (op == BC_RSQRT) return reciprocal_root(g, a);
    switch (op) {
    case BC_COPY: return a;
    case BC_BITS: return reinterpret(g, a, result);
    case BC_SELECT: return gen_choose(g, gen_truth(g, a), b, c);
    case BC_TO: return convert(g, type, result, a);
    case BC_PACK_F16: return pack_f16(g, a);
    case BC_UNPACK_F16: return unpack_f16(g, a);
    case BC_CASES_ON_NUMBERS:
    case BC_CASES_ON_FLOATS:
    case BC_CASES_ON_INTEGERS:
    case BC_CASES_STEPS:
    case BC_CASES_GREATER:
    case BC_CASES_NOT_EVALUATED: break;
    }
    return bc_is_float(type) ? operate_float(g, op, type, a, b, c) : operate_int(g, op, type, a, b, c);
}

/* Of a scalar, or of a split vector. */
static ir word_of(generator *g, ir state, unsigned which) {
    if (!gen_is_vector(state))
        return gen_cast(g, LLVMTrunc, gen_op_int(g, LLVMLShr, state, which ? 32 : 0), LLVMInt32Type());
    return gen_slice(g, state, which * g->vector_lanes, 1, g->vector_lanes);
}

static ir join_words(generator *g, ir low, ir high) {
    if (gen_is_vector(low)) return gen_concatenate(g, (ir[]){low, high}, 2);
    return gen_op(g, LLVMOr, gen_cast(g, LLVMZExt, low, LLVMInt64Type()),
                  gen_op_int(g, LLVMShl, gen_cast(g, LLVMZExt, high, LLVMInt64Type()), 32));
}

static ir rotate(generator *g, ir x, unsigned count) {
    return call(g, "llvm.fshl", x, x, gen_int(x, count));
}

/* xoroshiro64** */
static ir draw(generator *g, ir *state) {
    ir low = word_of(g, *state, 0), high = gen_op(g, LLVMXor, word_of(g, *state, 1), low);
    ir mixed = gen_op(g, LLVMXor, high, gen_op_int(g, LLVMShl, high, 9));
    *state = join_words(g, gen_op(g, LLVMXor, rotate(g, low, 26), mixed), rotate(g, high, 13));
    return gen_op_int(g, LLVMMul, rotate(g, gen_op_int(g, LLVMMul, low, 0x9e3779bb), 5), 5);
}

static void emit_draw(generator *g, const bc_inst *inst) {
    gen_value number = {.shape = gen_result_shape(g, inst), .type = KVM_U32},
              state = gen_read_held(g, inst->src[0]);
    if (number.shape.form == GEN_GROUP) {
        number.at[0] = draw(g, &state.at[0]);
    } else {
        state = gen_split(g, state, true);
        EACH_GROUP_VECTOR(p, g) number.at[p] = draw(g, &state.at[p]);
    }
    gen_assign(g, inst, 0, number);
    gen_assign(g, inst, 1, state);
}

static ir operate_narrow(generator *g, const bc_inst *inst, const gen_value *x, unsigned p) {
    ir halves[3] = {x[0].at[p]};
    for (unsigned k = inst->op == BC_SELECT; k < inst->src_count; k++)
        halves[k] = gen_cast(g, LLVMTrunc, x[k].at[p], LLVMInt16Type());
    kvm_scalar type = g->narrow_types[gen_number_of(g, inst)];
    ir result = inst->op == BC_BITS ? halves[0]
                                    : gen_operate(g, inst->op, type, type, halves[0], halves[1], halves[2]);
    return bc_scalar_of(&g->code, inst->dst[0]) == KVM_BOOL ? result : gen_extend(g, inst->dst[0], result);
}

gen_value gen_evaluate(generator *g, const bc_inst *inst) {
    if (inst->op == BC_LEN) return gen_uniform(KVM_U32, g->lengths[inst - g->code.insts.at]);
    if (inst->op == BC_COPY) return gen_read_held(g, inst->src[0]);
    gen_value result = {.shape = gen_result_shape(g, inst), .type = bc_scalar_of(&g->code, inst->dst[0])},
              x[3] = {0};
    gen_form form = result.shape.form;
    bc_op op = inst->op;
    for (unsigned k = 0; k < inst->src_count; k++) x[k] = gen_reform(g, gen_read(g, inst->src[k]), form);
    /* Tests have made sure that no counter wraps, and that nothing negative is divided. */
    bool is_tested = form != GEN_LANES && g->copy->assumes && g->copy->assumes[gen_number_of(g, inst)];
    if (is_tested && bc_is_step(op)) op = op == BC_STEP_UP ? BC_ADD : BC_SUB;
    if (is_tested && (op == BC_DIV || op == BC_REM || op == BC_MOD)) x[0].type = KVM_U32;
    bool is_narrow =
        form == GEN_LANES && g->narrow_types && g->narrow_types[gen_number_of(g, inst)] != KVM_NO_TYPE;
    for (unsigned p = 0; p < gen_count_held(g, form); p++)
        result.at[p] = is_narrow
                           ? operate_narrow(g, inst, x, p)
                           : gen_operate(g, op, x[0].type, result.type, x[0].at[p], x[1].at[p], x[2].at[p]);
    return result;
}

void gen_pure(generator *g, const bc_inst *inst) {
    if (inst->op == BC_RAND_U32)
        emit_draw(g, inst);
    else if (!g->registers[inst->dst[0]].is_recomputed)
        gen_assign(g, inst, 0, gen_evaluate(g, inst));
}
