/* Takes the bounds checks out, to measure what they cost. Only the benchmark's `unchecked` program has this,
 * by the linker's --wrap; the library itself has no way to run without them. */
#include "bytecode/passes/passes.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(bc_lower_kernel) __real_bc_lower_kernel, __wrap_bc_lower_kernel;

bc_kernel *__wrap_bc_lower_kernel(bc_arena *arena, const bc_module *module, uint32_t function,
                                  const bc_target *target, kvm_error *error) {
    bc_kernel *kernel = __real_bc_lower_kernel(arena, module, function, target, error);
    BC_EACH (bc_inst, inst, kernel->code.insts)
        if (inst->op == BC_CHECK_INDEX) inst->op = BC_NOP;
    bc_compact(&kernel->code);
    bc_sweep(&kernel->code);
    return kernel;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
