/* What loads and stores share. Only active lanes' indices have been checked, so no other lane may touch
 * memory.
 *
 * Other threads may write an array parameter. So loads from one are frozen, which keeps a checked index the
 * one that is used, and LLVM is told nothing about bounds or aliasing. */
#include "exec_cpu/native/compiler/generator.h"

#include <string.h>

static bool is_local(const generator *g, const bc_inst *inst) {
    return g->values[inst->src[0]].kind == BC_LOCAL_ARRAY;
}

/* As in the interpreter, a local array keeps each warp's lanes side by side. */
static void index_own_lanes(generator *g, gen_access *a, uint64_t count) {
    uint32_t step = a->stride * BC_WARP_SIZE;
    ir warp = gen_op_int(g, LLVMMul, gen_op_int(g, LLVMUDiv, g->group, BC_WARP_SIZE), count * step);
    a->data = gen_offset(g, a->scalar, a->data,
                         gen_op(g, LLVMAdd, warp, gen_op_int(g, LLVMURem, g->group, BC_WARP_SIZE)));
    a->stride = 1;
    bool is_uniform = gen_is_uniform(a->index.shape);
    if (!is_uniform) a->index = gen_widen(g, a->index, GEN_LANES);
    for (unsigned p = 0; p < (is_uniform ? 1 : g->vector_count); p++) {
        ir index = gen_operate(g, BC_TO, a->index.type, KVM_U32, a->index.at[p], NULL, NULL);
        index = gen_op_int(g, LLVMMul, index, step);
        a->index.at[p] = is_uniform ? index : gen_op(g, LLVMAdd, index, gen_ramp(p * VECTOR_LANES, 1));
    }
    a->index.type = KVM_U32;
    a->index.shape.slope = is_uniform;
}

gen_access gen_begin_access(generator *g, const bc_inst *inst) {
    const cpu_request_value *array = &g->values[inst->src[0]];
    gen_access a = {.inst = inst,
                    .stored = array->scalar,
                    .scalar = gen_type(array->scalar, GEN_GROUP),
                    .index = gen_read(g, inst->src[1]),
                    .stride = array->components,
                    .kind = array->kind};
    unsigned component = bc_access_component(inst) * (is_local(g, inst) ? BC_WARP_SIZE : 1);
    a.data = gen_offset(g, a.scalar, g->registers[inst->src[0]].input, gen_u32(component));
    if (is_local(g, inst)) index_own_lanes(g, &a, array->bits);
    return a;
}

/* A 32-bit index counts as signed: it is below 2^31, and an inactive lane before it may be below zero. */
ir gen_address(generator *g, const gen_access *a, ir index) {
    return gen_offset(g, LLVMArrayType2(a->scalar, a->stride), a->data, index);
}

unsigned gen_count_components(const generator *g, const bc_inst *inst) {
    const bc_inst *next = inst + 1;
    for (; !is_local(g, inst) && next < g->code.insts.at + g->code.insts.count; next++)
        if (next->op != inst->op || next->src[0] != inst->src[0] || next->src[1] != inst->src[1] ||
            next->aux <= next[-1].aux || next - inst == KVM_MAX_COMPONENTS ||
            (inst->dst_count && next[-1].dst[0] == inst->src[1]))
            break;
    return (unsigned)(next - inst);
}

bool gen_is_consecutive(const gen_access *a) {
    return a->index.shape.form != GEN_LANES && a->index.shape.slope == 1;
}

bool gen_may_be_consecutive(const gen_access *a) {
    return a->index.shape.form == GEN_LANES && a->kind != BC_LOCAL_ARRAY;
}

ir gen_vector_address(generator *g, const gen_access *a, unsigned p) {
    if (a->index.shape.form != GEN_GROUP) return gen_address(g, a, a->index.at[p]);
    return gen_offset(g, a->scalar, gen_address(g, a, a->index.at[0]),
                      gen_u32(p * VECTOR_LANES * a->index.shape.slope * a->stride));
}

/* An active lane's index is sound, and puts those of its run within CPU_ARRAY_MARGIN of the array. */
ir gen_own_address(generator *g, const gen_access *a, unsigned p) {
    if (a->index.shape.form == GEN_GROUP || g->is_full) return gen_vector_address(g, a, p);
    return gen_address(g, a, gen_choose(g, gen_any_in_vector(g, p), a->index.at[p], gen_u32(0)));
}

gen_access gen_test_consecutive(generator *g, const gen_access *a, ir_block otherwise) {
    if (gen_is_consecutive(a)) return *a;
    gen_access run = *a;
    gen_value index = gen_widen(g, a->index, GEN_LANES), strays = gen_active(g);
    run.index = (gen_value){.shape = {GEN_GROUP, 1}, .type = index.type, .at = {gen_lane(g, index.at[0], 0)}};
    EACH_GROUP_VECTOR(p, g) {
        ir ramp = gen_operate(g, BC_TO, KVM_U32, index.type, gen_ramp(p * VECTOR_LANES, 1), NULL, NULL);
        ir differs =
            gen_compare(g, LLVMIntNE, index.at[p], gen_op(g, LLVMAdd, gen_splat(g, run.index.at[0]), ramp));
        strays.at[p] = gen_op(g, LLVMAnd, strays.at[p], gen_held(g, differs));
    }
    gen_unless(g, LLVMBuildNot(g->b, gen_any(g, strays), ""), otherwise, GEN_EVEN);
    return run;
}

ir gen_call_masked(generator *g, const char *name, LLVMTypeRef vector, ir *arguments) {
    LLVMTypeRef types[] = {vector, LLVMTypeOf(g->frame)};
    ir function = LLVMGetIntrinsicDeclaration(g->module, LLVMLookupIntrinsicID(name, strlen(name)), types, 2);
    return LLVMBuildCall2(g->b, LLVMGlobalGetValueType(function), function, arguments, 4, "");
}

/* Where a block's trips follow each other in memory, this covers its next turn in order. */
static ir look_ahead_in_order(generator *g, ir index) {
    uint32_t row = g->request->block[0];
    ir forth = gen_op_int(g, LLVMMul, gen_op_int(g, LLVMURem, g->group, row), TRIPS_A_TURN - 1);
    ir back = gen_op_int(g, LLVMMul, gen_get(g, g->trips), row - g->width);
    ir distance = gen_op(g, LLVMSub, gen_op_int(g, LLVMAdd, forth, (uint64_t)TRIPS_A_TURN * row), back);
    return gen_op(g, LLVMAdd, index, LLVMBuildIntCast2(g->b, distance, LLVMTypeOf(index), true, ""));
}

/* The index some trips from now, if it goes on as it did. */
static ir extrapolate(generator *g, ir index) {
    LLVMTypeRef type = LLVMTypeOf(index);
    ir previous =
        g->is_in_turns ? gen_of_group(g, gen_new_for_each_group(g, type)) : gen_new_variable(g, type);
    ir step = gen_op(g, LLVMSub, index, LLVMBuildFreeze(g->b, gen_load(g, type, previous), ""));
    gen_store(g, index, previous);
    ir ahead = gen_op(g, LLVMAdd, index, gen_op_int(g, LLVMMul, step, TRIPS_A_TURN));
    if (!g->is_in_turns) return ahead;
    return gen_choose(g, gen_compare(g, LLVMIntEQ, step, gen_int(step, g->request->block[0])),
                      look_ahead_in_order(g, index), ahead);
}

/* Threads that stride through an array together make one group jump far on each trip, further than the
 * processor's own prefetching follows. */
void gen_prefetch(generator *g, const gen_access *a) {
    enum { LINE_BYTES = 64, FOR_READING = 0, INTO_ALL_CACHES = 3, DATA = 1 };
    if (!g->is_in_loop || a->kind != BC_REGISTER || a->index.shape.form != GEN_GROUP) return;
    ir address = gen_address(g, a, extrapolate(g, a->index.at[0]));
    unsigned bytes = g->width * a->index.shape.slope * a->stride * bc_scalar_size(a->stored);
    for (unsigned at = 0; at < bytes; at += LINE_BYTES) {
        ir arguments[] = {gen_offset(g, LLVMInt8Type(), address, gen_u32(at)), gen_u32(FOR_READING),
                          gen_u32(INTO_ALL_CACHES), gen_u32(DATA)};
        gen_intrinsic(g, "llvm.prefetch", arguments, HANDLE_COUNT(arguments));
    }
}
