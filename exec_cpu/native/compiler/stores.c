/* Stores: whole vectors where the lanes' elements lie together, and lane by lane where they do not. */
#include "exec_cpu/native/compiler/generator.h"

/* The components of one element that neighbouring instructions store. */
typedef struct element {
    gen_access access;
    gen_value values[KVM_MAX_COMPONENTS];
    ir indices, spilled[KVM_MAX_COMPONENTS];
} element;

static void store_component(generator *g, const gen_access *a, unsigned k, ir value, ir address) {
    gen_store_to(g, a, value, gen_offset(g, a->scalar, address, gen_u32(gen_component_offset(a, k))));
}

static void store_lane(generator *g, ir lane, void *context) {
    const element *e = context;
    const gen_access *a = &e->access;
    ir address = gen_address(g, a, gen_spilled_lane(g, e->indices, gen_scalar_type(a->index.type), lane));
    for (unsigned k = 0; k < a->count; k++)
        store_component(g, a, k, gen_spilled_lane(g, e->spilled[k], a->scalar, lane), address);
}

static void spill_values(generator *g, element *e) {
    for (unsigned k = 0; k < e->access.count; k++) e->spilled[k] = gen_spill(g, 1 + k, e->values[k]);
}

static void scatter(generator *g, element *e) {
    e->indices = gen_spill(g, 0, e->access.index);
    spill_values(g, e);
    gen_each_lane(g, store_lane, e);
}

/* For a full group whose indices rise evenly, as down a tile's column. */
static void store_strided(generator *g, element *e) {
    const gen_access *a = &e->access;
    spill_values(g, e);
    for (unsigned lane = 0; lane < g->width; lane++) {
        ir address = gen_offset(g, a->scalar, gen_vector_address(g, a, lane / g->vector_lanes),
                                gen_u32(lane % g->vector_lanes * a->index.shape.slope * a->stride));
        for (unsigned k = 0; k < a->count; k++)
            store_component(g, a, k, gen_spilled_lane(g, e->spilled[k], a->scalar, gen_u32(lane)), address);
    }
}

static ir elements_of(generator *g, const element *e, unsigned p) {
    ir vectors[KVM_MAX_COMPONENTS] = {NULL};
    for (unsigned k = 0; k < e->access.count; k++) vectors[k] = e->values[k].at[p];
    return gen_interleave(g, vectors, e->access.count);
}

/* No other thread of the machine sees the array, so inactive lanes can write back what they find. */
static void store_blended(generator *g, const gen_access *a, gen_value value) {
    gen_value active = gen_active(g);
    EACH_GROUP_VECTOR(p, g) {
        ir address = gen_own_address(g, a, p), old = gen_load_from(g, a, LLVMTypeOf(value.at[p]), address);
        gen_store_to(g, a, gen_choose(g, gen_truth(g, active.at[p]), value.at[p], old), address);
    }
}

static void store_masked(generator *g, const gen_access *a, const element *e, unsigned p) {
    ir value = elements_of(g, e, p), active = gen_truth(g, gen_active(g).at[p]);
    ir mask = gen_interleave(g, (ir[]){active, active, active, active}, a->count);
    gen_call_masked(g, "llvm.masked.store", LLVMTypeOf(value),
                    (ir[]){value, gen_vector_address(g, a, p), gen_u32(1), mask});
}

/* At the end of a row, all vectors but one are full or empty. */
static void store_vector(generator *g, const gen_access *a, const element *e, unsigned p) {
    ir_block mixed = gen_block(g), done = gen_block(g);
    ir bits = gen_vector_bits(g, gen_active(g).at[p]);
    gen_unless(g, gen_compare_int(g, LLVMIntNE, bits, 0), done, GEN_EVEN);
    gen_unless(g, gen_compare_int(g, LLVMIntEQ, bits, (UINT64_C(1) << g->vector_lanes) - 1), mixed, GEN_EVEN);
    gen_store_to(g, a, e->values[0].at[p], gen_vector_address(g, a, p));
    gen_jump(g, done, mixed);
    store_masked(g, a, e, p);
    gen_enter(g, done);
}

/* Without mask registers a masked store is slow, so a full mask is worth testing for. Goes on at `done`,
 * unless it has to go to `scattered`. */
static void store_consecutive(generator *g, const gen_access *a, const element *e, ir_block scattered,
                              ir_block done) {
    bool has_masks = g->request->target.has_avx512 && a->stride != 3;
    gen_prefetch(g, a);
    if (!g->is_full && a->stride == 1 && (gen_is_own(a) || has_masks)) {
        if (gen_is_own(a))
            store_blended(g, a, e->values[0]);
        else
            EACH_GROUP_VECTOR(p, g) store_masked(g, a, e, p);
        gen_jump(g, done, scattered);
        return;
    }
    bool can_mask = !g->is_full && (has_masks || (!bc_is_storage_only(a->stored) && a->stride == 1));
    ir_block partial = can_mask ? gen_block(g) : scattered;
    if (!g->is_full) gen_unless(g, gen_all(g, gen_active(g)), partial, GEN_EVEN);
    EACH_GROUP_VECTOR(p, g) gen_store_to(g, a, elements_of(g, e, p), gen_vector_address(g, a, p));
    gen_jump(g, done, partial);
    if (!can_mask) return;
    EACH_GROUP_VECTOR(p, g)(has_masks ? store_masked : store_vector)(g, a, e, p);
    gen_jump(g, done, scattered);
}

unsigned gen_store_element(generator *g, const bc_inst *inst) {
    element e = {.access = gen_begin_access(g, inst)};
    const gen_access *a = &e.access;
    if (gen_is_uniform(a->index.shape) && gen_is_uniform(gen_shape_of(g, inst->src[2]))) {
        gen_store_to(g, a, gen_to_stored(g, a->stored, gen_read(g, inst->src[2]).at[0]),
                     gen_address(g, a, a->index.at[0]));
        return 1;
    }
    for (unsigned k = 0; k < a->count; k++) {
        e.values[k] = gen_read_lanes(g, inst[k].src[2]);
        EACH_GROUP_VECTOR(p, g) e.values[k].at[p] = gen_to_stored(g, a->stored, e.values[k].at[p]);
    }
    ir_block done = gen_block(g);
    if (a->count == a->stride && (gen_is_consecutive(a) || gen_may_be_consecutive(a))) {
        ir_block scattered = gen_block(g);
        gen_access run = gen_test_consecutive(g, a, scattered);
        store_consecutive(g, &run, &e, scattered, done);
        scatter(g, &e);
    } else if (a->index.shape.form != GEN_LANES && a->index.shape.slope && g->is_full) {
        store_strided(g, &e);
    } else {
        scatter(g, &e);
    }
    gen_enter(g, done);
    return a->count;
}
