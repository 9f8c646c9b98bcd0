/* Sets of a group's lanes. They stay as wide as the lanes that they select, since LLVM would pack and unpack
 * a vector of i1 wherever it crosses from one basic block to another. */
#include "exec_cpu/native/compiler/generator.h"

static const gen_value no_mask = {.shape = {GEN_LANES, 0}, .type = KVM_BOOL};

ir gen_truth(generator *g, ir held) {
    return gen_is_vector(held) ? gen_compare(g, LLVMIntSLT, held, gen_int(held, 0)) : held;
}

ir gen_held(generator *g, ir truth) {
    return gen_is_vector(truth) ? gen_cast(g, LLVMSExt, truth, LLVMInt32Type()) : truth;
}

gen_variable gen_new_mask(generator *g) {
    gen_variable mask = {{0}};
    EACH_GROUP_VECTOR(p, g) mask.at[p] = gen_new_variable(g, gen_type(KVM_BOOL, GEN_LANES));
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
    EACH_GROUP_VECTOR(p, g) value.at[p] = gen_ramp(all ? UINT32_MAX : 0, 0);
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

ir gen_vector_bits(generator *g, ir mask) {
    ir signs = gen_cast(g, LLVMBitCast, mask, LLVMFloatType());
    if (!LLVMIsConstant(mask)) return gen_intrinsic(g, "llvm.x86.avx.movmsk.ps.256", &signs, 1);
    ir bits = gen_u32(0);
    for (unsigned lane = 0; lane < VECTOR_LANES; lane++)
        bits = gen_op(g, LLVMOr, bits, gen_op_int(g, LLVMAnd, gen_lane(g, mask, lane), 1u << lane));
    return bits;
}

static ir fold_vectors(generator *g, LLVMOpcode op, gen_value mask) {
    for (unsigned half = g->vector_count / 2; half; half /= 2)
        for (unsigned p = 0; p < half; p++) mask.at[p] = gen_op(g, op, mask.at[p], mask.at[p + half]);
    return gen_vector_bits(g, mask.at[0]);
}

ir gen_any(generator *g, gen_value mask) {
    return gen_compare(g, LLVMIntNE, fold_vectors(g, LLVMOr, mask), gen_u32(0));
}

ir gen_any_in_vector(generator *g, unsigned p) {
    return gen_compare(g, LLVMIntNE, gen_vector_bits(g, gen_active(g).at[p]), gen_u32(0));
}

ir gen_all(generator *g, gen_value mask) {
    return gen_compare(g, LLVMIntEQ, fold_vectors(g, LLVMAnd, mask), gen_u32((1u << VECTOR_LANES) - 1));
}

ir gen_mask_bits(generator *g, gen_value mask) {
    ir bits = gen_u32(0);
    EACH_GROUP_VECTOR(p, g)
    bits = gen_op(g, LLVMOr, bits,
                  gen_op_int(g, LLVMShl, gen_vector_bits(g, mask.at[p]), (uint64_t)p * VECTOR_LANES));
    return bits;
}

gen_value gen_bits_mask(generator *g, ir bits) {
    gen_value mask = no_mask;
    EACH_GROUP_VECTOR(p, g) {
        ir own = gen_op(g, LLVMShl, gen_ramp(1, 0), gen_ramp(p * VECTOR_LANES, 1));
        mask.at[p] = gen_held(g, gen_compare(g, LLVMIntEQ, gen_op(g, LLVMAnd, gen_splat(g, bits), own), own));
    }
    return mask;
}
