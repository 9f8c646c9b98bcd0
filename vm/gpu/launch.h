/* One launch on a queue: its variant, the buffers that it needs beside its arrays, and its printed lines. */
#ifndef VM_GPU_LAUNCH_H
#define VM_GPU_LAUNCH_H

#include "vm/gpu/queue.h"

/* Chooses the general variant. */
void gpu_launch_begin(const gpu_queue *queue, kvm_job *job, gpu_launch *launch);

/* Once for each launch, when that variant is compiled: shows it to the specialiser. NULL unless it is hot. */
const bc_constants *gpu_launch_choose_constants(const gpu_launch *launch);

/* Takes the variant with those constants instead, unless they are NULL. Preparing may go back on that. */
void gpu_launch_specialise(const gpu_queue *queue, gpu_launch *launch, const bc_constants *constants);

/* Whether the launch has its code, and the memory for its next slice. If not, prepare it between rounds. */
bool gpu_launch_is_ready(const gpu_queue *queue, const gpu_launch *launch);
kvm_status gpu_launch_prepare(gpu_queue *queue, gpu_launch *launch, kvm_error *error);

/* The most blocks for its next slice. It must be ready. */
uint64_t gpu_launch_slice_blocks(const gpu_queue *queue, const gpu_launch *launch);

/* Sends flights[flight_count]. */
kvm_status gpu_launch_dispatch(gpu_queue *queue, const gpu_launch *launch, kvm_error *error);

/* Between rounds: hands the VM what the flight that halted has printed. */
kvm_status gpu_deliver_lines(gpu_queue *queue, const gpu_flight *flight, kvm_error *error);

static inline uint64_t gpu_count_blocks(const bc_gpu_slice *slice) {
    return (uint64_t)slice->count[0] * slice->count[1] * slice->count[2];
}

#endif
