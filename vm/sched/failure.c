/* Errors that work has met, and the list of those that nothing has collected. */
#include "vm/sched/failure.h"

#include "vm/buffer/scratch.h"
#include "vm/module/module.h"
#include "vm/sched/steps.h"

bool vm_failures_init(kvm_vm *vm) {
    vm->no_memory = vm_alloc(&vm->options.allocator, sizeof *vm->no_memory);
    if (!vm->no_memory) return false;
    vm->no_memory->references = 1;
    bc_out_of_memory(&vm->no_memory->error);
    return true;
}

void vm_failures_free(kvm_vm *vm) {
    for (vm_link *link; (link = vm_list_pop(&vm->uncollected));)
        vm_failure_release(vm, VM_ITEM(link, vm_failure, link));
    vm_free(&vm->options.allocator, vm->no_memory);
}

static void add_context(const vm_task *task, kvm_error *error) {
    error->submission = task->id;
    const kvm_function *named = task->function;
    if (task->parent) {
        const kvm_function *host = task->parent->task->function;
        bc_set_place(host->module->code, task->origin, task->kind == VM_LAUNCH ? &error->launch : &error->at);
        if (!named) named = host;
    }
    if (task->caller_file) {
        error->launch = (kvm_place){.line = task->caller_line};
        bc_copy_text(error->launch.file, sizeof error->launch.file, task->caller_file);
    }
    if (named && !error->function[0])
        bc_copy_text(error->function, sizeof error->function, named->code->name);
}

vm_failure *vm_failure_new(const vm_task *task, kvm_status status, const kvm_error *error) {
    kvm_vm *vm = task->vm;
    vm_failure *failure = vm_alloc(&vm->options.allocator, sizeof *failure);
    if (failure) {
        failure->error = *error;
        failure->error.status = status > KVM_PENDING ? status : KVM_ERROR_DEVICE;
        if (task->stages) vm_scratch_explain_trap(&failure->error);
        add_context(task, &failure->error);
    } else {
        failure = vm->no_memory;
        failure->collected = false;
    }
    failure->references++;
    return failure;
}

vm_failure *vm_failure_cancelled(const vm_task *task) {
    kvm_error error;
    const kvm_function *function = task->function;
    if (function) {
        bc_fail(&error, KVM_ERROR_CANCELLED, "%s '%s' was cancelled",
                bc_function_kind_name(function->code->kind), function->code->name);
        bc_set_place(function->module->code, function->code->loc, &error.at);
    } else {
        bc_fail(&error, KVM_ERROR_CANCELLED, "the work was cancelled");
    }
    return vm_failure_new(task, KVM_ERROR_CANCELLED, &error);
}

void vm_failure_release(kvm_vm *vm, vm_failure *failure) {
    if (failure && !--failure->references) vm_free(&vm->options.allocator, failure);
}

void vm_failure_replace(kvm_vm *vm, vm_failure **place, vm_failure *failure) {
    if (*place == failure) return;
    if (failure) failure->references++;
    vm_failure_release(vm, *place);
    *place = failure;
}

void vm_failure_report(kvm_vm *vm, vm_failure *failure) {
    if (failure->listed || failure->collected || failure->promised) return;
    vm_link *previous = vm->uncollected.last;
    while (previous && VM_ITEM(previous, vm_failure, link)->error.submission > failure->error.submission)
        previous = previous->previous;
    vm_list_insert(&vm->uncollected, previous, &failure->link);
    failure->listed = true;
    failure->references++;
}

void vm_failure_collect(kvm_vm *vm, vm_failure *failure) {
    failure->collected = true;
    failure->promised = false;
    if (!failure->listed) return;
    failure->listed = false;
    vm_list_remove(&vm->uncollected, &failure->link);
    vm_failure_release(vm, failure);
}

/* One cancel stops many tasks, and one sync answers for them all. */
static void collect_cancellations(kvm_vm *vm, uint64_t id) {
    for (vm_link *link = vm->uncollected.first, *next; link; link = next) {
        next = link->next;
        vm_failure *failure = VM_ITEM(link, vm_failure, link);
        if (failure->error.submission >= id) return;
        if (failure->error.status == KVM_ERROR_CANCELLED) vm_failure_collect(vm, failure);
    }
}

vm_failure *vm_failure_take_first(kvm_vm *vm, uint64_t id) {
    vm_failure *first = VM_ITEM(vm->uncollected.first, vm_failure, link);
    if (!first || first->error.submission >= id) return NULL;
    vm_list_remove(&vm->uncollected, &first->link);
    first->listed = false;
    first->promised = true;
    if (first->error.status == KVM_ERROR_CANCELLED) collect_cancellations(vm, id);
    return first;
}
