/* Choosing the instruction set that the interpreter runs with. */
#ifndef EXEC_CPU_ISA_H
#define EXEC_CPU_ISA_H

#include "exec_cpu/interp/handlers.h"

/* The one named, or the machine's best if `name` is NULL or empty. */
kvm_status cpu_choose_isa(const char *name, const cpu_isa **isa, kvm_error *error);

/* The processor's own name for itself, or "CPU". */
void cpu_brand(char *text, size_t size);

#endif
