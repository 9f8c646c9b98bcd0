/* Control flow. Where lanes agree it is jumps. Where they may diverge, those that do not go on wait in a mask
 * of their construct, which is empty again once it ends. */
#include "exec_cpu/interp/handlers.h"

static cpu_mask *mask_at(const cpu_batch *batch, cpu_operand operand) {
    return (cpu_mask *)(batch->frame + operand.offset);
}

static const cpu_step *go_on(const cpu_step *step, const cpu_batch *batch) {
    return step + (batch->active.live ? 1 : step->rejoin);
}

/* Moves the active lanes whose condition, flipped by `flip`, holds. */
static inline void set_aside(const cpu_step *step, cpu_batch *batch, cpu_mask *waiting, uint32_t flip) {
    char *frame = batch->frame;
    cpu_operand condition = step->a;
    uint32_t live = batch->active.live, joined = 0;
    EACH_BIT (warp, live) {
        uint32_t active = batch->active.warps[warp],
                 leaving = active & (*cpu_bits(frame, condition, warp) ^ flip);
        waiting->warps[warp] |= leaving;
        joined |= (uint32_t)(leaving != 0) << warp;
        batch->active.warps[warp] = active ^ leaving;
        live ^= (uint32_t)(active == leaving) << warp;
    }
    batch->active.live = live;
    waiting->live |= joined;
}

static void take_back(cpu_batch *batch, cpu_mask *waiting) {
    EACH_BIT (warp, waiting->live) {
        batch->active.warps[warp] |= waiting->warps[warp];
        waiting->warps[warp] = 0;
    }
    batch->active.live |= waiting->live;
    waiting->live = 0;
}

const cpu_step *cpu_finish(const cpu_step *step, cpu_batch *batch) {
    (void)step, (void)batch;
    return NULL;
}

const cpu_step *cpu_jump(const cpu_step *step, cpu_batch *batch) {
    (void)batch;
    return step + step->jump;
}

const cpu_step *cpu_jump_if(const cpu_step *step, cpu_batch *batch) {
    return cpu_next_if(step, !*cpu_bits(batch->frame, step->a, 0));
}

const cpu_step *cpu_jump_unless(const cpu_step *step, cpu_batch *batch) {
    return cpu_next_if(step, *cpu_bits(batch->frame, step->a, 0));
}

const cpu_step *cpu_repeat(const cpu_step *step, cpu_batch *batch) {
    if (!__atomic_load_n(batch->job->stop, __ATOMIC_RELAXED)) return step + step->jump;
    batch->status = KVM_ERROR_CANCELLED;
    return NULL;
}

const cpu_step *cpu_masked_if(const cpu_step *step, cpu_batch *batch) {
    char *frame = batch->frame;
    uint32_t taken = 0, left = 0;
    EACH_BIT (warp, batch->active.live) {
        taken |= batch->active.warps[warp] & *cpu_bits(frame, step->a, warp);
        left |= batch->active.warps[warp] & ~*cpu_bits(frame, step->a, warp);
    }
    if (!taken) return step + step->jump;
    if (left) set_aside(step, batch, mask_at(batch, step->b), ALL_LANES);
    return step + 1;
}

const cpu_step *cpu_masked_else(const cpu_step *step, cpu_batch *batch) {
    cpu_mask *waiting = mask_at(batch, step->b);
    uint32_t live = waiting->live;
    EACH_BIT (warp, batch->active.live | live) {
        uint32_t done = batch->active.warps[warp];
        batch->active.warps[warp] = waiting->warps[warp];
        waiting->warps[warp] = done;
    }
    waiting->live = batch->active.live;
    batch->active.live = live;
    return go_on(step, batch);
}

const cpu_step *cpu_masked_end(const cpu_step *step, cpu_batch *batch) {
    take_back(batch, mask_at(batch, step->b));
    return go_on(step, batch);
}

/* A `break` or `continue`. */
const cpu_step *cpu_masked_leave(const cpu_step *step, cpu_batch *batch) {
    if (!step->a.varies && !*cpu_bits(batch->frame, step->a, 0)) return step + 1;
    set_aside(step, batch, mask_at(batch, step->b), 0);
    return go_on(step, batch);
}

const cpu_step *cpu_masked_repeat(const cpu_step *step, cpu_batch *batch) {
    take_back(batch, mask_at(batch, step->c));
    return batch->active.live ? cpu_repeat(step, batch) : cpu_masked_end(step, batch);
}

const cpu_step *cpu_return(const cpu_step *step, cpu_batch *batch) {
    EACH_BIT (warp, batch->active.live) batch->active.warps[warp] = 0;
    batch->active.live = 0;
    return step + step->rejoin;
}
