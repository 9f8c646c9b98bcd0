/* One launch as dispatches: its variant, its slices, and the lines that it prints. */
#ifndef EXEC_CUDA_LAUNCH_H
#define EXEC_CUDA_LAUNCH_H

#include "exec_cuda/queue.h"

typedef struct cuda_launch {
    kvm_job *job;
    bc_argument args[BC_MAX_TRANSFORMED_PARAMS];
    cuda_choice choice;
    const cuda_program *program; /* NULL until it is compiled */
} cuda_launch;

/* Chooses the variant. */
void cuda_launch_begin(cuda_launch *launch, kvm_job *job);

/* Whether the launch has its code and memory. If not, it is prepared between rounds. */
bool cuda_launch_is_ready(const cuda_queue *queue, const cuda_launch *launch);
kvm_status cuda_launch_prepare(cuda_queue *queue, cuda_launch *launch, kvm_error *error);

/* As bc_gpu_next_slice. */
bool cuda_launch_next_slice(const cuda_queue *queue, const cuda_launch *launch, bc_gpu_slice *slice);

/* How much of the largest slice that the launch could have this one is: above 0, and at most 1. */
double cuda_launch_fullness(const cuda_queue *queue, const cuda_launch *launch, const bc_gpu_slice *slice);

/* Sends out the queue's next flight. `fuel` is 0 for a slice's first dispatch, and else resumes it. */
kvm_status cuda_launch_dispatch(cuda_queue *queue, const cuda_launch *launch, const bc_gpu_slice *slice,
                                uint32_t fuel, kvm_error *error);

/* The fuel that follows a dispatch which had `fuel`, took this long, and paused. */
uint32_t cuda_next_fuel(const cuda_device *device, uint32_t fuel, uint64_t elapsed_ns);

/* Hands the VM what a flight that has ended printed. */
kvm_status cuda_deliver_lines(cuda_queue *queue, const cuda_flight *flight, kvm_error *error);

/* How long a round should take, so that a cancel is prompt and no watchdog barks. */
enum { CUDA_ROUND_NS = 50000000 };

/* execute.c: the executor's `execute`. */
kvm_status cuda_execute(cuda_queue *queue, kvm_command *const *commands, size_t count, size_t *done,
                        kvm_error *error);

#endif
