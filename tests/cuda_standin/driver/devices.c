/* Devices, their primary contexts, and each thread's stack of current contexts. */
#include "tests/cuda_standin/driver/driver.h"

#include <stdio.h>

enum { DEEPEST_STACK = 16 };

static _Thread_local CUcontext stack[DEEPEST_STACK];
static _Thread_local unsigned stack_depth;
static _Thread_local CUstreamCaptureMode capture_mode;

#define REQUIRE_DEVICE(device)                                                                              \
    REQUIRE((device) >= 0 && (device) < driver.device_count, ERROR_INVALID_DEVICE, "there is no device %d", \
            device)

CUcontext current_context(void) {
    return stack_depth ? stack[stack_depth - 1] : NULL;
}

bool has_default_capture_mode(void) {
    return capture_mode == 0;
}

/* For one block that opts in. */
int most_shared_memory(unsigned capability) {
    if (capability < 70) return MOST_STATIC_SHARED;
    if (capability < 80) return capability == 75 ? 64 << 10 : 96 << 10;
    if (capability == 80 || capability == 87) return 163 << 10;
    return capability >= 90 && capability < 120 ? 227 << 10 : 99 << 10;
}

EXPORT cuInit(unsigned flags) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(flags == 0, ERROR_INVALID_VALUE, "the flags must be 0");
    driver.is_initialized = driver.device_count > 0;
    return driver.is_initialized ? SUCCESS : ERROR_NO_DEVICE;
}

EXPORT cuDriverGetVersion(int *version) {
    ENTER(NEEDS_NOTHING);
    REQUIRE_POINTER(version);
    *version = driver.version;
    return SUCCESS;
}

EXPORT cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(count);
    *count = driver.device_count;
    return SUCCESS;
}

EXPORT cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(device);
    REQUIRE_DEVICE(ordinal);
    *device = ordinal;
    return SUCCESS;
}

EXPORT cuDeviceGetName(char *name, int size, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(name && size > 0, ERROR_INVALID_VALUE, "there is no room for the name");
    REQUIRE_DEVICE(device);
    snprintf(name, (size_t)size, "Stand-in for sm_%u (no GPU)", driver.contexts[device].capability);
    return SUCCESS;
}

EXPORT cuDeviceTotalMem_v2(size_t *size, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(size);
    REQUIRE_DEVICE(device);
    *size = driver.memory_size;
    return SUCCESS;
}

/* By its number in cuda.h; -1 for those that the stand-in lacks. */
static int attribute_value(unsigned attribute, unsigned capability) {
    switch (attribute) {
    case 1:                                         /* threads in a block */
    case 2:                                         /* along its x */
    case 3: return MOST_THREADS;                    /* along its y */
    case 4: return 64;                              /* along its z */
    case 5: return INT32_MAX;                       /* blocks along x */
    case 6:                                         /* along y */
    case 7: return UINT16_MAX;                      /* along z */
    case 8: return MOST_STATIC_SHARED;              /* shared memory of a block */
    case 9: return MOST_CONSTANT;                   /* constant memory */
    case 10: return 32;                             /* lanes in a warp */
    case 16: return 2;                              /* multiprocessors */
    case 17: return driver.instruction_limit > 0;   /* kernels have a time limit */
    case 18: return 0;                              /* integrated */
    case 19: return driver.maps_host_memory;        /* can map host memory */
    case 41: return 1;                              /* unified addresses */
    case 39: return capability == 75 ? 1024 : 2048; /* threads on a multiprocessor */
    case 75: return (int)capability / 10;           /* major */
    case 76: return (int)capability % 10;           /* minor */
    case 97: return most_shared_memory(capability); /* shared memory of a block that opts in */
    default: return -1;
    }
}

EXPORT cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(value);
    REQUIRE_DEVICE(device);
    int found = attribute_value(attribute, driver.contexts[device].capability);
    REQUIRE(found >= 0, ERROR_INVALID_VALUE, "the stand-in lacks attribute %u", attribute);
    *value = found;
    return SUCCESS;
}

EXPORT cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(context);
    REQUIRE_DEVICE(device);
    *context = &driver.contexts[device];
    (*context)->retained++;
    return SUCCESS;
}

/* A sticky error outlives the context: the manual promises recovery only to a new process. */
EXPORT cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER_TO_RELEASE(NEEDS_INIT);
    REQUIRE_DEVICE(device);
    REQUIRE(driver.contexts[device].retained, ERROR_INVALID_CONTEXT, "the context is not retained");
    driver.contexts[device].retained--;
    return c.status;
}

EXPORT cuCtxPushCurrent_v2(CUcontext context) {
    ENTER(NEEDS_INIT);
    bool is_live = false;
    for (int i = 0; i < driver.device_count; i++)
        is_live |= context == &driver.contexts[i] && driver.contexts[i].retained;
    REQUIRE(is_live, ERROR_INVALID_CONTEXT, "%p is no retained context", (void *)context);
    REQUIRE(stack_depth < DEEPEST_STACK, ERROR_INVALID_VALUE, "%d contexts are pushed and not popped",
            DEEPEST_STACK);
    stack[stack_depth++] = context;
    driver.pushed_contexts++;
    return SUCCESS;
}

EXPORT cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER_TO_RELEASE(NEEDS_INIT);
    REQUIRE(stack_depth, ERROR_INVALID_CONTEXT, "this thread has no current context");
    stack_depth--;
    driver.pushed_contexts--;
    if (context) *context = c.context;
    return c.status;
}

/* Going back to the default mode counts as a release. */
EXPORT cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *wanted) {
    enum { MODES = 3 };
    ENTER_TO_RELEASE(NEEDS_INIT);
    REQUIRE(wanted && *wanted < MODES, ERROR_INVALID_VALUE, "that is no capture mode");
    if (c.status != SUCCESS && *wanted) return c.status;
    CUstreamCaptureMode old = capture_mode;
    capture_mode = *wanted;
    *wanted = old;
    driver.changed_capture_modes += (uint64_t)((capture_mode != 0) - (old != 0));
    return c.status;
}
