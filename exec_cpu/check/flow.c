/* Runs one block: its branches and loops, and the order of its warps.
 *
 * The warps start in lock step. A loop may be waiting for another warp, so after many trips the warps that
 * are in it are suspended, and the others get a turn. Warps that are at the same step run together again,
 * and all do at a barrier. */
#include "exec_cpu/check/launch.h"

enum { TRIPS_PER_TURN = 256 };

/* The threads that wait at an open construct. A warp's word is its own, so warps can be in different ones. */
typedef struct construct {
    chk_mask at_end;    /* for its END; before an ELSE, for that */
    chk_mask continued; /* for a loop's next trip */
} construct;

typedef struct scheduler {
    construct constructs[BC_MAX_LOWERED_NESTING + 1];
    uint32_t running, suspended; /* a bit for each warp; one that has ended has neither */
    uint32_t trips;              /* of any loop */
    uint32_t last_chosen;        /* a warp */
    const chk_step *resume_at[CHK_MAX_WARPS];
    chk_mask resume_with;
} scheduler;

static void check_stop(chk_launch *l) {
    if (__atomic_load_n(l->job->stop, __ATOMIC_RELAXED)) bc_throw(l->arena, KVM_ERROR_CANCELLED);
}

/* ---- Turns ---- */

static bool needs_whole_block(const chk_step *step) {
    return step->inst->op == BC_SHARED || bc_op_is(step->inst->op, BC_IS_BLOCK);
}

static void suspend(chk_launch *l, scheduler *s, uint32_t warps, const chk_step *step) {
    CHK_EACH_BIT (w, warps) {
        s->resume_at[w] = step;
        s->resume_with.warps[w] = l->active.warps[w];
        l->active.warps[w] = 0;
    }
    s->running &= ~warps;
    s->suspended |= warps;
}

/* The suspended warps take turns. One that waits for the whole block is chosen only if all do. */
static const chk_step *resume_next(chk_launch *l, scheduler *s, uint32_t just_suspended) {
    uint32_t ready = 0;
    CHK_EACH_BIT (w, s->suspended) ready |= (uint32_t)!needs_whole_block(s->resume_at[w]) << w;
    uint32_t candidates = ready & ~just_suspended ? ready & ~just_suspended : ready ? ready : s->suspended;
    uint32_t later = candidates & ~UINT32_C(1) << s->last_chosen;
    s->last_chosen = (uint32_t)__builtin_ctz(later ? later : candidates);
    const chk_step *step = s->resume_at[s->last_chosen];
    s->running = 0;
    l->active = (chk_mask){{0}};
    CHK_EACH_BIT (w, s->suspended) {
        if (s->resume_at[w] != step) continue;
        l->active.warps[w] = s->resume_with.warps[w];
        s->running |= 1U << w;
    }
    s->suspended &= ~s->running;
    return step;
}

/* ---- Branches and loops ---- */

/* At a loop's END. Returns NULL if no thread makes another trip. */
static const chk_step *start_trip(chk_launch *l, scheduler *s, const chk_step *end) {
    uint32_t *continued = s->constructs[end->depth].continued.warps, looping = 0;
    CHK_EACH_BIT (w, s->running) {
        l->active.warps[w] |= continued[w];
        continued[w] = 0;
        looping |= (uint32_t)(l->active.warps[w] != 0) << w;
    }
    check_stop(l);
    if (!looping) return NULL;
    const chk_step *body = &l->program->steps[end->opener + 1];
    if (++s->trips % TRIPS_PER_TURN) return body;
    suspend(l, s, s->running & ~looping, end);
    suspend(l, s, looping, body);
    return resume_next(l, s, looping);
}

/* The active threads of a warp whose first operand is true; all of them if there is no operand. */
static uint32_t taking(const chk_launch *l, const chk_step *step, uint32_t warp) {
    uint32_t active = l->active.warps[warp], holds = 0;
    if (!active || !step->inst->src_count) return active;
    const uint64_t *conditions = chk_at(l, step->src[0], warp * CHK_WARP);
    for (unsigned lane = CHK_WARP; lane--;) holds = 2 * holds + (uint32_t)(conditions[lane] & 1);
    return active & holds;
}

static const chk_step *run_flow(chk_launch *l, scheduler *s, const chk_step *step) {
    const chk_step *steps = l->program->steps;
    bc_op op = step->inst->op;
    const chk_step *next =
        op == BC_END && steps[step->opener].inst->op == BC_LOOP ? start_trip(l, s, step) : NULL;
    if (next) return next;
    construct *open = &s->constructs[step->depth];
    uint32_t *active = l->active.warps, *at_end = open->at_end.warps, *continued = open->continued.warps;
    uint32_t any = 0;
    CHK_EACH_BIT (w, s->running) {
        uint32_t taken = taking(l, step, w);
        if (op == BC_IF) {
            at_end[w] = active[w] & ~taken;
            active[w] = taken;
        } else if (op == BC_ELSE) {
            active[w] = at_end[w];
            at_end[w] = taken;
        } else if (op == BC_LOOP) {
            at_end[w] = continued[w] = 0;
        } else if (op == BC_END) {
            active[w] |= at_end[w];
        } else {
            active[w] &= ~taken;
            if (op != BC_RETURN) (op == BC_BREAK ? at_end : continued)[w] |= taken;
        }
        any |= active[w];
    }
    return any ? step + 1 : &steps[step->closer];
}

void chk_run_block(chk_launch *l) {
    scheduler s; /* the constructs are too large to clear for each block */
    s.running = UINT32_MAX >> (CHK_MAX_WARPS - l->program->warps);
    s.suspended = s.trips = s.last_chosen = 0;
    const chk_step *step = l->program->steps, *end = step + l->program->kernel->code.insts.count;
    check_stop(l);
    while (step < end || s.suspended) {
        if (s.suspended && (step == end || needs_whole_block(step))) {
            if (step < end) suspend(l, &s, s.running, step);
            step = resume_next(l, &s, 0);
        }
        if (bc_op_is(step->inst->op, BC_IS_FLOW)) {
            step = run_flow(l, &s, step);
            continue;
        }
        if (!step->is_invariant) chk_run_step(l, step);
        step++;
    }
}
