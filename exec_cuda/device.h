/* One GPU: its context, its memory, and the care that sharing them between threads takes.
 *
 * Allocating, freeing and loading may wait for every running kernel, and meanwhile hold up other threads'
 * driver calls. The thread that could stop an endless kernel must not be among those. So such calls hold
 * `stall` for writing, and a thread with a kernel running calls the driver only if it can take it for
 * reading. What is freed while a queue is busy is given back once none is. */
#ifndef EXEC_CUDA_DEVICE_H
#define EXEC_CUDA_DEVICE_H

#include "exec_cuda/driver/loader.h"
#include "vm/gpu/queue.h"

#include <stdatomic.h>
#include <uv.h>

/* What the driver says of a GPU before it is opened. */
typedef struct cuda_gpu {
    CUdevice handle;
    char model[128];
    size_t memory_bytes;
    uint32_t major, minor;
    uint32_t processors, processor_threads;
    uint32_t max_grid[3];
    uint32_t max_block_threads, max_shared_bytes, max_dynamic_shared_bytes;
    uint32_t has_time_limit, maps_host_memory;
    kvm_error failure; /* of the query, if it has a status; the rest is then incomplete */
} cuda_gpu;

/* Device memory, or a loaded module. */
typedef struct cuda_resource {
    struct cuda_resource *next;
    CUdeviceptr address;
    uint64_t size;
    CUmodule module;
    bool is_imported; /* the memory is someone else's */
} cuda_resource;

typedef struct cuda_device {
    const cuda_api *api;
    const kvm_services *services;
    const cuda_gpu *gpu;
    char name[16];
    gpu_traits traits;
    CUcontext context;
    uv_rwlock_t stall;
    atomic_uint busy_queues;

    uv_mutex_t lock;                /* of what follows; never held in a driver call */
    cuda_resource *pool, *unloaded; /* the newest first */
    uint64_t pool_bytes, pool_count;
    atomic_bool is_lost;
    kvm_error loss; /* set once, before `is_lost` */
} cuda_device;

/* Zeroed, or NULL. */
void *cuda_host_alloc(const kvm_services *services, size_t size);
/* Accepts NULL. */
void cuda_host_free(const kvm_services *services, void *memory);

kvm_status cuda_gpu_query(const cuda_api *api, int ordinal, cuda_gpu *gpu, kvm_error *error);

static inline unsigned cuda_capability(const cuda_gpu *gpu) {
    return 10 * gpu->major + gpu->minor;
}

/* Needs the fields before `traits`. */
kvm_status cuda_device_open(cuda_device *device, gpu_settings forced, kvm_error *error);
void cuda_device_close(cuda_device *device);

/* Around driver calls. `mode` keeps the thread's own capture mode, which comes back with its own context. */
kvm_status cuda_enter(cuda_device *device, CUstreamCaptureMode *mode, kvm_error *error);
void cuda_leave(cuda_device *device, CUstreamCaptureMode mode);

/* After a failure that leaves the device's state unknown, or that no caller waits to hear of: all further
 * work fails with it. */
void cuda_lose(cuda_device *device, const kvm_error *why);
void cuda_lose_unless_done(cuda_device *device, CUresult result, const char *call);
kvm_status cuda_check_not_lost(cuda_device *device, kvm_error *error);

/* memory.c. Allocating needs the context; retiring accepts NULL, and never waits for a kernel of ours. */
kvm_status cuda_allocate(cuda_device *device, uint64_t size, cuda_resource **memory, kvm_error *error);
void cuda_retire(cuda_device *device, cuda_resource *resource);
/* Gives back what is retired and not worth keeping, unless a queue is busy. */
void cuda_tidy(cuda_device *device);
/* Gives it all back. Without `has_context`, only the host's part. */
void cuda_drop_retired(cuda_device *device, bool has_context);

#endif
