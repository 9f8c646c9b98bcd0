/* Buffers: their bytes on the host, their replicas on devices, and transfers between them. */
#ifndef VM_BUFFER_BUFFER_H
#define VM_BUFFER_BUFFER_H

#include "vm/sched/task.h"

/* A buffer's bytes in a device's own memory. */
typedef struct vm_replica {
    struct vm_replica *next;
    kvm_device *device;
    void *memory; /* NULL until a batch needs it */
    bool current;
    uint64_t batch; /* the running batch that is making it current, or 0 */
} vm_replica;

struct kvm_buffer {
    /* These never change. */
    kvm_vm *vm;
    uint64_t size;
    char *bytes;
    vm_block block; /* empty if the bytes are borrowed */
    bool is_wrapped;
    const kvm_device *scratch_of; /* see scratch.h; NULL unless it is scratch for stages */

    uint64_t references;
    bool is_released; /* and so counted in the VM's `released_bytes` */
    vm_order order;
    uint32_t read_maps;
    bool is_mapped_to_write;
    vm_task *release_task; /* for wrapped memory: set aside, so that the release cannot fail */

    bool on_host;   /* `bytes` is current; if not, some replica is */
    bool all_zeros; /* nothing has written it */
    vm_replica *replicas;
    kvm_device *last_user, *last_writer; /* by submission; NULL for the host */
    vm_list fetchers;                    /* tasks that wait for it to come to the host */
    vm_link link;                        /* in a device's fetches, the idle scratch, or among the dead */
};

/* These three give a buffer with one reference that is not yet a handle, and want the lock free. */
kvm_status vm_buffer_create(kvm_vm *vm, uint64_t size, kvm_buffer **buffer, kvm_error *error);
/* This one has no bytes on the host, and must never be brought there. */
kvm_status vm_buffer_create_on_device(kvm_vm *vm, uint64_t size, kvm_buffer **buffer, kvm_error *error);
kvm_status vm_buffer_borrow(kvm_vm *vm, void *bytes, uint64_t size, kvm_buffer **buffer, kvm_error *error);

/* ---- Locked ---- */

/* Lets buffers take a GPU's memory as well as the host's. */
void vm_add_memory(kvm_vm *vm, uint64_t bytes);

void vm_buffer_release(kvm_buffer *buffer);

/* Frees one buffer that nothing refers to, if there is one. Lets go of the lock. */
bool vm_free_dead_buffer(kvm_vm *vm);

kvm_status vm_buffer_check_unmapped(const kvm_buffer *buffer, bool writes, kvm_error *error);

/* ---- Replicas; locked. A NULL device, or one without memory of its own, means the host. ---- */

vm_replica *vm_find_replica(const kvm_buffer *buffer, const kvm_device *device);
bool vm_add_replica(kvm_buffer *buffer, kvm_device *device);
/* Gives the replica, if there is one, its memory. Lets go of the lock to do so. */
kvm_status vm_allocate_replica(kvm_buffer *buffer, kvm_device *device, kvm_error *error);

/* Whether the bytes are on the device, or on the host for it to upload. */
bool vm_is_within_reach(const kvm_buffer *buffer, const kvm_device *device);
/* A device that has the bytes which the host lacks. */
kvm_device *vm_holder(const kvm_buffer *buffer);

/* Sends a transfer to where its buffers will be, and notes where any task leaves them. */
void vm_choose_place(vm_task *task);

/* Makes every other copy stale. */
void vm_note_write(kvm_buffer *buffer, const kvm_device *device);
void vm_note_writes(const vm_task *task);

/* For the host, these two need no lock. */
kvm_region vm_region(const kvm_buffer *buffer, const kvm_device *device, uint64_t offset);
void vm_bind_arrays(vm_launch *launch, const kvm_buffer *scratch);

/* ---- Transfers ---- */

/* These give a task, or NULL, and need no lock. */
vm_task *vm_transfer_new(kvm_vm *vm, const vm_transfer *transfer);
vm_task *vm_touch_new(kvm_buffer *buffer, bool writes);

/* On the host: */
uint64_t vm_transfer_pieces(const vm_transfer *transfer);
void vm_transfer_run(const vm_transfer *transfer, uint64_t first_piece, uint64_t piece_count);

/* On a device; locked. */
kvm_command vm_transfer_command(vm_transfer *transfer, const kvm_device *device);

static inline bool vm_ranges_overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size) {
    return a_size && b_size && a < b + b_size && b < a + a_size;
}

#endif
