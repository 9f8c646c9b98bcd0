/* What goes one lane at a time, or back to the interpreter; and the checks, which do when they fail. */
#include "exec_cpu/native/compiler/generator.h"

ir gen_slot(generator *g, unsigned slot) {
    return gen_in_frame(g, g->request->exchange + slot * CPU_SLOT_BYTES);
}

void gen_spill_to(generator *g, ir address, gen_value value) {
    value = gen_widen(g, value, GEN_LANES);
    EACH_GROUP_VECTOR(p, g)
    gen_store(g, value.at[p], gen_offset(g, LLVMTypeOf(value.at[p]), address, gen_u32(p)));
}

ir gen_spill(generator *g, unsigned slot, gen_value value) {
    ir address = gen_slot(g, slot);
    gen_spill_to(g, address, value);
    return address;
}

gen_value gen_reload(generator *g, ir address, kvm_scalar type) {
    gen_value value = {.shape = {GEN_LANES, 0}, .type = type};
    LLVMTypeRef vector = gen_type(g, type, GEN_LANES);
    EACH_GROUP_VECTOR(p, g) value.at[p] = gen_load(g, vector, gen_offset(g, vector, address, gen_u32(p)));
    return value;
}

/* Volatile, or LLVM would take the lane out of its vector, which is slower than this load. */
ir gen_spilled_lane(generator *g, ir address, LLVMTypeRef type, ir lane) {
    ir scalar = gen_load(g, type, gen_offset(g, type, address, lane));
    LLVMSetVolatile(scalar, true);
    return scalar;
}

ir gen_lowest_lane(generator *g, ir lanes) {
    return gen_operate(g, BC_CTZ, KVM_U64, KVM_U64, lanes, NULL, NULL);
}

ir gen_without_lowest(generator *g, ir lanes) {
    return gen_op(g, LLVMAnd, lanes, gen_op_int(g, LLVMSub, lanes, 1));
}

void gen_each_lane_of(generator *g, ir lanes, gen_lane_body *body, void *context) {
    ir rest = gen_new_variable(g, LLVMInt64Type());
    gen_store(g, lanes, rest);
    ir_block top = gen_block(g);
    gen_enter(g, top);
    ir bits = gen_get(g, rest);
    body(g, gen_lowest_lane(g, bits), context);
    bits = gen_without_lowest(g, bits);
    gen_store(g, bits, rest);
    gen_unless(g, gen_compare_int(g, LLVMIntEQ, bits, 0), top, GEN_EVEN);
}

void gen_each_lane(generator *g, gen_lane_body *body, void *context) {
    gen_each_lane_of(g, gen_mask_bits(g, gen_active(g)), body, context);
}

void gen_call_helper(generator *g, const bc_inst *inst, ir lanes) {
    ir arguments[] = {g->batch, gen_u32(gen_number_of(g, inst)), gen_get(g, g->group), lanes};
    LLVMTypeRef types[HANDLE_COUNT(arguments)];
    for (unsigned k = 0; k < HANDLE_COUNT(arguments); k++) types[k] = LLVMTypeOf(arguments[k]);
    LLVMBuildCall2(g->b, LLVMFunctionType(LLVMVoidType(), types, HANDLE_COUNT(types), false), g->helper,
                   arguments, HANDLE_COUNT(arguments), "");
}

void gen_help(generator *g, const bc_inst *inst) {
    for (unsigned k = 0; k < inst->src_count; k++) {
        if (g->values[inst->src[k]].rank) continue;
        gen_value operand = gen_read_lanes(g, inst->src[k]);
        if (operand.type == KVM_BOOL)
            gen_store(g, gen_mask_bits(g, operand), gen_slot(g, k));
        else
            gen_spill(g, k, operand);
    }
    gen_call_helper(g, inst, gen_mask_bits(g, gen_active(g)));
    if (inst->dst_count)
        gen_assign(g, inst, 0,
                   gen_reload(g, gen_slot(g, inst->src_count), bc_scalar_of(&g->code, inst->dst[0])));
}

static ir fails(generator *g, bc_op op, kvm_scalar type, ir a, ir b) {
    if (op == BC_ASSERT) return gen_not(g, a);
    if (op == BC_CHECK_INDEX) return gen_held(g, gen_compare(g, LLVMIntUGE, a, b));
    bool must_be_positive = op == BC_CHECK_STEP && bc_is_signed(type);
    return gen_held(g, gen_compare(g, must_be_positive ? LLVMIntSLE : LLVMIntEQ, a, gen_int(a, 0)));
}

static ir passes_in_each_lane(generator *g, bc_op op, gen_value a, gen_value b) {
    gen_value failing = gen_active(g);
    a = gen_widen(g, a, GEN_LANES);
    b = gen_widen(g, b, GEN_LANES);
    EACH_GROUP_VECTOR(p, g)
    failing.at[p] = gen_op(g, LLVMAnd, failing.at[p], fails(g, op, a.type, a.at[p], b.at[p]));
    return gen_not(g, gen_any(g, failing));
}

void gen_check(generator *g, const bc_inst *inst) {
    gen_value a = gen_read(g, inst->src[0]), b = inst->op == BC_CHECK_INDEX ? gen_read(g, inst->src[1]) : a;
    bool is_uniform = gen_is_uniform(a.shape) && gen_is_uniform(b.shape);
    bool has_ends =
        !is_uniform && inst->op == BC_CHECK_INDEX && a.shape.form != GEN_LANES && gen_is_uniform(b.shape);
    ir passes = is_uniform ? gen_not(g, fails(g, inst->op, a.type, a.at[0], b.at[0]))
                : has_ends ? gen_ends_fit(g, a, b.at[0])
                           : passes_in_each_lane(g, inst->op, a, b);
    /* The general copy has the code for the trap anyway. */
    if (g->has_both && !g->is_second_copy && !gen_are_all_groups_full(g) && gen_can_cross_cleanly(g)) {
        gen_assume(g, passes);
        return;
    }
    ir_block passed = gen_block(g);
    gen_unless(g, gen_not(g, passes), passed, GEN_MOSTLY);
    if (has_ends && !g->is_full)
        gen_unless(g, gen_not(g, passes_in_each_lane(g, inst->op, a, b)), passed, GEN_MOSTLY);
    gen_help(g, inst);
    gen_jump(g, g->finished, passed);
}
