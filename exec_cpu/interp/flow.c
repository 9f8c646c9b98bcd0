/* Control flow where lanes agree, which is jumps. simd/masks.c has the rest. */
#include "exec_cpu/interp/handlers.h"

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

const cpu_step *cpu_return(const cpu_step *step, cpu_batch *batch) {
    EACH_BIT (warp, batch->active.live) batch->active.warps[warp] = 0;
    batch->active.live = 0;
    return step + step->rejoin;
}
