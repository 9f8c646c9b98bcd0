/* Warp and block instructions. A result may share its operand's register, so each reads before it writes. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/handlers.h"

static kvm_scalar operand_type(const cpu_step *step, const cpu_batch *batch) {
    return cpu_type_of(batch, step->inst->src[0]);
}

static void read_warp(char *frame, cpu_operand operand, kvm_scalar type, uint32_t warp, uint64_t *values) {
    for (uint32_t lane = 0; lane < WARP; lane++)
        values[lane] = cpu_read_lane(frame, operand, type, warp, lane);
}

static void write_all(const cpu_step *step, cpu_batch *batch, kvm_scalar type, uint64_t bits) {
    EACH_BIT (warp, cpu_result_warps(step, batch)) cpu_write_warp(batch->frame, step->dst, type, warp, bits);
}

const cpu_step *cpu_vote(const cpu_step *step, cpu_batch *batch) {
    bc_op op = step->inst->op;
    EACH_BIT (warp, batch->active.live) {
        uint32_t active = batch->active.warps[warp];
        uint32_t ayes = op == BC_WARP_ACTIVE ? active : active & *cpu_bits(batch->frame, step->a, warp);
        if (op == BC_WARP_ALL || op == BC_WARP_ANY)
            cpu_write_warp(batch->frame, step->dst, KVM_BOOL, warp,
                           op == BC_WARP_ALL ? ayes == active : ayes != 0);
        else
            cpu_write_warp(batch->frame, step->dst, KVM_U32, warp, ayes);
    }
    return step + 1;
}

const cpu_step *cpu_block_vote(const cpu_step *step, cpu_batch *batch) {
    uint32_t ayes = 0, noes = 0;
    EACH_BIT (warp, batch->active.live) {
        ayes |= batch->active.warps[warp] & *cpu_bits(batch->frame, step->a, warp);
        noes |= batch->active.warps[warp] & ~*cpu_bits(batch->frame, step->a, warp);
    }
    write_all(step, batch, KVM_BOOL, step->inst->op == BC_BLOCK_ALL ? !noes : ayes != 0);
    return step + 1;
}

const cpu_step *cpu_block_first(const cpu_step *step, cpu_batch *batch) {
    kvm_scalar type = operand_type(step, batch);
    write_all(step, batch, type, cpu_read_lane(batch->frame, step->a, type, 0, 0));
    return step + 1;
}

const cpu_step *cpu_match(const cpu_step *step, cpu_batch *batch) {
    kvm_scalar type = operand_type(step, batch);
    EACH_BIT (warp, batch->active.live) {
        uint64_t values[WARP];
        uint32_t *results = cpu_lanes(batch->frame, step->dst, warp, 4);
        read_warp(batch->frame, step->a, type, warp, values);
        for (uint32_t rest = batch->active.warps[warp], same; rest; rest &= ~same) {
            same = 0;
            EACH_BIT (lane, rest) same |= (uint32_t)(values[lane] == values[__builtin_ctz(rest)]) << lane;
            EACH_BIT (lane, same) results[lane] = same;
        }
    }
    return step + 1;
}

const cpu_step *cpu_shuffle(const cpu_step *step, cpu_batch *batch) {
    kvm_scalar type = operand_type(step, batch);
    EACH_BIT (warp, batch->active.live) {
        uint64_t values[WARP];
        const uint32_t *sources = cpu_lanes(batch->frame, step->b, warp, 4);
        uint32_t active = batch->active.warps[warp];
        read_warp(batch->frame, step->a, type, warp, values);
        for (uint32_t lane = 0; lane < WARP; lane++) {
            uint32_t source = sources[lane] < WARP && (active >> sources[lane] & 1) ? sources[lane] : lane;
            cpu_write_lane(batch->frame, step->dst, type, warp, lane, values[source]);
        }
    }
    return step + 1;
}

static uint64_t add_floats(kvm_scalar type, uint64_t a, uint64_t b) {
    return type == KVM_F32 ? bc_f32_bits(bc_f32(a) + bc_f32(b)) : bc_f64_bits(bc_f64(a) + bc_f64(b));
}

/* The language's tree, over the active lanes alone. Those of one half are a range of the list. */
static void scan_floats(kvm_scalar type, uint64_t *values, const uint16_t *lanes, unsigned count) {
    for (unsigned half = 1; half <= lanes[count - 1]; half *= 2)
        for (unsigned k = 1; k < count; k++) {
            if ((lanes[k] ^ lanes[k - 1]) / half != 1) continue;
            uint64_t lower_total = values[k - 1];
            for (unsigned upper = lanes[k] / half; k < count && lanes[k] / half == upper; k++)
                values[k] = add_floats(type, lower_total, values[k]);
        }
}

/* Sums, minima, maxima and scans over the active lanes of some warps. */
static void combine(const cpu_step *step, cpu_batch *batch, uint32_t warps) {
    bc_op op = step->inst->op;
    kvm_scalar type = operand_type(step, batch);
    uint64_t values[BC_MAX_BLOCK_THREADS];
    uint16_t lanes[BC_MAX_BLOCK_THREADS];
    unsigned count = 0, first_warp = (unsigned)__builtin_ctz(warps);
    EACH_BIT (warp, warps)
        EACH_BIT (lane, batch->active.warps[warp]) {
            values[count] = cpu_read_lane(batch->frame, step->a, type, warp, lane);
            lanes[count++] = (uint16_t)((warp - first_warp) * WARP + lane);
        }
    if (!count) return;

    bool is_min = op == BC_WARP_MIN || op == BC_BLOCK_MIN, is_max = op == BC_WARP_MAX || op == BC_BLOCK_MAX;
    if (is_min || is_max)
        for (unsigned k = 1; k < count; k++)
            values[k] = bc_eval(is_min ? BC_MIN : BC_MAX, type, type, values[k - 1], values[k], 0);
    else if (bc_is_float(type))
        scan_floats(type, values, lanes, count);
    else
        for (unsigned k = 1; k < count; k++) values[k] += values[k - 1];

    if (op == BC_WARP_SCAN || op == BC_BLOCK_SCAN)
        for (unsigned k = 0; k < count; k++)
            cpu_write_lane(batch->frame, step->dst, type, first_warp + lanes[k] / WARP, lanes[k] % WARP,
                           values[k]);
    else
        EACH_BIT (warp, step->dst.varies ? warps : 1)
            cpu_write_warp(batch->frame, step->dst, type, warp, values[count - 1]);
}

const cpu_step *cpu_combine(const cpu_step *step, cpu_batch *batch) {
    if (bc_op_is(step->inst->op, BC_IS_BLOCK))
        combine(step, batch, batch->active.live);
    else
        EACH_BIT (warp, batch->active.live) combine(step, batch, 1u << warp);
    return step + 1;
}
