#include "exec_cuda/driver/loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_VERSION = 11000 };

static const struct {
    const char *symbol;
    size_t offset;
} functions[] = {
#define CUDA_FUNCTION(name, symbol, parameters) {#symbol, offsetof(cuda_api, name)},
#include "exec_cuda/driver/functions.def"
#undef CUDA_FUNCTION
};

static const char *likely_cause(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY: return "too little memory is free; other programs may hold it";
    case CUDA_ERROR_NOT_INITIALIZED: return "the process may have forked after it first used CUDA";
    case CUDA_ERROR_DEINITIALIZED: return "the process is exiting";
    case CUDA_ERROR_STUB_LIBRARY: return "this libcuda.so.1 is the toolkit's stub, not a driver";
    case CUDA_ERROR_DEVICE_UNAVAILABLE: return "another process has the GPU for itself";
    case CUDA_ERROR_NO_DEVICE: return "there is no NVIDIA GPU, or CUDA_VISIBLE_DEVICES hides it";
    case CUDA_ERROR_INVALID_DEVICE: return "CUDA_VISIBLE_DEVICES may name a GPU twice, or this one is gone";
    case CUDA_ERROR_INVALID_CONTEXT:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED: return "other code in this process may have reset the GPU";
    case CUDA_ERROR_ECC_UNCORRECTABLE: return "the GPU's memory is faulty";
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND: return "the driver's libnvidia-ptxjitcompiler is not installed";
    case CUDA_ERROR_JIT_COMPILATION_DISABLED: return "CUDA_DISABLE_PTX_JIT is set";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return "the driver is too old";
    case CUDA_ERROR_OPERATING_SYSTEM:
        return "the system refused; a sandbox or a memory limit may be in the way";
    case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: return "a block needs more than the GPU has; try a smaller one";
    case CUDA_ERROR_LAUNCH_TIMEOUT: return "the display's watchdog ended a kernel; restart the program";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_LAUNCH_FAILED: return "some kernel of this process has faulted; restart the program";
    case CUDA_ERROR_SYSTEM_NOT_READY:
        return "a service of the driver, such as the fabric manager, is not running";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "the driver's library and kernel module differ; reboot after an update";
    case CUDA_ERROR_NOT_SUPPORTED: return "this GPU or driver does not offer it";
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_NOT_FOUND: return "this is likely a bug in kvmrt";
    default: return "the driver may need reloading; see nvidia-smi and the system's log";
    }
}

kvm_status cuda_check(const cuda_api *api, CUresult result, kvm_error *error, const char *format, ...) {
    if (result == CUDA_SUCCESS) return KVM_OK;
    char call[256], number[24];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(call, sizeof call, format, arguments);
    va_end(arguments);
    (void)snprintf(number, sizeof number, "error %u", result);
    const char *name = NULL;
    if (api->cuGetErrorName(result, &name) != CUDA_SUCCESS || !name) name = number;
    return bc_fail(error, result == CUDA_ERROR_OUT_OF_MEMORY ? KVM_ERROR_MEMORY : KVM_ERROR_DEVICE,
                   "%s failed with %s: %s", call, name, likely_cause(result));
}

static kvm_status start(cuda_api *api, kvm_error *error) {
    for (size_t i = 0; i < BC_COUNT(functions); i++) {
        void *function = dlsym(api->library, functions[i].symbol);
        if (!function)
            return bc_fail(error, KVM_ERROR_NO_DEVICE,
                           "NVIDIA's driver lacks %s; it must support CUDA 11.0 or later",
                           functions[i].symbol);
        memcpy((char *)api + functions[i].offset, &function, sizeof function);
    }
    kvm_status status = cuda_check(api, api->cuInit(0), error, "cuInit");
    if (!status)
        status = cuda_check(api, api->cuDriverGetVersion(&api->version), error, "cuDriverGetVersion");
    if (status || api->version >= OLDEST_VERSION) return status;
    return bc_fail(error, KVM_ERROR_NO_DEVICE, "NVIDIA's driver supports CUDA %d.%d, and 11.0 is needed",
                   api->version / 1000, api->version % 1000 / 10);
}

kvm_status cuda_api_open(cuda_api *api, kvm_error *error) {
    /* Not libcuda.so, which may be the toolkit's stub. The driver's threads outlive us, so its code must too.
     */
    *api = (cuda_api){.library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE)};
    if (!api->library)
        return bc_fail(error, KVM_ERROR_NO_DEVICE, "NVIDIA's driver was not found (%s)", dlerror());
    kvm_status status = start(api, error);
    if (status) cuda_api_close(api);
    return status;
}

void cuda_api_close(cuda_api *api) {
    dlclose(api->library);
}
