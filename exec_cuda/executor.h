/* The executor for NVIDIA's GPUs. */
#ifndef EXEC_CUDA_EXECUTOR_H
#define EXEC_CUDA_EXECUTOR_H

#include <kvmrt/executor.h>

extern const kvm_executor cuda_executor;

#endif
