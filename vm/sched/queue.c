/* The threads of a device that executes commands, and fetching buffers back from it. */
#include "vm/sched/queue.h"

#include "vm/buffer/buffer.h"
#include "vm/output/timeline.h"
#include "vm/sched/batch.h"
#include "vm/sched/workers.h"

void vm_queue_add(vm_task *task) {
    vm_list_append(&task->device->backlog, &task->in_device);
}

void vm_queue_remove(vm_task *task) {
    vm_list_remove(&task->device->backlog, &task->in_device);
}

static void end_fetch(kvm_buffer *buffer, kvm_status status, const kvm_error *error) {
    buffer->on_host = !status;
    for (vm_task *task; (task = VM_ITEM(vm_list_pop(&buffer->fetchers), vm_task, in_stage));) {
        if (status) vm_task_fail(task, status, error);
        vm_task_unblock(task);
    }
}

/* The tasks that wait for the buffer hold their uses, so nothing writes or frees it meanwhile. */
static void fetch(kvm_device *device, uint32_t queue, kvm_buffer *buffer) {
    kvm_vm *vm = device->vm;
    kvm_command download = {.kind = KVM_COMMAND_DOWNLOAD,
                            .host = buffer->bytes,
                            .from.memory = vm_find_replica(buffer, device)->memory,
                            .size = buffer->size};
    kvm_error error = {0};
    size_t done = 0;
    uint64_t start_ns = vm_timeline_now(vm);
    vm_unlock(vm);
    kvm_status status = vm_device_execute(device, queue, (kvm_command *[]){&download}, 1, &done, &error);
    vm_lock(vm);
    vm_timeline_add_move(device, &download, start_ns, vm_timeline_now(vm));
    end_fetch(buffer, status, &error);
}

static void serve(kvm_vm *vm, void *context, uint32_t queue) {
    kvm_device *device = context;
    while (!vm->closing) {
        kvm_buffer *wanted = VM_ITEM(vm_list_pop(&device->fetches), kvm_buffer, link);
        if (wanted)
            fetch(device, queue, wanted);
        else if (!vm_batch_run(device, queue))
            return;
        vm_run_scheduler(vm);
    }
}

bool vm_queue_wake(kvm_device *device) {
    return vm_wake_worker(device->vm, &device->workers, device->queues, serve, device) ||
           device->workers.size;
}

bool vm_queue_fetch_for(vm_task *task) {
    if (vm_is_empty_transfer(task)) return false;
    VM_EACH_USE (use, task) {
        kvm_buffer *buffer = use->buffer;
        if (use->replaces || vm_is_within_reach(buffer, task->device)) continue;
        if (task->clears_marks && vm_is_lost(vm_holder(buffer))) continue;
        if (!buffer->fetchers.first) {
            /* The device wrote or imported the buffer, so it has a thread. */
            kvm_device *holder = vm_holder(buffer);
            vm_list_append(&holder->fetches, &buffer->link);
            vm_queue_wake(holder);
        }
        vm_list_append(&buffer->fetchers, &task->in_stage);
        task->blockers++;
        task->fetching = true;
        return true;
    }
    task->fetching = false;
    return false;
}
