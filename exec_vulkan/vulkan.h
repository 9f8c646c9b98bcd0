/* The executor that runs kernels on Vulkan devices. */
#ifndef EXEC_VULKAN_VULKAN_H
#define EXEC_VULKAN_VULKAN_H

#include <kvmrt/executor.h>

/* Takes a kvm_kernel_source whose `internal` is the verified bc_module. */
extern const kvm_executor vulkan_executor;

#endif
