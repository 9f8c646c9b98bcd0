#include "exec_cuda/sharing.h"

#include <inttypes.h>

kvm_status cuda_locate(const cuda_api *api, CUdeviceptr address, uint32_t *ordinal, kvm_error *error) {
    int found = 0;
    CUresult result = api->cuPointerGetAttribute(&found, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
    if (result == CUDA_ERROR_INVALID_VALUE)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "CUDA has no memory at 0x%llx", address);
    *ordinal = (uint32_t)found;
    return cuda_check(api, result, error, "cuPointerGetAttribute of 0x%llx", address);
}

/* Memory from a pool, or mapped by hand, has no context, and serves all of its device's. */
static kvm_status check_owner(const cuda_device *device, uint32_t ordinal, CUdeviceptr address,
                              kvm_error *error) {
    const cuda_api *api = device->api;
    uint32_t found = 0;
    kvm_status status = cuda_locate(api, address, &found, error);
    if (status) return status;
    if (found != ordinal)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the memory at 0x%llx is on cuda:%u, not on %s", address,
                       found, device->name);
    CUcontext context = NULL;
    status = cuda_check(api, api->cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, address),
                        error, "cuPointerGetAttribute of 0x%llx", address);
    if (status || !context || context == device->context) return status;
    return bc_fail(error, KVM_ERROR_ARGUMENT, "the memory at 0x%llx is not of %s's primary context", address,
                   device->name);
}

/* A growing allocator, such as PyTorch's, maps one array from several adjacent allocations. */
static kvm_status check_range(const cuda_api *api, CUdeviceptr address, uint64_t size, kvm_error *error) {
    for (uint64_t covered = 0; covered < size;) {
        CUdeviceptr start = 0;
        size_t length = 0;
        CUresult result = api->cuMemGetAddressRange(&start, &length, address + covered);
        if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_INVALID_VALUE ||
            (result == CUDA_SUCCESS && start + length <= address + covered))
            return bc_fail(error, KVM_ERROR_ARGUMENT,
                           "the memory at 0x%llx ends after %" PRIu64 " bytes, not %" PRIu64, address,
                           covered, size);
        kvm_status status = cuda_check(api, result, error, "cuMemGetAddressRange of 0x%llx", address);
        if (status) return status;
        covered = start + length - address;
    }
    return KVM_OK;
}

static kvm_status enter(cuda_device *device, CUstreamCaptureMode *mode, kvm_error *error) {
    kvm_status status = cuda_check_not_lost(device, error);
    return status ? status : cuda_enter(device, mode, error);
}

kvm_status cuda_import(cuda_device *device, uint32_t ordinal, CUdeviceptr address, uint64_t size,
                       cuda_resource **memory, kvm_error *error) {
    CUstreamCaptureMode mode;
    kvm_status status = enter(device, &mode, error);
    if (status) return status;
    status = check_owner(device, ordinal, address, error);
    if (!status) status = check_range(device->api, address, size, error);
    cuda_leave(device, mode);
    if (status) return status;
    *memory = cuda_host_alloc(device->services, sizeof **memory);
    if (!*memory) return bc_out_of_memory(error);
    **memory = (cuda_resource){.address = address, .size = size, .is_imported = true};
    return KVM_OK;
}

kvm_status cuda_gate_open(cuda_gate *gate, cuda_device *device, kvm_error *error) {
    if (uv_mutex_init(&gate->lock)) return bc_out_of_memory(error);
    gate->device = device;
    return KVM_OK;
}

void cuda_gate_close(cuda_gate *gate, bool has_context) {
    cuda_device *device = gate->device;
    if (!device) return;
    uv_mutex_destroy(&gate->lock);
    if (!has_context) return;
    const cuda_api *api = device->api;
    if (gate->theirs) cuda_lose_unless_done(device, api->cuEventDestroy(gate->theirs), "cuEventDestroy");
    if (gate->all) cuda_lose_unless_done(device, api->cuEventDestroy(gate->all), "cuEventDestroy");
    if (gate->stream) cuda_lose_unless_done(device, api->cuStreamDestroy(gate->stream), "cuStreamDestroy");
}

static kvm_status need_event(const cuda_api *api, CUevent *event, kvm_error *error) {
    if (*event) return KVM_OK;
    CUevent made;
    kvm_status status =
        cuda_check(api, api->cuEventCreate(&made, CU_EVENT_DISABLE_TIMING), error, "cuEventCreate");
    if (!status) *event = made;
    return status;
}

static kvm_status prepare(cuda_gate *gate, kvm_error *error) {
    const cuda_api *api = gate->device->api;
    kvm_status status = need_event(api, &gate->theirs, error);
    if (!status) status = need_event(api, &gate->all, error);
    if (status || gate->stream) return status;
    CUstream made;
    status = cuda_check(api, api->cuStreamCreate(&made, CU_STREAM_NON_BLOCKING), error, "cuStreamCreate");
    if (!status) gate->stream = made;
    return status;
}

static CUstream stream_of(uint64_t handle) {
    return (CUstream)(uintptr_t)handle; /* NOLINT(performance-no-int-to-ptr) */
}

static kvm_status wait_for(const cuda_api *api, CUstream stream, CUevent event, kvm_error *error) {
    return cuda_check(api, api->cuStreamWaitEvent(stream, event, 0), error, "cuStreamWaitEvent");
}

/* A wait is for what its event held at the time, so both events can be recorded again at once. */
static kvm_status follow(cuda_gate *gate, CUstream stream, kvm_error *error) {
    const cuda_api *api = gate->device->api;
    uv_mutex_lock(&gate->lock);
    kvm_status status = prepare(gate, error);
    if (!status)
        status = cuda_check(api, api->cuEventRecord(gate->theirs, stream), error,
                            "cuEventRecord on the caller's stream");
    if (!status) status = wait_for(api, gate->stream, gate->theirs, error);
    if (!status)
        status = cuda_check(api, api->cuEventRecord(gate->all, gate->stream), error, "cuEventRecord");
    if (!status) gate->arrivals++;
    uv_mutex_unlock(&gate->lock);
    return status;
}

kvm_status cuda_gate_follow(cuda_gate *gate, uint64_t stream, kvm_error *error) {
    const cuda_api *api = gate->device->api;
    CUstreamCaptureMode mode;
    kvm_status status = enter(gate->device, &mode, error);
    if (status) return status;
    status = stream == KVM_EVERY_STREAM ? cuda_check(api, api->cuCtxSynchronize(), error, "cuCtxSynchronize")
                                        : follow(gate, stream_of(stream), error);
    cuda_leave(gate->device, mode);
    return status;
}

kvm_status cuda_gate_lead(cuda_gate *gate, uint64_t stream, kvm_error *error) {
    if (!gate->arrivals) return KVM_OK;
    const cuda_api *api = gate->device->api;
    CUstreamCaptureMode mode;
    kvm_status status = enter(gate->device, &mode, error);
    if (status) return status;
    status = stream == KVM_EVERY_STREAM
                 ? cuda_check(api, api->cuEventSynchronize(gate->all), error, "cuEventSynchronize")
                 : wait_for(api, stream_of(stream), gate->all, error);
    cuda_leave(gate->device, mode);
    return status;
}

kvm_status cuda_gate_pass(cuda_gate *gate, cuda_queue *queue, uint64_t *passed, kvm_error *error) {
    uint64_t arrivals = gate->arrivals;
    if (arrivals == *passed) return KVM_OK;
    CUstreamCaptureMode mode;
    kvm_status status = enter(gate->device, &mode, error);
    if (status) return status;
    status = cuda_queue_prepare(queue, error);
    if (!status) status = wait_for(gate->device->api, queue->stream, gate->all, error);
    cuda_leave(gate->device, mode);
    if (!status) *passed = arrivals;
    return status;
}
