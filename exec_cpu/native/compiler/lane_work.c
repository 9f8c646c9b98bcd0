/* What goes one lane at a time, or back to the interpreter; and the checks, which do when they fail. */
#include "exec_cpu/native/compiler/generator.h"

static ir slot_address(generator *g, unsigned slot) {
    return gen_in_frame(g, g->request->exchange + slot * CPU_SLOT_BYTES);
}

void gen_spill_to(generator *g, ir address, gen_value value) {
    value = gen_widen(g, value, GEN_LANES);
    EACH_GROUP_VECTOR(p, g)
    gen_store(g, value.at[p], gen_offset(g, LLVMTypeOf(value.at[p]), address, gen_u32(p)));
}

ir gen_spill(generator *g, unsigned slot, gen_value value) {
    ir address = slot_address(g, slot);
    gen_spill_to(g, address, value);
    return address;
}

gen_value gen_reload(generator *g, ir address, kvm_scalar type) {
    gen_value value = {.shape = {GEN_LANES, 0}, .type = type};
    LLVMTypeRef vector = gen_type(type, GEN_LANES);
    EACH_GROUP_VECTOR(p, g) value.at[p] = gen_load(g, vector, gen_offset(g, vector, address, gen_u32(p)));
    return value;
}

/* Volatile, or LLVM would take the lane out of its vector, which is slower than this load. */
ir gen_spilled_lane(generator *g, ir address, LLVMTypeRef type, ir lane) {
    ir scalar = gen_load(g, type, gen_offset(g, type, address, lane));
    LLVMSetVolatile(scalar, true);
    return scalar;
}

void gen_each_lane(generator *g, void (*body)(generator *g, ir lane, void *context), void *context) {
    ir rest = gen_new_variable(g, LLVMInt32Type());
    gen_store(g, gen_mask_bits(g, gen_active(g)), rest);
    ir_block top = gen_block(g);
    gen_enter(g, top);
    ir bits = gen_get(g, rest);
    body(g, gen_operate(g, BC_CTZ, KVM_U32, KVM_U32, bits, NULL, NULL), context);
    bits = gen_op(g, LLVMAnd, bits, gen_op_int(g, LLVMSub, bits, 1));
    gen_store(g, bits, rest);
    gen_unless(g, gen_compare(g, LLVMIntEQ, bits, gen_u32(0)), top, GEN_EVEN);
}

void gen_call_helper(generator *g, const bc_inst *inst, ir lanes) {
    ir arguments[] = {g->batch, gen_u32((uint32_t)(inst - g->code.insts.at)), g->group, lanes};
    LLVMTypeRef types[HANDLE_COUNT(arguments)];
    for (unsigned k = 0; k < HANDLE_COUNT(arguments); k++) types[k] = LLVMTypeOf(arguments[k]);
    LLVMBuildCall2(g->b, LLVMFunctionType(LLVMVoidType(), types, HANDLE_COUNT(types), false), g->helper,
                   arguments, HANDLE_COUNT(arguments), "");
}

void gen_help(generator *g, const bc_inst *inst, gen_value lanes) {
    for (unsigned k = 0; k < inst->src_count; k++) {
        if (g->values[inst->src[k]].rank) continue;
        gen_value operand = gen_read_lanes(g, inst->src[k]);
        if (operand.type == KVM_BOOL)
            gen_store(g, gen_mask_bits(g, operand), slot_address(g, k));
        else
            gen_spill(g, k, operand);
    }
    gen_call_helper(g, inst, gen_mask_bits(g, lanes));
    if (inst->dst_count)
        gen_assign(g, inst, 0,
                   gen_reload(g, slot_address(g, inst->src_count), bc_scalar_of(&g->code, inst->dst[0])));
}

static ir fails(generator *g, bc_op op, kvm_scalar type, ir a, ir b) {
    if (op == BC_ASSERT) return LLVMBuildNot(g->b, a, "");
    if (op == BC_CHECK_INDEX) return gen_held(g, gen_compare(g, LLVMIntUGE, a, b));
    bool must_be_positive = op == BC_CHECK_STEP && bc_is_signed(type);
    return gen_held(g, gen_compare(g, must_be_positive ? LLVMIntSLE : LLVMIntEQ, a, gen_int(a, 0)));
}

/* Whether evenly rising indices are all below a length, by the last of each run. */
static ir ends_fit(generator *g, gen_value index, ir length) {
    bool is_one_run = index.shape.form == GEN_GROUP;
    uint64_t span = (uint64_t)index.shape.slope * ((is_one_run ? g->width : VECTOR_LANES) - 1);
    ir highest = index.at[0];
    for (unsigned p = 1; !is_one_run && p < g->vector_count; p++)
        highest = gen_operate(g, BC_MAX, KVM_U32, KVM_U32, highest, index.at[p], NULL);
    ir room = gen_op_int(g, LLVMSub, gen_cast(g, LLVMZExt, length, LLVMInt64Type()), span);
    return gen_compare(g, LLVMIntSLT, gen_cast(g, LLVMZExt, highest, LLVMInt64Type()), room);
}

void gen_check(generator *g, const bc_inst *inst) {
    gen_value a = gen_read(g, inst->src[0]), b = inst->op == BC_CHECK_INDEX ? gen_read(g, inst->src[1]) : a;
    ir_block passed = gen_block(g);
    gen_value failing = gen_active(g);
    if (gen_is_uniform(a.shape) && gen_is_uniform(b.shape)) {
        gen_unless(g, fails(g, inst->op, a.type, a.at[0], b.at[0]), passed, GEN_MOSTLY);
    } else {
        if (inst->op == BC_CHECK_INDEX && a.shape.form != GEN_LANES && gen_is_uniform(b.shape))
            gen_unless(g, LLVMBuildNot(g->b, ends_fit(g, a, b.at[0]), ""), passed, GEN_MOSTLY);
        a = gen_widen(g, a, GEN_LANES);
        b = gen_widen(g, b, GEN_LANES);
        EACH_GROUP_VECTOR(p, g)
        failing.at[p] = gen_op(g, LLVMAnd, failing.at[p], fails(g, inst->op, a.type, a.at[p], b.at[p]));
        gen_unless(g, gen_any(g, failing), passed, GEN_MOSTLY);
    }
    gen_help(g, inst, failing);
    gen_jump(g, g->finished, passed);
}
