/* One call of an executor's `execute`. */
#ifndef VM_SCHED_BATCH_H
#define VM_SCHED_BATCH_H

#include "vm/vm.h"

/* The bytes that a queue needs for its batches. */
size_t vm_batch_size(void);

/* Runs what it can of the device's backlog; false if that is nothing. Locked, and lets go of the lock. */
bool vm_batch_run(kvm_device *device, uint32_t queue);

#endif
