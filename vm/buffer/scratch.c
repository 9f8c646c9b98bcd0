#include "vm/buffer/scratch.h"

#include "bytecode/transform/stages.h"
#include "vm/device/device.h"

#include <string.h>

/* Of the machine's memory, the most that is kept for executors between launches. */
enum { KEPT_SHARE = 8 };
/* How many times larger than asked for a reused block may be. */
enum { MOST_EXCESS = 4 };

static kvm_buffer *buffer_at(vm_link *link) {
    return VM_ITEM(link, kvm_buffer, link);
}

static void discard(kvm_buffer *scratch) {
    scratch->vm->scratch_bytes -= scratch->size;
    vm_buffer_release(scratch);
}

static void discard_idle(kvm_buffer *scratch) {
    vm_list_remove(&scratch->vm->idle_scratch, &scratch->link);
    discard(scratch);
}

bool vm_scratch_trim(kvm_vm *vm) {
    bool has_any = vm->idle_scratch.first != NULL;
    while (vm->idle_scratch.first) discard_idle(buffer_at(vm->idle_scratch.first));
    return has_any;
}

/* The smallest that is large enough. If there is none, a new one will replace as many bytes of smaller ones.
 * An executor takes many at a time, so a small request of its own leaves the large ones for later. */
static kvm_buffer *reuse(kvm_vm *vm, const kvm_device *device, uint64_t size) {
    kvm_buffer *best = NULL;
    for (vm_link *link = vm->idle_scratch.last; link; link = link->previous) {
        kvm_buffer *idle = buffer_at(link);
        bool fits =
            idle->scratch_of == device && idle->size >= size && (device || idle->size / MOST_EXCESS <= size);
        if (fits && (!best || idle->size < best->size)) best = idle;
    }
    if (best) vm_list_remove(&vm->idle_scratch, &best->link);
    uint64_t freed = 0;
    for (vm_link *link = vm->idle_scratch.first, *next; link && !best && freed < size; link = next) {
        next = link->next;
        if (buffer_at(link)->scratch_of != device || buffer_at(link)->size > size) continue;
        freed += buffer_at(link)->size;
        discard_idle(buffer_at(link));
    }
    return best;
}

static const char advice[] =
    "exact sums need scratch. Raise the memory limit, split the launch, or mark the kernel 'fast'";

void vm_scratch_explain_trap(kvm_error *error) {
    if (error->status != KVM_ERROR_TRAP || !strstr(error->message, BC_SCRATCH_IS_FULL)) return;
    error->status = KVM_ERROR_MEMORY;
    bc_copy_text(error->message, sizeof error->message, BC_SCRATCH_IS_FULL);
    bc_hint(error, "%s", advice);
}

static kvm_status explain(kvm_status status, kvm_error *error) {
    if (status != KVM_ERROR_MEMORY) return status;
    bc_fail(error, status, "no room for the launch's scratch memory: %s", error->message);
    bc_hint(error, "%s", advice);
    return status;
}

static kvm_status create(kvm_vm *vm, kvm_device *device, uint64_t size, kvm_buffer **scratch,
                         kvm_error *error) {
    while (vm_free_dead_buffer(vm)) continue;
    vm_unlock(vm);
    kvm_status status = vm_buffer_create_on(vm, device, size, scratch, error);
    vm_lock(vm);
    if (status) return status;
    (*scratch)->scratch_of = device;
    vm->scratch_bytes += size;
    return KVM_OK;
}

static kvm_status zero_on_device(kvm_buffer *scratch, kvm_device *device, uint32_t queue, kvm_error *error) {
    if (!vm_add_replica(scratch, device)) return bc_out_of_memory(error);
    kvm_status status = vm_allocate_replica(scratch, device, error);
    if (status) return status;
    uint32_t zero = 0;
    kvm_command fill = {.kind = KVM_COMMAND_FILL,
                        .to = vm_region(scratch, device, 0),
                        .host = &zero,
                        .size = scratch->size,
                        .pattern_size = sizeof zero};
    size_t done;
    vm_unlock(device->vm);
    status = vm_device_execute(device, queue, (kvm_command *[]){&fill}, 1, &done, error);
    vm_lock(device->vm);
    return status;
}

kvm_status vm_scratch_take(kvm_device *device, uint32_t queue, uint64_t size, kvm_buffer **scratch,
                           kvm_error *error) {
    kvm_buffer *taken = *scratch = reuse(device->vm, device, size);
    if (taken) return KVM_OK;
    kvm_status status = create(device->vm, device, size, &taken, error);
    if (status) return explain(status, error);
    if (vm_has_own_memory(device)) status = zero_on_device(taken, device, queue, error);
    if (status)
        discard(taken);
    else
        *scratch = taken;
    return explain(status, error);
}

void vm_scratch_put_back(kvm_buffer *scratch, bool is_clean) {
    if (!scratch) return;
    if (is_clean)
        vm_list_append(&scratch->vm->idle_scratch, &scratch->link);
    else
        discard(scratch);
}

kvm_status vm_scratch_lend(const kvm_services *services, size_t size, kvm_scratch *scratch,
                           kvm_error *error) {
    kvm_vm *vm = vm_driver_of(services)->vm;
    vm_lock(vm);
    kvm_buffer *buffer = reuse(vm, NULL, size);
    kvm_status status = buffer ? KVM_OK : create(vm, NULL, size, &buffer, error);
    vm_unlock(vm);
    if (!status) *scratch = (kvm_scratch){buffer->bytes, (size_t)buffer->size, buffer};
    return explain(status, error);
}

void vm_scratch_return(const kvm_scratch *scratch) {
    kvm_buffer *buffer = scratch->handle;
    kvm_vm *vm = buffer->vm;
    vm_lock(vm);
    vm_scratch_put_back(buffer, vm->scratch_bytes <= vm->machine_bytes / KEPT_SHARE);
    vm_unlock(vm);
}

uint64_t vm_scratch_room(const kvm_services *services) {
    kvm_vm *vm = vm_driver_of(services)->vm;
    if (!vm->options.max_memory) return UINT64_MAX;
    vm_lock(vm);
    uint64_t room = vm->options.max_memory - (vm->buffer_bytes - vm->scratch_bytes);
    vm_unlock(vm);
    return room;
}
