/* The executor that runs kernels on the host's own cores. */
#ifndef EXEC_CPU_CPU_H
#define EXEC_CPU_CPU_H

#include <kvmrt/executor.h>

/* Takes a kvm_kernel_source whose `internal` is the verified bc_module. */
extern const kvm_executor cpu_executor;

#endif
