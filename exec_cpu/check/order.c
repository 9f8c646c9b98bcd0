#include "exec_cpu/check/order.h"

/* A clock has a key for each thread, for each block as a whole, and for each cell that has had a release. */
enum { WHOLE_BLOCK = BC_MAX_BLOCK_THREADS, KEYS_PER_BLOCK = 2 * BC_MAX_BLOCK_THREADS };

static uint64_t thread_key(uint64_t block, uint32_t thread) {
    return block * KEYS_PER_BLOCK + thread;
}

static uint64_t cell_key(chk_clock *const *released) {
    return UINT64_C(1) << 63 | (uintptr_t)released;
}

void chk_begin_order(chk_launch *l, uint64_t blocks) {
    const chk_program *program = l->program;
    chk_order *order = l->order = BC_NEW(l->arena, chk_order, 1);
    order->block_shift = (unsigned)__builtin_clzll(blocks) - (64 - CHK_TIME_BITS);
    order->clocks.launch = l;
    if (program->has_warp_syncs) order->warp_times = chk_take(l, program->threads, sizeof *order->warp_times);
    if (!program->has_fences || !program->has_atomic_writes) return;
    order->threads = chk_take(l, program->threads, sizeof *order->threads);
    chk_reserve_pages(l, &order->releasers, blocks, sizeof(chk_mask));
}

void chk_begin_block(chk_launch *l) {
    chk_order *order = l->order;
    order->time = order->block_time = order->barrier_time = (l->block << order->block_shift) + 1;
    for (uint32_t t = 0; order->threads && t < l->program->threads; t++) {
        chk_clock_assign(&order->clocks, &order->threads[t].acquired, NULL);
        chk_clock_assign(&order->clocks, &order->threads[t].to_release, NULL);
        chk_clock_assign(&order->clocks, &order->threads[t].to_acquire, NULL);
    }
}

static void tick(chk_launch *l) {
    if (++l->order->time >> l->order->block_shift == l->block) return;
    bc_fail(l->error, KVM_ERROR_UNSUPPORTED,
            "a block of this launch can be checked for 2^%u barriers and fences", l->order->block_shift);
    bc_throw(l->arena, KVM_ERROR_UNSUPPORTED);
}

/* What any of these threads has acquired, all of them have. */
static void share_clocks(chk_launch *l, uint32_t first_warp, uint32_t end_warp) {
    chk_order *order = l->order;
    chk_clock *all = NULL, *last = NULL;
    for (uint32_t warp = first_warp; warp < end_warp; warp++)
        CHK_EACH_IN_WARP (thread, l, warp) {
            if (order->threads[thread].acquired == last) continue;
            last = order->threads[thread].acquired;
            chk_clock_join(&order->clocks, &all, last);
        }
    for (uint32_t warp = first_warp; all && warp < end_warp; warp++)
        CHK_EACH_IN_WARP (thread, l, warp)
            chk_clock_assign(&order->clocks, &order->threads[thread].acquired, all);
    chk_clock_assign(&order->clocks, &all, NULL);
}

void chk_order_barrier(chk_launch *l) {
    tick(l);
    l->order->barrier_time = l->order->time;
    if (l->order->threads) share_clocks(l, 0, l->program->warps);
}

void chk_order_warp_sync(chk_launch *l) {
    chk_order *order = l->order;
    tick(l);
    for (uint32_t warp = 0; warp < l->program->warps; warp++) {
        uint32_t active = l->active.warps[warp];
        uint64_t times[CHK_WARP] = {0};
        CHK_EACH_BIT (lane, ~active)
            CHK_EACH_IN_WARP (thread, l, warp)
                if (order->warp_times[thread][lane] > times[lane])
                    times[lane] = order->warp_times[thread][lane];
        CHK_EACH_BIT (lane, active) times[lane] = order->time;
        CHK_EACH_IN_WARP (thread, l, warp) memcpy(order->warp_times[thread], times, sizeof times);
        if (order->threads) share_clocks(l, warp, warp + 1);
    }
}

/* What barriers and `warp.sync` have ordered before a thread. */
static void find_heard(chk_launch *l, uint32_t thread, chk_clock **heard) {
    chk_order *order = l->order;
    uint64_t first_of_warp = thread_key(l->block, thread / CHK_WARP * CHK_WARP);
    chk_clock_assign(&order->clocks, heard, NULL);
    if (order->barrier_time > order->block_time)
        chk_clock_raise(&order->clocks, heard, thread_key(l->block, WHOLE_BLOCK), order->barrier_time);
    for (uint32_t lane = 0; order->warp_times && lane < CHK_WARP; lane++)
        if (order->warp_times[thread][lane] > order->barrier_time)
            chk_clock_raise(&order->clocks, heard, first_of_warp + lane, order->warp_times[thread][lane]);
}

static bool have_heard_alike(const chk_order *order, uint32_t a, uint32_t b) {
    return !order->warp_times ||
           (a / CHK_WARP == b / CHK_WARP &&
            !memcmp(order->warp_times[a], order->warp_times[b], sizeof *order->warp_times));
}

void chk_order_fence(chk_launch *l) {
    chk_order *order = l->order;
    chk_clocks *clocks = &order->clocks;
    chk_clock *heard = NULL;
    uint32_t previous = BC_NONE;
    tick(l);
    CHK_EACH_THREAD (thread, l) {
        chk_thread_clocks *own = &order->threads[thread];
        if (previous == BC_NONE || !have_heard_alike(order, previous, thread)) find_heard(l, thread, &heard);
        previous = thread;
        chk_clock_join(clocks, &own->acquired, own->to_acquire);
        chk_clock_assign(clocks, &own->to_acquire, NULL);
        chk_clock_assign(clocks, &own->to_release, own->acquired);
        chk_clock_join(clocks, &own->to_release, heard);
        chk_clock_raise(clocks, &own->to_release, thread_key(l->block, thread), order->time);
    }
    chk_clock_assign(clocks, &heard, NULL);
}

/* A shared array is a new one in each block, so what the cell holds from before counts for nothing. */
typedef struct releases {
    chk_clock *clock;
    uint64_t block;
} releases;

void chk_reserve_releases(chk_launch *l, chk_memory *memory) {
    chk_reserve_pages(l, &memory->releases, memory->cells, sizeof(releases));
}

static chk_clock **released_to(chk_launch *l, chk_memory *memory, uint64_t cell) {
    releases *found = chk_item(l, &memory->releases, cell);
    if (memory->value->kind == BC_SHARED_ARRAY && found->block != l->block)
        chk_clock_assign(&l->order->clocks, &found->clock, NULL);
    found->block = l->block;
    return &found->clock;
}

/* An atomic that reads and writes passes the earlier releases on, and `atomic.store` does not. */
void chk_order_atomic(chk_launch *l, chk_memory *memory, uint64_t cell, uint32_t thread, bool reads,
                      bool writes) {
    chk_clocks *clocks = &l->order->clocks;
    chk_thread_clocks *own = &l->order->threads[thread];
    chk_clock **released = released_to(l, memory, cell);
    if (reads)
        chk_clock_join(clocks, &own->to_acquire, *released);
    else
        chk_clock_assign(clocks, released, NULL);
    if (!writes || !own->to_release) return;
    chk_clock_join(clocks, released, own->to_release);
    /* It also releases what it has heard of its warp. */
    chk_mask *releasers = chk_item(l, &l->order->releasers, l->block);
    releasers->warps[thread / CHK_WARP] |= l->order->warp_times ? UINT32_MAX : 1U << thread % CHK_WARP;
    if (memory->accesses.pages) chk_clock_raise(clocks, released, cell_key(released), l->order->time);
    tick(l);
}

void chk_forget_releases(chk_launch *l, chk_memory *memory, uint64_t cell) {
    chk_clock_assign(&l->order->clocks, released_to(l, memory, cell), NULL);
}

bool chk_is_acquired(const chk_order *order, uint64_t time, uint32_t other, uint32_t thread) {
    const chk_clock *acquired = order->threads[thread].acquired;
    uint64_t block = time >> order->block_shift;
    return time < chk_clock_read(acquired, thread_key(block, WHOLE_BLOCK)) ||
           time < chk_clock_read(acquired, thread_key(block, other));
}

bool chk_may_be_released(chk_launch *l, uint64_t block, uint32_t thread) {
    const chk_mask *releasers = chk_item(l, &l->order->releasers, block);
    return block == l->block || releasers->warps[thread / CHK_WARP] >> thread % CHK_WARP & 1;
}

bool chk_has_observed(chk_launch *l, chk_memory *memory, uint64_t cell, uint64_t time, uint32_t thread) {
    return time <= chk_clock_read(l->order->threads[thread].acquired, cell_key(released_to(l, memory, cell)));
}
