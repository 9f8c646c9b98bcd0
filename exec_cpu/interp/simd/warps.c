/* Quick forms of the commonest warp and block instructions; collective.c has them all. */
#include "exec_cpu/interp/simd/simd.h"

HANDLER(shuffle_32) {
    EACH_BIT (warp, batch->active.live) {
        const u32 *sources = cpu_lanes(batch->frame, step->b, warp, 4);
        u32 values[WARP], chosen[WARP], *out = cpu_lanes(batch->frame, step->dst, warp, 4),
                                        active = batch->active.warps[warp];
        memcpy(values, cpu_lanes(batch->frame, step->a, warp, 4), sizeof values);
        for (u32 lane = 0; lane < WARP; lane++)
            chosen[lane] = (sources[lane] < WARP) & active >> sources[lane] % WARP ? sources[lane] : lane;
        EACH_VECTOR (v, LANES32) {
            vu32 index = load_vector(chosen + (size_t)v * LANES32), result = {0};
            for (unsigned lane = 0; !HAS_LOOK_UP && lane < LANES32; lane++)
                result[lane] = values[index[lane]];
            for (unsigned vector = 0; HAS_LOOK_UP && vector < WARP / LANES32; vector++)
                result |= look_up(load_vector(values + (size_t)vector * LANES32), index) &
                          (vu32)(index / LANES32 == vector);
            store_vector(out + (size_t)v * LANES32, result);
        }
    }
    return step + 1;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types */

/* The language's tree over `count` leaves, a power of two. An absent leaf must hold `none`, which changes
 * nothing that it is combined with: for a float sum that is -0. */
#define REDUCTION(name, T, none, ...)                                                                 \
    INLINE T name##_tree(T *leaves, unsigned count) {                                                 \
        UNROLLED for (unsigned half = count / 2; half; half /= 2) for (size_t k = 0; k < half; k++) { \
            T x = leaves[2 * k], y = leaves[2 * k + 1];                                               \
            leaves[k] = (__VA_ARGS__);                                                                \
        }                                                                                             \
        return leaves[0];                                                                             \
    }                                                                                                 \
    INLINE T name##_of_warp(const cpu_step *step, const cpu_batch *batch, u32 warp) {                 \
        const T *values = cpu_lanes(batch->frame, step->a, warp, sizeof(T));                          \
        u32 active = batch->active.warps[warp];                                                       \
        T leaves[WARP];                                                                               \
        for (u32 lane = 0; lane < WARP; lane++) {                                                     \
            T value = values[lane];                                                                   \
            leaves[lane] = active >> lane & 1 ? value : (none);                                       \
        }                                                                                             \
        return name##_tree(leaves, WARP);                                                             \
    }                                                                                                 \
    HANDLER(name) {                                                                                   \
        bool of_block = bc_op_is(step->inst->op, BC_IS_BLOCK);                                        \
        T totals[MAX_WARPS];                                                                          \
        for (u32 warp = 0; warp < MAX_WARPS; warp++) totals[warp] = (none);                           \
        EACH_BIT (warp, batch->active.live) totals[warp] = name##_of_warp(step, batch, warp);         \
        if (of_block) name##_tree(totals, MAX_WARPS);                                                 \
        EACH_BIT (warp, cpu_result_warps(step, batch)) {                                              \
            T *out = cpu_lanes(batch->frame, step->dst, warp, sizeof(T));                             \
            for (u32 lane = 0; lane < WARP; lane++) out[lane] = totals[of_block ? 0 : warp];          \
        }                                                                                             \
        return step + 1;                                                                              \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

REDUCTION(sum_u32, u32, 0, x + y)
REDUCTION(sum_u64, u64, 0, x + y)
REDUCTION(sum_f32, f32, -0.0f, x + y)
REDUCTION(sum_f64, f64, -0.0, x + y)

/* Unsigned numbers whose largest stands for the wanted value. 0 stands for a NaN, which is ignored. */
INLINE vu32 rank_of(vu32 bits, kvm_scalar type, bool is_min) {
    vu32 rank = type == KVM_U32 ? bits : bits ^ (1u << 31);
    if (type == KVM_F32) rank ^= (vu32)((vi32)bits >> 31) >> 1;
    if (is_min) rank = ~rank;
    return type == KVM_F32 ? rank & (vu32)((bits & INT32_MAX) <= 0x7f800000) : rank;
}

INLINE u32 value_of(vu32 ranks, kvm_scalar type, bool is_min) {
    u32 lanes[LANES32], rank = 0;
    store_vector(lanes, ranks);
    for (unsigned lane = 0; lane < LANES32; lane++) rank = lanes[lane] > rank ? lanes[lane] : rank;
    if (is_min) rank = ~rank;
    return type == KVM_U32 ? rank : type == KVM_F32 && !(rank >> 31) ? ~rank : rank ^ (1u << 31);
}

/* The order makes no difference to these, so they need no tree. */
INLINE const cpu_step *find_extreme(const cpu_step *step, cpu_batch *batch, kvm_scalar type, bool is_min) {
    bool of_block = bc_op_is(step->inst->op, BC_IS_BLOCK);
    u32 results[MAX_WARPS] = {0};
    vu32 best = {0};
    EACH_BIT (warp, batch->active.live) {
        const vu32 *values = cpu_lanes(batch->frame, step->a, warp, 4);
        if (!of_block) best = (vu32){0};
        EACH_VECTOR (v, LANES32)
            best = larger(best,
                          blend32(batch->active.warps[warp], v, rank_of(values[v], type, is_min), (vu32){0}));
        if (!of_block) results[warp] = value_of(best, type, is_min);
    }
    if (of_block) results[0] = value_of(best, type, is_min);
    EACH_BIT (warp, cpu_result_warps(step, batch))
        cpu_write_warp(batch->frame, step->dst, type, warp, results[of_block ? 0 : warp]);
    return step + 1;
}

#define EXTREMES(name, type)                           \
    HANDLER(least_##name) {                            \
        return find_extreme(step, batch, type, true);  \
    }                                                  \
    HANDLER(greatest_##name) {                         \
        return find_extreme(step, batch, type, false); \
    }

EXTREMES(u32, KVM_U32)
EXTREMES(i32, KVM_I32)
EXTREMES(f32, KVM_F32)

HANDLER(scan_u32) {
    bool of_block = step->inst->op == BC_BLOCK_SCAN;
    u32 sum = 0;
    EACH_BIT (warp, batch->active.live) {
        const u32 *values = cpu_lanes(batch->frame, step->a, warp, 4);
        u32 terms[WARP], *out = cpu_lanes(batch->frame, step->dst, warp, 4),
                         active = batch->active.warps[warp];
        for (u32 lane = 0; lane < WARP; lane++) terms[lane] = values[lane] & -(active >> lane & 1);
        if (!of_block) sum = 0;
        UNROLLED for (u32 lane = 0; lane < WARP; lane++) out[lane] = sum += terms[lane];
    }
    return step + 1;
}

cpu_handler *FOR_ISA(cpu_collective)(bc_op op, kvm_scalar type) {
    static cpu_handler *const sums[KVM_F64 + 1] = {
        [KVM_I32] = sum_u32, sum_u32, sum_u64, sum_u64, sum_f32, sum_f64};
    static cpu_handler *const least[KVM_F64 + 1] = {[KVM_I32] = least_i32, least_u32, [KVM_F32] = least_f32};
    static cpu_handler *const greatest[KVM_F64 + 1] = {
        [KVM_I32] = greatest_i32, greatest_u32, [KVM_F32] = greatest_f32};
    bool is_word = type == KVM_I32 || type == KVM_U32;
    switch (op) {
    case BC_WARP_SHFL: return is_word || type == KVM_F32 ? shuffle_32 : NULL;
    case BC_WARP_ADD:
    case BC_BLOCK_ADD: return sums[type];
    case BC_WARP_MIN:
    case BC_BLOCK_MIN: return least[type];
    case BC_WARP_MAX:
    case BC_BLOCK_MAX: return greatest[type];
    case BC_WARP_SCAN:
    case BC_BLOCK_SCAN: return is_word ? scan_u32 : NULL;
    default: return NULL;
    }
}
