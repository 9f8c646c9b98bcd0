/* Other code's memory and streams. */
#ifndef EXEC_CUDA_SHARING_H
#define EXEC_CUDA_SHARING_H

#include "exec_cuda/queue.h"

kvm_status cuda_locate(const cuda_api *api, CUdeviceptr address, uint32_t *ordinal, kvm_error *error);
/* Checks that the whole range is memory of this device, whose number is `ordinal`. */
kvm_status cuda_import(cuda_device *device, uint32_t ordinal, CUdeviceptr address, uint64_t size,
                       cuda_resource **memory, kvm_error *error);

/* A stream that runs nothing, and only waits for other code's streams. So one event of it stands for all of
 * their work that we have been told of, and a queue or another stream need wait only for that. */
typedef struct cuda_gate {
    cuda_device *device;
    uv_mutex_t lock;
    CUstream stream;
    CUevent theirs, all;
    atomic_uint_least64_t arrivals; /* how often `all` has been recorded */
} cuda_gate;

kvm_status cuda_gate_open(cuda_gate *gate, cuda_device *device, kvm_error *error);
/* Accepts one that is zeroed, or has failed to open. */
void cuda_gate_close(cuda_gate *gate, bool has_context);

/* kvm_sharing's follow_stream and lead_stream. */
kvm_status cuda_gate_follow(cuda_gate *gate, uint64_t stream, kvm_error *error);
kvm_status cuda_gate_lead(cuda_gate *gate, uint64_t stream, kvm_error *error);

/* Before a batch: makes the queue's stream wait for the gate, unless `*passed` shows that it already has. */
kvm_status cuda_gate_pass(cuda_gate *gate, cuda_queue *queue, uint64_t *passed, kvm_error *error);

#endif
