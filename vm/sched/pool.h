/* Work in host memory: launches on a plan-and-run device, and transfers. All of these are locked. */
#ifndef VM_SCHED_POOL_H
#define VM_SCHED_POOL_H

#include "vm/sched/task.h"

/* Makes a task ready for any thread. False if the pool has no thread and cannot start one. */
bool vm_pool_offer(vm_task *task);
void vm_pool_withdraw(vm_task *task);

/* Whether one more thread may run the task: within `cpu_threads`, or since only later work is running. */
bool vm_pool_has_room_for(const vm_task *task);

/* Runs pieces of the task until all are claimed; the last thread out finishes it. Lets go of the lock. */
void vm_pool_run(vm_task *task);

/* Whether a thread that spins would have a core to itself. */
static inline bool vm_pool_has_idle_core(const kvm_vm *vm) {
    return vm->pool.running + vm->pool.watching < vm->options.cpu_threads;
}

void vm_pool_wake(kvm_vm *vm);

/* Sees to it that ready work has threads. This is put off until a thread lets go of the lock, because by
 * then it has often taken the work itself. */
static inline void vm_pool_wake_if_needed(kvm_vm *vm) {
    if (vm->pool.ready.first || vm->pool.offer % 2) vm_pool_wake(vm);
}

void vm_pool_free(kvm_vm *vm);

#endif
