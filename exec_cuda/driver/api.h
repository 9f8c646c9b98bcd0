/* The types and constants of NVIDIA's driver API, so that building needs no toolkit. A test holds them, and
 * functions.def, to <cuda.h>.
 *
 * How the executor uses the driver:
 *   - Every call but those about devices runs between a push and a pop of the primary context.
 *   - Streams are non-blocking, and the default stream is used only if a caller names it.
 *   - Copies name only pinned host memory.
 *   - A kernel has one parameter, an array of bytes, which `params[0]` points to.
 *   - It waits for kernels by polling cuStreamQuery. To stop one, it writes a word of mapped host memory
 *     while the kernel runs.
 *   - It loads PTX, and leaves the caching of machine code to the driver. */
#ifndef EXEC_CUDA_DRIVER_API_H
#define EXEC_CUDA_DRIVER_API_H

#include <stddef.h>

/* Enumerations, in the driver's own header. */
typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUjit_option, CUstreamCaptureMode;
typedef unsigned CUpointer_attribute;

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;

enum {
#define CUDA_CONSTANT(name, value) name = (value),
#include "exec_cuda/driver/constants.def"
#undef CUDA_CONSTANT
};

#endif
