/* The work that a running host function has queued.
 *
 * Steps may run and fail in any order, but they retire in program order. Only then does their output, and
 * what the host printed after them, join the call's; and the first that retires with a failure is the call's.
 * All of these are locked. */
#ifndef VM_SCHED_STEPS_H
#define VM_SCHED_STEPS_H

#include "vm/sched/task.h"

struct vm_call {
    vm_task *task;
    vm_order *orders; /* one for each of the task's uses: the steps' own order on that argument */
    vm_list steps;    /* those that have not retired */
    uint32_t step_count;
    uint32_t needing_room;  /* the steps that have `needs_room` */
    uint32_t wake_below;    /* the host function waits for `step_count` to fall below this */
    size_t held_bytes;      /* output that steps hold */
    uint64_t dropped_bytes; /* of arrays that only its steps keep alive */
    bool on_caller;         /* the thread that submitted it runs it */
    bool succeeded;         /* its results are delivered, so it is too late to cancel */

    kvm_device *device;
    kvm_value *args, *results;
    struct vm_array **tables; /* room for the interpreter */
};

vm_order *vm_call_order(vm_call *call, kvm_buffer *buffer);

/* Queues a step, once there is room. This one wants the lock free. */
void vm_step_submit(vm_call *call, vm_task *step, bc_loc loc);

void vm_step_join(vm_task *step);
void vm_step_end(vm_task *step);

/* Cancels the step with this link, and all after it. */
void vm_call_cancel_steps(vm_call *call, vm_link *from);

/* Takes a line that the host function prints. */
void vm_call_print(vm_call *call, vm_text *line);

/* Notes that the host function is letting go of a buffer, which its steps may still use. */
void vm_call_drop_buffer(vm_call *call, kvm_buffer *buffer);

/* These wait, and so let go of the lock: until the call may allocate, until it may queue or print more, or
 * until it has no step. */
void vm_call_await_memory(vm_call *call);
void vm_call_await_room(vm_call *call);
void vm_call_await_steps(vm_call *call);

#endif
