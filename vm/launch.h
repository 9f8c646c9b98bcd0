/* Turning a kernel, a grid and arguments into a task. */
#ifndef VM_LAUNCH_H
#define VM_LAUNCH_H

#include "vm/sched/task.h"

/* The arguments have been checked. Refuses what the language forbids, and translates the kernel if this is
 * its first launch on the device. Wants the lock free. */
kvm_status vm_launch_new(const kvm_function *kernel, kvm_device *device, kvm_grid grid, const kvm_value *args,
                         size_t arg_count, vm_task **task, kvm_error *error);

/* The same for a func that has a routine (host/program.h). Gives no task if the device or the arguments do
 * not suit it, and the func must run as it is written. */
kvm_status vm_routine_new(const kvm_function *func, kvm_device *device, const kvm_value *args, vm_task **task,
                          kvm_error *error);

#endif
