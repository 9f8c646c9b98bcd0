/* A host function's loads and stores on a large array that lies on a device.
 *
 * The first few move one scalar each. Once those have cost about as much as moving the whole array would, it
 * comes to the host, so a loop over all of it takes at most about twice the least time. */
#include "bytecode/eval.h"
#include "vm/buffer/buffer.h"
#include "vm/host/machine.h"
#include "vm/output/timeline.h"
#include "vm/sched/wait.h"

/* About what a bus moves in the time of one round trip to a GPU. */
enum { ROUND_TRIP_BYTES = 256 << 10 };

bool vm_array_stays_remote(vm_machine *m, const vm_array *array) {
    vm_storage *storage = array->storage;
    if (storage->remote_accesses >= storage->buffer->size / ROUND_TRIP_BYTES) return false;
    vm_lock(m->vm);
    bool is_remote = storage->buffer->last_writer != NULL;
    vm_unlock(m->vm);
    storage->remote_accesses += is_remote;
    return is_remote;
}

kvm_status vm_remote_load(vm_machine *m, const vm_array *array, uint64_t scalar, uint64_t *bits, bc_loc loc) {
    uint64_t size = bc_scalar_size(array->type.scalar), memory = 0;
    vm_task *step = vm_transfer_new(m->vm, &(vm_transfer){.kind = KVM_COMMAND_DOWNLOAD,
                                                          .from = array->storage->buffer,
                                                          .from_offset = array->offset + scalar * size,
                                                          .host = &memory,
                                                          .size = size});
    if (!step) return bc_out_of_memory(&m->error);
    step->references++;
    (void)vm_host_submit(m, step, loc);
    vm_lock(m->vm);
    uint64_t start_ns = vm_timeline_now(m->vm);
    vm_await_task(step, VM_ENDED, KVM_FOREVER);
    vm_timeline_add_wait(m->vm, "load", step->id, start_ns);
    vm_task_release(step);
    vm_unlock(m->vm);
    *bits = bc_load_scalar(array->type.scalar, &memory, 0);
    return vm_host_check_stop(m);
}

/* A fill carries its value with it, so nothing need wait. */
kvm_status vm_remote_store(vm_machine *m, const vm_array *array, uint64_t scalar, uint64_t bits, bc_loc loc) {
    uint32_t size = bc_scalar_size(array->type.scalar);
    vm_transfer fill = {.kind = KVM_COMMAND_FILL,
                        .to = array->storage->buffer,
                        .to_offset = array->offset + scalar * size,
                        .size = size,
                        .pattern_size = size};
    uint64_t memory = 0;
    bc_store_scalar(array->type.scalar, &memory, 0, bits);
    memcpy(fill.pattern, &memory, size);
    array->storage->can_load = false;
    return vm_host_submit(m, vm_transfer_new(m->vm, &fill), loc);
}
