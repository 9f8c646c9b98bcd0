/* Making tasks, putting them in order, and freeing them. */
#include "vm/sched/task.h"

#include "vm/buffer/buffer.h"
#include "vm/host/call.h"
#include "vm/module/module.h"
#include "vm/output/lines.h"
#include "vm/sched/pool.h"
#include "vm/sched/queue.h"
#include "vm/sched/steps.h"
#include "vm/sched/wait.h"
#include "vm/tape/hooks.h"

vm_task *vm_task_new(kvm_vm *vm, vm_task_kind kind, size_t max_uses, size_t extra_size, void **extra) {
    vm_task *task = vm_alloc(&vm->options.allocator, sizeof *task + max_uses * sizeof(vm_use) + extra_size);
    if (!task) return NULL;
    task->vm = vm;
    task->kind = kind;
    task->references = 1;
    task->uses = (vm_use *)(task + 1);
    if (extra) *extra = task->uses + max_uses;
    return task;
}

void vm_task_use(vm_task *task, kvm_buffer *buffer, bool writes, bool replaces) {
    VM_EACH_USE (use, task) {
        if (use->buffer != buffer) continue;
        use->writes |= writes;
        use->replaces &= replaces;
        return;
    }
    task->uses[task->use_count++] =
        (vm_use){.task = task, .buffer = buffer, .writes = writes, .replaces = replaces};
}

void vm_task_discard(vm_task *task) {
    if (!task) return;
    const kvm_allocator *allocator = &task->vm->options.allocator;
    if (task->kind == VM_LAUNCH) vm_lines_free(task->launch.lines);
    vm_free(allocator, task->stages);
    vm_text_free(allocator, &task->output);
    vm_text_free(allocator, &task->epilogue);
    if (task->has_pipe) {
        (void)close(task->pipe[0]);
        if (task->pipe[1] >= 0) (void)close(task->pipe[1]);
    }
    vm_free(allocator, task);
}

void vm_task_release(vm_task *task) {
    if (--task->references) return;
    if (task->kind == VM_SYNC && task->failure) {
        /* A sync that nobody looked at passes its error on to the next. */
        task->failure->promised = false;
        vm_failure_report(task->vm, task->failure);
    }
    vm_failure_release(task->vm, task->failure);
    vm_task_discard(task);
}

kvm_status vm_task_admit(vm_task *task, kvm_error *error) {
    kvm_status status = task->skips_wait ? KVM_OK : vm_await_room(task->vm, error);
    if (status) return status;
    task->skips_wait = true;
    VM_EACH_USE (use, task) {
        status = vm_buffer_check_unmapped(use->buffer, use->writes, error);
        if (status) return status;
    }
    return KVM_OK;
}

static void join_order(vm_use *use) {
    vm_task *task = use->task;
    kvm_buffer *buffer = use->buffer;
    use->order = task->parent ? vm_call_order(task->parent, buffer) : &buffer->order;
    const vm_use *last = VM_ITEM(use->order->uses.last, vm_use, link);
    use->granted = !last || (!use->writes && !last->writes && last->granted);
    task->blockers += !use->granted;
    vm_list_append(&use->order->uses, &use->link);
    buffer->references++;
}

void vm_task_submit(vm_task *task) {
    kvm_vm *vm = task->vm;
    if (task->parent) {
        vm_step_join(task);
    } else {
        task->id = ++vm->last_id;
        task->blockers += task->kind == VM_SYNC && vm->unfinished.first;
        vm_list_append(&vm->unfinished, &task->in_sequence);
        vm_set_queued(vm, vm->queued + 1);
        vm->needing_room += task->needs_room;
        if (task->may_print) vm_list_append(&vm->printers, &task->in_printers);
    }
    if (task->function) task->function->module->references++;
    vm_choose_place(task);
    VM_EACH_USE (use, task) join_order(use);
    if (vm_runs_in_queue(task)) vm_queue_add(task);
    task->blockers++;
    vm_task_unblock(task);
}

void vm_task_unblock(vm_task *task) {
    /* A task in a batch has been handed over ahead of its turn. */
    if (!--task->blockers && task->state == VM_BLOCKED) vm_list_append(&task->vm->due, &task->in_stage);
}

kvm_status vm_task_run(vm_task *task, bool waits, kvm_event **event, kvm_error *error) {
    if (vm_is_recording(task->vm))
        return vm_record_and_run(task, vm_task_run_unrecorded, waits, event, error);
    return vm_task_run_unrecorded(task, waits, event, error);
}

kvm_status vm_task_run_unrecorded(vm_task *task, bool waits, kvm_event **event, kvm_error *error) {
    kvm_vm *vm = task->vm;
    waits &= !event;
    vm_enter(vm);
    kvm_status status = waits ? vm_check_may_wait(vm, error) : KVM_OK;
    if (!status) status = vm_task_admit(task, error);
    if (!status) {
        task->references++;
        task->has_handle = event || waits;
        vm_task_submit(task);
        vm_task_run_inline(task);
        if (waits) status = vm_task_wait(task, KVM_FOREVER, error);
    }
    if (!status && event) {
        vm->handles++;
        *event = task;
    } else {
        vm_task_release(task);
    }
    vm_leave(vm);
    return status;
}

static void stop(vm_task *task) {
    __atomic_store_n(&task->stop, 1, __ATOMIC_RELAXED);
}

void vm_task_fail(vm_task *task, kvm_status status, const kvm_error *error) {
    if (task->failure || task->cancelled) return;
    task->failure = vm_failure_new(task, status, error);
    stop(task);
}

void vm_task_share_failure(vm_task *task, vm_failure *failure) {
    if (task->failure || task->cancelled) return;
    vm_failure_replace(task->vm, &task->failure, failure);
    stop(task);
}

bool vm_task_inherit_mark(vm_task *task) {
    if (task->ignores_marks) return false;
    vm_failure *first = NULL;
    VM_EACH_USE (use, task) {
        vm_failure *mark = use->replaces ? NULL : use->order->mark;
        if (mark && (!first || mark->error.submission < first->error.submission)) first = mark;
    }
    if (!first) return false;
    vm_failure_replace(task->vm, &task->failure, first);
    return true;
}

void vm_task_cancel(vm_task *task) {
    if (task->state >= VM_FINISHED || task->cancelled || task->kind == VM_SYNC) return;
    if ((task->kind == VM_TOUCH || vm_is_device_move(task)) && !task->parent) return;
    task->cancelled = true;
    stop(task);
    if (task->kind == VM_CALL) vm_call_cancel_steps(task->call, task->call->steps.first);
    if (task->state == VM_READY) vm_task_unqueue(task);
}

void vm_task_unqueue(vm_task *task) {
    if (task->kind == VM_CALL) {
        if (task->call->on_caller) return;
        vm_call_withdraw(task);
    } else if (task->on_offer) {
        vm_pool_withdraw(task);
    }
    task->state = VM_BLOCKED;
    vm_list_append(&task->vm->due, &task->in_stage);
}

kvm_status vm_task_collect(vm_task *task, kvm_error *error) {
    if (!task->failure) return KVM_OK;
    vm_failure_collect(task->vm, task->failure);
    if (error) *error = task->failure->error;
    return task->failure->error.status;
}
