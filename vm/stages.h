/* What really runs when a kernel is launched: the kernel itself, a transformed one, or several stages. */
#ifndef VM_STAGES_H
#define VM_STAGES_H

#include "vm/device/device.h"
#include "vm/sched/task.h"

/* Has the device translate what a new launch will run, and gives the task its stages if it needs some. */
kvm_status vm_stage_launch(vm_task *task, kvm_error *error);

/* The kernel that a driver would be given for any launch of this one. */
kvm_status vm_general_kernel(const vm_driver *driver, const kvm_function *kernel,
                             const kvm_function **general, kvm_error *error);

#endif
