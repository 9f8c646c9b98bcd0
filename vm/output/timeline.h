/* The spans that `on_span` receives. Without that callback, or while it is paused, these do nothing. All
 * but the first three are locked. Times are from vm_timeline_now. */
#ifndef VM_OUTPUT_TIMELINE_H
#define VM_OUTPUT_TIMELINE_H

#include "vm/vm.h"

static inline bool vm_timeline_runs(const kvm_vm *vm) {
    return vm->options.on_span && !atomic_load_explicit(&vm->timeline.is_paused, memory_order_relaxed);
}

/* 0 unless the timeline runs. */
static inline uint64_t vm_timeline_now(const kvm_vm *vm) {
    return vm_timeline_runs(vm) ? uv_hrtime() - vm->timeline.origin_ns : 0;
}

/* The executors' service. */
void vm_timeline_translated(const kvm_services *services, const char *device, const kvm_kernel_source *source,
                            uint64_t duration_ns, bool cache_hit);

/* A launch, transfer or host function, from its `start_ns`. */
void vm_timeline_add_task(const vm_task *task, uint64_t end_ns);
/* A command that moved a buffer to or from the device. */
void vm_timeline_add_move(const kvm_device *device, const kvm_command *command, uint64_t start_ns,
                          uint64_t end_ns);
/* A wait that ends now. */
void vm_timeline_add_wait(kvm_vm *vm, const char *name, uint64_t submission, uint64_t start_ns);

/* These two let go of the lock. The first delivers one span if it can; the second waits until all so far
 * have been. */
bool vm_timeline_deliver(kvm_vm *vm);
void vm_timeline_flush(kvm_vm *vm);

void vm_timeline_free(kvm_vm *vm);

#endif
