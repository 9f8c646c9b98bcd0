/* Retiring a host function's steps in program order. */
#include "vm/sched/steps.h"

#include "vm/buffer/buffer.h"
#include "vm/output/timeline.h"
#include "vm/sched/wait.h"

/* A loop that allocates at each step must not hold an array for every step in the queue. */
enum { MOST_DROPPED_BYTES = 4 << 20 };

vm_order *vm_call_order(vm_call *call, kvm_buffer *buffer) {
    VM_EACH_USE (use, call->task)
        if (use->buffer == buffer) return &call->orders[use - call->task->uses];
    return &buffer->order;
}

void vm_step_submit(vm_call *call, vm_task *step, bc_loc loc) {
    kvm_vm *vm = step->vm;
    step->parent = call;
    step->origin = loc;
    vm_lock(vm);
    vm_call_await_room(call);
    vm_task_submit(step);
    vm_task_run_inline(step);
    vm_run_scheduler(vm);
    vm_unlock(vm);
}

void vm_step_join(vm_task *step) {
    vm_call *call = step->parent;
    step->id = call->task->id;
    step->step_number = ++step->vm->last_step;
    vm_list_append(&call->steps, &step->in_sequence);
    call->step_count++;
    call->needing_room += step->needs_room;
    if (vm_task_is_stopped(call->task)) vm_task_cancel(step);
}

void vm_call_cancel_steps(vm_call *call, vm_link *from) {
    __atomic_store_n(&call->task->stop, 1, __ATOMIC_RELAXED);
    for (vm_link *link = from; link; link = link->next) vm_task_cancel(VM_ITEM(link, vm_task, in_sequence));
    vm_announce(call->task->vm);
}

static void retire(vm_call *call, vm_task *step) {
    vm_task *task = call->task;
    vm_list_remove(&call->steps, &step->in_sequence);
    call->step_count--;
    call->needing_room -= step->needs_room;
    call->held_bytes -= step->output.size + step->epilogue.size;
    call->dropped_bytes -= step->dropped_bytes;
    if (!task->failure) {
        vm_text_move(&task->output, &step->output);
        vm_failure_replace(task->vm, &task->failure, step->failure);
    }
    if (!task->failure) vm_text_move(&task->output, &step->epilogue);
    vm_task_release(step);
}

void vm_step_end(vm_task *step) {
    vm_call *call = step->parent;
    kvm_vm *vm = step->vm;
    step->state = VM_ENDED;
    call->held_bytes += step->output.size;
    /* Earlier steps go on, since one of them may fail too. Those after a cancelled one already are. */
    if (step->failure && !step->cancelled) vm_call_cancel_steps(call, step->in_sequence.next);
    if (step->awaited) vm_announce(vm);

    for (vm_task *first;
         (first = VM_ITEM(call->steps.first, vm_task, in_sequence)) && first->state == VM_ENDED;)
        retire(call, first);
    if (call->step_count < call->wake_below) {
        call->wake_below = 0;
        vm_announce(vm);
    }
}

void vm_call_print(vm_call *call, vm_text *line) {
    vm_task *last = VM_ITEM(call->steps.last, vm_task, in_sequence);
    if (last) {
        call->held_bytes += line->size;
        vm_text_move(&last->epilogue, line);
    } else if (!call->task->failure) {
        vm_text_move(&call->task->output, line);
    }
}

void vm_call_drop_buffer(vm_call *call, kvm_buffer *buffer) {
    vm_task *last = VM_ITEM(call->steps.last, vm_task, in_sequence);
    if (!last || !buffer->order.uses.first || vm_call_order(call, buffer) != &buffer->order) return;
    last->dropped_bytes += buffer->owned_bytes;
    call->dropped_bytes += buffer->owned_bytes;
}

static bool has_few_steps(const kvm_vm *vm, const void *context) {
    (void)vm;
    const vm_call *call = context;
    return !call->wake_below;
}

static bool has_little_output(const kvm_vm *vm, const void *context) {
    (void)vm;
    const vm_task *task = ((const vm_call *)context)->task;
    return task->output.size < BC_MAX_PRINT_BYTES || vm_task_is_stopped(task);
}

static void await_call(vm_call *call, bool (*is_over)(const kvm_vm *, const void *), const char *name) {
    kvm_vm *vm = call->task->vm;
    if (is_over(vm, call)) return;
    uint64_t start_ns = vm_timeline_now(vm);
    vm_await(vm, &(vm_wait){.is_over = is_over,
                            .context = call,
                            .help = VM_HELP_GOAL,
                            .goal = call->task,
                            .deadline_ns = KVM_FOREVER});
    vm_timeline_add_wait(vm, name, call->task->id, start_ns);
}

static void await_fewer_steps(vm_call *call, uint32_t below, const char *name) {
    call->wake_below = call->step_count < below ? 0 : below;
    await_call(call, has_few_steps, name);
}

void vm_call_await_memory(vm_call *call) {
    if (call->needing_room) await_fewer_steps(call, 1, "memory");
    if (call->dropped_bytes <= MOST_DROPPED_BYTES) return;
    uint32_t remaining = call->step_count;
    uint64_t bytes = call->dropped_bytes;
    for (vm_link *link = call->steps.first; bytes > MOST_DROPPED_BYTES / 2; link = link->next, remaining--)
        bytes -= VM_ITEM(link, vm_task, in_sequence)->dropped_bytes;
    await_fewer_steps(call, remaining + 1, "memory");
}

void vm_call_await_room(vm_call *call) {
    uint32_t length = call->task->vm->options.queue_length;
    if (call->step_count >= length) await_fewer_steps(call, length / 2 + 1, "full queue");
    if (call->held_bytes >= BC_MAX_PRINT_BYTES) await_fewer_steps(call, 1, "output");
    await_call(call, has_little_output, "output");
}

void vm_call_await_steps(vm_call *call) {
    await_fewer_steps(call, 1, "sync");
}
