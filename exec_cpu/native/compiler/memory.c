/* Loads and stores. Only active lanes' indices have been checked, so no other lane may touch memory.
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
    for (unsigned p = 0; p < (is_uniform ? 1 : g->parts); p++) {
        ir index = gen_operate(g, BC_TO, a->index.type, KVM_U32, a->index.at[p], NULL, NULL);
        index = gen_op_int(g, LLVMMul, index, step);
        a->index.at[p] = is_uniform ? index : gen_op(g, LLVMAdd, index, gen_ramp(p * PART_LANES, 1));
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
                    .stride = array->components};
    unsigned component = bc_access_component(inst) * (is_local(g, inst) ? BC_WARP_SIZE : 1);
    a.data = gen_offset(g, a.scalar, g->registers[inst->src[0]].input, gen_u32(component));
    if (is_local(g, inst)) index_own_lanes(g, &a, array->bits);
    return a;
}

/* A 32-bit index counts as signed: it is below 2^31, and an inactive lane before it may be below zero. */
ir gen_address(generator *g, const gen_access *a, ir index) {
    return gen_offset(g, LLVMArrayType2(a->scalar, a->stride), a->data, index);
}

static bool is_consecutive(const gen_access *a) {
    return a->index.shape.form != GEN_LANES && a->index.shape.slope == 1 && a->stride == 1;
}

static ir part_address(generator *g, const gen_access *a, unsigned p) {
    if (a->index.shape.form != GEN_GROUP) return gen_address(g, a, a->index.at[p]);
    return gen_offset(g, a->scalar, gen_address(g, a, a->index.at[0]), gen_u32(p * PART_LANES));
}

/* Goes to `otherwise` unless the active lanes turn out to be consecutive, and gives the access if they are.
 */
static gen_access test_consecutive(generator *g, const gen_access *a, ir_block otherwise) {
    gen_access run = *a;
    gen_value index = gen_widen(g, a->index, GEN_LANES), strays = gen_active(g);
    run.index = (gen_value){.shape = {GEN_GROUP, 1}, .type = index.type, .at = {gen_lane(g, index.at[0], 0)}};
    EACH_PART(p, g) {
        ir ramp = gen_operate(g, BC_TO, KVM_U32, index.type, gen_ramp(p * PART_LANES, 1), NULL, NULL);
        ir differs =
            gen_compare(g, LLVMIntNE, index.at[p], gen_op(g, LLVMAdd, gen_splat(g, run.index.at[0]), ramp));
        strays.at[p] = gen_op(g, LLVMAnd, strays.at[p], gen_held(g, differs));
    }
    gen_unless(g, LLVMBuildNot(g->b, gen_any(g, strays), ""), otherwise, GEN_EVEN);
    return run;
}

static bool may_be_consecutive(const generator *g, const gen_access *a) {
    return a->index.shape.form == GEN_LANES && a->stride == 1 && !is_local(g, a->inst);
}

static ir call_masked(generator *g, const char *name, LLVMTypeRef vector, ir *arguments) {
    LLVMTypeRef types[] = {vector, LLVMTypeOf(g->frame)};
    ir function = LLVMGetIntrinsicDeclaration(g->module, LLVMLookupIntrinsicID(name, strlen(name)), types, 2);
    return LLVMBuildCall2(g->b, LLVMGlobalGetValueType(function), function, arguments, 4, "");
}

/* ---- Loads ---- */

static ir settle(generator *g, const gen_access *a, ir loaded) {
    return g->values[a->inst->src[0]].kind == BC_REGISTER ? LLVMBuildFreeze(g->b, loaded, "") : loaded;
}

ir gen_permute(generator *g, const ir *vectors, unsigned count, ir indices) {
    ir picked = NULL;
    for (unsigned k = 0; k < count; k++) {
        ir lanes = gen_intrinsic(g, "llvm.x86.avx2.permd", (ir[]){vectors[k], indices}, 2);
        ir is_here = gen_compare(g, LLVMIntSGT, indices, gen_int(indices, k * PART_LANES - 1));
        picked = k ? gen_choose(g, is_here, lanes, picked) : lanes;
    }
    return picked;
}

static void look_up(generator *g, const gen_access *a, ir *parts) {
    const cpu_request_value *table = &g->values[a->inst->src[0]];
    const uint32_t *scalars = g->words + table->words + bc_access_component(a->inst);
    ir vectors[CPU_SMALL_TABLE / PART_LANES];
    unsigned count = 0;
    for (uint64_t first = 0; first < table->bits; first += PART_LANES) {
        ir lanes[PART_LANES];
        for (unsigned k = 0; k < PART_LANES; k++)
            lanes[k] = gen_u32(first + k < table->bits ? scalars[(first + k) * a->stride] : 0);
        vectors[count++] = LLVMConstVector(lanes, PART_LANES);
    }
    gen_value index = gen_widen(g, a->index, GEN_LANES);
    EACH_PART(p, g)
    parts[p] = gen_cast(g, LLVMBitCast, gen_permute(g, vectors, count, index.at[p]), a->scalar);
}

/* Some lane has passed its check, so the array has a first element for the inactive ones to read. */
static void gather(generator *g, const gen_access *a, ir *parts) {
    gen_value index = gen_widen(g, a->index, GEN_LANES), active = gen_active(g);
    LLVMTypeRef vector = gen_type(a->stored, GEN_LANES);
    EACH_PART(p, g) {
        if (bc_scalar_size(a->stored) == 4 && !bc_is_64(index.type)) {
            ir arguments[] = {gen_ramp(0, 0), a->data, gen_op_int(g, LLVMMul, index.at[p], a->stride),
                              active.at[p], gen_constant(KVM_U8, 4)};
            parts[p] = gen_intrinsic(g, "llvm.x86.avx2.gather.d.d.256", arguments, HANDLE_COUNT(arguments));
            parts[p] = gen_cast(g, LLVMBitCast, parts[p], a->scalar);
            continue;
        }
        ir safe = gen_choose(g, gen_truth(g, active.at[p]), index.at[p], gen_int(index.at[p], 0));
        parts[p] = LLVMGetPoison(vector);
        for (unsigned lane = 0; lane < PART_LANES; lane++) {
            ir scalar = gen_load(g, a->scalar, gen_address(g, a, gen_lane(g, safe, lane)));
            parts[p] = LLVMBuildInsertElement(g->b, parts[p], scalar, gen_u32(lane), "");
        }
    }
}

static void load_repeated(generator *g, const gen_access *a, ir *parts) {
    ir bits = gen_mask_bits(g, gen_active(g));
    EACH_PART(p, g) {
        ir is_used =
            gen_compare(g, LLVMIntNE, gen_op_int(g, LLVMAnd, bits, 0xffu << p * PART_LANES), gen_u32(0));
        ir index = gen_choose(g, is_used, a->index.at[p], gen_u32(0));
        parts[p] = gen_splat(g, settle(g, a, gen_load(g, a->scalar, gen_address(g, a, index))));
    }
}

static void load_consecutive(generator *g, const gen_access *a, bool whole, ir *parts) {
    LLVMTypeRef vector = gen_type(a->stored, GEN_LANES);
    gen_value active = gen_active(g);
    EACH_PART(p, g) {
        ir address = part_address(g, a, p);
        parts[p] =
            whole
                ? gen_load(g, vector, address)
                : call_masked(g, "llvm.masked.load", vector,
                              (ir[]){address, gen_u32(1), gen_truth(g, active.at[p]), LLVMConstNull(vector)});
    }
}

/* Tries for one vector a part at run time. There are no masked loads of narrow scalars. */
static void load_or_gather(generator *g, const gen_access *a, ir *parts) {
    ir_block scattered = gen_block(g), done = gen_block(g), from[2];
    ir loaded[2][MAX_PARTS] = {{0}};
    bool is_narrow = bc_is_storage_only(a->stored);
    if (is_narrow) gen_unless(g, gen_all(g, gen_active(g)), scattered, GEN_EVEN);
    gen_access run = is_consecutive(a) ? *a : test_consecutive(g, a, scattered);
    load_consecutive(g, &run, is_narrow || g->is_full, loaded[0]);
    from[0] = LLVMGetInsertBlock(g->b);
    gen_jump(g, done, scattered);
    gather(g, a, loaded[1]);
    from[1] = LLVMGetInsertBlock(g->b);
    gen_enter(g, done);
    EACH_PART(p, g) {
        parts[p] = LLVMBuildPhi(g->b, LLVMTypeOf(loaded[0][p]), "");
        LLVMAddIncoming(parts[p], (ir[]){loaded[0][p], loaded[1][p]}, from, 2);
    }
}

/* Threads that stride through an array together make one group jump far on each trip, further than the
 * processor's own prefetching follows. */
static void prefetch(generator *g, const gen_access *a) {
    enum { TRIPS_AHEAD = 8, LINE_BYTES = 64, FOR_READING = 0, INTO_ALL_CACHES = 3, DATA = 1 };
    ir index = a->index.at[0], previous = gen_new_variable(g, LLVMTypeOf(index));
    LLVMBuildStore(g->prologue, gen_int(index, 0), previous);
    ir ahead = gen_op_int(g, LLVMMul, gen_op(g, LLVMSub, index, gen_get(g, previous)), TRIPS_AHEAD);
    gen_store(g, index, previous);
    ir address = gen_address(g, a, gen_op(g, LLVMAdd, index, ahead));
    for (unsigned at = 0; at < g->width * bc_scalar_size(a->stored); at += LINE_BYTES) {
        ir arguments[] = {gen_offset(g, LLVMInt8Type(), address, gen_u32(at)), gen_u32(FOR_READING),
                          gen_u32(INTO_ALL_CACHES), gen_u32(DATA)};
        gen_intrinsic(g, "llvm.prefetch", arguments, HANDLE_COUNT(arguments));
    }
}

static void load_lanes(generator *g, const gen_access *a, ir *parts) {
    const cpu_request_value *array = &g->values[a->inst->src[0]];
    bool whole = g->is_full || is_local(g, a->inst);
    if (g->is_in_loop && array->kind == BC_REGISTER && is_consecutive(a) && a->index.shape.form == GEN_GROUP)
        prefetch(g, a);
    if (array->words != BC_NONE && array->bits && !bc_is_64(a->index.type))
        look_up(g, a, parts);
    else if (a->index.shape.form == GEN_PART && !a->index.shape.slope)
        load_repeated(g, a, parts);
    else if (is_consecutive(a) && (whole || !bc_is_storage_only(a->stored)))
        load_consecutive(g, a, whole, parts);
    else if (is_consecutive(a) || may_be_consecutive(g, a))
        load_or_gather(g, a, parts);
    else
        gather(g, a, parts);
}

void gen_load_element(generator *g, const bc_inst *inst) {
    gen_access a = gen_begin_access(g, inst);
    gen_value result = {.shape = gen_result_shape(g, inst), .type = bc_widened(a.stored)};
    bool is_uniform = result.shape.form == GEN_GROUP;
    if (is_uniform)
        result.at[0] = gen_load(g, a.scalar, gen_address(g, &a, a.index.at[0]));
    else
        load_lanes(g, &a, result.at);
    for (unsigned p = 0; p < (is_uniform ? 1 : g->parts); p++)
        result.at[p] = gen_from_stored(g, a.stored, settle(g, &a, result.at[p]));
    gen_assign(g, inst, 0, result);
}

/* ---- Stores ---- */

typedef struct scatter {
    const gen_access *access;
    ir indices, values;
} scatter;

static void store_lane(generator *g, ir lane, void *context) {
    const scatter *s = context;
    LLVMTypeRef index_type = gen_type(s->access->index.type, GEN_GROUP), scalar = s->access->scalar;
    ir index = gen_load(g, index_type, gen_offset(g, index_type, s->indices, lane));
    gen_store(g, gen_load(g, scalar, gen_offset(g, scalar, s->values, lane)),
              gen_address(g, s->access, index));
}

static void store_own_lanes(generator *g, const gen_access *a, gen_value value) {
    gen_value active = gen_active(g);
    EACH_PART(p, g) {
        ir address = part_address(g, a, p), old = gen_load(g, LLVMTypeOf(value.at[p]), address);
        gen_store(g, gen_choose(g, gen_truth(g, active.at[p]), value.at[p], old), address);
    }
}

/* A masked store is slow on some processors, so a full mask is worth testing for. Goes on at `done`, unless
 * it has to go to `scattered`. */
static void store_consecutive(generator *g, const gen_access *a, gen_value value, ir_block scattered,
                              ir_block done) {
    gen_value active = gen_active(g);
    bool can_mask = !g->is_full && !bc_is_storage_only(a->stored);
    ir_block partial = can_mask ? gen_block(g) : scattered;
    if (!g->is_full) gen_unless(g, gen_all(g, active), partial, GEN_EVEN);
    EACH_PART(p, g) gen_store(g, value.at[p], part_address(g, a, p));
    gen_jump(g, done, partial);
    if (!can_mask) return;
    EACH_PART(p, g)
    call_masked(g, "llvm.masked.store", LLVMTypeOf(value.at[p]),
                (ir[]){value.at[p], part_address(g, a, p), gen_u32(1), gen_truth(g, active.at[p])});
    gen_jump(g, done, scattered);
}

void gen_store_element(generator *g, const bc_inst *inst) {
    gen_access a = gen_begin_access(g, inst);
    gen_value value = gen_read(g, inst->src[2]);
    if (gen_is_uniform(a.index.shape) && gen_is_uniform(value.shape)) {
        gen_store(g, gen_to_stored(g, a.stored, value.at[0]), gen_address(g, &a, a.index.at[0]));
        return;
    }
    value = gen_widen(g, value, GEN_LANES);
    EACH_PART(p, g) value.at[p] = gen_to_stored(g, a.stored, value.at[p]);
    if (is_consecutive(&a) && is_local(g, inst)) {
        store_own_lanes(g, &a, value);
        return;
    }
    ir_block done = gen_block(g);
    if (is_consecutive(&a) || may_be_consecutive(g, &a)) {
        ir_block scattered = gen_block(g);
        gen_access run = is_consecutive(&a) ? a : test_consecutive(g, &a, scattered);
        store_consecutive(g, &run, value, scattered, done);
    }
    gen_each_lane(g, store_lane, &(scatter){&a, gen_spill(g, 0, a.index), gen_spill(g, 1, value)});
    gen_enter(g, done);
}
