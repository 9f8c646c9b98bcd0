/* A task's way from its turn to its end. Each stage only puts tasks on lists, which vm_run_scheduler works
 * off, so that a long chain of failures needs no deep stack and callbacks never nest. */
#include "vm/buffer/buffer.h"
#include "vm/host/call.h"
#include "vm/module/module.h"
#include "vm/output/lines.h"
#include "vm/output/timeline.h"
#include "vm/sched/pool.h"
#include "vm/sched/queue.h"
#include "vm/sched/steps.h"
#include "vm/sched/wait.h"

static void grant(vm_use *use) {
    use->granted = true;
    vm_task_unblock(use->task);
}

static void leave_order(vm_use *use) {
    vm_list *uses = &use->order->uses;
    vm_list_remove(uses, &use->link);
    vm_use *next = VM_ITEM(uses->first, vm_use, link);
    if (!next || next->granted) return;
    if (next->writes) {
        grant(next);
        return;
    }
    for (; next && !next->writes; next = VM_ITEM(next->link.next, vm_use, link)) grant(next);
}

static void release_buffers(vm_task *task) {
    bool changes_bytes = task->kind == VM_TOUCH ? task->clears_marks : !vm_is_device_move(task);
    VM_EACH_USE (use, task) {
        if (use->writes && changes_bytes) vm_failure_replace(task->vm, &use->order->mark, task->failure);
        leave_order(use);
        vm_buffer_release(use->buffer);
    }
    task->use_count = 0;
}

void vm_task_finish(vm_task *task) {
    kvm_vm *vm = task->vm;
    if (task->cancelled && !task->failure) task->failure = vm_failure_cancelled(task);
    bool has_run = task->state == VM_RUNNING;
    task->state = VM_FINISHED;
    if (task->kind == VM_LAUNCH && task->launch.lines && has_run) vm_lines_collate(task);
    release_buffers(task);
    if (task->function) vm_module_release(task->function->module);
    task->function = NULL;

    if (task->parent) {
        vm_step_end(task);
        return;
    }
    if (task->failure && task->kind != VM_SYNC) vm_failure_report(vm, task->failure);
    if (task->may_print) {
        if (task->output.first || vm->printing == task) return;
        vm_list_remove(&vm->printers, &task->in_printers);
    }
    vm_task_publish(task);
}

static void retire(vm_task *task) {
    kvm_vm *vm = task->vm;
    bool was_first = vm->unfinished.first == &task->in_sequence;
    vm_list_remove(&vm->unfinished, &task->in_sequence);
    vm_task *first = VM_ITEM(vm->unfinished.first, vm_task, in_sequence);
    if (was_first && first && first->kind == VM_SYNC) vm_task_unblock(first);
    if (!first && vm->released) vm_announce(vm);
    task->retired = true;
    vm_task_release(task);
}

void vm_task_signal_pipe(vm_task *task) {
    /* The byte wakes a reader even if a forked child holds this end; the close keeps it readable. */
    ssize_t written = write(task->pipe[1], "", 1);
    (void)written;
    (void)close(task->pipe[1]);
    task->pipe[1] = -1;
}

void vm_task_publish(vm_task *task) {
    kvm_vm *vm = task->vm;
    task->state = VM_ENDED;
    if (task->has_pipe) vm_task_signal_pipe(task);
    if (task->needs_room && !--vm->needing_room) vm_announce(vm);
    vm_set_queued(vm, vm->queued - 1);
    if (vm->queued < vm->wake_below) {
        vm->wake_below = 0;
        vm_announce(vm);
    }
    if (task->awaited) vm_announce(vm);
    if (task->on_end)
        vm_list_append(&vm->notices, &task->in_stage);
    else
        retire(task);
}

static void notify(vm_task *task) {
    kvm_vm *vm = task->vm;
    if (task->failure) vm_failure_collect(vm, task->failure);
    vm_callback callback;
    vm_callback_begin(vm, &callback);
    task->on_end(task->on_end_user, task->failure ? &task->failure->error : NULL);
    vm_callback_end(vm, &callback);
    if (task->retired)
        vm_task_release(task);
    else
        retire(task);
}

static void give_up(vm_task *task) {
    if (vm_runs_in_queue(task)) vm_queue_remove(task);
    vm_task_finish(task);
}

/* Whether a due task may go on to run. If not, it has finished, or waits for a buffer. */
static bool prepare(vm_task *task) {
    if (!vm_task_inherit_mark(task) && !vm_task_is_stopped(task) && task->kind != VM_CALL)
        vm_add_host_replicas(task);
    if (task->failure || task->cancelled) {
        give_up(task);
        return false;
    }
    return task->kind == VM_CALL || !vm_queue_fetch_for(task);
}

static void dispatch(vm_task *task) {
    if (!prepare(task)) return;
    task->state = VM_READY;
    bool has_thread = true;
    switch (task->kind) {
    case VM_LAUNCH:
    case VM_TRANSFER:
        has_thread = vm_runs_in_queue(task) ? vm_queue_wake(task->device) : vm_pool_offer(task);
        break;
    case VM_CALL: has_thread = vm_call_offer(task); break;
    case VM_TOUCH:
        vm_note_writes(task);
        vm_task_finish(task);
        break;
    case VM_SYNC:
        task->failure = vm_failure_take_first(task->vm, task->id);
        vm_task_finish(task);
        break;
    }
    if (has_thread) return;
    kvm_error error;
    vm_task_fail(task, bc_fail(&error, KVM_ERROR_MEMORY, "cannot start a thread"), &error);
    give_up(task);
}

void vm_task_run_inline(vm_task *task) {
    kvm_vm *vm = task->vm;
    if (task->most_chunks != 1 || task->blockers || vm_runs_in_queue(task)) return;
    if (!vm_pool_has_room_for(task) || vm_in_callback(vm)) return;
    vm_list_remove(&vm->due, &task->in_stage);
    if (prepare(task)) vm_pool_run(task);
}

/* Does one thing that lets go of the lock, if there is one. */
static bool run_deferred_work(kvm_vm *vm) {
    if (vm_timeline_deliver(vm) || vm_text_deliver(vm)) return true;
    vm_task *ended = VM_ITEM(vm_list_pop(&vm->notices), vm_task, in_stage);
    if (ended) notify(ended);
    return ended || vm_free_dead_buffer(vm) || vm_free_dead_module(vm);
}

static bool may_have_deferred_work(const kvm_vm *vm) {
    return vm->timeline.waiting.first || vm->printers.first || vm->notices.first || vm->dead_buffers.first ||
           vm->dead_modules.first;
}

void vm_run_scheduler(kvm_vm *vm) {
    do {
        for (vm_link *due; (due = vm_list_pop(&vm->due));) dispatch(VM_ITEM(due, vm_task, in_stage));
    } while (may_have_deferred_work(vm) && !vm_in_callback(vm) && run_deferred_work(vm));
}
