#include "exec_cuda/queue.h"

#include <sched.h>
#include <time.h>

enum { FIRST_WINDOW = 16, SPIN_NS = 50000, YIELD_NS = 2000000, LONGEST_NAP_NS = 1000000, NAP_SHARE = 64 };

static kvm_status create_mailbox(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    kvm_status status = KVM_OK;
    if (!queue->mailbox) {
        void *memory = NULL;
        uv_rwlock_wrlock(&queue->device->stall);
        status =
            cuda_check(api, api->cuMemHostAlloc(&memory, sizeof(cuda_mailbox), CU_MEMHOSTALLOC_DEVICEMAP),
                       error, "cuMemHostAlloc of %zu bytes", sizeof(cuda_mailbox));
        uv_rwlock_wrunlock(&queue->device->stall);
        if (status) return status;
        queue->mailbox = memory;
    }
    CUdeviceptr address = 0;
    status = cuda_check(api, api->cuMemHostGetDevicePointer(&address, queue->mailbox, 0), error,
                        "cuMemHostGetDevicePointer of %zu bytes", sizeof(cuda_mailbox));
    if (!status) queue->mailbox_address = address;
    return status;
}

kvm_status cuda_queue_prepare(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    kvm_status status = cuda_check_not_lost(queue->device, error);
    if (!status && !queue->stream) {
        CUstream stream;
        status = cuda_check(api, api->cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), error,
                            "cuStreamCreate on %s", queue->device->name);
        if (!status) queue->stream = stream;
        queue->window = FIRST_WINDOW;
    }
    if (!status && !queue->mailbox_address) status = create_mailbox(queue, error);
    if (!status && !queue->status)
        status = cuda_allocate(queue->device, sizeof queue->mailbox->status, &queue->status, error);
    if (status || queue->is_status_zero) return status;
    status =
        cuda_check(api, api->cuMemsetD32Async(queue->status->address, 0, BC_GPU_STATUS_WORDS, queue->stream),
                   error, "cuMemsetD32Async of %zu bytes", sizeof queue->mailbox->status);
    queue->is_status_zero = !status;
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
    cuda_retire(device, queue->status);
    cuda_retire(device, queue->lines);
    cuda_retire(device, queue->saved);
    if (!has_context || !queue->stream) return;
    cuda_lose_unless_done(device, device->api->cuStreamSynchronize(queue->stream), "cuStreamSynchronize");
    for (unsigned which = 0; which < 2; which++) {
        destroy_event(device, queue->staging.copied[which]);
        for (uint32_t i = 0; i < CUDA_MAX_FLIGHTS; i++) destroy_event(device, queue->marks[i][which]);
    }
    free_pinned(device, queue->staging.memory);
    free_pinned(device, queue->mailbox);
    cuda_lose_unless_done(device, device->api->cuStreamDestroy(queue->stream), "cuStreamDestroy");
}

static void pass_on_stops(const cuda_queue *queue, bool stops_all) {
    for (uint32_t i = 0; queue->may_halt && i < queue->flight_count; i++) {
        const kvm_command *command = queue->flights[i].command;
        if (stops_all || (queue->flights[i].program && __atomic_load_n(command->job->stop, __ATOMIC_RELAXED)))
            __atomic_store_n(&queue->mailbox->stops[i], 1, __ATOMIC_SEQ_CST);
    }
}

/* A short wait spins, to end promptly. A long one sleeps for a small share of its length so far. */
static void idle(const cuda_queue *queue, uint64_t since) {
    pass_on_stops(queue, false);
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

kvm_status cuda_queue_mark(cuda_queue *queue, unsigned which, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    CUevent *mark = &queue->marks[queue->flight_count][which], event = *mark;
    cuda_queue_lock(queue);
    kvm_status status =
        event ? KVM_OK
              : cuda_check(api, api->cuEventCreate(&event, CU_EVENT_DEFAULT), error, "cuEventCreate");
    if (!status) {
        *mark = event;
        status = cuda_check(api, api->cuEventRecord(event, queue->stream), error, "cuEventRecord");
    }
    cuda_queue_unlock(queue);
    return status;
}

kvm_status cuda_queue_add_time(cuda_queue *queue, uint32_t flight, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    float milliseconds = 0;
    kvm_status status = cuda_check(
        api, api->cuEventElapsedTime(&milliseconds, queue->marks[flight][0], queue->marks[flight][1]), error,
        "cuEventElapsedTime");
    if (!status && milliseconds > 0)
        queue->flights[flight].command->duration_ns += (uint64_t)(milliseconds * 1e6);
    return status;
}

static kvm_status fetch_status(cuda_queue *queue, kvm_error *error) {
    const cuda_api *api = queue->device->api;
    size_t size = sizeof queue->mailbox->status;
    cuda_queue_lock(queue);
    CUresult result =
        api->cuMemcpyDtoHAsync(queue->mailbox->status, queue->status->address, size, queue->stream);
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

kvm_status cuda_queue_wait(cuda_queue *queue, kvm_error *error) {
    kvm_status status = queue->may_halt ? fetch_status(queue, error) : KVM_OK;
    if (!status) status = poll_stream(queue, error);
    if (!status) return KVM_OK;
    /* Nobody knows how far the round has come, so none of it may run again, or go on running. */
    cuda_device *device = queue->device;
    cuda_lose(device, error);
    pass_on_stops(queue, true);
    cuda_lose_unless_done(device, device->api->cuStreamSynchronize(queue->stream), "cuStreamSynchronize");
    return cuda_check_not_lost(device, error);
}
