/* Steps whose result is a bool, which is a bit for each lane. If it holds in no active lane they take their
 * jump, which skips the branch on it that follows; where none does, the jump is to the next step. */
#include "exec_cpu/interp/simd/simd.h"

#include <math.h>

/* NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression): names and types; x != x finds a NaN */
#define COMPARISON(name, T, WIDTH, ...)                                                                      \
    HANDLER(name) {                                                                                          \
        char *frame = batch->frame;                                                                          \
        cpu_operand a = step->a, b = step->b;                                                                \
        u32 *results = (u32 *)cpu_register(frame, step->dst), any = 0;                                       \
        EACH_BIT (warp, cpu_result_warps(step, batch)) {                                                     \
            const v##T *xs = cpu_lanes(frame, a, warp, sizeof(T));                                           \
            const v##T *ys = cpu_lanes(frame, b, warp, sizeof(T));                                           \
            vi##WIDTH holds[WARP / LANES##WIDTH];                                                            \
            EACH_VECTOR (v, LANES##WIDTH) {                                                                  \
                v##T x = xs[v], y = ys[v];                                                                   \
                (void)y;                                                                                     \
                holds[v] = (vi##WIDTH)(__VA_ARGS__);                                                         \
            }                                                                                                \
            any |=                                                                                           \
                (results[warp] = warp_bits##WIDTH(holds)) & (batch->active.warps[warp] | ~step->dst.varies); \
        }                                                                                                    \
        return cpu_next_if(step, any);                                                                       \
    }

#define ORDERS(T, WIDTH) COMPARISON(lt_##T, T, WIDTH, x < y) COMPARISON(le_##T, T, WIDTH, x <= y)
#define EQUALITIES(T, WIDTH) COMPARISON(eq_##T, T, WIDTH, x == y) COMPARISON(ne_##T, T, WIDTH, x != y)

#define COMPARISONS(WIDTH)                              \
    ORDERS(i##WIDTH, WIDTH)                             \
    ORDERS(u##WIDTH, WIDTH)                             \
    ORDERS(f##WIDTH, WIDTH)                             \
    EQUALITIES(u##WIDTH, WIDTH)                         \
    EQUALITIES(f##WIDTH, WIDTH)                         \
    COMPARISON(isnan_f##WIDTH, f##WIDTH, WIDTH, x != x) \
    COMPARISON(isinf_f##WIDTH, f##WIDTH, WIDTH, (x == (f##WIDTH)INFINITY) | (x == -(f##WIDTH)INFINITY))

#define LOGIC(name, ...)                                                                                     \
    HANDLER(name) {                                                                                          \
        char *frame = batch->frame;                                                                          \
        cpu_operand a = step->a, b = step->b, c = step->c;                                                   \
        u32 *results = (u32 *)cpu_register(frame, step->dst), any = 0;                                       \
        EACH_BIT (warp, cpu_result_warps(step, batch)) {                                                     \
            u32 x = *cpu_bits(frame, a, warp), y = *cpu_bits(frame, b, warp), z = *cpu_bits(frame, c, warp); \
            (void)y, (void)z;                                                                                \
            any |= (results[warp] = __VA_ARGS__) & (batch->active.warps[warp] | ~step->dst.varies);          \
        }                                                                                                    \
        return cpu_next_if(step, any);                                                                       \
    }

COMPARISONS(32)
COMPARISONS(64)
/* NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression) */

LOGIC(copy_bool, x)
LOGIC(not_bool, ~x)
LOGIC(and_bool, (x) & (y))
LOGIC(or_bool, x | y)
LOGIC(xor_bool, x ^ y)
LOGIC(eq_bool, ~(x ^ y))
LOGIC(select_bool, (x & y) | (~x & z))

cpu_handler *FOR_ISA(cpu_comparison)(bc_op op, kvm_scalar type) {
    static cpu_handler *const handlers[BC_LE + 1][KVM_F64 + 1] = {
        [BC_COPY] = {[KVM_BOOL] = copy_bool},
        [BC_SELECT] = {[KVM_BOOL] = select_bool},
        [BC_ISNAN] = {[KVM_F32] = isnan_f32, isnan_f64},
        [BC_ISINF] = {[KVM_F32] = isinf_f32, isinf_f64},
        [BC_AND] = {[KVM_BOOL] = and_bool},
        [BC_OR] = {[KVM_BOOL] = or_bool},
        [BC_XOR] = {[KVM_BOOL] = xor_bool},
        [BC_NOT] = {[KVM_BOOL] = not_bool},
        [BC_EQ] = {[KVM_BOOL] = eq_bool, eq_u32, eq_u32, eq_u64, eq_u64, eq_f32, eq_f64},
        [BC_NE] = {[KVM_BOOL] = xor_bool, ne_u32, ne_u32, ne_u64, ne_u64, ne_f32, ne_f64},
        [BC_LT] = {[KVM_I32] = lt_i32, lt_u32, lt_i64, lt_u64, lt_f32, lt_f64},
        [BC_LE] = {[KVM_I32] = le_i32, le_u32, le_i64, le_u64, le_f32, le_f64},
    };
    return op < BC_COUNT(handlers) ? handlers[op][type] : NULL;
}

/* Masks are looked at only once some lane, active or not, is past the end. */
const cpu_step *FOR_ISA(cpu_check_index)(const cpu_step *step, cpu_batch *batch) {
    char *frame = batch->frame;
    cpu_operand a = step->a;
    vu32 length = *(const vu32 *)(frame + step->b.offset), most = {0};
    EACH_BIT (warp, batch->active.live) {
        const vu32 *indices = cpu_lanes(frame, a, warp, 4);
        EACH_VECTOR (v, LANES32) most = larger(most, indices[v]);
    }
    EACH_BIT (warp, bits32(most >= length) ? batch->active.live : 0) {
        const vu32 *indices = cpu_lanes(frame, a, warp, 4);
        vi32 outside[WARP / LANES32];
        EACH_VECTOR (v, LANES32) outside[v] = indices[v] >= length;
        if (warp_bits32(outside) & batch->active.warps[warp]) return cpu_check(step, batch);
    }
    return step + 1;
}

const cpu_step *FOR_ISA(cpu_check_run)(const cpu_step *step, cpu_batch *batch) {
    char *frame = batch->frame;
    cpu_operand a = step->a;
    u64 length = *(const u32 *)(frame + step->b.offset);
    EACH_BIT (warp, batch->active.live)
        if (*(const u32 *)cpu_lanes(frame, a, warp, 4) + (u64)WARP > length)
            return FOR_ISA(cpu_check_index)(step, batch);
    return step + 1;
}

const cpu_step *FOR_ISA(cpu_check_ramp)(const cpu_step *step, cpu_batch *batch) {
    u64 end = (u64)ramp_start(batch, step->a) + batch->program->layout.lanes;
    return end <= *(const u32 *)(batch->frame + step->b.offset) ? step + 1
                                                                : FOR_ISA(cpu_check_run)(step, batch);
}

/* The bits of a vector of warps, from `warp` on, for the batch's first `count` lanes. */
INLINE vu32 first_lanes(i32 count, u32 warp) {
    vi32 here = count - (vi32)((lane_numbers() + warp) * WARP);
    return (vu32)(here >= WARP) | ((vu32)(here > 0) & ((((vu32){0} + 1) << ((vu32)here % WARP)) - 1));
}

/* Unless the ramp wraps, the lanes below the other operand come first, and then at most one that equals it.
 */
const cpu_step *FOR_ISA(cpu_compare_ramp)(const cpu_step *step, cpu_batch *batch) {
    bc_op op = step->inst->op;
    kvm_scalar type = cpu_type_of(batch, step->inst->src[0]);
    bool is_first = step->a.varies;
    u32 flip = type == KVM_I32 ? 1u << 31 : 0, lanes = batch->program->layout.lanes;
    u32 start = ramp_start(batch, is_first ? step->a : step->b) ^ flip;
    if (start > UINT32_MAX - lanes) return FOR_ISA(cpu_comparison)(op, type)(step, batch);
    i64 below = (i64)(*(const u32 *)(batch->frame + (is_first ? step->b : step->a).offset) ^ flip) - start;
    bool is_order = op == BC_LT || op == BC_LE;
    /* It holds in the lanes from `from` to before `to`, or in all but those. */
    i64 from = is_order ? 0 : below, to = below + (!is_order || (op == BC_LE) == is_first);
    u32 inverse = -(u32)(is_order ? !is_first : op == BC_NE);
    u32 *results = (u32 *)(batch->frame + step->dst.offset), any = 0;
    if (below < 0 || below >= lanes) {
        any = inverse ^ -(u32)(is_order && below > 0);
        for (u32 warp = 0; warp < lanes / WARP; warp += LANES32)
            store_vector(results + warp, (vu32){0} + any);
    } else {
        for (u32 warp = 0; warp < lanes / WARP; warp += LANES32) {
            vu32 holds = first_lanes((i32)from, warp) ^ first_lanes((i32)to, warp) ^ inverse;
            store_vector(results + warp, holds);
            any |= nonzero_bits(holds & load_vector(batch->active.warps + warp));
        }
    }
    return cpu_next_if(step, any);
}
