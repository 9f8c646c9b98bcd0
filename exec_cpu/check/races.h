/* Finding races. Each cell of an array that can race has a short list of the accesses that a later one might
 * still race with, newest first. An access is compared with that list, and then replaces the entries that it
 * can stand for, so the lists do not grow with the number of accesses.
 *
 * If some access is to a part of a word, each byte of that array has a list, and is a *cell* here. There are
 * then 2^`byte_shift` of them to a scalar. */
#ifndef EXEC_CPU_CHECK_RACES_H
#define EXEC_CPU_CHECK_RACES_H

#include "exec_cpu/check/order.h"

typedef enum chk_access_kind {
    CHK_LOAD,
    CHK_STORE,     /* of the bits that the cell holds now */
    CHK_OLD_STORE, /* of bits that have been replaced since */
    CHK_ATOMIC_LOAD,
    CHK_ATOMIC_WRITE,
    CHK_KIND_LIMIT
} chk_access_kind;

typedef struct chk_access {
    uint64_t time : CHK_TIME_BITS; /* 0 in a cell that has had no access */
    uint64_t thread : 64 - CHK_TIME_BITS;
    uint32_t site : 27;
    uint32_t kind : 3;
    /* The list also has one of this kind that no thread can be ordered after together with this one. Until
     * the next barrier, more of the kind then change nothing. */
    uint32_t is_saturated : 1;
    /* The list's only other entry is a load by this thread at this time, and `next` is that load's site. This
     * halves the memory for `y[i] = y[i] + x`. */
    uint32_t holds_load : 1;
    uint32_t next; /* in the pool; 0 at the end */
} chk_access;

/* Gives an array what the race check needs for it, if anything. */
void chk_watch_array(chk_launch *l, const chk_array *array, chk_memory *memory);

void chk_add_access(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell, uint32_t thread,
                    chk_access_kind kind);

/* Returns whether the list has taken the store in without a comparison. */
bool chk_begin_store(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell, uint32_t thread,
                     bool changes_bits);

/* For an array that has `accesses`. */
static inline void chk_note_access(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell,
                                   uint32_t thread, chk_access_kind kind, bool changes_bits) {
    if (kind == CHK_STORE && chk_begin_store(l, step, memory, cell, thread, changes_bits)) return;
    const chk_access *newest = chk_item(l, &memory->accesses, cell);
    bool adds_nothing =
        newest->kind == kind && newest->time >= l->order->barrier_time &&
        (newest->is_saturated || (newest->thread == thread && newest->time == l->order->time));
    if (!adds_nothing) chk_add_access(l, step, memory, cell, thread, kind);
}

/* ---- fixes.c ---- */

typedef struct chk_race {
    const chk_step *earlier, *later;
    bool is_in_block, is_in_warp; /* the second counts only with the first */
    bool both_load;               /* the earlier access is a load, which the later thread has made too */
} chk_race;

/* Sets the error's hint. */
void chk_suggest_fix(chk_launch *l, const chk_race *race);

#endif
