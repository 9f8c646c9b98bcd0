/* Finding the launch that work is busy with, and the share of it that is done. */
#include "vm/sched/progress.h"

#include "vm/module/module.h"
#include "vm/sched/queue.h"
#include "vm/sched/steps.h"

/* In a device's queue, a task's `done` is 0 until the executor reports, and then one more than its parts. */
enum { PARTS = 1 << 30 };

void vm_progress_report(kvm_job *job, double share) {
    vm_task *task = ((vm_launch *)job)->task;
    if (task->stages) share = ((double)((vm_launch *)job - task->stages) + share) / task->stage_count;
    uint64_t parts = share >= 1 ? PARTS : share > 0 ? (uint64_t)(share * PARTS) : 0;
    atomic_store_explicit(&task->done, parts + 1, memory_order_release);
}

static double share_of(vm_task *launch) {
    if (launch->is_finishing) return 1;
    uint64_t done = atomic_load_explicit(&launch->done, memory_order_acquire);
    if (!done) return 0; /* and its plan may not be written yet */
    return vm_runs_in_queue(launch) ? (double)(done - 1) / PARTS : (double)done / (double)launch->plan.pieces;
}

static bool is_running(const vm_task *task) {
    return task->function && task->state == VM_RUNNING;
}

/* The oldest; but all of a batch counts as running, so of those the last that has reported. */
static vm_task *first_running(const vm_list *tasks) {
    vm_task *found = NULL;
    for (vm_link *link = tasks->first; link; link = link->next) {
        vm_task *task = VM_ITEM(link, vm_task, in_sequence);
        if (!is_running(task)) continue;
        if (!found || (task->device == found->device && atomic_load(&task->done))) found = task;
        if (!vm_runs_in_queue(found)) break;
    }
    return found;
}

static void describe(vm_task *task, kvm_progress *progress) {
    vm_task *step = task->kind == VM_CALL ? first_running(&task->call->steps) : NULL;
    if (step) task = step;
    progress->submission = task->id;
    progress->kind = task->function->code->kind;
    bc_copy_text(progress->function, sizeof progress->function, task->function->code->name);
    if (task->kind == VM_LAUNCH) progress->share = share_of(task);
}

kvm_status kvm_vm_progress(kvm_vm *vm, kvm_event *event, kvm_progress *progress, kvm_error *error) {
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    if (event && event->vm != vm)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the event belongs to another VM");
    kvm_progress found = {0};
    vm_lock(vm);
    vm_task *task = event ? event : first_running(&vm->unfinished);
    if (task && is_running(task))
        describe(task, &found);
    else if (task && task->state >= VM_FINISHED)
        found.share = 1;
    vm_unlock(vm);
    return vm_write_sized(progress, &found, sizeof found, "kvm_progress", error);
}
