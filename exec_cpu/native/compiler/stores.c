/* Stores: whole vectors where the lanes' elements lie together, and lane by lane where they do not. */
#include "exec_cpu/native/compiler/generator.h"

/* The components of one element that neighbouring instructions store. */
typedef struct element {
    gen_access first;
    unsigned count;
    gen_value values[KVM_MAX_COMPONENTS];
    ir indices, spilled[KVM_MAX_COMPONENTS];
} element;

static void store_lane(generator *g, ir lane, void *context) {
    const element *e = context;
    const gen_access *a = &e->first;
    ir address = gen_address(g, a, gen_spilled_lane(g, e->indices, gen_type(a->index.type, GEN_GROUP), lane));
    for (unsigned k = 0; k < e->count; k++)
        gen_store(g, gen_spilled_lane(g, e->spilled[k], a->scalar, lane),
                  gen_offset(g, a->scalar, address,
                             gen_u32(bc_access_component(a->inst + k) - bc_access_component(a->inst))));
}

static void scatter(generator *g, element *e) {
    e->indices = gen_spill(g, 0, e->first.index);
    for (unsigned k = 0; k < e->count; k++) e->spilled[k] = gen_spill(g, 1 + k, e->values[k]);
    gen_each_lane(g, store_lane, e);
}

static ir interleave(generator *g, const element *e, unsigned p) {
    if (e->count <= 1) return e->values[0].at[p];
    ir halves[2];
    for (unsigned k = 0; k < KVM_MAX_COMPONENTS; k += 2)
        halves[k / 2] =
            gen_concatenate(g, e->values[k % e->count].at[p], e->values[(k + 1) % e->count].at[p]);
    unsigned lanes[KVM_MAX_COMPONENTS * VECTOR_LANES];
    for (unsigned k = 0; k < e->count * VECTOR_LANES; k++)
        lanes[k] = k % e->count * VECTOR_LANES + k / e->count;
    return gen_shuffle(g, halves[0], halves[1], lanes, e->count * VECTOR_LANES);
}

/* No other thread of the machine sees the array, so inactive lanes can write back what they find. */
static void store_blended(generator *g, const gen_access *a, gen_value value) {
    gen_value active = gen_active(g);
    EACH_GROUP_VECTOR(p, g) {
        ir address = gen_own_address(g, a, p), old = gen_load(g, LLVMTypeOf(value.at[p]), address);
        gen_store(g, gen_choose(g, gen_truth(g, active.at[p]), value.at[p], old), address);
    }
}

/* At the end of a row, all vectors but one are full or empty. */
static void store_vector(generator *g, ir value, ir address, ir active) {
    ir_block mixed = gen_block(g), done = gen_block(g);
    ir bits = gen_vector_bits(g, active);
    gen_unless(g, gen_compare(g, LLVMIntNE, bits, gen_u32(0)), done, GEN_EVEN);
    gen_unless(g, gen_compare(g, LLVMIntEQ, bits, gen_u32((1u << VECTOR_LANES) - 1)), mixed, GEN_EVEN);
    gen_store(g, value, address);
    gen_jump(g, done, mixed);
    gen_call_masked(g, "llvm.masked.store", LLVMTypeOf(value),
                    (ir[]){value, address, gen_u32(1), gen_truth(g, active)});
    gen_enter(g, done);
}

/* A masked store is slow on some processors, so a full mask is worth testing for. Goes on at `done`, unless
 * it has to go to `scattered`. */
static void store_consecutive(generator *g, const gen_access *a, const element *e, ir_block scattered,
                              ir_block done) {
    gen_value active = gen_active(g);
    if (!g->is_full && a->kind != BC_REGISTER && a->stride == 1) {
        store_blended(g, a, e->values[0]);
        gen_jump(g, done, scattered);
        return;
    }
    bool can_mask = !g->is_full && !bc_is_storage_only(a->stored) && a->stride == 1;
    ir_block partial = can_mask ? gen_block(g) : scattered;
    if (!g->is_full) gen_unless(g, gen_all(g, active), partial, GEN_EVEN);
    EACH_GROUP_VECTOR(p, g) gen_store(g, interleave(g, e, p), gen_vector_address(g, a, p));
    gen_jump(g, done, partial);
    if (!can_mask) return;
    EACH_GROUP_VECTOR(p, g) store_vector(g, e->values[0].at[p], gen_vector_address(g, a, p), active.at[p]);
    gen_jump(g, done, scattered);
}

unsigned gen_store_element(generator *g, const bc_inst *inst) {
    element e = {.first = gen_begin_access(g, inst), .count = gen_count_components(g, inst)};
    const gen_access *a = &e.first;
    if (gen_is_uniform(a->index.shape) && gen_is_uniform(g->registers[inst->src[2]].shape)) {
        gen_store(g, gen_to_stored(g, a->stored, gen_read(g, inst->src[2]).at[0]),
                  gen_address(g, a, a->index.at[0]));
        return 1;
    }
    for (unsigned k = 0; k < e.count; k++) {
        e.values[k] = gen_read_lanes(g, inst[k].src[2]);
        EACH_GROUP_VECTOR(p, g) e.values[k].at[p] = gen_to_stored(g, a->stored, e.values[k].at[p]);
    }
    ir_block done = gen_block(g);
    if (e.count == a->stride && (gen_is_consecutive(a) || gen_may_be_consecutive(a))) {
        ir_block scattered = gen_block(g);
        gen_access run = gen_test_consecutive(g, a, scattered);
        store_consecutive(g, &run, &e, scattered, done);
    }
    scatter(g, &e);
    gen_enter(g, done);
    return e.count;
}
