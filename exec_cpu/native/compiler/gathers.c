/* Loads of lanes whose elements lie apart, and permutations, which are gathers from registers. */
#include "exec_cpu/native/compiler/generator.h"

#include <llvm-c/TargetMachine.h>
#include <string.h>

/* The most lanes that one instruction permutes. */
static unsigned machine_lanes(const generator *g) {
    return g->request->target.has_avx512 && g->vector_lanes > FEWEST_VECTOR_LANES ? 2 * FEWEST_VECTOR_LANES
                                                                                  : FEWEST_VECTOR_LANES;
}

ir gen_permute(generator *g, const ir *vectors, unsigned count, ir indices) {
    unsigned lanes = machine_lanes(g), parts = g->vector_lanes / lanes;
    const char *name =
        lanes == FEWEST_VECTOR_LANES ? "llvm.x86.avx2.permd" : "llvm.x86.avx512.permvar.si.512";
    ir picked[MOST_VECTOR_LANES / FEWEST_VECTOR_LANES] = {NULL};
    for (unsigned part = 0; part < parts; part++) {
        ir wanted = gen_slice(g, indices, part * lanes, 1, lanes);
        for (unsigned k = 0; k < count * parts; k++) {
            ir source = gen_slice(g, vectors[k / parts], k % parts * lanes, 1, lanes);
            ir found = gen_intrinsic(g, name, (ir[]){source, wanted}, 2);
            picked[part] =
                k ? gen_choose(g, gen_compare_int(g, LLVMIntSGT, wanted, k * lanes - 1), found, picked[part])
                  : found;
        }
    }
    return gen_concatenate(g, picked, parts);
}

/* AMD's gather instructions are slower than a load for each lane. */
static bool has_fast_gathers(void) {
    return strncmp(LLVMGetHostCPUName(), "znver", strlen("znver")) != 0;
}

static void gather_by_instruction(generator *g, const gen_access *a, unsigned offset, ir *results) {
    gen_value index = gen_widen(g, a->index, GEN_LANES), active = gen_active(g);
    LLVMTypeRef vector = gen_type(g, a->stored, GEN_LANES);
    ir data = gen_offset(g, a->scalar, a->data, gen_u32(offset));
    EACH_GROUP_VECTOR(p, g) {
        ir addresses = gen_offset(g, a->scalar, data, gen_op_int(g, LLVMMul, index.at[p], a->stride));
        results[p] =
            gen_call_masked(g, "llvm.masked.gather", vector,
                            (ir[]){addresses, gen_u32(1), gen_truth(g, active.at[p]), LLVMConstNull(vector)});
    }
}

/* Some lane has passed its check, so the array has a first element for the inactive ones to read. */
static ir spill_safe_indices(generator *g, const gen_access *a) {
    gen_value index = gen_widen(g, a->index, GEN_LANES), active = gen_active(g);
    EACH_GROUP_VECTOR(p, g) {
        ir safe = gen_choose(g, gen_truth(g, active.at[p]), index.at[p], gen_int(index.at[p], 0));
        index.at[p] = gen_op_int(g, LLVMMul, safe, a->stride);
    }
    return gen_spill(g, 0, index);
}

static ir address_in_lane(generator *g, const gen_access *a, ir spilled, unsigned p, unsigned lane) {
    if (!spilled)
        return gen_offset(g, a->scalar, gen_vector_address(g, a, p),
                          gen_u32(lane * a->index.shape.slope * a->stride));
    ir index =
        gen_spilled_lane(g, spilled, gen_scalar_type(a->index.type), gen_u32(p * g->vector_lanes + lane));
    return gen_offset(g, a->scalar, a->data, LLVMBuildZExtOrBitCast(g->b, index, LLVMInt64Type(), ""));
}

/* Gives `count` scalars of each lane's element, one lane's after another's. */
static ir load_pieces(generator *g, const gen_access *a, ir spilled, unsigned p, unsigned offset,
                      unsigned count) {
    unsigned bytes = count * bc_scalar_size(a->stored);
    bool is_vector = bytes > sizeof(uint64_t);
    /* Floats go straight from memory into a lane. */
    LLVMTypeRef piece = is_vector                ? LLVMVectorType(a->scalar, count)
                        : bytes >= sizeof(float) ? gen_scalar_type(bytes == sizeof(float) ? KVM_F32 : KVM_F64)
                                                 : LLVMIntType(8 * bytes);
    ir pieces[MOST_VECTOR_LANES],
        all = is_vector ? NULL : LLVMGetPoison(LLVMVectorType(piece, g->vector_lanes));
    for (unsigned lane = 0; lane < g->vector_lanes; lane++) {
        ir address = gen_offset(g, a->scalar, address_in_lane(g, a, spilled, p, lane), gen_u32(offset));
        pieces[lane] = gen_load_from(g, a, piece, address);
        if (all) all = LLVMBuildInsertElement(g->b, all, pieces[lane], gen_u32(lane), "");
    }
    if (is_vector) return gen_concatenate(g, pieces, g->vector_lanes);
    return LLVMBuildBitCast(g->b, all, LLVMVectorType(a->scalar, count * g->vector_lanes), "");
}

/* How many neighbouring components, from the `k`th instruction's on, one load can bring. */
static unsigned count_together(const gen_access *a, unsigned k) {
    enum { MOST_BYTES = 16 };
    unsigned count = KVM_MAX_COMPONENTS;
    while (count > 1 && (k + count > a->count || count * bc_scalar_size(a->stored) > MOST_BYTES ||
                         gen_component_offset(a, k + count - 1) != gen_component_offset(a, k) + count - 1))
        count /= 2;
    return count;
}

static void gather_all(generator *g, const gen_access *a, gen_loaded *loaded) {
    bool is_even = a->index.shape.form != GEN_LANES && g->is_full;
    gen_prefetch_gather(g, a);
    if (a->count == 1 && !is_even && !bc_is_storage_only(a->stored) && has_fast_gathers()) {
        gather_by_instruction(g, a, 0, loaded->at[0]);
        return;
    }
    ir spilled = is_even ? NULL : spill_safe_indices(g, a);
    EACH_GROUP_VECTOR(p, g) {
        for (unsigned k = 0, count; k < a->count; k += count) {
            count = count_together(a, k);
            ir all = load_pieces(g, a, spilled, p, gen_component_offset(a, k), count);
            for (unsigned c = 0; c < count; c++) loaded->at[k + c][p] = gen_deinterleave(g, all, c, count);
        }
    }
}

typedef struct few_lanes {
    const gen_access *access;
    ir indices; /* spilled */
} few_lanes;

static void load_into_slots(generator *g, ir lane, void *context) {
    const few_lanes *few = context;
    const gen_access *a = few->access;
    ir element = gen_address(g, a, gen_spilled_lane(g, few->indices, gen_scalar_type(a->index.type), lane));
    for (unsigned k = 0; k < a->count; k++) {
        ir scalar = gen_load_from(g, a, a->scalar,
                                  gen_offset(g, a->scalar, element, gen_u32(gen_component_offset(a, k))));
        gen_store(g, scalar, gen_offset(g, a->scalar, gen_slot(g, 1 + k), lane));
    }
}

/* In a loop over neighbours, few lanes find one that is near enough. Those load one by one, if the
 * group is wide enough to pay for a branch that is hard to predict. */
void gen_gather(generator *g, const gen_access *a, gen_loaded *loaded) {
    if (g->is_full || !g->is_in_loop || g->width < CPU_WIDEST_GROUP || a->index.shape.form != GEN_LANES) {
        gather_all(g, a, loaded);
        return;
    }
    ir lanes = gen_mask_bits(g, gen_active(g)), count = gen_intrinsic(g, "llvm.ctpop", &lanes, 1);
    ir_block many = gen_block(g), done = gen_block(g);
    gen_unless(g, gen_compare_int(g, LLVMIntULE, count, g->width / 3), many, GEN_EVEN);
    gen_each_lane_of(g, lanes, load_into_slots, &(few_lanes){a, gen_spill(g, 0, a->index)});
    gen_loaded few;
    for (unsigned k = 0; k < a->count; k++)
        memcpy(few.at[k], gen_reload(g, gen_slot(g, 1 + k), a->stored).at, sizeof few.at[k]);
    ir_block from = LLVMGetInsertBlock(g->b);
    gen_jump(g, done, many);
    gather_all(g, a, loaded);
    gen_join_loaded(g, a, done, from, &few, loaded);
}

void gen_join_loaded(generator *g, const gen_access *a, ir_block done, ir_block from, const gen_loaded *other,
                     gen_loaded *loaded) {
    ir_block blocks[] = {from, LLVMGetInsertBlock(g->b)};
    gen_enter(g, done);
    for (unsigned k = 0; k < a->count; k++) EACH_GROUP_VECTOR(p, g) {
            ir ways[] = {other->at[k][p], loaded->at[k][p]};
            loaded->at[k][p] = LLVMBuildPhi(g->b, LLVMTypeOf(ways[0]), "");
            LLVMAddIncoming(loaded->at[k][p], ways, blocks, 2);
        }
}
