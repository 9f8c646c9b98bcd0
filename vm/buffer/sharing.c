/* Passing a buffer's memory on a device between the VM and other code. */
#include "vm/buffer/buffer.h"
#include "vm/device/device.h"
#include "vm/sched/queue.h"
#include "vm/tape/hooks.h"

#include <inttypes.h>

/* `*sharing` is NULL for a device that works in the host's memory. */
static kvm_status find_sharing(const kvm_device *device, const kvm_sharing **sharing, kvm_error *error) {
    *sharing = vm_sharing_of(device->executor);
    if (*sharing || !vm_has_own_memory(device)) return KVM_OK;
    return bc_fail(error, KVM_ERROR_UNSUPPORTED, "device '%s' cannot share its memory", device->info.name);
}

static kvm_status check_pair(const kvm_buffer *buffer, const kvm_device *device, const kvm_sharing **sharing,
                             kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(buffer), "buffer", error);
    if (!status) status = vm_check_handle(VM_OF(device), "device", error);
    if (status) return status;
    if (device->vm != buffer->vm)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the device belongs to another VM");
    return find_sharing(device, sharing, error);
}

/* An executor always has an error to fill in. */
static kvm_status pass_on(kvm_status status, const kvm_error *why, kvm_error *error) {
    if (status && error) {
        *error = *why;
        error->status = status;
    }
    return status;
}

/* Fetching the bytes will need it, and could not fail for want of it. */
static kvm_status start_thread(kvm_device *device, kvm_error *error) {
    vm_lock(device->vm);
    bool has_thread = device->workers.size || vm_queue_wake(device);
    vm_unlock(device->vm);
    return has_thread ? KVM_OK : bc_fail(error, KVM_ERROR_MEMORY, "cannot start a thread");
}

kvm_status kvm_buffer_import(kvm_device *device, uint64_t address, uint64_t size, uint64_t stream,
                             kvm_buffer **buffer, kvm_error *error) {
    const kvm_sharing *sharing = NULL;
    kvm_status status = vm_check_creation(VM_OF(device), "device", buffer, error);
    if (!status) status = find_sharing(device, &sharing, error);
    if (status) return status;
    if (!sharing) {
        bc_fail(error, KVM_ERROR_UNSUPPORTED, "device '%s' has no memory of its own", device->info.name);
        bc_hint(error, "use kvm_buffer_wrap for the host's memory");
        return KVM_ERROR_UNSUPPORTED;
    }
    if (!size) return kvm_buffer_create_on(device, 0, buffer, error);
    if (size > PTRDIFF_MAX || address > UINT64_MAX - size)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "no memory has %" PRIu64 " bytes at 0x%" PRIx64, size,
                       address);
    kvm_error why = {0};
    void *memory = NULL;
    status = sharing->import_memory(device->handle, address, size, &memory, &why);
    if (status) return pass_on(status, &why, error);
    status = sharing->follow_stream(device->handle, stream, &why);
    if (!status) status = start_thread(device, &why);
    if (!status) status = vm_buffer_wrap(device->vm, device, memory, address, size, buffer, &why);
    if (status) device->executor->free(device->handle, memory);
    return pass_on(status, &why, error);
}

/* Locked. The usual case needs no round trip to the device's thread. */
static kvm_status bring(kvm_buffer *buffer, kvm_device *device, kvm_error *error) {
    kvm_status status = vm_check_may_wait(buffer->vm, error);
    if (!status) status = vm_buffer_check_unmapped(buffer, true, error);
    if (status) return status;
    if (!buffer->order.uses.first && !buffer->order.mark && !vm_is_lost(device) &&
        vm_is_current(buffer, device)) {
        vm_note_write(buffer, device);
        buffer->last_user = buffer->last_writer = vm_has_own_memory(device) ? device : NULL;
        return KVM_OK;
    }
    vm_task *move = vm_move_new(buffer, device);
    if (!move) return bc_out_of_memory(error);
    vm_unlock(buffer->vm);
    status = vm_task_run(move, true, NULL, error);
    vm_lock(buffer->vm);
    return status;
}

kvm_status kvm_buffer_export(kvm_buffer *buffer, kvm_device *device, uint64_t stream, uint64_t *address,
                             kvm_error *error) {
    if (address) *address = 0;
    const kvm_sharing *sharing = NULL;
    kvm_status status = check_pair(buffer, device, &sharing, error);
    if (status) return status;
    if (!address) return bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the address is NULL");
    kvm_vm *vm = buffer->vm;
    vm_enter(vm);
    buffer->was_exported |= !sharing;
    status = bring(buffer, device, error);
    void *memory = status ? NULL : vm_region(buffer, device, 0).memory;
    vm_leave(vm);
    if (!memory) return status;
    kvm_error why = {0};
    if (sharing) status = sharing->lead_stream(device->handle, stream, &why);
    if (!status) *address = sharing ? sharing->address_of(device->handle, memory) : (uintptr_t)memory;
    return pass_on(status, &why, error);
}

kvm_status kvm_buffer_acquire(kvm_buffer *buffer, kvm_device *device, uint64_t stream, kvm_event **event,
                              kvm_error *error) {
    if (event) *event = NULL;
    const kvm_sharing *sharing = NULL;
    kvm_status status = check_pair(buffer, device, &sharing, error);
    if (!status && vm_is_recording(buffer->vm)) status = vm_record_map(buffer, KVM_INOUT, error);
    if (status) return status;
    kvm_error why = {0};
    if (sharing) status = sharing->follow_stream(device->handle, stream, &why);
    if (status) return pass_on(status, &why, error);
    vm_task *move = vm_move_new(buffer, device);
    return move ? vm_task_run(move, false, event, error) : bc_out_of_memory(error);
}
