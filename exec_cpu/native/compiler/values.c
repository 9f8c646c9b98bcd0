/* Reading and assigning values. A register is a variable, which LLVM turns into SSA, unless it outlives a
 * barrier: then each group has its own in the frame. */
#include "exec_cpu/native/compiler/generator.h"

static bool is_split(const generator *g, bc_ref v) {
    return g->registers[v].is_state && gen_shape_of(g, v).form == GEN_LANES;
}

static bool is_narrow(const generator *g, bc_ref v) {
    return g->registers[v].extension && gen_shape_of(g, v).form == GEN_LANES;
}

static LLVMTypeRef held_type(const generator *g, bc_ref v) {
    if (is_split(g, v)) return LLVMVectorType(LLVMInt32Type(), 2 * g->vector_lanes);
    return gen_type(g, is_narrow(g, v) ? KVM_U16 : g->values[v].scalar, gen_shape_of(g, v).form);
}

gen_value gen_uniform(kvm_scalar type, ir scalar) {
    return (gen_value){.shape = {GEN_GROUP, 0}, .type = type, .at = {scalar}};
}

gen_value gen_widen(generator *g, gen_value value, gen_form form) {
    uint32_t slope = value.shape.slope;
    if (form == value.shape.form) return value;
    gen_value wide = {.shape = {form, form == GEN_LANES ? 0 : slope}, .type = value.type};
    EACH_GROUP_VECTOR(p, g) {
        bool is_shared = value.shape.form == GEN_GROUP;
        ir first = value.at[is_shared ? 0 : p];
        uint32_t offset = is_shared ? slope * p * g->vector_lanes : 0;
        if (form == GEN_VECTOR) {
            wide.at[p] = offset ? gen_op_int(g, LLVMAdd, first, offset) : first;
            continue;
        }
        bool is_wide_mask = value.type == KVM_BOOL && !g->request->target.has_mask_registers;
        ir lanes = gen_splat(g, is_wide_mask ? gen_cast(g, LLVMSExt, first, LLVMInt32Type()) : first);
        wide.at[p] = slope ? gen_op(g, LLVMAdd, lanes, gen_ramp(g, offset, slope)) : lanes;
    }
    return wide;
}

gen_value gen_reform(generator *g, gen_value value, gen_form form) {
    if (form >= value.shape.form) return gen_widen(g, value, form);
    for (unsigned p = 0; value.shape.form == GEN_LANES && p < gen_count_held(g, form); p++)
        value.at[p] = gen_lane(g, value.type == KVM_BOOL ? gen_truth(g, value.at[p]) : value.at[p], 0);
    value.shape.form = form;
    return value;
}

static ir declare_constant(generator *g, const uint32_t *words, uint64_t count) {
    ir bytes = LLVMConstString((const char *)words, (unsigned)(count * sizeof *words), true);
    ir table = LLVMAddGlobal(g->module, LLVMTypeOf(bytes), "");
    LLVMSetInitializer(table, bytes);
    LLVMSetGlobalConstant(table, true);
    LLVMSetLinkage(table, LLVMPrivateLinkage);
    LLVMSetAlignment(table, 64);
    return table;
}

/* ---- Built-ins ---- */

/* Whether a lane's offset, less the group's first if `from_first`, is the same in every group. */
static bool is_constant_offset(const generator *g, const uint32_t *offsets, unsigned lane, bool from_first) {
    uint32_t expected = offsets[lane] - (from_first ? offsets[0] : 0);
    for (uint32_t at = 0; at < g->request->batches_per_block * g->request->lanes; at += g->width)
        if (gen_holds_thread(g, at + lane) && offsets[at + lane] - (from_first ? offsets[at] : 0) != expected)
            return false;
    return true;
}

/* What a lane's offset gains from each group to the next within a row of groups, and from row to row. */
typedef struct group_steps {
    uint32_t row_lanes; /* 0 if the gains are not always the same */
    uint32_t along, down;
} group_steps;

static group_steps find_group_steps(const generator *g, const uint32_t *offsets, uint32_t row_lanes) {
    uint32_t count = g->request->batches_per_block * g->request->lanes;
    if (row_lanes % g->width) return (group_steps){0};
    group_steps steps = {row_lanes,
                         row_lanes > g->width && count > g->width ? offsets[g->width] - offsets[0] : 0,
                         row_lanes < count ? offsets[row_lanes] - offsets[0] : 0};
    for (uint32_t at = 0; at < count; at += g->width)
        if (gen_holds_thread(g, at) &&
            offsets[at] != offsets[0] + at % row_lanes / g->width * steps.along + at / row_lanes * steps.down)
            return (group_steps){0};
    return steps;
}

/* LLVM can follow arithmetic from one group to the next, and a table only once it has written the loop out.
 */
static ir first_offset(generator *g, uint32_t first, group_steps steps) {
    ir lane = gen_op(g, LLVMAdd, g->first_lane, gen_get(g, g->group)), gained = gen_u32(first);
    if (steps.row_lanes < g->request->batches_per_block * g->request->lanes) {
        if (steps.down)
            gained = gen_op_int(
                g, LLVMAdd,
                gen_op_int(g, LLVMMul, gen_op_int(g, LLVMUDiv, lane, steps.row_lanes), steps.down), first);
        lane = gen_op_int(g, LLVMURem, lane, steps.row_lanes);
    }
    if (steps.along != g->width)
        lane = gen_op_int(g, LLVMMul, gen_op_int(g, LLVMUDiv, lane, g->width), steps.along);
    return gen_op(g, LLVMAdd, lane, gained);
}

static ir load_offset(generator *g, bc_ref v, unsigned lane, LLVMTypeRef type) {
    ir at = gen_op_int(g, LLVMAdd, gen_op(g, LLVMAdd, g->first_lane, gen_get(g, g->group)), lane);
    ir offset = gen_load(g, type, gen_offset(g, LLVMInt32Type(), g->registers[v].input, at));
    gen_annotate(offset, "invariant.load", LLVMMDNode(NULL, 0));
    /* From this LLVM learns that sums cannot wrap, and moves their constants into addresses. */
    gen_annotate(offset, "range", LLVMMDNode((ir[]){gen_u32(0), gen_u32(2 * BC_MAX_BLOCK_THREADS)}, 2));
    return offset;
}

static ir first_of_batch(generator *g, const cpu_request_value *builtin) {
    if (builtin->bits != BC_GID && builtin->bits != BC_BID) return gen_u32(0);
    unsigned axis = builtin->component - 1u;
    ir gid = g->first_gid[axis];
    return builtin->bits == BC_GID ? gid : gen_op_int(g, LLVMUDiv, gid, g->request->block[axis]);
}

static gen_value read_builtin(generator *g, bc_ref v) {
    const uint32_t *offsets = g->words + g->values[v].words;
    gen_value value = {.shape = gen_shape_of(g, v), .type = KVM_U32};
    LLVMTypeRef type = gen_type(g, KVM_U32, value.shape.form);
    ir base = first_of_batch(g, &g->values[v]);
    group_steps steps = find_group_steps(g, offsets, g->request->batches_per_block * g->request->lanes);
    if (!steps.row_lanes) steps = find_group_steps(g, offsets, g->request->block[0]);
    for (unsigned p = 0; p < gen_count_held(g, value.shape.form); p++) {
        unsigned lane = p * g->vector_lanes;
        if (value.shape.form == GEN_LANES)
            value.at[p] = gen_op(g, LLVMAdd, gen_splat(g, base), load_offset(g, v, lane, type));
        else if (is_constant_offset(g, offsets, lane, false))
            value.at[p] = gen_op_int(g, LLVMAdd, base, offsets[lane]);
        else if (!p && steps.row_lanes)
            value.at[p] = gen_op(g, LLVMAdd, base, first_offset(g, offsets[0], steps));
        else if (p && is_constant_offset(g, offsets, lane, true))
            value.at[p] = gen_op_int(g, LLVMAdd, value.at[0], offsets[lane] - offsets[0]);
        else
            value.at[p] = gen_op(g, LLVMAdd, base, load_offset(g, v, lane, type));
    }
    return value;
}

/* ---- Registers ---- */

static ir declare_input(generator *g, bc_ref v) {
    const cpu_request_value *value = &g->values[v];
    /* LLVM can then fold a table's entry into the code, once it has written out the loop that reads it. */
    if (value->kind == BC_TABLE && value->words != BC_NONE)
        return declare_constant(g, g->words + value->words, value->bits * value->components);
    if (!value->place && value->kind == BC_BUILTIN && value->words != BC_NONE)
        return declare_constant(g, g->words + value->words,
                                (uint64_t)g->request->batches_per_block * g->request->lanes);
    if (gen_is_on_stack(g, v)) {
        LLVMTypeRef row = LLVMVectorType(gen_scalar_type(value->scalar), g->vector_lanes);
        return gen_new_variable(g, LLVMArrayType2(row, value->bits * value->components * g->vector_count));
    }
    if (!value->place) return NULL;
    ir place = gen_in_frame(g, value->place);
    if (value->kind == BC_SHARED_ARRAY || value->kind == BC_LOCAL_ARRAY) {
        g->registers[v].alias_tag = gen_new_alias_tag(g, value->place);
        return place;
    }
    if (value->rank) return gen_load(g, LLVMTypeOf(place), place);
    if (value->scalar != KVM_BOOL) return gen_load(g, gen_scalar_type(value->scalar), place);
    return gen_compare_int(g, LLVMIntNE, gen_load(g, LLVMInt32Type(), place), 0);
}

static gen_variable declare_register(generator *g, gen_copy *copy, bc_ref v) {
    gen_variable variable = {{NULL}};
    g->copy = copy;
    for (unsigned p = 0; p < gen_count_held(g, gen_shape_of(g, v).form); p++)
        variable.at[p] = gen_new_variable(g, held_type(g, v));
    return variable;
}

void gen_declare_values(generator *g) {
    g->global_tag = gen_new_alias_tag(g, 0);
    g->saved_tag = gen_new_alias_tag(g, 1);
    g->general.variables = BC_NEW(g->arena, gen_variable, g->code.values.count);
    g->assuming.variables = BC_NEW(g->arena, gen_variable, g->code.values.count);
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        if (g->assignments[v] == BC_NEVER_ASSIGNED) g->registers[v].input = declare_input(g, v);
        if (g->assignments[v] == BC_NEVER_ASSIGNED || g->registers[v].is_recomputed) continue;
        g->general.variables[v] = declare_register(g, &g->general, v);
        bool differs = g->fast && gen_shape_of_stride(g, g->fast->strides[v]).form != gen_shape_of(g, v).form;
        g->assuming.variables[v] = differs ? declare_register(g, g->fast, v) : g->general.variables[v];
    }
}

/* Not by llvm.memset.inline, part of which LLVM would turn into a call. */
void gen_clear_stack_arrays(generator *g) {
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        ir array = g->registers[v].input;
        if (gen_is_on_stack(g, v)) gen_store(g, LLVMConstNull(LLVMGetAllocatedType(array)), array);
    }
}

/* So that an inactive lane is never undefined, and nothing seems to live on from the group before. */
void gen_clear_registers(generator *g, const gen_phase *phase) {
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        for (unsigned k = 0; k < inst->dst_count && gen_phase_at(g, i + 1) == phase; k++) {
            const ir *fast = g->assuming.variables[inst->dst[k]].at,
                     *general = g->general.variables[inst->dst[k]].at;
            for (unsigned p = 0; p < MAX_VECTORS; p++) {
                if (general[p]) gen_store(g, LLVMConstNull(LLVMGetAllocatedType(general[p])), general[p]);
                if (fast[p] && fast[p] != general[p])
                    gen_store(g, LLVMConstNull(LLVMGetAllocatedType(fast[p])), fast[p]);
            }
        }
    }
}

static ir saved_address(generator *g, bc_ref v, unsigned p) {
    LLVMTypeRef lane = bc_is_64(g->values[v].scalar) ? LLVMInt64Type() : LLVMInt32Type();
    /* The constant comes last, or LLVM would keep a pointer for every register. */
    ir group = gen_offset(g, LLVMInt8Type(), gen_offset(g, lane, g->frame, gen_get(g, g->group)),
                          gen_u32(g->values[v].place));
    return gen_offset(g, held_type(g, v), group, gen_u32(p));
}

static ir load_held(generator *g, bc_ref v, unsigned p) {
    if (!g->values[v].place || g->registers[v].is_copied) return gen_get(g, g->copy->variables[v].at[p]);
    return gen_tagged(gen_load(g, held_type(g, v), saved_address(g, v, p)), g->saved_tag);
}

static void store_held(generator *g, bc_ref v, unsigned p, ir held) {
    if (!g->values[v].place || g->registers[v].is_copied)
        gen_store(g, held, g->copy->variables[v].at[p]);
    else
        gen_tagged(gen_store(g, held, saved_address(g, v, p)), g->saved_tag);
}

static ir regroup_words(generator *g, ir value, bool split) {
    unsigned lanes[2 * MOST_VECTOR_LANES];
    for (unsigned k = 0; k < 2 * g->vector_lanes; k++)
        lanes[k] = split ? k % g->vector_lanes * 2 + k / g->vector_lanes : k % 2 * g->vector_lanes + k / 2;
    ir words = LLVMBuildBitCast(g->b, value, LLVMVectorType(LLVMInt32Type(), 2 * g->vector_lanes), "");
    words = gen_shuffle(g, words, words, lanes, 2 * g->vector_lanes);
    return split ? words : LLVMBuildBitCast(g->b, words, gen_type(g, KVM_U64, GEN_LANES), "");
}

gen_value gen_split(generator *g, gen_value value, bool split) {
    if (value.is_split == split) return value;
    EACH_GROUP_VECTOR(p, g) value.at[p] = regroup_words(g, value.at[p], split);
    value.is_split = split;
    return value;
}

gen_value gen_read_held(generator *g, bc_ref v) {
    const cpu_request_value *value = &g->values[v];
    const gen_register *r = &g->registers[v];
    if (value->kind == BC_CONSTANT)
        return gen_uniform(value->scalar, gen_constant(value->scalar, value->bits));
    if (value->kind == BC_BUILTIN && !value->place) return read_builtin(g, v);
    if (r->input) return gen_uniform(value->scalar, r->input);
    if (r->is_recomputed)
        return gen_widen(g, gen_evaluate(g, &g->code.insts.at[g->assignments[v]]), gen_shape_of(g, v).form);
    gen_value read = {.shape = gen_shape_of(g, v), .type = value->scalar, .is_split = is_split(g, v)};
    for (unsigned p = 0; p < gen_count_held(g, read.shape.form); p++) {
        read.at[p] = load_held(g, v, p);
        if (is_narrow(g, v)) read.at[p] = gen_extend(g, v, read.at[p]);
    }
    return read;
}

ir gen_extend(generator *g, bc_ref v, ir narrow) {
    return gen_cast(g, g->registers[v].extension == GEN_BY_SIGN ? LLVMSExt : LLVMZExt, narrow,
                    LLVMInt32Type());
}

gen_value gen_read(generator *g, bc_ref value) {
    return gen_split(g, gen_read_held(g, value), false);
}

gen_value gen_read_lanes(generator *g, bc_ref value) {
    return gen_widen(g, gen_read(g, value), GEN_LANES);
}

static void assign(generator *g, bc_ref v, gen_value value, bool is_masked) {
    gen_form form = gen_shape_of(g, v).form;
    value = gen_split(g, gen_widen(g, value, form), is_split(g, v));
    for (unsigned p = 0; p < gen_count_held(g, form); p++) {
        ir held = is_narrow(g, v) ? gen_cast(g, LLVMTrunc, value.at[p], LLVMInt16Type()) : value.at[p];
        if (is_masked) {
            ir mask = gen_active(g).at[p];
            if (is_split(g, v)) mask = gen_concatenate(g, (ir[]){mask, mask}, 2);
            held = gen_choose(g, gen_truth(g, mask), held, load_held(g, v, p));
        }
        store_held(g, v, p, held);
    }
}

void gen_assign(generator *g, const bc_inst *inst, unsigned k, gen_value value) {
    assign(g, inst->dst[k], value,
           (g->copy->lanes.masked_results[gen_number_of(g, inst)] >> k & 1) && !g->is_full);
}

void gen_overwrite(generator *g, bc_ref v, gen_value value) {
    assign(g, v, value, false);
}

static void copy_saved(generator *g, bc_ref v, bool out, bool moves) {
    gen_register *r = &g->registers[v];
    if (!gen_is_saved(g, v) || r->is_copied == out) return;
    ir held[MAX_VECTORS];
    unsigned count = moves ? gen_count_held(g, gen_shape_of(g, v).form) : 0;
    for (unsigned p = 0; p < count; p++) held[p] = load_held(g, v, p);
    r->is_copied = out;
    for (unsigned p = 0; p < count; p++) store_held(g, v, p, held[p]);
}

void gen_copy_saved(generator *g, uint32_t loop, bool out) {
    const bc_inst *first = &g->code.insts.at[loop], *end = &g->code.insts.at[g->partners[loop]];
    for (const bc_inst *inst = first; inst < end; inst++)
        for (unsigned k = 0; k < inst->dst_count; k++) copy_saved(g, inst->dst[k], out, true);
    for (const bc_inst *inst = first; inst < end; inst++)
        for (unsigned k = 0; k < inst->src_count; k++) copy_saved(g, inst->src[k], out, out);
}
