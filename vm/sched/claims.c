/* Cutting a task into partitions, and those into chunks. */
#include "vm/sched/claims.h"

enum {
    CHUNKS_PER_THREAD = 4, /* a chunk is this fraction of a thread's share of what is left */
    MOST_STRETCHES = 64    /* the bits of `partitions_chosen` */
};

uint32_t vm_count_partitions(const kvm_vm *vm, uint64_t most_chunks) {
    uint32_t count = vm->options.cpu_threads < MOST_STRETCHES ? vm->options.cpu_threads : MOST_STRETCHES;
    if (count > most_chunks) count = (uint32_t)most_chunks;
    return count == 1 ? 0 : count;
}

uint32_t vm_choose_partition(vm_task *task, uint32_t last) {
    if (!task->partition_count) return last;
    uint32_t chosen = last % task->partition_count;
    for (uint32_t tried = 0; tried < task->partition_count && task->partitions_chosen >> chosen & 1; tried++)
        chosen = (chosen + 1) % task->partition_count;
    task->partitions_chosen |= UINT64_C(1) << chosen;
    return chosen;
}

void vm_reset_claims(vm_task *task) {
    atomic_store_explicit(&task->claimed, 0, memory_order_relaxed);
    for (uint32_t k = 0; k < task->partition_count; k++)
        atomic_store_explicit(&task->partitions[k].claimed, 0, memory_order_relaxed);
    task->partitions_chosen = 0;
}

/* Takes one of `parts` of what is left of `length` pieces. */
static uint64_t take(const vm_task *task, atomic_uint_least64_t *claimed, uint64_t length, uint64_t parts,
                     uint64_t *first) {
    uint64_t least = (task->plan.pieces - 1) / task->most_chunks + 1, count;
    *first = atomic_load_explicit(claimed, memory_order_relaxed);
    do {
        uint64_t left = length - *first;
        if (!left) return 0;
        count = left / parts > least ? left / parts : least < left ? least : left;
    } while (!atomic_compare_exchange_weak_explicit(claimed, first, *first + count, memory_order_relaxed,
                                                    memory_order_relaxed));
    return count;
}

static uint64_t start_of(const vm_task *task, uint32_t partition) {
    uint64_t pieces = task->plan.pieces;
    return pieces / task->partition_count * partition +
           pieces % task->partition_count * partition / task->partition_count;
}

uint64_t vm_claim(vm_task *task, vm_claimant *claimant, uint64_t *first) {
    uint64_t parts = (uint64_t)task->vm->options.cpu_threads * CHUNKS_PER_THREAD;
    if (!task->partition_count) return take(task, &task->claimed, task->plan.pieces, parts, first);
    /* Helping with a short partition costs more in cache misses than waiting for it. */
    parts = vm_task_is_short(task) ? 1 : parts / task->partition_count;
    for (; claimant->exhausted < task->partition_count; claimant->exhausted++) {
        uint32_t partition = (claimant->partition + claimant->exhausted) % task->partition_count;
        uint64_t start = start_of(task, partition), length = start_of(task, partition + 1) - start;
        uint64_t count = take(task, &task->partitions[partition].claimed, length, parts, first);
        *first += start;
        if (count) return count;
    }
    return 0;
}
