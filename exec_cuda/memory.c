/* Plain device memory. Freeing it waits for the whole GPU, so freed blocks are kept a while for reuse. */
#include "exec_cuda/device.h"

#include <inttypes.h>

enum { SMALLEST_STEP = 256, LARGEST_STEP = 2 << 20, STEPS_AN_OCTAVE = 8, POOL_COUNT = 256, POOL_SHARE = 16 };

/* Nearby sizes become one, so that they can stand in for each other. */
static uint64_t rounded(uint64_t size) {
    uint64_t step = SMALLEST_STEP;
    while (step < LARGEST_STEP && size / step >= UINT64_C(2) * STEPS_AN_OCTAVE) step *= 2;
    return size > UINT64_MAX - step ? size : (size + step - 1) / step * step;
}

static cuda_resource *take_from_pool(cuda_device *device, uint64_t size) {
    uv_mutex_lock(&device->lock);
    cuda_resource **link = &device->pool;
    for (int seen = 0; *link && (*link)->size != size && seen < POOL_COUNT; seen++) link = &(*link)->next;
    cuda_resource *found = *link && (*link)->size == size ? *link : NULL;
    if (found) {
        *link = found->next;
        device->pool_bytes -= size;
        device->pool_count--;
    }
    uv_mutex_unlock(&device->lock);
    return found;
}

static bool is_within_bounds(const cuda_device *device, uint64_t count, uint64_t bytes) {
    return count <= POOL_COUNT && bytes <= device->gpu->memory_bytes / POOL_SHARE;
}

/* Takes out the unloaded modules, and the blocks that are not to be kept. */
static cuda_resource *take_surplus(cuda_device *device, bool keeps_some) {
    uv_mutex_lock(&device->lock);
    cuda_resource *surplus = device->unloaded;
    device->unloaded = NULL;
    device->pool_bytes = device->pool_count = 0;
    for (cuda_resource **link = &device->pool, *block; (block = *link);) {
        if (keeps_some &&
            is_within_bounds(device, device->pool_count + 1, device->pool_bytes + block->size)) {
            device->pool_bytes += block->size;
            device->pool_count++;
            link = &block->next;
        } else {
            *link = block->next;
            block->next = surplus;
            surplus = block;
        }
    }
    uv_mutex_unlock(&device->lock);
    return surplus;
}

static void give_back(cuda_device *device, cuda_resource *list, bool has_context) {
    for (cuda_resource *next; list; list = next) {
        next = list->next;
        if (has_context && list->module)
            cuda_lose_unless_done(device, device->api->cuModuleUnload(list->module), "cuModuleUnload");
        else if (has_context)
            cuda_lose_unless_done(device, device->api->cuMemFree(list->address), "cuMemFree");
        cuda_host_free(device->services, list);
    }
}

void cuda_drop_retired(cuda_device *device, bool has_context) {
    give_back(device, take_surplus(device, false), has_context);
}

kvm_status cuda_allocate(cuda_device *device, uint64_t size, cuda_resource **memory, kvm_error *error) {
    *memory = take_from_pool(device, rounded(size));
    if (*memory) return KVM_OK;
    cuda_resource *block = cuda_host_alloc(device->services, sizeof *block);
    if (!block) return bc_out_of_memory(error);
    block->size = rounded(size);
    uv_rwlock_wrlock(&device->stall);
    CUresult result = device->api->cuMemAlloc(&block->address, block->size);
    cuda_resource *surplus = result == CUDA_ERROR_OUT_OF_MEMORY ? take_surplus(device, false) : NULL;
    if (surplus) {
        give_back(device, surplus, true);
        result = device->api->cuMemAlloc(&block->address, block->size);
    }
    uv_rwlock_wrunlock(&device->stall);
    if (result == CUDA_SUCCESS)
        *memory = block;
    else
        cuda_host_free(device->services, block);
    return cuda_check(device->api, result, error, "cuMemAlloc of %" PRIu64 " bytes on %s", size,
                      device->name);
}

void cuda_retire(cuda_device *device, cuda_resource *resource) {
    if (!resource) return;
    uv_mutex_lock(&device->lock);
    cuda_resource **list = resource->module ? &device->unloaded : &device->pool;
    resource->next = *list;
    *list = resource;
    device->pool_bytes += resource->size;
    device->pool_count += !resource->module;
    uv_mutex_unlock(&device->lock);
}

void cuda_tidy(cuda_device *device) {
    uv_mutex_lock(&device->lock);
    bool is_tidy = !device->unloaded && is_within_bounds(device, device->pool_count, device->pool_bytes);
    uv_mutex_unlock(&device->lock);
    if (is_tidy || uv_rwlock_trywrlock(&device->stall)) return;
    kvm_error why;
    CUstreamCaptureMode mode;
    if (!device->busy_queues) {
        if (cuda_enter(device, &mode, &why)) {
            cuda_lose(device, &why);
        } else {
            give_back(device, take_surplus(device, true), true);
            cuda_leave(device, mode);
        }
    }
    uv_rwlock_wrunlock(&device->stall);
}
