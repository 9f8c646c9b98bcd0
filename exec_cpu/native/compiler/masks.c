/* Sets of a group's lanes. With mask registers they are vectors of i1. Else they stay as wide as the lanes
 * that they select, since LLVM would pack and unpack a vector of i1 wherever it crosses from one basic block
 * to another. */
#include "exec_cpu/native/compiler/generator.h"

#include <string.h>

static const gen_value no_mask = {.shape = {GEN_LANES, 0}, .type = KVM_BOOL};

static bool is_wide(const generator *g, ir mask) {
    return gen_is_vector(mask) && !g->request->target.has_mask_registers;
}

ir gen_truth(generator *g, ir held) {
    return is_wide(g, held) ? gen_compare_int(g, LLVMIntSLT, held, 0) : held;
}

ir gen_held(generator *g, ir truth) {
    return is_wide(g, truth) ? gen_cast(g, LLVMSExt, truth, LLVMInt32Type()) : truth;
}

gen_variable gen_new_mask(generator *g) {
    gen_variable mask = {{0}};
    EACH_GROUP_VECTOR(p, g) mask.at[p] = gen_new_variable(g, gen_type(g, KVM_BOOL, GEN_LANES));
    return mask;
}

gen_value gen_get_mask(generator *g, gen_variable mask) {
    gen_value value = no_mask;
    EACH_GROUP_VECTOR(p, g) value.at[p] = gen_get(g, mask.at[p]);
    return value;
}

void gen_set_mask(generator *g, gen_variable mask, gen_value value) {
    EACH_GROUP_VECTOR(p, g) gen_store(g, value.at[p], mask.at[p]);
}

gen_value gen_constant_mask(generator *g, bool all) {
    gen_value value = no_mask;
    LLVMTypeRef type = gen_type(g, KVM_BOOL, GEN_LANES);
    EACH_GROUP_VECTOR(p, g) value.at[p] = all ? LLVMConstAllOnes(type) : LLVMConstNull(type);
    return value;
}

gen_value gen_active(generator *g) {
    return g->is_full ? gen_constant_mask(g, true) : gen_get_mask(g, g->active);
}

gen_value gen_mask_op(generator *g, LLVMOpcode op, gen_value a, gen_value b) {
    EACH_GROUP_VECTOR(p, g) a.at[p] = gen_op(g, op, a.at[p], b.at[p]);
    return a;
}

gen_value gen_mask_not(generator *g, gen_value mask) {
    return gen_mask_op(g, LLVMXor, mask, gen_constant_mask(g, true));
}

/* An integer with as many bits as the vector has lanes. */
static ir pack(generator *g, ir mask) {
    LLVMTypeRef type = LLVMIntType(g->vector_lanes);
    if (mask == LLVMConstAllOnes(LLVMTypeOf(mask)))
        return LLVMConstAllOnes(type); /* LLVM does not fold this */
    if (!is_wide(g, mask) || g->vector_lanes != FEWEST_VECTOR_LANES || LLVMIsConstant(mask))
        return LLVMBuildBitCast(g->b, gen_truth(g, mask), type, "");
    ir signs = gen_cast(g, LLVMBitCast, mask, LLVMFloatType());
    return gen_cast(g, LLVMTrunc, gen_intrinsic(g, "llvm.x86.avx.movmsk.ps.256", &signs, 1), type);
}

ir gen_vector_bits(generator *g, ir mask) {
    return gen_cast(g, LLVMZExt, pack(g, mask), LLVMInt64Type());
}

static ir fold_vectors(generator *g, LLVMOpcode op, gen_value mask) {
    for (unsigned half = g->vector_count / 2; half; half /= 2)
        for (unsigned p = 0; p < half; p++) mask.at[p] = gen_op(g, op, mask.at[p], mask.at[p + half]);
    return pack(g, mask.at[0]);
}

ir gen_any(generator *g, gen_value mask) {
    return gen_compare_int(g, LLVMIntNE, fold_vectors(g, LLVMOr, mask), 0);
}

ir gen_any_in_vector(generator *g, unsigned p) {
    return gen_compare_int(g, LLVMIntNE, pack(g, gen_active(g).at[p]), 0);
}

ir gen_all(generator *g, gen_value mask) {
    return gen_compare_int(g, LLVMIntEQ, fold_vectors(g, LLVMAnd, mask), UINT64_MAX);
}

ir gen_mask_bits(generator *g, gen_value mask) {
    ir bits = gen_constant(KVM_U64, 0);
    EACH_GROUP_VECTOR(p, g)
    bits = gen_op(g, LLVMOr, bits,
                  gen_op_int(g, LLVMShl, gen_vector_bits(g, mask.at[p]), (uint64_t)p * g->vector_lanes));
    return bits;
}

/* LLVM 19 can combine logic on masks that were integers for ever, so this hides where one came from. */
static ir move_to_mask_register(generator *g, ir bits) {
    static const char constraints[] = "=k,0", *const promises[] = {"memory", "nounwind", "willreturn"};
    LLVMTypeRef from = LLVMTypeOf(bits),
                type = LLVMFunctionType(gen_type(g, KVM_BOOL, GEN_LANES), &from, 1, false);
    ir nothing = LLVMGetInlineAsm(type, "", 0, constraints, strlen(constraints), false, false,
                                  LLVMInlineAsmDialectATT, false);
    ir mask = LLVMBuildCall2(g->b, type, nothing, &bits, 1, "");
    for (size_t k = 0; k < BC_COUNT(promises); k++) {
        unsigned kind = LLVMGetEnumAttributeKindForName(promises[k], strlen(promises[k]));
        LLVMAddCallSiteAttribute(mask, LLVMAttributeFunctionIndex,
                                 LLVMCreateEnumAttribute(LLVMGetGlobalContext(), kind, 0));
    }
    return mask;
}

static ir unpack(generator *g, ir bits) {
    if (g->request->target.has_mask_registers) {
        bits = gen_cast(g, LLVMTrunc, bits, LLVMIntType(g->vector_lanes));
        return g->request->target.has_avx512 && !LLVMIsConstant(bits)
                   ? move_to_mask_register(g, bits)
                   : LLVMBuildBitCast(g->b, bits, gen_type(g, KVM_BOOL, GEN_LANES), "");
    }
    ir own = gen_op(g, LLVMShl, gen_ramp(g, 1, 0), gen_ramp(g, 0, 1));
    ir all = gen_splat(g, gen_cast(g, LLVMTrunc, bits, LLVMInt32Type()));
    return gen_held(g, gen_compare(g, LLVMIntEQ, gen_op(g, LLVMAnd, all, own), own));
}

gen_value gen_bits_mask(generator *g, ir bits) {
    gen_value mask = no_mask;
    EACH_GROUP_VECTOR(p, g)
    mask.at[p] = unpack(g, gen_op_int(g, LLVMLShr, bits, (uint64_t)p * g->vector_lanes));
    return mask;
}
