/* NVIDIA's driver library, opened at run time, and what its failures mean. */
#ifndef EXEC_CUDA_DRIVER_LOADER_H
#define EXEC_CUDA_DRIVER_LOADER_H

#include "bytecode/support/error.h"
#include "exec_cuda/driver/api.h"

typedef struct cuda_api {
    void *library;
    int version; /* 12040 is CUDA 12.4 */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */
#define CUDA_FUNCTION(name, symbol, parameters) CUresult(*name) parameters;
#include "exec_cuda/driver/functions.def"
#undef CUDA_FUNCTION
} cuda_api;

/* Opens and starts the driver. */
kvm_status cuda_api_open(cuda_api *api, kvm_error *error);
void cuda_api_close(cuda_api *api);

/* KVM_OK for CUDA_SUCCESS. Else one line: the call as `format` describes it, the result, its likely cause. */
kvm_status cuda_check(const cuda_api *api, CUresult result, kvm_error *error, const char *format, ...)
    BC_PRINTF(4, 5);

#endif
