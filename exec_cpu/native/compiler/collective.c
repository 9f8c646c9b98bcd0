/* Warp and block instructions. A kernel that has any takes a whole warp as its group. */
#include "bytecode/eval.h"
#include "exec_cpu/native/compiler/generator.h"

/* What an inactive lane counts as: it changes no result, so the tree need not skip it. */
static ir identity(bc_op op, kvm_scalar type) {
    return gen_constant(type, bc_identity(op, type));
}

static gen_value only_in(generator *g, gen_value mask, bc_op op, gen_value value) {
    value = gen_widen(g, value, GEN_LANES);
    EACH_GROUP_VECTOR(p, g)
    value.at[p] =
        gen_choose(g, gen_truth(g, mask.at[p]), value.at[p], gen_splat(g, identity(op, value.type)));
    return value;
}

/* For each lane of an upper half, the last of the lower half; for the others, the identity. */
static gen_value lower_totals(generator *g, bc_op op, gen_value value, unsigned half) {
    gen_value lower = value;
    EACH_GROUP_VECTOR(p, g) {
        unsigned lanes[MOST_VECTOR_LANES], from = p;
        for (unsigned k = 0; k < g->vector_lanes; k++) {
            unsigned lane = p * g->vector_lanes + k, source = lane / half * half - 1;
            lanes[k] = lane & half ? source % g->vector_lanes : g->vector_lanes + k;
            if (lane & half) from = source / g->vector_lanes;
        }
        lower.at[p] =
            gen_shuffle(g, value.at[from], gen_splat(g, identity(op, value.type)), lanes, g->vector_lanes);
    }
    return lower;
}

/* If there are `steps`, it keeps there what each step added. */
static gen_value climb(generator *g, bc_op op, gen_value value, const ir *steps) {
    for (unsigned half = 1; half < g->width; half *= 2) {
        gen_value lower = lower_totals(g, op, value, half);
        if (steps) gen_spill_to(g, *steps++, lower);
        EACH_GROUP_VECTOR(p, g)
        value.at[p] = gen_operate(g, op, value.type, value.type, lower.at[p], value.at[p], NULL);
    }
    return value;
}

static ir last_lane(generator *g, gen_value value) {
    return gen_lane(g, value.at[g->vector_count - 1], g->vector_lanes - 1);
}

gen_value gen_scan(generator *g, bc_op op, gen_value value) {
    return climb(g, op, only_in(g, gen_active(g), op, value), NULL);
}

/* Of `count` vectors, a power of two, which it overwrites. Only a float sum depends on the order, which is
 * neighbours first. */
static ir reduce(generator *g, bc_op op, kvm_scalar type, ir *vectors, unsigned count) {
    bool is_ordered = op == BC_ADD && bc_is_float(type);
    for (; count > 1; count /= 2)
        for (size_t p = 0; p < count / 2; p++) {
            ir pair = gen_concatenate(g, &vectors[2 * p], 2);
            ir left = is_ordered ? gen_slice(g, pair, 0, 2, g->vector_lanes) : vectors[2 * p];
            ir right = is_ordered ? gen_slice(g, pair, 1, 2, g->vector_lanes) : vectors[2 * p + 1];
            vectors[p] = gen_operate(g, op, type, type, left, right, NULL);
        }
    ir x = vectors[0];
    for (unsigned half = 1; half < g->vector_lanes; half *= 2) {
        unsigned lanes[MOST_VECTOR_LANES];
        for (unsigned k = 0; k < g->vector_lanes; k++) lanes[k] = k ^ half;
        x = gen_operate(g, op, type, type, x, gen_shuffle(g, x, x, lanes, g->vector_lanes), NULL);
    }
    return gen_lane(g, x, 0);
}

ir gen_total(generator *g, bc_op op, gen_value value) {
    if (op != BC_ADD || !bc_is_int(value.type) || !gen_is_uniform(value.shape))
        return reduce(g, op, value.type, only_in(g, gen_active(g), op, value).at, g->vector_count);
    ir count = gen_operate(g, BC_POPCNT, KVM_U64, KVM_U64, gen_mask_bits(g, gen_active(g)), NULL, NULL);
    return gen_op(g, LLVMMul, value.at[0], gen_operate(g, BC_TO, KVM_U64, value.type, count, NULL, NULL));
}

static bc_op operation_of(bc_op op) {
    if (op == BC_WARP_MIN || op == BC_BLOCK_MIN || op == BC_BLOCK_ALL) return BC_MIN;
    return op == BC_WARP_MAX || op == BC_BLOCK_MAX || op == BC_BLOCK_ANY ? BC_MAX : BC_ADD;
}

/* ---- Warps ---- */

static ir warp_bits(generator *g, gen_value mask) {
    return gen_cast(g, LLVMTrunc, gen_mask_bits(g, mask), LLVMInt32Type());
}

static gen_value convert_lanes(generator *g, gen_value value, kvm_scalar type) {
    EACH_GROUP_VECTOR(p, g) value.at[p] = gen_operate(g, BC_TO, value.type, type, value.at[p], NULL, NULL);
    value.type = type;
    return value;
}

/* A bool counts as 0 or 1. */
static kvm_scalar number_type(kvm_scalar type) {
    return type == KVM_BOOL ? KVM_U32 : type;
}

static ir pick_lanes(generator *g, gen_value value, ir spilled, ir sources) {
    LLVMTypeRef vector = LLVMTypeOf(value.at[0]), scalar = LLVMGetElementType(vector);
    if (!spilled) {
        EACH_GROUP_VECTOR(p, g) value.at[p] = gen_cast(g, LLVMBitCast, value.at[p], LLVMInt32Type());
        return gen_cast(g, LLVMBitCast, gen_permute(g, value.at, g->vector_count, sources), scalar);
    }
    ir picked = LLVMGetPoison(vector);
    for (unsigned k = 0; k < g->vector_lanes; k++) {
        ir lane = gen_load(g, scalar, gen_offset(g, scalar, spilled, gen_lane(g, sources, k)));
        picked = LLVMBuildInsertElement(g->b, picked, lane, gen_u32(k), "");
    }
    return picked;
}

static gen_value shuffle(generator *g, gen_value value, gen_value sources) {
    gen_value result = value;
    ir active = gen_splat(g, warp_bits(g, gen_active(g)));
    ir spilled = bc_is_64(value.type) ? gen_spill(g, 0, value) : NULL;
    EACH_GROUP_VECTOR(p, g) {
        ir source = gen_op_int(g, LLVMAnd, sources.at[p], BC_WARP_SIZE - 1);
        ir bit = gen_op_int(g, LLVMAnd, gen_op(g, LLVMLShr, active, source), 1);
        ir is_there = gen_op(g, LLVMAnd, gen_compare(g, LLVMIntEQ, source, sources.at[p]),
                             gen_compare(g, LLVMIntNE, bit, gen_int(bit, 0)));
        result.at[p] = gen_choose(g, is_there, pick_lanes(g, value, spilled, source), value.at[p]);
    }
    return result;
}

static gen_value warp_result(generator *g, const bc_inst *inst) {
    gen_value active = gen_active(g), x = inst->src_count ? gen_read_lanes(g, inst->src[0]) : active;
    switch (inst->op) {
    case BC_WARP_ALL:
        return gen_uniform(KVM_BOOL, gen_all(g, gen_mask_op(g, LLVMOr, x, gen_mask_not(g, active))));
    case BC_WARP_ANY: return gen_uniform(KVM_BOOL, gen_any(g, gen_mask_op(g, LLVMAnd, x, active)));
    case BC_WARP_ACTIVE:
    case BC_WARP_BALLOT: return gen_uniform(KVM_U32, warp_bits(g, gen_mask_op(g, LLVMAnd, x, active)));
    case BC_WARP_SHFL:
        return convert_lanes(
            g, shuffle(g, convert_lanes(g, x, number_type(x.type)), gen_read_lanes(g, inst->src[1])), x.type);
    case BC_WARP_SCAN: return gen_scan(g, BC_ADD, x);
    case BC_WARP_ADD:
    case BC_WARP_MIN:
    case BC_WARP_MAX: return gen_uniform(x.type, gen_total(g, operation_of(inst->op), x));
    default: bc_throw(g->arena, KVM_ERROR_UNSUPPORTED);
    }
}

void gen_warp(generator *g, const bc_inst *inst) {
    if (inst->op == BC_WARP_MATCH)
        gen_help(g, inst);
    else if (inst->op != BC_WARP_SYNC)
        gen_assign(g, inst, 0, warp_result(g, inst));
}

/* ---- Blocks: the warps' totals are combined as the lanes of one more warp. ---- */

enum { SCAN_STEPS = CPU_SLOT_WARPS - CPU_SLOT_STEPS };

static kvm_scalar combined_type(const generator *g, const bc_inst *inst) {
    return number_type(bc_scalar_of(&g->code, inst->src[0]));
}

static ir slot(generator *g, unsigned number) {
    return gen_in_frame(g, g->request->collective + number * CPU_SLOT_BYTES);
}

static ir own_entry(generator *g, LLVMTypeRef type, unsigned number) {
    return gen_offset(g, type, slot(g, number), gen_op_int(g, LLVMUDiv, gen_get(g, g->group), BC_WARP_SIZE));
}

static ir own_lanes(generator *g) {
    return own_entry(g, LLVMArrayType2(LLVMInt8Type(), CPU_SLOT_BYTES), CPU_SLOT_WARPS);
}

/* A reduction leaves all of its work for the barrier, where the warps' trees overlap. */
void gen_block_arrive(generator *g, const bc_inst *inst) {
    gen_value x = convert_lanes(g, gen_read_lanes(g, inst->src[0]), combined_type(g, inst));
    if (inst->op != BC_BLOCK_SCAN) {
        gen_spill_to(g, own_lanes(g), only_in(g, gen_active(g), operation_of(inst->op), x));
        return;
    }
    x = gen_scan(g, BC_ADD, x);
    gen_spill_to(g, own_lanes(g), x);
    gen_store(g, last_lane(g, x), own_entry(g, gen_scalar_type(x.type), CPU_SLOT_TOTALS));
}

static ir reduce_block(generator *g, bc_op op, kvm_scalar type) {
    ir vectors[BC_MAX_BLOCK_THREADS / FEWEST_VECTOR_LANES] = {NULL};
    unsigned count = 0;
    for (unsigned warp = 0; warp < g->request->lanes / BC_WARP_SIZE; warp++) {
        gen_value lanes = gen_reload(g, slot(g, CPU_SLOT_WARPS + warp), type);
        EACH_GROUP_VECTOR(p, g) vectors[count++] = lanes.at[p];
    }
    while (count & (count - 1)) vectors[count++] = gen_splat(g, identity(op, type));
    return reduce(g, op, type, vectors, count);
}

void gen_block_combine(generator *g, const bc_inst *inst) {
    bc_op op = operation_of(inst->op);
    kvm_scalar type = combined_type(g, inst);
    if (inst->op != BC_BLOCK_SCAN) {
        ir result = inst->op == BC_BLOCK_FIRST ? gen_load(g, gen_scalar_type(type), slot(g, CPU_SLOT_WARPS))
                                               : reduce_block(g, op, type);
        gen_store(g, result, slot(g, CPU_SLOT_RESULT));
        return;
    }
    gen_value warps = gen_bits_mask(
        g, gen_constant(KVM_U64, UINT32_MAX >> (BC_WARP_SIZE - g->request->lanes / BC_WARP_SIZE)));
    ir steps[SCAN_STEPS];
    for (unsigned k = 0; k < SCAN_STEPS; k++) steps[k] = slot(g, CPU_SLOT_STEPS + k);
    climb(g, op, only_in(g, warps, op, gen_reload(g, slot(g, CPU_SLOT_TOTALS), type)), steps);
}

void gen_block_leave(generator *g, const bc_inst *inst) {
    kvm_scalar type = combined_type(g, inst), result = bc_scalar_of(&g->code, inst->dst[0]);
    LLVMTypeRef scalar = gen_scalar_type(type);
    if (inst->op != BC_BLOCK_SCAN) {
        ir total = gen_load(g, scalar, slot(g, CPU_SLOT_RESULT));
        gen_assign(g, inst, 0, gen_uniform(result, gen_operate(g, BC_TO, type, result, total, NULL, NULL)));
        return;
    }
    gen_value scan = gen_reload(g, own_lanes(g), type);
    for (unsigned k = 0; BC_WARP_SIZE << k < (int)g->request->lanes; k++) {
        ir lower = gen_splat(g, gen_load(g, scalar, own_entry(g, scalar, CPU_SLOT_STEPS + k)));
        EACH_GROUP_VECTOR(p, g) scan.at[p] = gen_operate(g, BC_ADD, type, type, lower, scan.at[p], NULL);
    }
    gen_assign(g, inst, 0, scan);
}
