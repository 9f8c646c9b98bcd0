/* Vector clocks: maps from a key to a time, in which an absent key has the time 0.
 *
 * A launch may have millions of threads, each with a clock that differs little from another's. So a clock
 * never changes, and is a binary trie that shares its unchanged nodes with those that it was made from. NULL
 * is the empty clock. */
#ifndef EXEC_CPU_CHECK_CLOCKS_H
#define EXEC_CPU_CHECK_CLOCKS_H

#include "exec_cpu/check/launch.h"

typedef struct chk_clock chk_clock;

/* A recent join. It owns references to all three. */
typedef struct chk_join {
    chk_clock *a, *b, *result;
} chk_join;

enum { CHK_JOIN_BITS = 9 };

/* Where nodes come from. */
typedef struct chk_clocks {
    chk_launch *launch;
    chk_clock *free;
    chk_join *joins; /* a cache: neighbouring threads join clocks that share most of their nodes */
} chk_clocks;

uint64_t chk_clock_read(const chk_clock *clock, uint64_t key);

/* Each variable that holds a clock owns a reference to it, and changes only through these. */

/* Gives each key the later of its two times. */
void chk_clock_join(chk_clocks *clocks, chk_clock **clock, chk_clock *other);
void chk_clock_raise(chk_clocks *clocks, chk_clock **clock, uint64_t key, uint64_t time);
void chk_clock_assign(chk_clocks *clocks, chk_clock **clock, chk_clock *other);

#endif
