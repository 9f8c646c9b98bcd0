#include "vm/tape/spares.h"

#include "vm/buffer/buffer.h"

static void release(kvm_vm *vm, kvm_buffer *buffer) {
    vm_lock(vm);
    vm_buffer_release(buffer);
    vm_run_scheduler(vm);
    vm_unlock(vm);
}

/* Frees the latest spares, until they have given back so many bytes. */
static void shed(vm_spares *spares, uint64_t bytes) {
    for (uint64_t freed = 0; spares->count && freed < bytes;) {
        kvm_buffer *buffer = spares->buffers[--spares->count];
        freed += buffer->size;
        release(spares->vm, buffer);
    }
}

kvm_status vm_spares_take(vm_spares *spares, kvm_device *device, uint64_t size, kvm_buffer **buffer,
                          kvm_error *error) {
    enum { MOST_LOOKS = 1024 };
    for (size_t i = spares->count; i-- && spares->count - i <= MOST_LOOKS;) {
        if (spares->buffers[i]->size != size) continue;
        *buffer = spares->buffers[i];
        spares->buffers[i] = spares->buffers[--spares->count];
        return KVM_OK;
    }
    /* So the spares never raise the peak. */
    shed(spares, size);
    if (!vm_buffer_create_on(spares->vm, device, size, buffer, NULL)) return KVM_OK;
    shed(spares, UINT64_MAX);
    return vm_buffer_create_on(spares->vm, device, size, buffer, error);
}

void vm_spares_give(vm_spares *spares, kvm_buffer *buffer) {
    if (!buffer) return;
    kvm_buffer **buffers = vm_grow(&spares->vm->options.allocator, spares->buffers, &spares->capacity,
                                   spares->count + 1, sizeof(kvm_buffer *));
    if (!buffers) {
        release(spares->vm, buffer);
        return;
    }
    spares->buffers = buffers;
    buffers[spares->count++] = buffer;
}

void vm_spares_clear(vm_spares *spares) {
    while (spares->count) release(spares->vm, spares->buffers[--spares->count]);
    vm_free(&spares->vm->options.allocator, spares->buffers);
    *spares = (vm_spares){.vm = spares->vm};
}
