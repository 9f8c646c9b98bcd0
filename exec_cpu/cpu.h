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

/* Whether `load` takes the library's host func of this name, as if it were a kernel; see routines/routines.h.
 * A job of one has a first array that is not empty, and its other arrays are empty or as long. */
bool cpu_has_routine(const bc_settings *settings, const char *name);
/* One row, so that KVM_SKIP_PASSES can name the routines. */
extern const bc_pass cpu_routine_passes[];

/* Before a listing, with what `open` gave: lets `describe` say whether the native compiler really starts. */
void cpu_probe(void *self);

#endif
