/* Work for a device that executes commands. Each of its queues has a thread, which hands over batches.
 * All of these are locked. */
#ifndef VM_SCHED_QUEUE_H
#define VM_SCHED_QUEUE_H

#include "vm/device/device.h"
#include "vm/sched/task.h"

static inline bool vm_runs_in_queue(const vm_task *task) {
    return task->device && task->device->executor->execute;
}

/* A task is in its device's backlog from its submission until it has run, or is given up. */
void vm_queue_add(vm_task *task);
void vm_queue_remove(vm_task *task);

/* Has a thread look at the backlog. False if the device has no thread and cannot start one. */
bool vm_queue_wake(kvm_device *device);

/* If a due task needs bytes that only another device has, blocks it until they have come to the host, and
 * returns true. */
bool vm_queue_fetch_for(vm_task *task);

#endif
