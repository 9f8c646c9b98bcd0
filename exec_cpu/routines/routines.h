/* The CPU's own routines for some of the library's host funcs. Each gives the very result of its func, whose
 * kernels have a GPU's shape. The VM queues a call of such a func as one launch, whose "kernel" is the func.
 *
 * A routine's plan has a piece for each thread, and the threads share out the work by taking tickets. */
#ifndef EXEC_CPU_ROUTINES_ROUTINES_H
#define EXEC_CPU_ROUTINES_ROUTINES_H

#include "exec_cpu/isa.h"

#include <kvmrt/executor.h>
#include <stdatomic.h>

/* An executor's `plan` and `run`, for a func whose first parameter is an array of `type`. */
typedef struct cpu_routine {
    kvm_status (*plan)(const kvm_services *services, const cpu_isa *isa, kvm_scalar type, const kvm_job *job,
                       kvm_plan *plan, kvm_error *error);
    kvm_status (*run)(const kvm_job *job, void *state, void *scratch);
} cpu_routine;

extern const cpu_routine cpu_sort; /* std_sort_T(keys, values) */
extern const cpu_routine cpu_scan; /* std_scan_T(x, exclusive) */

/* By the func's name; NULL if there is none. */
const cpu_routine *cpu_find_routine(const char *name);

static inline char *cpu_bytes_of(const kvm_kernel_arg *arg) {
    return arg->shape[0] ? (char *)arg->array.memory + arg->array.offset : NULL;
}

static inline bool cpu_is_stopped(const kvm_job *job) {
    return __atomic_load_n(job->stop, __ATOMIC_RELAXED);
}

/* Takes the next of `count` tickets. False if none is left, or the launch has been stopped. */
static inline bool cpu_take_ticket(const kvm_job *job, atomic_uint *next, uint32_t count, uint32_t *ticket) {
    *ticket = atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
    return *ticket < count && !cpu_is_stopped(job);
}

static inline uint64_t cpu_least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* How many parts of `size` hold `count`. */
static inline uint64_t cpu_count_parts(uint64_t count, uint64_t size) {
    return (count + size - 1) / size;
}

#endif
