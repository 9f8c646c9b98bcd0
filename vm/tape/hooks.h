/* What the rest of the VM tells the tapes.
 *
 * Tapes must see work in the order of its submission. So while any is recording, submitters take **turns**,
 * and none gets a turn while a host function is being recorded. These want the VM's lock free. */
#ifndef VM_TAPE_HOOKS_H
#define VM_TAPE_HOOKS_H

#include "vm/sched/task.h"

static inline bool vm_is_recording(const kvm_vm *vm) {
    return atomic_load_explicit(&vm->tapes.is_recording, memory_order_relaxed);
}

static inline void vm_borrow_numbers(vm_task *task, const kvm_run_options *options) {
    if (!options || options->size < offsetof(kvm_run_options, number_count) + sizeof options->number_count)
        return;
    task->numbers = options->numbers;
    task->number_count = options->numbers ? options->number_count : 0;
}

/* Records a task, and then has `run` submit it. Takes the task, as `run` does. */
typedef kvm_status vm_runner(vm_task *task, bool waits, kvm_event **event, kvm_error *error);
kvm_status vm_record_and_run(vm_task *task, vm_runner *run, bool waits, kvm_event **event, kvm_error *error);

/* The host program is about to map a buffer for writing. */
kvm_status vm_record_map(kvm_buffer *buffer, kvm_access access, kvm_error *error);

#endif
