/* Takes the bounds checks out, to measure what they cost. Only the benchmark's `unchecked` program has this,
 * by the linker's --wrap; the library itself has no way to run without them. */
#include "bytecode/passes/passes.h"
#include "exec_cpu/interp/program.h"

static void drop_checks(void *user, const char *pass, bool has_run, bc_code *code) {
    (void)user, (void)has_run;
    if (strcmp(pass, "guards") != 0) return;
    BC_EACH (bc_inst, inst, code->insts)
        if (inst->op == BC_CHECK_INDEX) inst->op = BC_NOP;
    bc_compact(code);
    bc_sweep(code);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(cpu_compile) __real_cpu_compile, __wrap_cpu_compile;

cpu_program *__wrap_cpu_compile(bc_arena *arena, const kvm_kernel_source *source, cpu_variant variant,
                                const struct cpu_isa *isa, kvm_error *error) {
    kvm_kernel_source observed = *source;
    observed.settings = &(bc_settings){.observer = drop_checks};
    return __real_cpu_compile(arena, &observed, variant, isa, error);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
