/* Making, mapping and releasing buffers. */
#include "vm/buffer/buffer.h"

#include "vm/buffer/scratch.h"
#include "vm/device/device.h"
#include "vm/sched/wait.h"
#include "vm/support/quota.h"
#include "vm/tape/hooks.h"

#include <inttypes.h>

#ifdef __linux__
#include <sys/sysinfo.h>
#endif

/* With swap, and within a container's limit. */
static uint64_t host_bytes(void) {
#ifdef __linux__
    struct sysinfo info;
    if (!sysinfo(&info)) {
        uint64_t ram = (uint64_t)info.totalram * info.mem_unit, quota = vm_quota_memory("");
        return (quota < ram ? quota : ram) + (uint64_t)info.totalswap * info.mem_unit;
    }
#endif
    uint64_t total = uv_get_total_memory();
    return total ? total : SIZE_MAX;
}

void vm_add_memory(kvm_vm *vm, uint64_t bytes) {
    if (!vm->machine_bytes) vm->machine_bytes = host_bytes();
    vm->machine_bytes += bytes < UINT64_MAX - vm->machine_bytes ? bytes : 0;
}

/* All buffers together must fit: the system grants more pages than it has, and kills whoever touches them. */
static kvm_status reserve(kvm_vm *vm, uint64_t size, kvm_error *error) {
    vm_add_memory(vm, 0);
    uint64_t cap = vm->options.max_memory, available = vm->machine_bytes;
    if (size > (cap && cap < available ? cap : available) - vm->buffer_bytes) vm_scratch_trim(vm);
    if (cap && size > cap - vm->buffer_bytes) {
        bc_fail(error, KVM_ERROR_MEMORY,
                "cannot allocate %" PRIu64 " bytes: the memory limit is %" PRIu64 " bytes, and %" PRIu64
                " are in use",
                size, cap, vm->buffer_bytes);
        bc_hint(error, "use smaller arrays, or raise the limit");
        return KVM_ERROR_MEMORY;
    }
    if (size > available - vm->buffer_bytes || size > SIZE_MAX) {
        bc_fail(error, KVM_ERROR_MEMORY,
                "cannot allocate %" PRIu64 " bytes: this machine has %" PRIu64
                " bytes of memory, and other arrays take %" PRIu64,
                size, available, vm->buffer_bytes);
        bc_hint(error, "use a smaller array, or work in parts");
        return KVM_ERROR_MEMORY;
    }
    vm->buffer_bytes += size;
    return KVM_OK;
}

kvm_status vm_buffer_borrow(kvm_vm *vm, void *bytes, uint64_t size, kvm_buffer **buffer, kvm_error *error) {
    *buffer = vm_alloc(&vm->options.allocator, sizeof **buffer);
    if (!*buffer) {
        bc_out_of_memory(error);
        return KVM_ERROR_MEMORY;
    }
    **buffer = (kvm_buffer){.vm = vm,
                            .size = size,
                            .serial = atomic_fetch_add(&vm->buffer_count, 1),
                            .borrowed_address = (uintptr_t)bytes,
                            .references = 1,
                            .bytes = bytes,
                            .on_host = true};
    return KVM_OK;
}

static kvm_status allocate(kvm_vm *vm, kvm_device *device, uint64_t size, kvm_buffer **buffer,
                           kvm_error *error) {
    kvm_status status = vm_buffer_borrow(vm, NULL, size, buffer, error);
    if (status) return status;
    (*buffer)->owned_bytes = size;
    (*buffer)->all_zeros = true;
    (*buffer)->is_placed = device != NULL;
    /* One that is too large for the device may yet serve the CPU. */
    bool starts_there =
        vm_has_own_memory(device) && (!device->info.max_array_bytes || size <= device->info.max_array_bytes);
    (*buffer)->last_user = starts_there ? device : NULL;
    status = (*buffer)->last_user ? KVM_OK : vm_allocate_on_host(*buffer, error);
    if (!status) return KVM_OK;
    vm_free(&vm->options.allocator, *buffer);
    *buffer = NULL;
    return status;
}

kvm_status vm_buffer_create_on(kvm_vm *vm, kvm_device *device, uint64_t size, kvm_buffer **buffer,
                               kvm_error *error) {
    vm_lock(vm);
    kvm_status status = reserve(vm, size, error);
    vm_unlock(vm);
    if (status) return status;
    status = allocate(vm, device, size, buffer, error);
    if (status) {
        vm_lock(vm);
        vm->buffer_bytes -= size;
        vm_unlock(vm);
    }
    return status;
}

kvm_status vm_buffer_create(kvm_vm *vm, uint64_t size, kvm_buffer **buffer, kvm_error *error) {
    return vm_buffer_create_on(vm, NULL, size, buffer, error);
}

void vm_buffer_release(kvm_buffer *buffer) {
    if (--buffer->references) return;
    kvm_vm *vm = buffer->vm;
    vm->buffer_bytes -= buffer->owned_bytes;
    if (buffer->is_released) {
        vm->released_bytes -= buffer->owned_bytes;
        vm_announce(vm);
    }
    vm_failure_release(vm, buffer->order.mark);
    vm_list_append(&vm->dead_buffers, &buffer->link);
}

bool vm_free_dead_buffer(kvm_vm *vm) {
    kvm_buffer *buffer = VM_ITEM(vm_list_pop(&vm->dead_buffers), kvm_buffer, link);
    if (!buffer) return false;
    vm_unlock(vm);
    const kvm_allocator *allocator = &vm->options.allocator;
    for (vm_replica *replica = buffer->replicas, *next; replica; replica = next) {
        next = replica->next;
        if (replica->memory) replica->device->executor->free(replica->device->handle, replica->memory);
        vm_free(allocator, replica);
    }
    vm_task_discard(buffer->release_task);
    vm_block_free(allocator, &buffer->block);
    vm_free(allocator, buffer);
    vm_lock(vm);
    return true;
}

kvm_status vm_check_creation(const kvm_vm *vm, const char *what, kvm_buffer **buffer, kvm_error *error) {
    if (buffer) {
        *buffer = NULL;
        return vm_check_handle(vm, what, error);
    }
    bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the buffer is NULL");
    return KVM_ERROR_ARGUMENT;
}

static void count_handle(kvm_vm *vm) {
    vm_enter(vm);
    vm->handles++;
    vm_leave(vm);
}

kvm_status kvm_buffer_create(kvm_vm *vm, uint64_t size, kvm_buffer **buffer, kvm_error *error) {
    kvm_status status = vm_check_creation(vm, "VM", buffer, error);
    if (!status) status = vm_buffer_create(vm, size, buffer, error);
    if (!status) count_handle(vm);
    return status;
}

kvm_status kvm_buffer_create_on(kvm_device *device, uint64_t size, kvm_buffer **buffer, kvm_error *error) {
    kvm_status status = vm_check_creation(VM_OF(device), "device", buffer, error);
    if (!status) status = vm_buffer_create_on(device->vm, device, size, buffer, error);
    if (!status) count_handle(device->vm);
    return status;
}

kvm_status vm_buffer_wrap(kvm_vm *vm, kvm_device *device, void *memory, uint64_t address, uint64_t size,
                          kvm_buffer **buffer, kvm_error *error) {
    kvm_buffer *made;
    kvm_status status = vm_buffer_borrow(vm, device ? NULL : memory, size, &made, error);
    if (status) return status;
    made->borrowed_address = address;
    made->is_wrapped = true;
    made->imported_on = made->last_user = made->last_writer = device;
    made->release_task = vm_move_new(made, device);
    if (!made->release_task || !vm_add_replica(made, device)) {
        vm_task_discard(made->release_task);
        vm_free(&vm->options.allocator, made);
        return bc_out_of_memory(error);
    }
    if (device) made->replicas->memory = memory;
    vm_note_write(made, device);
    count_handle(vm);
    *buffer = made;
    return KVM_OK;
}

kvm_status kvm_buffer_wrap(kvm_vm *vm, void *memory, uint64_t size, kvm_buffer **buffer, kvm_error *error) {
    kvm_status status = vm_check_creation(vm, "VM", buffer, error);
    if (status) return status;
    if (!memory && size) return bc_fail(error, KVM_ERROR_ARGUMENT, "the memory to wrap is NULL");
    if (size > PTRDIFF_MAX)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "no memory is %" PRIu64 " bytes long", size);
    return vm_buffer_wrap(vm, NULL, memory, (uintptr_t)memory, size, buffer, error);
}

/* Brings the results of all its work into the caller's memory. */
static void hand_back(kvm_buffer *buffer) {
    /* A host function that returns its argument gives a second handle, and so a second release. */
    vm_task *task = vm_move_new(buffer, buffer->imported_on);
    if (!task) {
        task = buffer->release_task;
        buffer->release_task = NULL;
    }
    if (!task) return;
    task->ignores_marks = !vm_is_device_move(task); /* a batch takes no task on a marked buffer */
    task->references++;
    vm_task_submit(task);
    if (!vm_in_callback(buffer->vm)) vm_await_task(task, VM_ENDED, KVM_FOREVER);
    vm_task_release(task);
}

/* A host function that returns its argument makes a second handle, which still holds the buffer. */
static void note_released(kvm_buffer *buffer) {
    uint64_t uses = 0;
    for (const vm_link *link = buffer->order.uses.first; link; link = link->next) uses++;
    if (!uses || buffer->references != uses + 1 || buffer->is_released) return;
    buffer->is_released = true;
    buffer->vm->released_bytes += buffer->owned_bytes;
}

void kvm_buffer_release(kvm_buffer *buffer) {
    if (vm_check_handle(VM_OF(buffer), "buffer", NULL)) return;
    kvm_vm *vm = buffer->vm;
    vm_enter(vm);
    if (buffer->is_wrapped && (buffer->order.uses.first || !vm_is_current(buffer, buffer->imported_on)))
        hand_back(buffer);
    note_released(buffer);
    vm->handles--;
    vm_buffer_release(buffer);
    vm_leave(vm);
}

uint64_t kvm_buffer_size(const kvm_buffer *buffer) {
    return buffer ? buffer->size : 0;
}

kvm_status vm_buffer_check_unmapped(const kvm_buffer *buffer, bool writes, kvm_error *error) {
    if (!buffer->is_mapped_to_write && !(writes && buffer->read_maps)) return KVM_OK;
    bc_fail(error, KVM_ERROR_STATE, "the buffer is mapped for %s", buffer->read_maps ? "reading" : "writing");
    bc_hint(error, "call kvm_buffer_unmap first");
    return KVM_ERROR_STATE;
}

static kvm_status unmap(kvm_buffer *buffer, kvm_error *error) {
    if (buffer->read_maps)
        buffer->read_maps--;
    else if (buffer->is_mapped_to_write)
        buffer->is_mapped_to_write = false;
    else
        return bc_fail(error, KVM_ERROR_STATE, "the buffer is not mapped");
    return KVM_OK;
}

static kvm_status map(kvm_buffer *buffer, vm_task *touch, bool writes, kvm_error *error) {
    kvm_status status = vm_check_may_wait(buffer->vm, error);
    if (!status) status = vm_task_admit(touch, error);
    if (status) return status;
    buffer->is_mapped_to_write = writes;
    buffer->read_maps += !writes;
    touch->references++;
    vm_task_submit(touch);
    status = vm_task_wait(touch, KVM_FOREVER, error);
    if (status) unmap(buffer, NULL);
    return status;
}

kvm_status kvm_buffer_map(kvm_buffer *buffer, kvm_access access, void **memory, kvm_error *error) {
    if (memory) *memory = NULL;
    kvm_status status = vm_check_handle(VM_OF(buffer), "buffer", error);
    if (status) return status;
    if (!memory) return bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the address is NULL");
    if (access < KVM_IN || access > KVM_INOUT)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the access is none of KVM_IN, KVM_OUT and KVM_INOUT");
    if (access != KVM_IN && vm_is_recording(buffer->vm)) status = vm_record_map(buffer, access, error);
    if (status) return status;
    vm_task *touch = vm_touch_new(buffer, access != KVM_IN);
    if (!touch) return bc_out_of_memory(error);
    kvm_vm *vm = buffer->vm;
    touch->ignores_marks = touch->clears_marks = access == KVM_OUT;
    vm_enter(vm);
    status = map(buffer, touch, access != KVM_IN, error);
    if (!status) *memory = buffer->bytes;
    buffer->was_mapped |= !status;
    vm_task_release(touch);
    vm_leave(vm);
    return status;
}

kvm_status kvm_buffer_unmap(kvm_buffer *buffer, kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(buffer), "buffer", error);
    if (status) return status;
    kvm_vm *vm = buffer->vm;
    vm_enter(vm);
    status = unmap(buffer, error);
    vm_leave(vm);
    return status;
}
