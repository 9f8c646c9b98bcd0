/* Scratch: buffers that a launch needs for itself while it runs. They count toward `max_memory`. Between
 * launches they are kept for reuse, and given up as soon as anything else needs their room. */
#ifndef VM_BUFFER_SCRATCH_H
#define VM_BUFFER_SCRATCH_H

#include "vm/buffer/buffer.h"

/* kvm_services.take_scratch, return_scratch and scratch_room. */
kvm_status vm_scratch_lend(const kvm_services *services, size_t size, kvm_scratch *scratch, kvm_error *error);
void vm_scratch_return(const kvm_scratch *scratch);
uint64_t vm_scratch_room(const kvm_services *services);

/* Rewords the error of a stage if it says that the scratch is full. */
void vm_scratch_explain_trap(kvm_error *error);

/* ---- Locked ---- */

/* At least `size` zeros on a device, for a launch's stages. Lets go of the lock. */
kvm_status vm_scratch_take(kvm_device *device, uint32_t queue, uint64_t size, kvm_buffer **scratch,
                           kvm_error *error);

/* Keeps it for the next launch if it holds zeros again, else frees it. Accepts NULL. */
void vm_scratch_put_back(kvm_buffer *scratch, bool is_clean);

/* Frees all the scratch that no launch is using. False if there is none. */
bool vm_scratch_trim(kvm_vm *vm);

#endif
