/* Reading and assigning values. A register is a variable, which LLVM turns into SSA, unless it outlives a
 * barrier: then each group has its own in the frame. */
#include "exec_cpu/native/compiler/generator.h"

static unsigned count_held(const generator *g, gen_form form) {
    return form == GEN_GROUP ? 1 : g->vector_count;
}

static LLVMTypeRef held_type(const generator *g, bc_ref v) {
    if (g->registers[v].is_split) return LLVMVectorType(LLVMInt32Type(), 2 * VECTOR_LANES);
    return gen_type(g->values[v].scalar, g->registers[v].shape.form);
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
        uint32_t offset = is_shared ? slope * p * VECTOR_LANES : 0;
        if (form == GEN_VECTOR) {
            wide.at[p] = offset ? gen_op_int(g, LLVMAdd, first, offset) : first;
            continue;
        }
        ir lanes =
            gen_splat(g, value.type == KVM_BOOL ? gen_cast(g, LLVMSExt, first, LLVMInt32Type()) : first);
        wide.at[p] = slope ? gen_op(g, LLVMAdd, lanes, gen_ramp(offset, slope)) : lanes;
    }
    return wide;
}

/* ---- Built-ins ---- */

static ir declare_offsets(generator *g, bc_ref v) {
    uint32_t count = g->request->batches_per_block * g->request->lanes;
    ir bytes = LLVMConstString((const char *)(g->words + g->values[v].words), count * 4, true);
    ir table = LLVMAddGlobal(g->module, LLVMTypeOf(bytes), "");
    LLVMSetInitializer(table, bytes);
    LLVMSetGlobalConstant(table, true);
    LLVMSetLinkage(table, LLVMPrivateLinkage);
    LLVMSetAlignment(table, 32);
    return table;
}

static bool holds_thread(const generator *g, uint32_t lane) {
    return g->words[g->request->threads + lane / BC_WARP_SIZE] >> lane % BC_WARP_SIZE & 1;
}

/* Whether a lane's offset, less the group's first if `from_first`, is the same in every group. */
static bool is_constant_offset(const generator *g, const uint32_t *offsets, unsigned lane, bool from_first) {
    uint32_t expected = offsets[lane] - (from_first ? offsets[0] : 0);
    for (uint32_t at = 0; at < g->request->batches_per_block * g->request->lanes; at += g->width)
        if (holds_thread(g, at + lane) && offsets[at + lane] - (from_first ? offsets[at] : 0) != expected)
            return false;
    return true;
}

static ir load_offset(generator *g, bc_ref v, unsigned lane, LLVMTypeRef type) {
    ir at = gen_op_int(g, LLVMAdd, gen_op(g, LLVMAdd, g->first_lane, g->group), lane);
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
    gen_value value = {.shape = g->registers[v].shape, .type = KVM_U32};
    LLVMTypeRef type = gen_type(KVM_U32, value.shape.form);
    ir base = first_of_batch(g, &g->values[v]);
    for (unsigned p = 0; p < count_held(g, value.shape.form); p++) {
        unsigned lane = p * VECTOR_LANES;
        if (value.shape.form == GEN_LANES)
            value.at[p] = gen_op(g, LLVMAdd, gen_splat(g, base), load_offset(g, v, lane, type));
        else if (is_constant_offset(g, offsets, lane, false))
            value.at[p] = gen_op_int(g, LLVMAdd, base, offsets[lane]);
        else if (p && is_constant_offset(g, offsets, lane, true))
            value.at[p] = gen_op_int(g, LLVMAdd, value.at[0], offsets[lane] - offsets[0]);
        else
            value.at[p] = gen_op(g, LLVMAdd, base, load_offset(g, v, lane, type));
    }
    return value;
}

/* ---- Registers ---- */

static ir load_input(generator *g, const cpu_request_value *value) {
    ir place = gen_in_frame(g, value->place);
    if (value->rank) return gen_load(g, LLVMTypeOf(place), place);
    if (value->scalar != KVM_BOOL) return gen_load(g, gen_type(value->scalar, GEN_GROUP), place);
    return gen_compare(g, LLVMIntNE, gen_load(g, LLVMInt32Type(), place), gen_u32(0));
}

void gen_declare_values(generator *g) {
    for (bc_ref v = 0; v < g->code.values.count; v++) {
        gen_register *r = &g->registers[v];
        if (r->is_recomputed) continue;
        if (g->assignments[v] != BC_NEVER_ASSIGNED)
            for (unsigned p = 0; p < count_held(g, r->shape.form); p++)
                r->variable.at[p] = gen_new_variable(g, held_type(g, v));
        else if (g->values[v].place)
            r->input = load_input(g, &g->values[v]);
        else if (g->values[v].kind == BC_BUILTIN && g->values[v].words != BC_NONE)
            r->input = declare_offsets(g, v);
    }
}

/* So that an inactive lane is never undefined, and nothing seems to live on from the group before. */
void gen_clear_registers(generator *g) {
    for (bc_ref v = 0; v < g->code.values.count; v++)
        for (unsigned p = 0; p < MAX_VECTORS && g->registers[v].variable.at[p]; p++)
            gen_store(g, LLVMConstNull(held_type(g, v)), g->registers[v].variable.at[p]);
}

static ir saved_address(generator *g, bc_ref v, unsigned p) {
    LLVMTypeRef lane = bc_is_64(g->values[v].scalar) ? LLVMInt64Type() : LLVMInt32Type();
    /* The constant comes last, or LLVM would keep a pointer for every register. */
    ir group =
        gen_offset(g, LLVMInt8Type(), gen_offset(g, lane, g->frame, g->group), gen_u32(g->values[v].place));
    return gen_offset(g, held_type(g, v), group, gen_u32(p));
}

static ir address_of(generator *g, bc_ref v, unsigned p) {
    return g->values[v].place && !g->registers[v].is_copied ? saved_address(g, v, p)
                                                            : g->registers[v].variable.at[p];
}

static ir regroup_words(generator *g, ir value, bool split) {
    unsigned lanes[2 * VECTOR_LANES];
    for (unsigned k = 0; k < 2 * VECTOR_LANES; k++)
        lanes[k] = split ? k % VECTOR_LANES * 2 + k / VECTOR_LANES : k % 2 * VECTOR_LANES + k / 2;
    ir words = LLVMBuildBitCast(g->b, value, LLVMVectorType(LLVMInt32Type(), 2 * VECTOR_LANES), "");
    words = gen_shuffle(g, words, words, lanes, 2 * VECTOR_LANES);
    return split ? words : LLVMBuildBitCast(g->b, words, gen_type(KVM_U64, GEN_LANES), "");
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
    if (r->is_recomputed) return gen_evaluate(g, &g->code.insts.at[g->assignments[v]]);
    gen_value read = {.shape = r->shape, .type = value->scalar, .is_split = r->is_split};
    for (unsigned p = 0; p < count_held(g, r->shape.form); p++)
        read.at[p] = gen_load(g, held_type(g, v), address_of(g, v, p));
    return read;
}

gen_value gen_read(generator *g, bc_ref value) {
    return gen_split(g, gen_read_held(g, value), false);
}

gen_value gen_read_lanes(generator *g, bc_ref value) {
    return gen_widen(g, gen_read(g, value), GEN_LANES);
}

static ir both_words(generator *g, ir mask) {
    mask = gen_concatenate(g, mask, mask);
    return gen_compare(g, LLVMIntSLT, mask, LLVMConstNull(LLVMTypeOf(mask)));
}

void gen_assign(generator *g, const bc_inst *inst, unsigned k, gen_value value) {
    bc_ref v = inst->dst[k];
    const gen_register *r = &g->registers[v];
    bool is_masked = (g->lanes.masked_results[inst - g->code.insts.at] >> k & 1) && !g->is_full;
    gen_value active = gen_active(g);
    value = gen_split(g, gen_widen(g, value, r->shape.form), r->is_split);
    for (unsigned p = 0; p < count_held(g, r->shape.form); p++) {
        ir address = address_of(g, v, p), held = value.at[p];
        if (is_masked)
            held = gen_choose(g, r->is_split ? both_words(g, active.at[p]) : gen_truth(g, active.at[p]), held,
                              gen_load(g, held_type(g, v), address));
        gen_store(g, held, address);
    }
}

static void copy_saved(generator *g, bc_ref v, bool out, bool moves) {
    gen_register *r = &g->registers[v];
    if (!g->values[v].place || !r->variable.at[0] || r->is_copied == out) return;
    r->is_copied = out;
    for (unsigned p = 0; moves && p < count_held(g, r->shape.form); p++) {
        ir saved = saved_address(g, v, p), variable = r->variable.at[p];
        gen_store(g, gen_load(g, held_type(g, v), out ? saved : variable), out ? variable : saved);
    }
}

void gen_copy_saved(generator *g, uint32_t loop, bool out) {
    const bc_inst *first = &g->code.insts.at[loop], *end = &g->code.insts.at[g->partners[loop]];
    for (const bc_inst *inst = first; inst < end; inst++)
        for (unsigned k = 0; k < inst->dst_count; k++) copy_saved(g, inst->dst[k], out, true);
    for (const bc_inst *inst = first; inst < end; inst++)
        for (unsigned k = 0; k < inst->src_count; k++) copy_saved(g, inst->src[k], out, out);
}
