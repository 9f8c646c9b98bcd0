/* The VM's threads. Each belongs to a crew, starts when it is first needed, and lives as long as the VM.
 * All of these are locked. */
#ifndef VM_SCHED_CREW_H
#define VM_SCHED_CREW_H

#include "vm/vm.h"

/* Works until there is nothing to do. `number` counts the crew's threads from 0. */
typedef void (*vm_shift)(kvm_vm *vm, void *context, uint32_t number);

/* Has one more thread work a shift: a sleeper, or a new one if the crew is smaller than `limit`.
 * False if there is neither. */
bool vm_crew_summon(kvm_vm *vm, vm_crew *crew, uint32_t limit, vm_shift shift, void *context);

/* Ends every thread of a closing VM; the calling one, if it is among them, ends when it returns.
 * Lets go of the lock. */
void vm_crews_dismiss(kvm_vm *vm);

#endif
