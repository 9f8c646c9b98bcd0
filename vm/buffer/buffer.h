/* Buffers, their replicas on the host and on devices, and transfers between those. A replica gets its memory
 * when work first needs the bytes there. */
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
    uint64_t serial;              /* no other buffer of its VM ever has the same */
    uint64_t owned_bytes;         /* what it counts toward `max_memory`: its size, or 0 if it is borrowed */
    uint64_t borrowed_address;    /* or 0 */
    bool is_placed;               /* it was made for a device */
    bool is_wrapped;              /* it is the host program's memory, which must get the results */
    kvm_device *imported_on;      /* where that memory is; NULL for the host */
    const kvm_device *scratch_of; /* see scratch.h; NULL unless it is scratch for stages */

    uint64_t references;
    bool is_released; /* and so counted in the VM's `released_bytes` */
    vm_order order;
    uint32_t read_maps;
    bool is_mapped_to_write;
    vm_task *release_task; /* for wrapped memory: set aside, so that the release cannot fail */

    /* The host's replica. Whoever holds a granted use on the host may read `bytes` without the lock. */
    char *bytes;       /* NULL until it is needed */
    vm_block block;    /* empty if the bytes are borrowed */
    bool on_host;      /* it is current; if not, a device's is */
    bool was_mapped;   /* so its address must stay */
    bool was_exported; /* so its pages must too */

    bool all_zeros; /* nothing has written it */
    vm_replica *replicas;
    kvm_device *last_user, *last_writer; /* by submission; NULL for the host */
    vm_list fetchers;                    /* tasks that wait for it to come to the host */
    vm_link link;                        /* in a device's fetches, the idle scratch, or among the dead */
};

/* These three give a buffer with one reference that is not yet a handle, and want the lock free. The first
 * has its bytes on the host at once, as has the second unless the device has memory of its own. */
kvm_status vm_buffer_create(kvm_vm *vm, uint64_t size, kvm_buffer **buffer, kvm_error *error);
kvm_status vm_buffer_create_on(kvm_vm *vm, kvm_device *device, uint64_t size, kvm_buffer **buffer,
                               kvm_error *error);
kvm_status vm_buffer_borrow(kvm_vm *vm, void *bytes, uint64_t size, kvm_buffer **buffer, kvm_error *error);

/* A handle on the host program's memory: on a device, where `memory` is the executor's, or on the host. */
kvm_status vm_buffer_wrap(kvm_vm *vm, kvm_device *device, void *memory, uint64_t address, uint64_t size,
                          kvm_buffer **buffer, kvm_error *error);
/* What each call of the API that makes a buffer starts with. */
kvm_status vm_check_creation(const kvm_vm *vm, const char *what, kvm_buffer **buffer, kvm_error *error);

/* For a buffer that has no bytes on the host yet. Locked, once another thread can know of the buffer. */
kvm_status vm_allocate_on_host(kvm_buffer *buffer, kvm_error *error);

/* ---- Locked ---- */

/* Lets buffers take a GPU's memory as well as the host's. */
void vm_add_memory(kvm_vm *vm, uint64_t bytes);

void vm_buffer_release(kvm_buffer *buffer);

/* Frees one buffer that nothing refers to, if there is one. Lets go of the lock. */
bool vm_free_dead_buffer(kvm_vm *vm);

kvm_status vm_buffer_check_unmapped(const kvm_buffer *buffer, bool writes, kvm_error *error);

/* ---- Replicas; locked. A NULL device, or one without memory of its own, means the host. ---- */

vm_replica *vm_find_replica(const kvm_buffer *buffer, const kvm_device *device);
/* For the host, this also gives it its memory. */
bool vm_add_replica(kvm_buffer *buffer, kvm_device *device);
/* Adds the host's replicas that a due task needs, or fails the task. */
void vm_add_host_replicas(vm_task *task);
/* Gives the replica, if there is one, its memory. Lets go of the lock to do so. */
kvm_status vm_allocate_replica(kvm_buffer *buffer, kvm_device *device, kvm_error *error);

bool vm_is_current(const kvm_buffer *buffer, const kvm_device *device);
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
/* Makes the device's replica the only current one. It cannot be cancelled. */
vm_task *vm_move_new(kvm_buffer *buffer, kvm_device *device);

static inline bool vm_is_device_move(const vm_task *task) {
    return task->kind == VM_TRANSFER && !task->transfer.size && task->device;
}

/* It takes its turn and meets marks, but leaves the bytes where they are. */
static inline bool vm_is_empty_transfer(const vm_task *task) {
    return task->kind == VM_TRANSFER && !task->transfer.size && !task->device;
}

/* A fill whose element is longer than a pattern writes the first in pieces, and then doubles it. This gives
 * the step that follows `filled` bytes. */
vm_transfer vm_part_of_fill(const vm_transfer *whole, const void *element, uint64_t element_size,
                            uint64_t filled);

/* On the host: */
uint64_t vm_transfer_pieces(const vm_transfer *transfer);
void vm_transfer_run(const vm_transfer *transfer, uint64_t first_piece, uint64_t piece_count);

/* On a device; locked. */
kvm_command vm_transfer_command(vm_transfer *transfer, const kvm_device *device);

static inline bool vm_ranges_overlap(uint64_t a, uint64_t a_size, uint64_t b, uint64_t b_size) {
    return a_size && b_size && a < b + b_size && b < a + a_size;
}

#endif
