/* Control flow where lanes may diverge. Those that do not go on wait in a mask of their construct, which is
 * empty again once it ends. A vector here holds the bits of several warps. */
#include "exec_cpu/interp/simd/simd.h"

static cpu_mask *mask_at(const cpu_batch *batch, cpu_operand operand) {
    return (cpu_mask *)(batch->frame + operand.offset);
}

static const cpu_step *go_on(const cpu_step *step, const cpu_batch *batch) {
    return step + (batch->active.live ? 1 : step->rejoin);
}

INLINE vu32 condition_of(const cpu_step *step, const cpu_batch *batch, u32 first) {
    const u32 *bits = (const u32 *)(batch->frame + step->a.offset);
    return step->a.varies ? load_vector(bits + first) : (vu32){0} + *bits;
}

/* Moves the active lanes whose condition, flipped by `flip`, holds. */
INLINE void set_aside(const cpu_step *step, cpu_batch *batch, cpu_mask *waiting, u32 flip) {
    u32 was_live = batch->active.live, live = 0, joined = 0;
    EACH_FEW_WARPS (first, was_live) {
        vu32 active = load_vector(batch->active.warps + first),
             leaving = active & (condition_of(step, batch, first) ^ flip);
        store_vector(waiting->warps + first, load_vector(waiting->warps + first) | leaving);
        store_vector(batch->active.warps + first, active ^ leaving);
        joined |= nonzero_bits(leaving) << first;
        live |= nonzero_bits(active ^ leaving) << first;
    }
    batch->active.live = live;
    waiting->live |= joined;
}

INLINE void take_back(cpu_batch *batch, cpu_mask *waiting) {
    u32 live = waiting->live;
    EACH_FEW_WARPS (first, live) {
        store_vector(batch->active.warps + first,
                     load_vector(batch->active.warps + first) | load_vector(waiting->warps + first));
        store_vector(waiting->warps + first, (vu32){0});
    }
    batch->active.live |= live;
    waiting->live = 0;
}

HANDLER(begin_if) {
    vu32 taken = {0}, left = {0};
    EACH_FEW_WARPS (first, batch->active.live) {
        vu32 active = load_vector(batch->active.warps + first), condition = condition_of(step, batch, first);
        taken |= active & condition;
        left |= active & ~condition;
    }
    if (is_zero(taken)) return step + step->jump;
    if (!is_zero(left)) set_aside(step, batch, mask_at(batch, step->b), ALL_LANES);
    return step + 1;
}

HANDLER(begin_else) {
    cpu_mask *waiting = mask_at(batch, step->b);
    u32 live = waiting->live, was_live = batch->active.live;
    EACH_FEW_WARPS (first, live | was_live) {
        vu32 done = load_vector(batch->active.warps + first);
        store_vector(batch->active.warps + first, load_vector(waiting->warps + first));
        store_vector(waiting->warps + first, done);
    }
    waiting->live = was_live;
    batch->active.live = live;
    return go_on(step, batch);
}

HANDLER(end) {
    take_back(batch, mask_at(batch, step->b));
    return go_on(step, batch);
}

HANDLER(leave) {
    if (!step->a.varies && !*cpu_bits(batch->frame, step->a, 0)) return step + 1;
    set_aside(step, batch, mask_at(batch, step->b), 0);
    return go_on(step, batch);
}

HANDLER(repeat) {
    take_back(batch, mask_at(batch, step->c));
    return batch->active.live ? cpu_repeat(step, batch) : end(step, batch);
}

const cpu_masked_flow FOR_ISA(cpu_masked_flow) = {begin_if, begin_else, end, leave, repeat};
