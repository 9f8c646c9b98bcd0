/* An error that work has met. Tasks and marks share it, and the VM lists it until something collects it.
 * All of these are locked. */
#ifndef VM_SCHED_FAILURE_H
#define VM_SCHED_FAILURE_H

#include "vm/vm.h"

struct vm_failure {
    vm_link link; /* in the VM's uncollected ones */
    uint64_t references;
    bool listed, collected;
    bool promised; /* a sync has taken it */
    kvm_error error;
};

bool vm_failures_init(kvm_vm *vm);
void vm_failures_free(kvm_vm *vm);

/* `error`, with what the task knows added. Never NULL. */
vm_failure *vm_failure_new(const vm_task *task, kvm_status status, const kvm_error *error);
vm_failure *vm_failure_cancelled(const vm_task *task);

/* These two accept NULL. */
void vm_failure_release(kvm_vm *vm, vm_failure *failure);
void vm_failure_replace(kvm_vm *vm, vm_failure **place, vm_failure *failure);

/* Lists it for the next sync, unless it has been collected. */
void vm_failure_report(kvm_vm *vm, vm_failure *failure);
void vm_failure_collect(kvm_vm *vm, vm_failure *failure);

/* Takes the first uncollected failure of a submission before `id` off the list. NULL if there is none. */
vm_failure *vm_failure_take_first(kvm_vm *vm, uint64_t id);

#endif
