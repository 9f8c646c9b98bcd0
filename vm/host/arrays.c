/* A host function's arrays, which live as long as a register or a step refers to them. */
#include "vm/buffer/buffer.h"
#include "vm/host/machine.h"
#include "vm/output/timeline.h"
#include "vm/sched/wait.h"
#include "vm/values.h"

static void release_buffer(vm_machine *m, kvm_buffer *buffer) {
    kvm_vm *vm = buffer->vm;
    vm_lock(vm);
    vm_call_drop_buffer(m->call, buffer);
    vm_buffer_release(buffer);
    vm_run_scheduler(vm);
    vm_unlock(vm);
}

static void release_storage(vm_machine *m, vm_storage *storage) {
    if (--storage->references) return;
    release_buffer(m, storage->buffer);
    vm_free(&m->vm->options.allocator, storage->nans);
    vm_free(&m->vm->options.allocator, storage);
}

static kvm_status out_of_memory(vm_machine *m) {
    bc_out_of_memory(&m->error);
    return KVM_ERROR_MEMORY;
}

/* Takes a reference to the storage. */
static kvm_status new_array(vm_machine *m, vm_storage *storage, uint64_t offset, kvm_type type,
                            const uint32_t *shape, vm_array **array) {
    vm_array *made = vm_alloc(&m->vm->options.allocator, sizeof *made);
    if (!made) {
        release_storage(m, storage);
        return out_of_memory(m);
    }
    *made = (vm_array){.references = 1, .storage = storage, .offset = offset, .type = type};
    for (unsigned d = 0; d < type.rank; d++) made->shape[d] = shape[d];
    *array = made;
    return KVM_OK;
}

/* Takes a reference to the buffer. */
static kvm_status new_array_in(vm_machine *m, kvm_buffer *buffer, uint64_t offset, kvm_type type,
                               const uint32_t *shape, vm_array **array) {
    vm_storage *storage = vm_alloc(&m->vm->options.allocator, sizeof *storage);
    if (!storage) {
        release_buffer(m, buffer);
        return out_of_memory(m);
    }
    *storage = (vm_storage){.references = 1, .buffer = buffer};
    return new_array(m, storage, offset, type, shape, array);
}

kvm_status vm_array_alloc(vm_machine *m, kvm_type type, const uint32_t *shape, vm_array **array) {
    uint64_t size = vm_array_bytes(type, shape);
    if (size == UINT64_MAX) {
        bc_fail(&m->error, KVM_ERROR_MEMORY,
                "cannot allocate 2^64 bytes or more: no machine has such memory");
        bc_hint(&m->error, "use a smaller array, or work in parts");
        return KVM_ERROR_MEMORY;
    }
    vm_lock(m->vm);
    vm_call_await_memory(m->call);
    vm_unlock(m->vm);
    kvm_buffer *buffer;
    kvm_device *device = m->call->device;
    kvm_status status = vm_buffer_create_on(m->vm, device, size, &buffer, &m->error);
    /* Queued work may be holding arrays that the program has finished with. */
    if (status && !vm_host_sync(m)) status = vm_buffer_create_on(m->vm, device, size, &buffer, &m->error);
    if (status) return status;
    return new_array_in(m, buffer, 0, type, shape, array);
}

kvm_status vm_array_view(vm_machine *m, const kvm_value *value, const vm_array *sibling, vm_array **array) {
    const kvm_view *view = &value->as.array;
    if (sibling) {
        sibling->storage->references++;
        return new_array(m, sibling->storage, view->offset, value->type, view->shape, array);
    }
    vm_lock(m->vm);
    view->buffer->references++;
    vm_unlock(m->vm);
    return new_array_in(m, view->buffer, view->offset, value->type, view->shape, array);
}

kvm_status vm_array_row(vm_machine *m, const vm_array *whole, uint32_t index, vm_array **array) {
    kvm_type type = whole->type;
    type.rank--;
    whole->storage->references++;
    uint64_t offset = whole->offset + index * vm_array_bytes(type, whole->shape + 1);
    return new_array(m, whole->storage, offset, type, whole->shape + 1, array);
}

kvm_status vm_array_table(vm_machine *m, uint32_t table, vm_array **array) {
    if (!m->tables[table]) {
        const bc_table *source = &m->module->code->tables.at[table];
        kvm_buffer *buffer;
        kvm_status status = vm_buffer_borrow(m->vm, (void *)source->data, source->size, &buffer, &m->error);
        if (!status) status = new_array_in(m, buffer, 0, source->type, source->shape, &m->tables[table]);
        if (status) return status;
        m->tables[table]->storage->is_table = true;
    }
    *array = vm_array_retain(m->tables[table]);
    return KVM_OK;
}

void vm_array_release(vm_machine *m, vm_array *array) {
    if (!array || --array->references) return;
    release_storage(m, array->storage);
    vm_free(&m->vm->options.allocator, array);
}

kvm_value vm_array_value(const vm_array *array) {
    kvm_value value = {.type = array->type,
                       .as.array = {.buffer = array->storage->buffer, .offset = array->offset}};
    for (unsigned d = 0; d < array->type.rank; d++) value.as.array.shape[d] = array->shape[d];
    return value;
}

static kvm_status await_touch(vm_machine *m, kvm_buffer *buffer, bool to_store, bc_loc loc) {
    vm_task *touch = vm_touch_new(buffer, to_store);
    if (!touch) return out_of_memory(m);
    touch->parent = m->call;
    touch->origin = loc;
    touch->references++;
    uint64_t start_ns = vm_timeline_now(m->vm);
    vm_task_submit(touch);
    vm_await_task(touch, VM_ENDED, KVM_FOREVER);
    vm_timeline_add_wait(m->vm, to_store ? "store" : "load", touch->id, start_ns);
    vm_task_release(touch);
    return KVM_OK;
}

kvm_status vm_array_await(vm_machine *m, vm_array *array, bool to_store, bc_loc loc) {
    vm_storage *storage = array->storage;
    kvm_buffer *buffer = storage->buffer;
    kvm_status status = KVM_OK;
    vm_lock(m->vm);
    if (!vm_is_current(buffer, NULL) || vm_call_order(m->call, buffer)->uses.first) {
        vm_call_await_room(m->call);
        status = await_touch(m, buffer, to_store, loc);
    } else if (to_store) {
        vm_note_write(buffer, NULL);
        buffer->last_user = buffer->last_writer = NULL;
    }
    storage->bytes = buffer->bytes;
    vm_unlock(m->vm);
    if (!status) status = vm_host_check_stop(m);
    storage->can_load = !status;
    storage->can_store = !status && to_store;
    return status;
}
