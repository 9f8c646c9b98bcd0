#include "exec_cuda/queue.h"

#include <sched.h>
#include <string.h>
#include <time.h>

enum { SPIN_NS = 50000, YIELD_NS = 2000000, LONGEST_NAP_NS = 1000000, NAP_SHARE = 64 };

static bool polls(const cuda_device *device) {
    return device->traits.policy.long_pace == BC_GPU_POLLED;
}

static kvm_status create_mailbox(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    void *memory = NULL;
    uv_rwlock_wrlock(&queue->device->stall);
    CUresult result = api->cuMemHostAlloc(&memory, sizeof(cuda_mailbox),
                                          polls(queue->device) ? CU_MEMHOSTALLOC_DEVICEMAP : 0);
    uv_rwlock_wrunlock(&queue->device->stall);
    if (result == CUDA_SUCCESS) queue->mailbox = memory;
    return cuda_check(api, result, error, "cuMemHostAlloc of %zu bytes", sizeof(cuda_mailbox));
}

static kvm_status map_signals(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    CUdeviceptr address = 0;
    kvm_status status = cuda_check(api, api->cuMemHostGetDevicePointer(&address, queue->mailbox, 0), error,
                                   "cuMemHostGetDevicePointer of %zu bytes", sizeof(cuda_mailbox));
    if (status) return status;
    queue->base.signals = &queue->mailbox->signals;
    queue->base.signals_address = address + offsetof(cuda_mailbox, signals);
    return KVM_OK;
}

kvm_status cuda_queue_prepare(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    kvm_status status = cuda_check_not_lost(queue->device, error);
    if (!status && !queue->stream) {
        CUstream stream;
        status = cuda_check(api, api->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), error,
                            "cuStreamCreate on %s", queue->device->name);
        if (!status) queue->stream = stream;
    }
    if (!status && !queue->mailbox) status = create_mailbox(queue, error);
    if (!status && !queue->base.signals && polls(queue->device)) status = map_signals(queue, error);
    return status;
}

static void destroy_event(cuda_device *device, CUevent event) {
    if (event) cuda_lose_unless_done(device, device->api->cuEventDestroy(event), "cuEventDestroy");
}

static void free_pinned(cuda_device *device, void *memory) {
    if (memory) cuda_lose_unless_done(device, device->api->cuMemFreeHost(memory), "cuMemFreeHost");
}

void cuda_queue_close(cuda_queue *queue, bool has_context) {
    cuda_device *device = queue->device;
    gpu_queue_close(&queue->base);
    if (!has_context || !queue->stream) return;
    cuda_lose_unless_done(device, device->api->cuStreamSynchronize(queue->stream), "cuStreamSynchronize");
    for (unsigned which = 0; which < 2; which++) {
        destroy_event(device, queue->staging.copied[which]);
        for (uint32_t i = 0; i < GPU_MAX_FLIGHTS; i++) destroy_event(device, queue->marks[i][which]);
    }
    free_pinned(device, queue->staging.memory);
    free_pinned(device, queue->mailbox);
    cuda_lose_unless_done(device, device->api->cuStreamDestroy(queue->stream), "cuStreamDestroy");
}

/* A short wait spins, to end promptly. A long one sleeps for a small share of its length so far. */
static void idle(const cuda_queue *queue, uint64_t since) {
    gpu_queue_watch(&queue->base, false);
    uint64_t waited = uv_hrtime() - since, nap = waited / NAP_SHARE;
    if (waited < SPIN_NS) return;
    if (waited < YIELD_NS)
        sched_yield();
    else
        nanosleep(&(struct timespec){.tv_nsec = nap < LONGEST_NAP_NS ? (long)nap : LONGEST_NAP_NS}, NULL);
}

void cuda_queue_lock(cuda_queue *queue) {
    if (!uv_rwlock_tryrdlock(&queue->device->stall)) return;
    for (uint64_t since = uv_hrtime(); uv_rwlock_tryrdlock(&queue->device->stall);) idle(queue, since);
}

void cuda_queue_unlock(cuda_queue *queue) {
    uv_rwlock_rdunlock(&queue->device->stall);
}

static kvm_status mark(cuda_queue *queue, unsigned which, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    CUevent *kept = &queue->marks[queue->base.flight_count][which], event = *kept;
    cuda_queue_lock(queue);
    kvm_status status =
        event ? KVM_OK
              : cuda_check(api, api->cuEventCreate(&event, CU_EVENT_DEFAULT), error, "cuEventCreate");
    if (!status) {
        *kept = event;
        status = cuda_check(api, api->cuEventRecord(event, queue->stream), error, "cuEventRecord");
    }
    cuda_queue_unlock(queue);
    return status;
}

kvm_status cuda_queue_mark_start(cuda_queue *queue, kvm_error *error) {
    return mark(queue, 0, error);
}

void cuda_queue_mark_end(cuda_queue *queue) {
    kvm_error why;
    if (mark(queue, 1, &why)) cuda_lose(queue->device, &why);
}

static kvm_status read_times(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    kvm_status status = KVM_OK;
    for (uint32_t i = 0; !status && i < queue->base.flight_count; i++) {
        gpu_flight *flight = &queue->base.flights[i];
        if (!flight->command->timed) continue;
        float milliseconds = 0;
        status =
            cuda_check(api, api->cuEventElapsedTime(&milliseconds, queue->marks[i][0], queue->marks[i][1]),
                       error, "cuEventElapsedTime");
        flight->ns = milliseconds > 0 ? (uint64_t)(milliseconds * 1e6) : 0;
    }
    return status;
}

static kvm_status fetch_status(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    size_t size = sizeof queue->mailbox->status;
    cuda_queue_lock(queue);
    CUresult result =
        api->cuMemcpyDtoHAsync(queue->mailbox->status,
                               cuda_address((kvm_region){queue->base.status.memory, 0}), size, queue->stream);
    cuda_queue_unlock(queue);
    return cuda_check(api, result, error, "cuMemcpyDtoHAsync of %zu bytes", size);
}

static kvm_status poll_stream(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    for (uint64_t since = uv_hrtime();; idle(queue, since)) {
        cuda_queue_lock(queue);
        CUresult result = api->cuStreamQuery(queue->stream);
        cuda_queue_unlock(queue);
        if (result != CUDA_ERROR_NOT_READY) return cuda_check(api, result, error, "cuStreamQuery");
    }
}

kvm_status cuda_queue_wait(cuda_queue *queue, uint32_t *words, kvm_error *error) {
    cuda_device *device = queue->device;
    kvm_status status = words ? fetch_status(queue, error) : KVM_OK;
    if (!status) status = poll_stream(queue, error);
    if (!status) status = cuda_check_not_lost(device, error);
    if (!status) status = read_times(queue, error);
    if (!status && words) memcpy(words, queue->mailbox->status, sizeof queue->mailbox->status);
    if (!status) return KVM_OK;
    /* Nobody knows how far the round has come, so none of it may run again, or go on running. */
    cuda_lose(device, error);
    gpu_queue_watch(&queue->base, true);
    cuda_lose_unless_done(device, device->api->cuStreamSynchronize(queue->stream), "cuStreamSynchronize");
    return cuda_check_not_lost(device, error);
}
