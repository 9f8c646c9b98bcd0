/* The API of events, and of syncing and cancelling a whole VM. */
#include "vm/sched/wait.h"

kvm_status kvm_vm_sync(kvm_vm *vm, kvm_event **event, kvm_error *error) {
    if (event) *event = NULL;
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (status) return status;
    vm_task *task = vm_task_new(vm, VM_SYNC, 0, 0, NULL);
    return task ? vm_task_run(task, true, event, error) : bc_out_of_memory(error);
}

void kvm_vm_cancel(kvm_vm *vm) {
    if (vm_check_handle(vm, "VM", NULL)) return;
    vm_enter(vm);
    for (vm_link *link = vm->unfinished.first; link; link = link->next)
        vm_task_cancel(VM_ITEM(link, vm_task, in_sequence));
    vm_leave(vm);
}

kvm_status kvm_event_wait(kvm_event *event, uint64_t timeout_ns, kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(event), "event", error);
    if (status) return status;
    kvm_vm *vm = event->vm;
    vm_enter(vm);
    event->references++; /* its callback may release it meanwhile */
    if (timeout_ns) status = vm_check_may_wait(vm, error);
    if (!status) status = vm_task_wait(event, timeout_ns, error);
    vm_task_release(event);
    vm_leave(vm);
    return status;
}

void kvm_event_cancel(kvm_event *event) {
    if (vm_check_handle(VM_OF(event), "event", NULL)) return;
    kvm_vm *vm = event->vm;
    vm_enter(vm);
    vm_task_cancel(event);
    vm_leave(vm);
}

kvm_status kvm_event_on_end(kvm_event *event, void (*callback)(void *user, const kvm_error *error),
                            void *user, kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(event), "event", error);
    if (status) return status;
    if (!callback) return bc_fail(error, KVM_ERROR_ARGUMENT, "the callback is NULL");
    kvm_vm *vm = event->vm;
    vm_enter(vm);
    if (event->on_end) {
        status = bc_fail(error, KVM_ERROR_STATE, "the event already has a callback");
    } else {
        event->on_end = callback;
        event->on_end_user = user;
        if (event->state == VM_ENDED) {
            event->references++;
            vm_list_append(&vm->notices, &event->in_stage);
        }
    }
    vm_leave(vm);
    return status;
}

static kvm_status open_pipe(vm_task *task, kvm_error *error) {
    int result = uv_pipe(task->pipe, UV_NONBLOCK_PIPE, UV_NONBLOCK_PIPE);
    if (result) return bc_fail(error, KVM_ERROR_FILE, "cannot make a descriptor: %s", uv_strerror(result));
    task->has_pipe = true;
    if (task->state == VM_ENDED) vm_task_signal_pipe(task);
    return KVM_OK;
}

kvm_status kvm_event_descriptor(kvm_event *event, int *descriptor, kvm_error *error) {
    if (descriptor) *descriptor = -1;
    kvm_status status = vm_check_handle(VM_OF(event), "event", error);
    if (status) return status;
    if (!descriptor) return bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the descriptor is NULL");
    kvm_vm *vm = event->vm;
    vm_enter(vm);
    if (!event->has_pipe) status = open_pipe(event, error);
    if (!status) *descriptor = event->pipe[0];
    vm_leave(vm);
    return status;
}

uint64_t kvm_event_id(const kvm_event *event) {
    return event ? event->id : 0;
}

void kvm_event_release(kvm_event *event) {
    if (vm_check_handle(VM_OF(event), "event", NULL)) return;
    kvm_vm *vm = event->vm;
    vm_enter(vm);
    vm->handles--;
    event->has_handle = event->on_end != NULL;
    vm_task_release(event);
    vm_leave(vm);
}
