/* Which earlier accesses the language orders before a thread's next one: the *happens-before* relation.
 *
 * Time rises at each barrier, `warp.sync`, fence and releasing atomic, and its high bits are the block's
 * number. An access of thread u at time s is ordered before what thread t does now if
 *
 *   u is t, in the same block                         program order
 *   s is in this block, before its last barrier       `barrier_time`
 *   s is before what t has heard of u in their warp   `warp_times`
 *   s is before what t has acquired of u              the thread's vector clock
 *
 * Only a kernel with a fence and an atomic has vector clocks. A fence puts all that the thread knows into a
 * clock, which its later atomics *release* into their cells. An atomic that reads a cell takes that clock,
 * and the thread's next fence *acquires* it. */
#ifndef EXEC_CPU_CHECK_ORDER_H
#define EXEC_CPU_CHECK_ORDER_H

#include "exec_cpu/check/clocks.h"

enum { CHK_TIME_BITS = 54 };

typedef struct chk_thread_clocks {
    chk_clock *acquired;
    chk_clock *to_release; /* as of its last fence */
    chk_clock *to_acquire; /* at its next one */
} chk_thread_clocks;

typedef struct chk_order {
    uint64_t time, block_time, barrier_time;
    unsigned block_shift;
    uint64_t (*warp_times)[CHK_WARP]; /* for each thread and lane; NULL without a `warp.sync` */
    chk_thread_clocks *threads;       /* NULL without a fence, or without an atomic that writes */
    chk_pages releasers;              /* with those: a chk_mask for each block */
    chk_clocks clocks;
} chk_order;

void chk_begin_order(chk_launch *l, uint64_t blocks);
void chk_begin_block(chk_launch *l);

/* These act for the active threads. */
void chk_order_barrier(chk_launch *l);
void chk_order_warp_sync(chk_launch *l);
void chk_order_fence(chk_launch *l);

/* For an array with atomics, in a kernel with a fence. The next two need it. */
void chk_reserve_releases(chk_launch *l, chk_memory *memory);
void chk_order_atomic(chk_launch *l, chk_memory *memory, uint64_t cell, uint32_t thread, bool reads,
                      bool writes);
/* For a plain store. */
void chk_forget_releases(chk_launch *l, chk_memory *memory, uint64_t cell);

/* Whether an access at `time` by `other` is ordered before `thread`'s next, without fences. */
static inline bool chk_is_ordered_in_block(const chk_order *order, uint64_t time, uint32_t other,
                                           uint32_t thread) {
    if (time < order->block_time) return false;
    if (time < order->barrier_time || other == thread) return true;
    return order->warp_times && other / CHK_WARP == thread / CHK_WARP &&
           time < order->warp_times[thread][other % CHK_WARP];
}

/* The same through fences. */
bool chk_is_acquired(const chk_order *order, uint64_t time, uint32_t other, uint32_t thread);

/* Whether another block can be ordered after the thread's accesses other than through a barrier. */
bool chk_may_be_released(chk_launch *l, uint64_t block, uint32_t thread);

/* Whether `thread` has acquired from a cell since an atomic changed it at `time`. That orders the atomic
 * itself. */
bool chk_has_observed(chk_launch *l, chk_memory *memory, uint64_t cell, uint64_t time, uint32_t thread);

#endif
