/* Laying out a program's frame, which both tiers do. All of these run under bc_try, in the kernel's arena. */
#ifndef EXEC_CPU_INTERP_FRAME_H
#define EXEC_CPU_INTERP_FRAME_H

#include "exec_cpu/interp/program.h"

/* Each gives room for good. */
uint32_t cpu_reserve(cpu_program *program, uint64_t size);
cpu_operand cpu_reserve_register(cpu_program *program, kvm_scalar type, bool varies);
/* For the elements of a shared or local array, which each batch starts by zeroing. */
uint32_t cpu_reserve_own_array(cpu_program *program, const bc_value *array);

void cpu_add_input(cpu_program *program, cpu_input input);

/* What a launch puts at `offset` for a LEN; or for a parameter, a table or `gdim`. */
cpu_input cpu_length_input(const bc_kernel *kernel, const bc_inst *len, uint32_t offset);
cpu_input cpu_launch_input(const bc_kernel *kernel, bc_ref ref, uint32_t offset);

/* tallies.c. `offsets` has the place of each array's cpu_array. */
void cpu_find_tallies(cpu_program *program, const uint32_t *offsets);

#endif
