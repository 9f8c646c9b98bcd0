/* Buffers that are kept to be used again. A long run takes and drops thousands of the same few sizes, and the
 * scheduler orders a new use behind the old ones, so none has to wait to be freed. These want the lock free.
 */
#ifndef VM_TAPE_SPARES_H
#define VM_TAPE_SPARES_H

#include "vm/vm.h"

typedef struct vm_spares {
    kvm_vm *vm;
    kvm_buffer **buffers;
    size_t count, capacity;
} vm_spares;

/* A buffer with one reference, and any contents. A new one starts on `device`, which may be NULL. */
kvm_status vm_spares_take(vm_spares *spares, kvm_device *device, uint64_t size, kvm_buffer **buffer,
                          kvm_error *error);

/* Takes the reference. Accepts NULL. */
void vm_spares_give(vm_spares *spares, kvm_buffer *buffer);

void vm_spares_clear(vm_spares *spares);

#endif
