/* One stream, and the work in flight on it. All but cuda_queue_close's caller is the queue's own thread.
 *
 * A batch runs in rounds: some dispatches and transfers go out together, then the queue waits for them and
 * reads the status words. Whatever may stall is done between rounds. */
#ifndef EXEC_CUDA_QUEUE_H
#define EXEC_CUDA_QUEUE_H

#include "exec_cuda/kernel.h"

/* With their events, well below the thousand or so entries past which a stream blocks its caller. */
enum { CUDA_MAX_FLIGHTS = 256 };

/* A dispatch or a transfer of the current round. Its ticket is its index plus one. */
typedef struct cuda_flight {
    size_t index; /* in the batch */
    kvm_command *command;
    const cuda_program *program; /* NULL for a transfer */
    bc_gpu_slice slice;
} cuda_flight;

/* Pinned memory that the device can reach. */
typedef struct cuda_mailbox {
    uint32_t status[BC_GPU_STATUS_WORDS];
    uint32_t stops[CUDA_MAX_FLIGHTS];
} cuda_mailbox;

/* Pinned memory in two halves, so that the host fills or empties one while the device copies the other. */
typedef struct cuda_staging {
    char *memory;
    CUevent copied[2];
    unsigned half;
    size_t used; /* of the current half */
} cuda_staging;

/* Each handle and allocation is made when it is first needed. */
typedef struct cuda_queue {
    cuda_device *device;
    CUstream stream;
    cuda_mailbox *mailbox;
    CUdeviceptr mailbox_address;
    cuda_resource *status, *lines, *saved;
    bool is_status_zero;
    cuda_staging staging;

    cuda_flight flights[CUDA_MAX_FLIGHTS];
    CUevent marks[CUDA_MAX_FLIGHTS][2]; /* the start and end of each timed flight */
    uint32_t flight_count;
    uint32_t window; /* how many flights a round may have */
    bool may_halt;   /* some flight may */
} cuda_queue;

/* Makes the queue ready for a round. */
kvm_status cuda_queue_prepare(cuda_queue *queue, kvm_error *error);
/* Without `has_context`, frees only the host's part. */
void cuda_queue_close(cuda_queue *queue, bool has_context);

/* Around driver calls while a kernel may be running; see `stall`. */
void cuda_queue_lock(cuda_queue *queue);
void cuda_queue_unlock(cuda_queue *queue);

/* Marks the start (0) or end (1) of the next flight. */
kvm_status cuda_queue_mark(cuda_queue *queue, unsigned which, kvm_error *error);
/* Adds the time of a flight that has ended to its command's. */
kvm_status cuda_queue_add_time(cuda_queue *queue, uint32_t flight, kvm_error *error);

/* Waits for the stream, passing on requests to stop, and fetches the status words if a flight may halt.
 * A failure loses the device. */
kvm_status cuda_queue_wait(cuda_queue *queue, kvm_error *error);

/* transfer.c. No flight may halt. A download has ended on return. */
kvm_status cuda_transfer(cuda_queue *queue, const kvm_command *command, kvm_error *error);
kvm_status cuda_download(cuda_queue *queue, void *to, CUdeviceptr from, uint64_t size, kvm_error *error);

static inline CUdeviceptr cuda_address(kvm_region region) {
    return region.memory ? ((const cuda_resource *)region.memory)->address + region.offset : 0;
}

#endif
