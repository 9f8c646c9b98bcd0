#ifndef EXEC_CPU_EMIT_H
#define EXEC_CPU_EMIT_H

#include <kvmrt/executor.h>

/* The executor's `emit`. `words` are like "asm,unchecked". */
kvm_status cpu_emit(const kvm_services *services, const kvm_kernel_source *source, const char *words,
                    kvm_writer writer, void *user, kvm_error *error);

#endif
