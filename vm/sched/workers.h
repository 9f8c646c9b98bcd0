/* The VM's threads. Each belongs to one set of workers, starts when it is first needed, and lives as long as
 * the VM. All of these are locked. */
#ifndef VM_SCHED_WORKERS_H
#define VM_SCHED_WORKERS_H

#include "vm/vm.h"

/* Works until there is nothing to do. `number` counts the set's threads from 0. */
typedef void (*vm_work)(kvm_vm *vm, void *context, uint32_t number);

/* Has one more thread do the work: a sleeper, or a new one if there are fewer than `limit`.
 * False if there is neither. */
bool vm_wake_worker(kvm_vm *vm, vm_workers *workers, uint32_t limit, vm_work work, void *context);

/* Ends every thread of a closing VM; the calling one, if it is among them, ends when it returns.
 * Lets go of the lock. */
void vm_join_workers(kvm_vm *vm);

#endif
