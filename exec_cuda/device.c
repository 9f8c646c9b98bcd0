#include "exec_cuda/device.h"

#include "exec_cuda/ptx/ptx.h"

#include <string.h>

void *cuda_host_alloc(const kvm_services *services, size_t size) {
    void *memory = services->allocator.resize(services->allocator.user, NULL, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void cuda_host_free(const kvm_services *services, void *memory) {
    if (memory) services->allocator.resize(services->allocator.user, memory, 0);
}

static kvm_status query_attributes(const cuda_api *api, cuda_gpu *gpu, kvm_error *error) {
    const struct {
        CUdevice_attribute attribute;
        uint32_t *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &gpu->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &gpu->minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &gpu->processors},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, &gpu->processor_threads},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &gpu->max_grid[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &gpu->max_grid[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &gpu->max_grid[2]},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &gpu->max_block_threads},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &gpu->max_shared_bytes},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &gpu->max_dynamic_shared_bytes},
        {CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, &gpu->has_time_limit},
        {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, &gpu->maps_host_memory},
    };
    for (size_t i = 0; i < BC_COUNT(wanted); i++) {
        int value = 0;
        kvm_status status =
            cuda_check(api, api->cuDeviceGetAttribute(&value, wanted[i].attribute, gpu->handle), error,
                       "cuDeviceGetAttribute of attribute %u", wanted[i].attribute);
        if (status) return status;
        *wanted[i].value = (uint32_t)value;
    }
    if (gpu->max_dynamic_shared_bytes < gpu->max_shared_bytes)
        gpu->max_dynamic_shared_bytes = gpu->max_shared_bytes;
    return KVM_OK;
}

kvm_status cuda_gpu_query(const cuda_api *api, int ordinal, cuda_gpu *gpu, kvm_error *error) {
    /* What every GPU allows, so that one that does not answer is refused for that, and not for its limits. */
    gpu->max_block_threads = 1024;
    gpu->max_shared_bytes = 48 << 10;
    kvm_status status =
        cuda_check(api, api->cuDeviceGet(&gpu->handle, ordinal), error, "cuDeviceGet of GPU %d", ordinal);
    if (!status)
        status = cuda_check(api, api->cuDeviceGetName(gpu->model, sizeof gpu->model - 1, gpu->handle), error,
                            "cuDeviceGetName of GPU %d", ordinal);
    if (!status)
        status = cuda_check(api, api->cuDeviceTotalMem(&gpu->memory_bytes, gpu->handle), error,
                            "cuDeviceTotalMem of GPU %d", ordinal);
    return status ? status : query_attributes(api, gpu, error);
}

static void destroy_locks(cuda_device *device) {
    uv_mutex_destroy(&device->lock);
    uv_rwlock_destroy(&device->stall);
}

/* A kernel can hear of a stop only through mapped host memory, which WSL2 may lack. */
static gpu_traits traits_of(const cuda_gpu *gpu, gpu_settings forced) {
    enum { MOST_PROCESSOR_BLOCKS = 32 };
    bool pauses = gpu->has_time_limit || !gpu->maps_host_memory || forced.fuel;
    gpu_traits traits = {.policy = pauses ? GPU_CUDA_WATCHDOG_POLICY : GPU_CUDA_POLICY,
                         .forced = forced,
                         .memory_bytes = gpu->memory_bytes,
                         .processors = gpu->processors,
                         .processor_threads = gpu->processor_threads,
                         .processor_blocks = MOST_PROCESSOR_BLOCKS,
                         .has_timestamps = true};
    memcpy(traits.max_grid, gpu->max_grid, sizeof traits.max_grid);
    return traits;
}

kvm_status cuda_device_open(cuda_device *device, gpu_settings forced, kvm_error *error) {
    const cuda_gpu *gpu = device->gpu;
    device->traits = traits_of(gpu, forced);
    if (gpu->failure.status)
        return bc_fail(error, KVM_ERROR_UNSUPPORTED, "device '%s' is unusable: %s", device->name,
                       gpu->failure.message);
    if (cuda_capability(gpu) < PTX_PASCAL)
        return bc_fail(error, KVM_ERROR_UNSUPPORTED,
                       "device '%s' has compute capability %u.%u, and 6.0 is needed", device->name,
                       gpu->major, gpu->minor);
    if (uv_rwlock_init(&device->stall)) return bc_out_of_memory(error);
    if (uv_mutex_init(&device->lock)) {
        uv_rwlock_destroy(&device->stall);
        return bc_out_of_memory(error);
    }
    if (!cuda_check(device->api, device->api->cuDevicePrimaryCtxRetain(&device->context, gpu->handle), error,
                    "cuDevicePrimaryCtxRetain of %s", device->name))
        return KVM_OK;
    destroy_locks(device);
    return error->status = KVM_ERROR_DEVICE;
}

void cuda_device_close(cuda_device *device) {
    cuda_lose_unless_done(device, device->api->cuDevicePrimaryCtxRelease(device->gpu->handle),
                          "cuDevicePrimaryCtxRelease");
    destroy_locks(device);
}

static void pop_context(cuda_device *device) {
    CUcontext popped;
    cuda_lose_unless_done(device, device->api->cuCtxPopCurrent(&popped), "cuCtxPopCurrent");
}

/* While another thread captures a graph, as PyTorch does, a thread in the default mode may neither allocate
 * nor wait. Our streams are never part of a capture, so we may. */
kvm_status cuda_enter(cuda_device *device, CUstreamCaptureMode *mode, kvm_error *error) {
    const cuda_api *api = device->api;
    kvm_status status = cuda_check(api, api->cuCtxPushCurrent(device->context), error,
                                   "cuCtxPushCurrent of %s", device->name);
    if (status) return status;
    *mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    status = cuda_check(api, api->cuThreadExchangeStreamCaptureMode(mode), error,
                        "cuThreadExchangeStreamCaptureMode");
    if (status) pop_context(device);
    return status;
}

void cuda_leave(cuda_device *device, CUstreamCaptureMode mode) {
    cuda_lose_unless_done(device, device->api->cuThreadExchangeStreamCaptureMode(&mode),
                          "cuThreadExchangeStreamCaptureMode");
    pop_context(device);
}

void cuda_lose(cuda_device *device, const kvm_error *why) {
    uv_mutex_lock(&device->lock);
    if (!device->is_lost) {
        bc_fail(&device->loss, KVM_ERROR_DEVICE, "device '%s' is lost: %s", device->name, why->message);
        device->is_lost = true;
    }
    uv_mutex_unlock(&device->lock);
}

void cuda_lose_unless_done(cuda_device *device, CUresult result, const char *call) {
    kvm_error why;
    if (cuda_check(device->api, result, &why, "%s", call)) cuda_lose(device, &why);
}

kvm_status cuda_check_not_lost(cuda_device *device, kvm_error *error) {
    if (!device->is_lost) return KVM_OK;
    *error = device->loss;
    return error->status;
}
