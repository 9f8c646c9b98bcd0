/* Instructions at which threads wait for each other: barriers, and the .sync instructions of a warp. Neither
 * kind waits for a thread that has exited. */
#include "tests/cuda_standin/machine/machine.h"

#define EACH_BIT(lane, lanes)                                                                   \
    for (uint32_t rest = (lanes), lane; rest && ((lane) = (uint32_t)__builtin_ctz(rest), true); \
         rest &= rest - 1)

enum { BARRIER_COUNT = 16, INDEPENDENT_THREADS_SINCE = 70 };

/* What one lane gets from a warp instruction. */
typedef struct outcome {
    uint64_t value;
    bool predicate, is_undefined;
} outcome;

static bool predicate_input(const thread *t, unsigned number) {
    return input_value(t, number) != t->at->negates_predicate;
}

/* A lane that takes no part gives an undefined value, which is refused only where it matters. */
static outcome shuffle(const thread *lanes, uint32_t present, uint32_t lane) {
    const thread *t = &lanes[lane];
    int own = (int)lane, b = (int)(input_value(t, 1) & 31), source;
    int clamp = (int)(input_value(t, 2) & 31), segment = (int)(input_value(t, 2) >> 8 & 31);
    int bound = (own & segment) | (clamp & ~segment);
    switch (t->at->mode) {
    case MODE_UP: source = own - b; break;
    case MODE_DOWN: source = own + b; break;
    case MODE_BFLY: source = own ^ b; break;
    default: source = (own & segment) | (b & ~segment);
    }
    bool in_range = t->at->mode == MODE_UP ? source >= bound : source <= bound;
    if (!in_range) source = own;
    if (!(present >> source & 1)) return (outcome){UINT32_MAX / 0xff * GARBAGE_BYTE, in_range, true};
    bool is_undefined =
        input_is_undefined(&lanes[source], 0) || input_is_undefined(t, 1) || input_is_undefined(t, 2);
    return (outcome){input_value(&lanes[source], 0), in_range, is_undefined};
}

static uint32_t lanes_that_match(const thread *lanes, uint32_t present, const thread *t) {
    uint32_t same = 0;
    EACH_BIT (lane, present) same |= (uint32_t)(input_value(&lanes[lane], 0) == input_value(t, 0)) << lane;
    return same;
}

static uint64_t vote(const thread *lanes, uint32_t present, mode how) {
    uint32_t ballot = 0;
    EACH_BIT (lane, present) ballot |= (uint32_t)predicate_input(&lanes[lane], 0) << lane;
    switch (how) {
    case MODE_ALL: return ballot == present;
    case MODE_ANY: return ballot != 0;
    case MODE_UNI: return ballot == present || ballot == 0;
    default: return ballot;
    }
}

static uint64_t reduce(const thread *lanes, uint32_t present) {
    const thread *first = &lanes[__builtin_ctz(present)];
    uint64_t total = input_value(first, 0);
    EACH_BIT (lane, present & (present - 1))
        total = (uint32_t)first->at->compute(first->at, total, input_value(&lanes[lane], 0), 0, 0);
    return total;
}

/* What all lanes get alike. */
static outcome common_outcome(const thread *lanes, uint32_t present) {
    const thread *first = &lanes[__builtin_ctz(present)];
    const instruction *in = first->at;
    outcome o = {0};
    EACH_BIT (lane, present) o.is_undefined |= input_is_undefined(&lanes[lane], 0);
    if (in->action == DO_VOTE) o.value = vote(lanes, present, in->mode);
    if (in->action == DO_REDUCE) o.value = reduce(lanes, present);
    if (in->action == DO_MATCH && lanes_that_match(lanes, present, first) == present) {
        o.value = present;
        o.predicate = true;
    }
    return o;
}

static void run_warp_instruction(launch *l, thread *lanes, uint32_t present) {
    const instruction *in = lanes[__builtin_ctz(present)].at;
    outcome outcomes[WARP_SIZE], common = common_outcome(lanes, present);
    EACH_BIT (lane, present) {
        outcomes[lane] = in->action == DO_SHUFFLE ? shuffle(lanes, present, lane) : common;
        if (in->action == DO_MATCH && in->mode == MODE_ANY)
            outcomes[lane].value = lanes_that_match(lanes, present, &lanes[lane]);
    }
    l->wakes_upward = !l->wakes_upward;
    for (uint32_t i = 0; i < WARP_SIZE; i++) {
        uint32_t lane = l->wakes_upward ? i : WARP_SIZE - 1 - i;
        if (!(present >> lane & 1)) continue;
        thread *t = &lanes[lane];
        outcome o = outcomes[lane];
        bool predicate_is_undefined = in->action == DO_SHUFFLE ? input_is_undefined(t, 1) : o.is_undefined;
        set_output(t, 0, o.value, o.is_undefined);
        t->values[t->at->out[1]] = o.predicate;
        t->undefined[t->at->out[1]] = predicate_is_undefined;
        wake(l, t);
    }
}

static bool wait_for_each_other(const launch *l, const thread *a, const thread *b) {
    if (a->members != b->members) return false;
    return l->program->target < INDEPENDENT_THREADS_SINCE ? a->at == b->at
                                                          : a->at->mnemonic == b->at->mnemonic;
}

/* Runs the warp instruction at which this thread waits, if all its members are there. */
static void try_warp_instruction(launch *l, thread *t) {
    warp *w = &l->warps[t->index / WARP_SIZE];
    thread *lanes = t - t->index % WARP_SIZE;
    uint32_t present = t->members & w->live;
    if (present & ~w->waiting) return;
    EACH_BIT (lane, present) {
        if (!wait_for_each_other(l, t, &lanes[lane])) return;
    }
    w->waiting &= ~present;
    run_warp_instruction(l, lanes, present);
}

static void arrive_in_warp(launch *l, thread *t) {
    unsigned last = t->at->input_count - 1U;
    uint32_t own = 1U << t->index % WARP_SIZE;
    t->members = (uint32_t)input_value(t, last);
    if (input_is_undefined(t, last)) {
        refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION, "its member mask comes from an undefined value");
    } else if (!(t->members & own)) {
        refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION, "the member mask 0x%08x leaves out its own lane",
                      t->members);
    } else {
        l->warps[t->index / WARP_SIZE].waiting |= own;
        try_warp_instruction(l, t);
    }
}

static bool share_barrier(const launch *l, const thread *a, const thread *b) {
    if (input_value(a, 0) != input_value(b, 0)) return false;
    bool is_aligned =
        a->at->is_aligned || b->at->is_aligned || l->program->target < INDEPENDENT_THREADS_SINCE;
    return is_aligned ? a->at == b->at : a->at->mode == b->at->mode;
}

static void try_barrier(launch *l) {
    if (l->barrier_count == 0 || l->barrier_count < l->live_count) return;
    const thread *first = l->threads;
    while (!first->is_at_barrier) first++;
    uint32_t votes = 0;
    bool is_undefined = false;
    for (const thread *t = first; t < l->threads + l->thread_count; t++) {
        if (!t->is_at_barrier) continue;
        if (!share_barrier(l, first, t)) {
            refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION,
                          "the barrier is reached divergently: thread %u waits at line %u", first->index,
                          first->at->line);
            return;
        }
        votes += predicate_input(t, 1);
        is_undefined |= input_is_undefined(t, 1);
    }
    mode how = first->at->mode;
    uint64_t value = how == MODE_POPC ? votes : how == MODE_AND ? votes == l->barrier_count : votes > 0;
    l->barrier_count = 0;
    l->wakes_upward = !l->wakes_upward;
    for (uint32_t i = 0; i < l->thread_count; i++) {
        thread *t = &l->threads[l->wakes_upward ? i : l->thread_count - 1 - i];
        if (!t->is_at_barrier) continue;
        t->is_at_barrier = false;
        set_output(t, 0, value, is_undefined);
        wake(l, t);
    }
}

void arrive(launch *l, thread *t) {
    if (t->at->action != DO_BARRIER) {
        arrive_in_warp(l, t);
    } else if (input_is_undefined(t, 0) || input_value(t, 0) >= BARRIER_COUNT) {
        refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION, "there is no such barrier");
    } else {
        t->is_at_barrier = true;
        l->barrier_count++;
        try_barrier(l);
    }
}

void leave(launch *l, thread *t) {
    warp *w = &l->warps[t->index / WARP_SIZE];
    thread *lanes = t - t->index % WARP_SIZE;
    w->live &= ~(1U << t->index % WARP_SIZE);
    l->live_count--;
    EACH_BIT (lane, w->waiting) {
        if (w->waiting >> lane & 1) try_warp_instruction(l, &lanes[lane]);
    }
    try_barrier(l);
}

/* A full barrier opens or is refused, so some thread waits in its warp for a lane that waits elsewhere. */
void refuse_deadlock(launch *l) {
    const warp *w = l->warps;
    while (!w->waiting) w++;
    const thread *lanes = &l->threads[(w - l->warps) * WARP_SIZE], *t = &lanes[__builtin_ctz(w->waiting)];
    EACH_BIT (lane, t->members & w->live) {
        const thread *other = &lanes[lane];
        if (other->is_at_barrier) {
            refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION,
                          "the member mask 0x%08x names lane %u, which waits at the barrier of line %u",
                          t->members, lane, other->at->line);
        } else if (!wait_for_each_other(l, t, other)) {
            refuse_thread(l, t, ERROR_ILLEGAL_INSTRUCTION,
                          "the member mask 0x%08x names lane %u, which waits at line %u with the mask 0x%08x",
                          t->members, lane, other->at->line, other->members);
        }
    }
}
