/* Where a buffer's bytes are. A write leaves one current copy; a read elsewhere makes another, by way of the
 * host. */
#include "vm/buffer/buffer.h"
#include "vm/buffer/scratch.h"
#include "vm/device/device.h"

#include <inttypes.h>

/* A smaller replica on the host is kept when a device writes the buffer, since it may well be needed again.
 */
enum { FREED_FROM_BYTES = 4 << 20 };

kvm_status vm_allocate_on_host(kvm_buffer *buffer, kvm_error *error) {
    if (vm_block_create(&buffer->vm->options.allocator, (size_t)buffer->size, &buffer->block)) {
        buffer->bytes = buffer->block.bytes;
        return KVM_OK;
    }
    bc_fail(error, KVM_ERROR_MEMORY, "cannot allocate %" PRIu64 " bytes: out of memory", buffer->size);
    bc_hint(error, "use a smaller array, or work in parts");
    return KVM_ERROR_MEMORY;
}

static bool lacks_host_memory(const kvm_buffer *buffer) {
    return !buffer->bytes && buffer->size;
}

void vm_add_host_replicas(vm_task *task) {
    if (vm_is_empty_transfer(task)) return;
    VM_EACH_USE (use, task) {
        if (!lacks_host_memory(use->buffer)) continue;
        bool bypasses_host = use->replaces || vm_is_within_reach(use->buffer, task->device);
        if (vm_has_own_memory(task->device) && bypasses_host) continue;
        kvm_error error;
        if (vm_allocate_on_host(use->buffer, &error)) vm_task_fail(task, KVM_ERROR_MEMORY, &error);
    }
}

vm_replica *vm_find_replica(const kvm_buffer *buffer, const kvm_device *device) {
    vm_replica *replica = buffer->replicas;
    while (replica && replica->device != device) replica = replica->next;
    return replica;
}

bool vm_add_replica(kvm_buffer *buffer, kvm_device *device) {
    if (!vm_has_own_memory(device)) return !lacks_host_memory(buffer) || !vm_allocate_on_host(buffer, NULL);
    if (vm_find_replica(buffer, device)) return true;
    vm_replica *replica = vm_alloc(&buffer->vm->options.allocator, sizeof *replica);
    if (!replica) return false;
    *replica = (vm_replica){.next = buffer->replicas, .device = device};
    buffer->replicas = replica;
    return true;
}

kvm_status vm_allocate_replica(kvm_buffer *buffer, kvm_device *device, kvm_error *error) {
    vm_replica *replica = vm_find_replica(buffer, device);
    if (!replica || replica->memory || !buffer->size) return KVM_OK;
    for (;;) {
        void *memory = NULL;
        vm_unlock(buffer->vm);
        kvm_status status = device->executor->allocate(device->handle, buffer->size, &memory, error);
        vm_lock(buffer->vm);
        if (!status) replica->memory = memory;
        if (status != KVM_ERROR_MEMORY || !vm_scratch_trim(buffer->vm)) return status;
        while (vm_free_dead_buffer(buffer->vm)) continue;
    }
}

bool vm_is_current(const kvm_buffer *buffer, const kvm_device *device) {
    if (!vm_has_own_memory(device)) return buffer->on_host && !lacks_host_memory(buffer);
    const vm_replica *replica = vm_find_replica(buffer, device);
    return replica && replica->current;
}

bool vm_is_within_reach(const kvm_buffer *buffer, const kvm_device *device) {
    return buffer->on_host || vm_is_current(buffer, device);
}

kvm_device *vm_holder(const kvm_buffer *buffer) {
    const vm_replica *replica = buffer->replicas;
    while (!replica->current) replica = replica->next;
    return replica->device;
}

/* A copy needs both buffers in one place. If the larger was made for a device, it stays where it is. */
static kvm_device *place_of(const vm_transfer *transfer) {
    const kvm_buffer *to = transfer->to, *from = transfer->from;
    if (!to || !from) return to ? to->last_user : from->last_writer;
    if (to->is_placed && to->size > from->size) return to->last_user;
    if (from->is_placed && from->size > to->size && from->last_user != to->last_user)
        return from->last_writer;
    return from->last_writer ? from->last_writer : to->last_user;
}

void vm_choose_place(vm_task *task) {
    if (task->kind == VM_CALL || vm_is_empty_transfer(task)) return;
    if (task->kind == VM_TRANSFER && !vm_is_device_move(task)) {
        kvm_device *nearest = place_of(&task->transfer);
        task->device = vm_is_lost(nearest) ? NULL : nearest;
    }
    kvm_device *place = vm_has_own_memory(task->device) ? task->device : NULL;
    VM_EACH_USE (use, task) {
        if (place || use->writes) use->buffer->last_user = place;
        if (!place || use->writes) use->buffer->last_writer = place;
    }
}

static void free_host_replica(kvm_buffer *buffer) {
    if (buffer->block.size < FREED_FROM_BYTES || buffer->was_exported) return;
    if (!buffer->was_mapped) {
        vm_block_free(&buffer->vm->options.allocator, &buffer->block);
        buffer->bytes = NULL;
    } else if (buffer->on_host) {
        vm_block_discard(&buffer->block);
    }
}

void vm_note_write(kvm_buffer *buffer, const kvm_device *device) {
    if (!buffer->size) return;
    if (vm_has_own_memory(device)) free_host_replica(buffer);
    buffer->all_zeros = false;
    buffer->on_host = !vm_has_own_memory(device);
    for (vm_replica *replica = buffer->replicas; replica; replica = replica->next)
        replica->current = replica->device == device;
}

void vm_note_writes(const vm_task *task) {
    if (vm_is_empty_transfer(task)) return;
    VM_EACH_USE (use, task)
        if (use->writes) vm_note_write(use->buffer, task->device);
}

kvm_region vm_region(const kvm_buffer *buffer, const kvm_device *device, uint64_t offset) {
    if (!buffer || !buffer->size) return (kvm_region){0};
    void *memory = vm_has_own_memory(device) ? vm_find_replica(buffer, device)->memory : buffer->bytes;
    return (kvm_region){.memory = memory, .offset = offset};
}

void vm_bind_arrays(vm_launch *launch, const kvm_buffer *scratch) {
    for (uint32_t i = 0; i < launch->arg_count; i++) {
        kvm_region *array = &launch->args[i].array;
        const kvm_buffer *buffer =
            launch->is_in_scratch && launch->is_in_scratch[i] ? scratch : launch->buffers[i];
        *array = vm_region(buffer, launch->task->device, array->offset);
    }
}
