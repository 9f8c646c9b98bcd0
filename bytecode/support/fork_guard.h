/* A child that is forked while another thread is inside a foreign library inherits that library's locks, held
 * for ever. A guard counts the threads inside, so that the child can refuse instead of hanging. Making `fork`
 * wait would not do: drivers fork too. The locks belong to the process, so a guard is a static variable. */
#ifndef BYTECODE_SUPPORT_FORK_GUARD_H
#define BYTECODE_SUPPORT_FORK_GUARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

/* The process's id, then in the low half how many of its threads are inside. Starts as 0. */
typedef atomic_uint_least64_t bc_fork_guard;

/* False, with nothing to leave, in a process that has inherited a thread which is inside. */
static inline bool bc_fork_guard_enter(bc_fork_guard *guard) {
    uint64_t own = (uint64_t)getpid() << 32, seen = atomic_load(guard);
    do {
        if ((uint32_t)seen && seen >> 32 != own >> 32) return false;
    } while (!atomic_compare_exchange_weak(guard, &seen, own + (uint32_t)seen + 1));
    return true;
}

static inline void bc_fork_guard_leave(bc_fork_guard *guard) {
    atomic_fetch_sub(guard, 1);
}

#endif
