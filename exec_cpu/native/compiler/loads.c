/* Loads: whole vectors where the lanes' elements lie together, and a gather where they do not. */
#include "exec_cpu/interp/program.h"
#include "exec_cpu/native/compiler/generator.h"

#include <stdlib.h>

static ir freeze(generator *g, const gen_access *a, ir loaded) {
    return a->kind == BC_REGISTER ? LLVMBuildFreeze(g->b, loaded, "") : loaded;
}

static ir load_scalar(generator *g, const gen_access *a, unsigned k, ir index) {
    ir address = gen_offset(g, a->scalar, gen_address(g, a, index), gen_u32(gen_component_offset(a, k)));
    return freeze(g, a, gen_load_from(g, a, a->scalar, address));
}

static void look_up(generator *g, const gen_access *a, gen_loaded *loaded) {
    const cpu_request_value *table = &g->values[a->inst->src[0]];
    gen_value index = gen_widen(g, a->index, GEN_LANES);
    for (unsigned k = 0; k < a->count; k++) {
        const uint32_t *scalars = g->words + table->words + bc_access_component(a->inst + k);
        ir vectors[CPU_SMALL_TABLE / FEWEST_VECTOR_LANES];
        unsigned count = 0;
        for (uint64_t first = 0; first < table->bits; first += g->vector_lanes) {
            ir lanes[MOST_VECTOR_LANES];
            for (unsigned lane = 0; lane < g->vector_lanes; lane++)
                lanes[lane] = gen_u32(first + lane < table->bits ? scalars[(first + lane) * a->stride] : 0);
            vectors[count++] = LLVMConstVector(lanes, g->vector_lanes);
        }
        EACH_GROUP_VECTOR(p, g)
        loaded->at[k][p] = gen_cast(g, LLVMBitCast, gen_permute(g, vectors, count, index.at[p]), a->scalar);
    }
}

static void load_repeated(generator *g, const gen_access *a, gen_loaded *loaded) {
    EACH_GROUP_VECTOR(p, g) {
        ir index =
            g->is_full ? a->index.at[p] : gen_choose(g, gen_any_in_vector(g, p), a->index.at[p], gen_u32(0));
        for (unsigned k = 0; k < a->count; k++) loaded->at[k][p] = gen_splat(g, load_scalar(g, a, k, index));
    }
}

/* The start of the element of which this is the accessed component's address. */
static ir element_at(generator *g, const gen_access *a, ir address) {
    return a->stride == 1 ? address
                          : gen_offset(g, a->scalar, address, gen_u32(-bc_access_component(a->inst)));
}

static ir load_elements(generator *g, const gen_access *a, ir start) {
    return freeze(g, a, gen_load_from(g, a, LLVMVectorType(a->scalar, g->vector_lanes * a->stride), start));
}

static void take_apart(generator *g, const gen_access *a, ir elements, unsigned p, gen_loaded *loaded) {
    for (unsigned k = 0; k < a->count; k++)
        loaded->at[k][p] =
            gen_deinterleave(g, elements, a->stride == 1 ? 0 : bc_access_component(a->inst + k), a->stride);
}

/* There are no masked loads that shuffle, and without mask registers none of narrow scalars. */
static bool can_mask(const generator *g, const gen_access *a) {
    return a->stride == 1 &&
           (gen_is_own(a) || !bc_is_storage_only(a->stored) || g->request->target.has_avx512);
}

static void load_consecutive(generator *g, const gen_access *a, bool is_full, gen_loaded *loaded) {
    LLVMTypeRef vector = gen_type(g, a->stored, GEN_LANES);
    gen_value active = gen_active(g);
    gen_prefetch(g, a);
    EACH_GROUP_VECTOR(p, g) {
        ir start = element_at(
            g, a, gen_is_own(a) && !is_full ? gen_own_address(g, a, p) : gen_vector_address(g, a, p));
        if (is_full || gen_is_own(a)) {
            take_apart(g, a, load_elements(g, a, start), p, loaded);
            continue;
        }
        ir arguments[] = {start, gen_u32(1), gen_truth(g, active.at[p]), LLVMConstNull(vector)};
        loaded->at[0][p] = freeze(g, a, gen_call_masked(g, "llvm.masked.load", vector, arguments));
    }
}

static bool has_short_stride(const gen_access *a) {
    return a->index.shape.form != GEN_LANES && a->stride == 1 && a->index.shape.slope &&
           llabs((int32_t)a->index.shape.slope) <= KVM_MAX_COMPONENTS;
}

/* For a full group. The last load starts early, so that it ends with the highest lane's scalar. */
static void load_strided(generator *g, const gen_access *a, gen_loaded *loaded) {
    int slope = (int32_t)a->index.shape.slope;
    unsigned count = (unsigned)abs(slope), lanes = g->vector_lanes, picks[MOST_VECTOR_LANES];
    for (unsigned lane = 0; lane < lanes; lane++) {
        unsigned at = (slope > 0 ? lane : lanes - 1 - lane) * count;
        picks[lane] = at < (count - 1) * lanes ? at : at + count - 1;
    }
    EACH_GROUP_VECTOR(p, g) {
        ir low = gen_offset(g, a->scalar, gen_vector_address(g, a, p),
                            gen_u32(slope > 0 ? 0 : -count * (lanes - 1)));
        ir parts[KVM_MAX_COMPONENTS];
        for (unsigned k = 0; k < count; k++)
            parts[k] = load_elements(
                g, a, gen_offset(g, a->scalar, low, gen_u32(k * lanes - (k == count - 1 ? k : 0))));
        ir all = gen_concatenate(g, parts, count);
        loaded->at[0][p] = gen_shuffle(g, all, all, picks, lanes);
    }
}

/* ---- At the edges ---- */

typedef struct patch {
    const gen_access *access;
    ir indices, addend;   /* the first are spilled */
    gen_loaded variables; /* of the results */
} patch;

static void patch_lane(generator *g, ir lane, void *context) {
    const patch *fix = context;
    ir index = gen_op(g, LLVMAdd, gen_spilled_lane(g, fix->indices, LLVMInt32Type(), lane), fix->addend);
    gen_value own = gen_bits_mask(g, gen_op(g, LLVMShl, gen_int(lane, 1), lane));
    for (unsigned k = 0; k < fix->access->count; k++) {
        ir scalar = gen_splat(g, load_scalar(g, fix->access, k, index));
        EACH_GROUP_VECTOR(p, g) {
            ir variable = fix->variables.at[k][p];
            gen_store(g, gen_choose(g, gen_truth(g, own.at[p]), scalar, gen_get(g, variable)), variable);
        }
    }
}

static ir count_elements(generator *g, const gen_access *a) {
    const cpu_request_value *array = &g->values[a->inst->src[0]];
    if (a->kind != BC_REGISTER) return gen_u32((uint32_t)array->bits);
    return gen_load(g, LLVMInt32Type(), gen_in_frame(g, array->place + (uint32_t)offsetof(cpu_array, count)));
}

/* Takes a uniform term, such as a row's start, out of an index. The loads of a stencil's column then have the
 * same strays, which LLVM finds once. The terms may be dead behind the sum, and a barrier or a crossing keeps
 * only what is live. */
static ir take_addend(generator *g, gen_access *a) {
    uint32_t at = g->assignments[a->inst->src[1]];
    if (at >= g->at || g->code.insts.at[at].op != BC_ADD || a->index.shape.form != GEN_LANES)
        return gen_u32(0);
    const bc_ref *terms = g->code.insts.at[at].src;
    for (uint32_t i = at + 1; i <= g->at; i++)
        if (g->crossings[i] || bc_op_is(g->code.insts.at[i].op, BC_IS_FLOW | BC_IS_BLOCK)) return gen_u32(0);
    for (unsigned k = 0; k < 2; k++) {
        if (!gen_is_uniform(gen_shape_of(g, terms[k])) || g->assignments[terms[0]] == BC_ASSIGNED_OFTEN ||
            g->assignments[terms[1]] == BC_ASSIGNED_OFTEN)
            continue;
        a->index = gen_read_lanes(g, terms[!k]);
        return gen_read(g, terms[k]).at[0];
    }
    return gen_u32(0);
}

/* The indices as they would be away from the edges, judged by a lane in the middle. */
static gen_value guess_run(generator *g, const gen_access *a) {
    if (gen_is_consecutive(a)) return a->index;
    gen_value run = {.shape = gen_shape_of_stride(g, g->assuming.strides[a->inst->src[1]]), .type = KVM_U32};
    unsigned middle = gen_run_of(g, run.shape.form) / 2;
    for (unsigned p = 0; p < gen_count_held(g, run.shape.form); p++) {
        ir index = gen_lane(g, a->index.at[p + middle / g->vector_lanes], middle % g->vector_lanes);
        run.at[p] = gen_op_int(g, LLVMSub, index, middle);
    }
    return run;
}

/* Loads the run, if the array has all of it, and then each lane that it does not serve. */
static void load_patched(generator *g, const gen_access *a, gen_loaded *loaded) {
    gen_access varying = *a, run = *a;
    patch fix = {.access = a, .addend = take_addend(g, &varying)};
    run.index = guess_run(g, &varying);
    ir strays = gen_mask_bits(g, gen_is_consecutive(&varying) ? gen_constant_mask(g, false)
                                                              : gen_find_strays(g, &varying, run.index));
    for (unsigned p = 0; p < gen_count_held(g, run.index.shape.form); p++)
        run.index.at[p] = gen_op(g, LLVMAdd, run.index.at[p], fix.addend);
    gen_prefetch(g, &run);
    LLVMTypeRef vector = gen_type(g, a->stored, GEN_LANES);
    for (unsigned k = 0; k < a->count; k++) EACH_GROUP_VECTOR(p, g) {
            fix.variables.at[k][p] = gen_new_variable(g, vector);
            gen_store(g, LLVMConstNull(vector), fix.variables.at[k][p]);
        }
    ir lanes = gen_new_variable(g, LLVMInt64Type());
    gen_store(g, gen_mask_bits(g, gen_active(g)), lanes);
    ir_block patching = gen_block(g), done = gen_block(g);
    gen_unless(g, gen_ends_fit(g, run.index, count_elements(g, a)), patching, GEN_RARELY);
    EACH_GROUP_VECTOR(p, g) {
        take_apart(g, a, load_elements(g, a, element_at(g, a, gen_vector_address(g, &run, p))), p, loaded);
        for (unsigned k = 0; k < a->count; k++) gen_store(g, loaded->at[k][p], fix.variables.at[k][p]);
    }
    gen_store(g, strays, lanes);
    gen_unless(g, gen_compare_int(g, LLVMIntNE, gen_get(g, lanes), 0), done, GEN_EVEN);
    gen_enter(g, patching);
    fix.indices = gen_spill(g, 0, varying.index);
    gen_each_lane_of(g, gen_get(g, lanes), patch_lane, &fix);
    gen_enter(g, done);
    for (unsigned k = 0; k < a->count; k++)
        EACH_GROUP_VECTOR(p, g) loaded->at[k][p] = gen_get(g, fix.variables.at[k][p]);
}

/* Whether the lanes are consecutive but for those at an edge. */
static bool is_nearly_consecutive(const generator *g, const gen_access *a) {
    return a->kind != BC_LOCAL_ARRAY &&
           gen_shape_of_stride(g, g->assuming.strides[a->inst->src[1]]).slope == 1;
}

/* ---- Anywhere ---- */

static void gather(generator *g, const gen_access *a, gen_loaded *loaded) {
    gen_gather(g, a, loaded);
    for (unsigned k = 0; k < a->count; k++)
        EACH_GROUP_VECTOR(p, g) loaded->at[k][p] = freeze(g, a, loaded->at[k][p]);
}

/* Tries for whole vectors at run time. */
static void load_or_gather(generator *g, const gen_access *a, gen_loaded *loaded) {
    ir_block scattered = gen_block(g), done = gen_block(g);
    gen_loaded whole;
    if (!g->is_full && !can_mask(g, a)) gen_unless(g, gen_all(g, gen_active(g)), scattered, GEN_EVEN);
    gen_access run = gen_test_consecutive(g, a, scattered);
    load_consecutive(g, &run, g->is_full || !can_mask(g, a), &whole);
    ir_block from = LLVMGetInsertBlock(g->b);
    gen_jump(g, done, scattered);
    gather(g, a, loaded);
    gen_join_loaded(g, a, done, from, &whole, loaded);
}

static void load_lanes(generator *g, const gen_access *a, gen_loaded *loaded) {
    const cpu_request_value *array = &g->values[a->inst->src[0]];
    if (array->words != BC_NONE && array->bits && !bc_is_64(a->index.type))
        look_up(g, a, loaded);
    else if (a->index.shape.form == GEN_VECTOR && !a->index.shape.slope)
        load_repeated(g, a, loaded);
    else if (gen_is_consecutive(a) && (g->is_full || can_mask(g, a)))
        load_consecutive(g, a, g->is_full, loaded);
    else if (has_short_stride(a) && g->is_full)
        load_strided(g, a, loaded);
    else if (is_nearly_consecutive(g, a))
        load_patched(g, a, loaded);
    else if (gen_may_be_consecutive(a))
        load_or_gather(g, a, loaded);
    else
        gather(g, a, loaded);
}

unsigned gen_load_element(generator *g, const bc_inst *inst) {
    gen_access a = gen_begin_access(g, inst);
    gen_value result = {.shape = gen_result_shape(g, inst), .type = bc_widened(a.stored)};
    gen_loaded loaded = {{{NULL}}};
    if (result.shape.form == GEN_GROUP)
        for (unsigned k = 0; k < a.count; k++) loaded.at[k][0] = load_scalar(g, &a, k, a.index.at[0]);
    else
        load_lanes(g, &a, &loaded);
    for (unsigned k = 0; k < a.count; k++) {
        for (unsigned p = 0; p < gen_count_held(g, result.shape.form); p++)
            result.at[p] = gen_from_stored(g, a.stored, loaded.at[k][p]);
        gen_assign(g, inst + k, 0, result);
    }
    return a.count;
}
