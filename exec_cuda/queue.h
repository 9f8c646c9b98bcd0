/* One stream, as a queue of vm/gpu/queue.h. All but cuda_queue_close's caller is the queue's own thread.
 * Whatever may stall is done while none of its kernels can be waiting for a stop. */
#ifndef EXEC_CUDA_QUEUE_H
#define EXEC_CUDA_QUEUE_H

#include "exec_cuda/kernel.h"

/* Pinned memory. The device can reach it if its kernels poll. */
typedef struct cuda_mailbox {
    uint32_t status[BC_GPU_STATUS_WORDS];
    gpu_signals signals;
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
    gpu_queue base;
    cuda_device *device;
    CUstream stream;
    cuda_mailbox *mailbox;
    cuda_staging staging;
    uint64_t piece_ns[2][2]; /* the latest large download and upload: staged, and pinned in place */
    /* The start and end of each timed flight. With those, a round stays below the thousand or so entries past
     * which a stream blocks its caller. */
    CUevent marks[GPU_MAX_FLIGHTS][2];
} cuda_queue;

/* execute.c. The queue starts as zeros. cuda_execute is the executor's `execute`. */
void cuda_queue_init(cuda_queue *queue, cuda_device *device, uint32_t number);
kvm_status cuda_execute(cuda_queue *queue, kvm_command *const *commands, size_t count, size_t *done,
                        kvm_error *error);

/* Makes the queue ready for a batch. */
kvm_status cuda_queue_prepare(cuda_queue *queue, kvm_error *error);
/* Without `has_context`, frees only the host's part. */
void cuda_queue_close(cuda_queue *queue, bool has_context);

/* Around driver calls while a kernel may be running; see `stall`. */
void cuda_queue_lock(cuda_queue *queue);
void cuda_queue_unlock(cuda_queue *queue);

/* Around the next flight, if it is timed. By its end it cannot be taken back, so a failure loses the device.
 */
kvm_status cuda_queue_mark_start(cuda_queue *queue, kvm_error *error);
void cuda_queue_mark_end(cuda_queue *queue);

/* As the `wait` of a gpu_driver. A failure loses the device. */
kvm_status cuda_queue_wait(cuda_queue *queue, uint32_t *words, kvm_error *error);

/* transfer.c: as the `transfer` of a gpu_driver. */
kvm_status cuda_transfer(cuda_queue *queue, const kvm_command *command, kvm_error *error);

static inline CUdeviceptr cuda_address(kvm_region region) {
    return region.memory ? ((const cuda_resource *)region.memory)->address + region.offset : 0;
}

#endif
