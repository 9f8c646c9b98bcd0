/* The executor that runs kernels on the host's own cores. */
#ifndef EXEC_CPU_CPU_H
#define EXEC_CPU_CPU_H

#include "bytecode/settings.h"

#include <kvmrt/executor.h>

/* It counts one device, and opens two more that keep to one tier. These are their indices. */
typedef enum cpu_policy { CPU_TIERED, CPU_INTERPRETED, CPU_COMPILED } cpu_policy;
enum { CPU_DEVICES = CPU_COMPILED + 1 };
extern const char *const cpu_device_names[CPU_DEVICES];

/* Takes a kvm_kernel_source whose `internal` is the verified bc_module. */
extern const kvm_executor cpu_executor;
extern const bc_pass cpu_passes[];

/* Before a listing, with what `open` gave: lets `describe` say whether the native compiler really starts. */
void cpu_probe(void *self);

#endif
