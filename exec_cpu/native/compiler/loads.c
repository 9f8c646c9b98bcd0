/* Loads: whole vectors where the lanes' elements lie together, and lane by lane where they do not. */
#include "exec_cpu/native/compiler/generator.h"

/* The components of one element that neighbouring instructions load. */
typedef struct element {
    gen_access first;
    unsigned count;
    ir results[KVM_MAX_COMPONENTS][MAX_VECTORS];
} element;

static gen_access access_to(generator *g, const element *e, unsigned k) {
    gen_access a = e->first;
    a.inst += k;
    a.data = gen_offset(g, a.scalar, a.data,
                        gen_u32(bc_access_component(a.inst) - bc_access_component(e->first.inst)));
    return a;
}

static ir freeze(generator *g, const gen_access *a, ir loaded) {
    return a->kind == BC_REGISTER ? LLVMBuildFreeze(g->b, loaded, "") : loaded;
}

ir gen_permute(generator *g, const ir *vectors, unsigned count, ir indices) {
    ir picked = NULL;
    for (unsigned k = 0; k < count; k++) {
        ir lanes = gen_intrinsic(g, "llvm.x86.avx2.permd", (ir[]){vectors[k], indices}, 2);
        ir is_here = gen_compare(g, LLVMIntSGT, indices, gen_int(indices, k * VECTOR_LANES - 1));
        picked = k ? gen_choose(g, is_here, lanes, picked) : lanes;
    }
    return picked;
}

static void look_up(generator *g, const gen_access *a, ir *results) {
    const cpu_request_value *table = &g->values[a->inst->src[0]];
    const uint32_t *scalars = g->words + table->words + bc_access_component(a->inst);
    ir vectors[CPU_SMALL_TABLE / VECTOR_LANES];
    unsigned count = 0;
    for (uint64_t first = 0; first < table->bits; first += VECTOR_LANES) {
        ir lanes[VECTOR_LANES];
        for (unsigned k = 0; k < VECTOR_LANES; k++)
            lanes[k] = gen_u32(first + k < table->bits ? scalars[(first + k) * a->stride] : 0);
        vectors[count++] = LLVMConstVector(lanes, VECTOR_LANES);
    }
    gen_value index = gen_widen(g, a->index, GEN_LANES);
    EACH_GROUP_VECTOR(p, g)
    results[p] = gen_cast(g, LLVMBitCast, gen_permute(g, vectors, count, index.at[p]), a->scalar);
}

/* Some lane has passed its check, so the array has a first element for the inactive ones to read. */
static ir safe_indices(generator *g, ir indices, ir active) {
    return gen_choose(g, gen_truth(g, active), indices, gen_int(indices, 0));
}

static void gather(generator *g, const gen_access *a, ir *results) {
    gen_value index = gen_widen(g, a->index, GEN_LANES), active = gen_active(g);
    LLVMTypeRef vector = gen_type(a->stored, GEN_LANES);
    EACH_GROUP_VECTOR(p, g) {
        if (bc_scalar_size(a->stored) == 4 && !bc_is_64(index.type)) {
            ir arguments[] = {gen_ramp(0, 0), a->data, gen_op_int(g, LLVMMul, index.at[p], a->stride),
                              active.at[p], gen_constant(KVM_U8, 4)};
            results[p] = gen_intrinsic(g, "llvm.x86.avx2.gather.d.d.256", arguments, HANDLE_COUNT(arguments));
            results[p] = gen_cast(g, LLVMBitCast, results[p], a->scalar);
            continue;
        }
        ir safe = safe_indices(g, index.at[p], active.at[p]);
        results[p] = LLVMGetPoison(vector);
        for (unsigned lane = 0; lane < VECTOR_LANES; lane++) {
            ir scalar = gen_load(g, a->scalar, gen_address(g, a, gen_lane(g, safe, lane)));
            results[p] = LLVMBuildInsertElement(g->b, results[p], scalar, gen_u32(lane), "");
        }
    }
}

/* Two neighbouring 32-bit components take one load for each lane. This order of lanes suits one vshufps. */
static void gather_pair(generator *g, const gen_access *a, ir *firsts, ir *seconds) {
    static const unsigned lanes[2][VECTOR_LANES / 2] = {{0, 1, 4, 5}, {2, 3, 6, 7}};
    static const unsigned picks[2][VECTOR_LANES] = {{0, 2, 8, 10, 4, 6, 12, 14}, {1, 3, 9, 11, 5, 7, 13, 15}};
    gen_value index = gen_widen(g, a->index, GEN_LANES), active = gen_active(g);
    EACH_GROUP_VECTOR(p, g) {
        ir safe = safe_indices(g, index.at[p], active.at[p]), halves[2];
        for (unsigned h = 0; h < 2; h++) {
            ir pairs = LLVMGetPoison(LLVMVectorType(LLVMInt64Type(), VECTOR_LANES / 2));
            for (unsigned k = 0; k < VECTOR_LANES / 2; k++) {
                ir pair = gen_load(g, LLVMInt64Type(), gen_address(g, a, gen_lane(g, safe, lanes[h][k])));
                pairs = LLVMBuildInsertElement(g->b, pairs, pair, gen_u32(k), "");
            }
            halves[h] = LLVMBuildBitCast(g->b, pairs, gen_type(a->stored, GEN_LANES), "");
        }
        firsts[p] = gen_shuffle(g, halves[0], halves[1], picks[0], VECTOR_LANES);
        seconds[p] = gen_shuffle(g, halves[0], halves[1], picks[1], VECTOR_LANES);
    }
}

static void gather_element(generator *g, element *e) {
    for (unsigned k = 0; k < e->count;) {
        gen_access a = access_to(g, e, k);
        bool is_pair = k + 1 < e->count && bc_scalar_size(a.stored) == 4 &&
                       bc_access_component(a.inst + 1) == bc_access_component(a.inst) + 1;
        if (is_pair)
            gather_pair(g, &a, e->results[k], e->results[k + 1]);
        else
            gather(g, &a, e->results[k]);
        k += 1 + is_pair;
    }
}

static void load_repeated(generator *g, const gen_access *a, ir *results) {
    EACH_GROUP_VECTOR(p, g) {
        ir index = gen_choose(g, gen_any_in_vector(g, p), a->index.at[p], gen_u32(0));
        results[p] = gen_splat(g, freeze(g, a, gen_load(g, a->scalar, gen_address(g, a, index))));
    }
}

static void load_consecutive(generator *g, const gen_access *a, bool is_full, ir *results) {
    LLVMTypeRef vector = gen_type(a->stored, GEN_LANES);
    gen_value active = gen_active(g);
    EACH_GROUP_VECTOR(p, g) {
        if (a->kind == BC_SHARED_ARRAY || a->kind == BC_LOCAL_ARRAY)
            results[p] = gen_load(g, vector, gen_own_address(g, a, p));
        else if (is_full)
            results[p] = gen_load(g, vector, gen_vector_address(g, a, p));
        else
            results[p] = gen_call_masked(g, "llvm.masked.load", vector,
                                         (ir[]){gen_vector_address(g, a, p), gen_u32(1),
                                                gen_truth(g, active.at[p]), LLVMConstNull(vector)});
    }
}

/* The second vector starts one scalar early, so that it ends with the last lane's. */
static void load_alternate(generator *g, const gen_access *a, ir *results) {
    static const unsigned lanes[VECTOR_LANES] = {0, 2, 4, 6, 9, 11, 13, 15};
    LLVMTypeRef vector = gen_type(a->stored, GEN_LANES);
    EACH_GROUP_VECTOR(p, g) {
        ir low = gen_vector_address(g, a, p), high = gen_offset(g, a->scalar, low, gen_u32(VECTOR_LANES - 1));
        results[p] = gen_shuffle(g, gen_load(g, vector, low), gen_load(g, vector, high), lanes, VECTOR_LANES);
    }
}

static void load_interleaved(generator *g, const gen_access *a, element *e) {
    EACH_GROUP_VECTOR(p, g) {
        ir start =
            gen_offset(g, a->scalar, gen_vector_address(g, a, p), gen_u32(-bc_access_component(a->inst)));
        ir whole = gen_load(g, LLVMVectorType(a->scalar, VECTOR_LANES * a->stride), start);
        for (unsigned k = 0; k < e->count; k++)
            e->results[k][p] =
                LLVMBuildShuffleVector(g->b, whole, LLVMGetPoison(LLVMTypeOf(whole)),
                                       gen_ramp(bc_access_component(a->inst + k), a->stride), "");
    }
}

static bool is_alternate(const gen_access *a) {
    return a->index.shape.form != GEN_LANES && a->index.shape.slope == 2 && a->stride == 1;
}

/* There are no masked loads of narrow scalars, and none that shuffle. */
static bool needs_every_lane(const gen_access *a) {
    bool is_own = a->kind == BC_SHARED_ARRAY || a->kind == BC_LOCAL_ARRAY;
    return a->stride > 1 || is_alternate(a) || (bc_is_storage_only(a->stored) && !is_own);
}

static void load_vectors(generator *g, const gen_access *a, element *e) {
    gen_prefetch(g, a);
    if (a->stride > 1)
        load_interleaved(g, a, e);
    else if (is_alternate(a))
        load_alternate(g, a, e->results[0]);
    else
        load_consecutive(g, a, g->is_full || needs_every_lane(a), e->results[0]);
}

static void load_each(generator *g, element *e,
                      void (*load)(generator *g, const gen_access *a, ir *results)) {
    for (unsigned k = 0; k < e->count; k++) {
        gen_access a = access_to(g, e, k);
        load(g, &a, e->results[k]);
    }
}

/* Tries for whole vectors at run time. */
static void load_or_gather(generator *g, element *e) {
    const gen_access *a = &e->first;
    ir_block scattered = gen_block(g), done = gen_block(g), from[2];
    element gathered = *e;
    if (needs_every_lane(a) && !g->is_full) gen_unless(g, gen_all(g, gen_active(g)), scattered, GEN_EVEN);
    gen_access run = is_alternate(a) ? *a : gen_test_consecutive(g, a, scattered);
    load_vectors(g, &run, e);
    from[0] = LLVMGetInsertBlock(g->b);
    gen_jump(g, done, scattered);
    gather_element(g, &gathered);
    from[1] = LLVMGetInsertBlock(g->b);
    gen_enter(g, done);
    for (unsigned k = 0; k < e->count; k++) EACH_GROUP_VECTOR(p, g) {
            ir ways[] = {e->results[k][p], gathered.results[k][p]};
            e->results[k][p] = LLVMBuildPhi(g->b, LLVMTypeOf(ways[0]), "");
            LLVMAddIncoming(e->results[k][p], ways, from, 2);
        }
}

static void load_once(generator *g, const gen_access *a, ir *results) {
    results[0] = gen_load(g, a->scalar, gen_address(g, a, a->index.at[0]));
}

static void load_lanes(generator *g, element *e) {
    const gen_access *a = &e->first;
    const cpu_request_value *array = &g->values[a->inst->src[0]];
    bool is_even = gen_is_consecutive(a) || is_alternate(a);
    if (array->words != BC_NONE && array->bits && !bc_is_64(a->index.type))
        load_each(g, e, look_up);
    else if (a->index.shape.form == GEN_VECTOR && !a->index.shape.slope)
        load_each(g, e, load_repeated);
    else if (is_even && (g->is_full || !needs_every_lane(a)))
        load_vectors(g, a, e);
    else if (is_even || gen_may_be_consecutive(a))
        load_or_gather(g, e);
    else
        gather_element(g, e);
}

unsigned gen_load_element(generator *g, const bc_inst *inst) {
    element e = {.first = gen_begin_access(g, inst), .count = gen_count_components(g, inst)};
    gen_value result = {.shape = gen_result_shape(g, inst), .type = bc_widened(e.first.stored)};
    bool is_uniform = result.shape.form == GEN_GROUP;
    if (is_uniform)
        load_each(g, &e, load_once);
    else
        load_lanes(g, &e);
    for (unsigned k = 0; k < e.count; k++) {
        for (unsigned p = 0; p < (is_uniform ? 1 : g->vector_count); p++)
            result.at[p] = gen_from_stored(g, e.first.stored, freeze(g, &e.first, e.results[k][p]));
        gen_assign(g, inst + k, 0, result);
    }
    return e.count;
}
