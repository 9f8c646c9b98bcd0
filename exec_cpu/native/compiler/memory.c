/* What loads and stores share. Only active lanes' indices have been checked, so no other lane may store, or
 * load from outside its array.
 *
 * Other threads may write an array parameter. So loads from one are frozen, which keeps a checked index the
 * one that is used, and LLVM is told nothing about their bounds, or that two of them differ. */
#include "exec_cpu/native/compiler/generator.h"

/* A local array keeps each group's lanes side by side. */
static void index_own_lanes(generator *g, gen_access *a, uint64_t count) {
    uint32_t step = a->stride * g->width;
    if (!gen_is_on_stack(g, a->inst->src[0]))
        a->data = gen_offset(g, a->scalar, a->data,
                             gen_op_int(g, LLVMMul, gen_get(g, g->group), count * a->stride));
    a->stride = 1;
    bool is_uniform = gen_is_uniform(a->index.shape);
    if (!is_uniform) a->index = gen_widen(g, a->index, GEN_LANES);
    for (unsigned p = 0; p < (is_uniform ? 1 : g->vector_count); p++) {
        ir index = gen_operate(g, BC_TO, a->index.type, KVM_U32, a->index.at[p], NULL, NULL);
        index = gen_op_int(g, LLVMMul, index, step);
        a->index.at[p] = is_uniform ? index : gen_op(g, LLVMAdd, index, gen_ramp(g, p * g->vector_lanes, 1));
    }
    a->index.type = KVM_U32;
    a->index.shape.slope = is_uniform;
}

/* An instruction at which a group may cross, or that has something to test, starts an access of its own. */
static bool continues_element(const generator *g, const bc_inst *first, const bc_inst *next) {
    if (next == g->code.insts.at + g->code.insts.count || next->op != first->op ||
        next->src[0] != first->src[0] || next->src[1] != first->src[1] || next->aux <= next[-1].aux ||
        next->dst_count != first->dst_count)
        return false;
    return !g->crossings[gen_number_of(g, next)] && !(first->dst_count && next[-1].dst[0] == first->src[1]) &&
           !(next->src_count > 2 && g->registers[next->src[2]].is_recomputed);
}

gen_access gen_begin_access(generator *g, const bc_inst *inst) {
    const cpu_request_value *array = &g->values[inst->src[0]];
    const gen_register *r = &g->registers[inst->src[0]];
    gen_access a = {.inst = inst,
                    .count = 1,
                    .stored = array->scalar,
                    .scalar = gen_scalar_type(array->scalar),
                    .index = gen_read(g, inst->src[1]),
                    .stride = array->components,
                    .kind = array->kind,
                    .alias_tag = r->alias_tag ? r->alias_tag : g->global_tag};
    bool is_local = a.kind == BC_LOCAL_ARRAY;
    while (!is_local && a.count < KVM_MAX_COMPONENTS && continues_element(g, inst, inst + a.count)) a.count++;
    a.data =
        gen_offset(g, a.scalar, r->input, gen_u32(bc_access_component(inst) * (is_local ? g->width : 1)));
    if (is_local) index_own_lanes(g, &a, array->bits);
    return a;
}

unsigned gen_component_offset(const gen_access *a, unsigned k) {
    return bc_access_component(a->inst + k) - bc_access_component(a->inst);
}

/* A 32-bit index counts as signed: it is below 2^31, and an inactive lane before it may be below zero. */
ir gen_address(generator *g, const gen_access *a, ir index) {
    return gen_offset(g, LLVMArrayType2(a->scalar, a->stride), a->data, index);
}

ir gen_load_from(generator *g, const gen_access *a, LLVMTypeRef type, ir address) {
    return gen_tagged(gen_load(g, type, address), a->alias_tag);
}

void gen_store_to(generator *g, const gen_access *a, ir value, ir address) {
    gen_tagged(gen_store(g, value, address), a->alias_tag);
}

bool gen_is_own(const gen_access *a) {
    return a->kind == BC_SHARED_ARRAY || a->kind == BC_LOCAL_ARRAY;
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
                      gen_u32(p * g->vector_lanes * a->index.shape.slope * a->stride));
}

/* An active lane's index is sound, and puts those of its run within CPU_ARRAY_MARGIN of the array. */
ir gen_own_address(generator *g, const gen_access *a, unsigned p) {
    if (a->index.shape.form == GEN_GROUP || g->is_full) return gen_vector_address(g, a, p);
    return gen_address(g, a, gen_choose(g, gen_any_in_vector(g, p), a->index.at[p], gen_u32(0)));
}

gen_value gen_find_strays(generator *g, const gen_access *a, gen_value run) {
    gen_value strays = gen_active(g);
    EACH_GROUP_VECTOR(p, g) {
        bool is_one_run = run.shape.form == GEN_GROUP;
        ir ramp = gen_ramp(g, is_one_run ? p * g->vector_lanes : 0, 1);
        ir expected = gen_op(g, LLVMAdd, gen_splat(g, run.at[is_one_run ? 0 : p]),
                             gen_operate(g, BC_TO, KVM_U32, run.type, ramp, NULL, NULL));
        strays.at[p] = gen_op(g, LLVMAnd, strays.at[p],
                              gen_held(g, gen_compare(g, LLVMIntNE, a->index.at[p], expected)));
    }
    return strays;
}

gen_access gen_test_consecutive(generator *g, const gen_access *a, ir_block otherwise) {
    if (gen_is_consecutive(a)) return *a;
    gen_access run = *a;
    run.index = gen_reform(g, a->index, GEN_GROUP);
    run.index.shape.slope = 1;
    gen_unless(g, gen_not(g, gen_any(g, gen_find_strays(g, a, run.index))), otherwise, GEN_EVEN);
    return run;
}

ir gen_call_masked(generator *g, const char *name, LLVMTypeRef vector, ir *arguments) {
    bool loads = LLVMGetTypeKind(LLVMTypeOf(arguments[1])) == LLVMIntegerTypeKind;
    LLVMTypeRef types[] = {vector, LLVMTypeOf(arguments[!loads])};
    return gen_call_intrinsic(g, name, types, HANDLE_COUNT(types), arguments, 4);
}
