/* Which of a task's pieces each thread runs.
 *
 * Threads claim pieces without the lock, in chunks that shrink as the work runs out (guided self-scheduling;
 * Polychronopoulos and Kuck, 1987). A kernel whose blocks cannot wait for each other is cut into a partition
 * for each thread. A thread starts in the partition that it had last time, where the data is still in its
 * core's cache, and then helps with the others (affinity scheduling; Markatos and LeBlanc, 1994). Other tasks
 * are one partition, so their pieces start in order. */
#ifndef VM_SCHED_CLAIMS_H
#define VM_SCHED_CLAIMS_H

#include "vm/sched/task.h"

/* For a task with these `most_chunks`; 0 if it needs none but its own. */
uint32_t vm_count_partitions(const kvm_vm *vm, uint64_t most_chunks);

/* Locked. The partition that a joining thread starts in: its last one, unless another thread has that. */
uint32_t vm_choose_partition(vm_task *task, uint32_t last);

/* Locked, while no thread runs the task. Makes all the pieces of its next plan free to claim. */
void vm_reset_claims(vm_task *task);

typedef struct vm_claimant {
    uint32_t partition; /* where it started */
    uint32_t exhausted; /* how many partitions it has found empty */
} vm_claimant;

/* The next chunk's length, or 0 once none is left. */
uint64_t vm_claim(vm_task *task, vm_claimant *claimant, uint64_t *first);

#endif
