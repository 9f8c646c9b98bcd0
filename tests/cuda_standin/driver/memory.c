/* Allocations, copies and fills. As in the real driver, freeing waits for queued work, and a copy is
 * asynchronous towards the host only if the host's memory is pinned. */
#include "tests/cuda_standin/driver/driver.h"

#include <string.h>

enum { HOST_ALLOCATION_FLAGS = 7, POINTER_CONTEXT = 1, POINTER_DEVICE_ORDINAL = 9 };

static const region *region_at(uint64_t address, region_kind kind) {
    const region *r = region_find(&driver.memory, address);
    return r && r->kind == kind && r->address == address ? r : NULL;
}

EXPORT cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(address);
    REQUIRE(size > 0, ERROR_INVALID_VALUE, "the size is 0");
    if (size > driver.memory_size - c.context->allocated) return ERROR_OUT_OF_MEMORY;
    const region *r = region_add(&driver.memory, REGION_DEVICE, c.context->device, size);
    if (!r) return ERROR_OUT_OF_MEMORY;
    c.context->allocated += size;
    driver.allocated += size;
    *address = r->address;
    return SUCCESS;
}

EXPORT cuMemFree_v2(CUdeviceptr address) {
    ENTER_TO_RELEASE(NEEDS_CONTEXT);
    finish_context(NULL);
    const region *r = region_at(address, REGION_DEVICE);
    REQUIRE(r, ERROR_INVALID_VALUE, "0x%llx starts no device allocation", address);
    driver.contexts[r->device].allocated -= r->size;
    region_remove(&driver.memory, r);
    return c.status;
}

EXPORT cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(memory);
    REQUIRE(size > 0 && flags <= HOST_ALLOCATION_FLAGS, ERROR_INVALID_VALUE,
            "the size is 0, or the flags are bad");
    const region *r = region_add(&driver.memory, REGION_PINNED, c.context->device, size);
    if (!r) return ERROR_OUT_OF_MEMORY;
    *memory = r->bytes;
    return SUCCESS;
}

EXPORT cuMemFreeHost(void *memory) {
    ENTER_TO_RELEASE(NEEDS_CONTEXT);
    finish_context(NULL);
    const region *r = region_at((uintptr_t)memory, REGION_PINNED);
    REQUIRE(r && !r->is_borrowed, ERROR_INVALID_VALUE, "%p starts no pinned allocation", memory);
    region_remove(&driver.memory, r);
    return c.status;
}

/* Trying is how a caller learns that memory is pinned already, so that is no refusal. */
EXPORT cuMemHostRegister_v2(void *memory, size_t size, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(memory && size > 0 && flags == 0, ERROR_INVALID_VALUE, "there are no bytes, or there are flags");
    if (!region_borrow(&driver.memory, c.context->device, memory, size))
        return ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    driver.registrations++;
    return SUCCESS;
}

EXPORT cuMemHostUnregister(void *memory) {
    ENTER_TO_RELEASE(NEEDS_CONTEXT);
    finish_context(NULL);
    const region *r = region_at((uintptr_t)memory, REGION_PINNED);
    REQUIRE(r && r->is_borrowed, ERROR_HOST_MEMORY_NOT_REGISTERED, "%p starts no registered range", memory);
    region_remove(&driver.memory, r);
    return c.status;
}

EXPORT cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(driver.maps_host_memory, ERROR_NOT_SUPPORTED, "the device cannot map host memory");
    REQUIRE_POINTER(address);
    REQUIRE(flags == 0, ERROR_INVALID_VALUE, "the flags must be 0");
    const region *r = region_find(&driver.memory, (uintptr_t)memory);
    REQUIRE(r && r->kind == REGION_PINNED, ERROR_INVALID_VALUE, "%p is not pinned", memory);
    *address = (uintptr_t)memory;
    return SUCCESS;
}

/* These two are how a caller learns that an address is bad, so that is no refusal. */
EXPORT cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    const region *r = region_find(&driver.memory, address);
    if (!r) return ERROR_NOT_FOUND;
    if (start) *start = r->address;
    if (size) *size = r->size;
    return SUCCESS;
}

EXPORT cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(value);
    REQUIRE(attribute == POINTER_CONTEXT || attribute == POINTER_DEVICE_ORDINAL, ERROR_INVALID_VALUE,
            "the stand-in lacks attribute %u", attribute);
    const region *r = region_find(&driver.memory, address);
    if (!r) return ERROR_INVALID_VALUE;
    if (attribute == POINTER_CONTEXT)
        *(CUcontext *)value = &driver.contexts[r->device];
    else
        *(int *)value = r->device;
    return SUCCESS;
}

/* NULL after a refusal. */
static uint8_t *device_bytes(const call *c, CUdeviceptr address, size_t size) {
    const region *r = region_find(&driver.memory, address);
    if (r && region_holds(r, address, size)) return r->bytes + (address - r->address);
    refuse(c->name, ERROR_INVALID_VALUE, "%zu bytes at 0x%llx are not within one allocation", size, address);
    return NULL;
}

static bool check_host_bytes(const call *c, const void *host, size_t size, bool *is_pinned) {
    const region *r = region_find(&driver.memory, (uintptr_t)host);
    *is_pinned = r != NULL;
    if (host && (!r || (r->kind == REGION_PINNED && region_holds(r, (uintptr_t)host, size)))) return true;
    refuse(c->name, ERROR_INVALID_VALUE,
           "%zu bytes at %p are neither pageable nor within one pinned allocation", size, host);
    return false;
}

EXPORT cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    stream = resolve_stream(&c, stream);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    if (size == 0) return SUCCESS;
    bool is_pinned;
    work w = {.kind = WORK_COPY, .to = device_bytes(&c, to, size), .from = from, .size = size};
    if (!w.to || !check_host_bytes(&c, from, size, &is_pinned)) return ERROR_INVALID_VALUE;
    if (!is_pinned) w.from = w.staged = memcpy(allocate_zeros(size, 1), from, size);
    enqueue(stream, w);
    return SUCCESS;
}

EXPORT cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    stream = resolve_stream(&c, stream);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    if (size == 0) return SUCCESS;
    bool is_pinned;
    work w = {.kind = WORK_COPY, .to = to, .from = device_bytes(&c, from, size), .size = size};
    if (!w.from || !check_host_bytes(&c, to, size, &is_pinned)) return ERROR_INVALID_VALUE;
    enqueue(stream, w);
    return is_pinned ? SUCCESS : finish_stream(stream);
}

EXPORT cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    stream = resolve_stream(&c, stream);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    if (size == 0) return SUCCESS;
    work w = {.kind = WORK_COPY,
              .to = device_bytes(&c, to, size),
              .from = device_bytes(&c, from, size),
              .size = size};
    if (!w.to || !w.from) return ERROR_INVALID_VALUE;
    REQUIRE((to > from ? to - from : from - to) >= size, ERROR_INVALID_VALUE,
            "the source and the destination overlap");
    enqueue(stream, w);
    return SUCCESS;
}

static result fill(call c, CUdeviceptr to, uint32_t pattern, unsigned pattern_size, size_t count,
                   CUstream stream) {
    stream = resolve_stream(&c, stream);
    REQUIRE_HANDLE(stream, OBJECT_STREAM);
    REQUIRE(to % pattern_size == 0, ERROR_INVALID_VALUE, "0x%llx is not aligned to %u bytes", to,
            pattern_size);
    REQUIRE(count <= SIZE_MAX / pattern_size, ERROR_INVALID_VALUE, "the count is too large");
    if (count == 0) return SUCCESS;
    work w = {
        .kind = WORK_FILL, .size = count * pattern_size, .pattern = pattern, .pattern_size = pattern_size};
    w.to = device_bytes(&c, to, w.size);
    if (!w.to) return ERROR_INVALID_VALUE;
    enqueue(stream, w);
    return SUCCESS;
}

EXPORT cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return fill(c, to, value, sizeof value, count, stream);
}

EXPORT cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return fill(c, to, value, sizeof value, count, stream);
}
