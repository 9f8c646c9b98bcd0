/* Running a target's table of passes over one function.
 *
 * A table is a .def file with a row for each run of a pass:
 *
 *   BC_PASS(name, NEEDED or OPTIONAL, the bc_form that it leaves, when it applies, the call)
 *
 *   bytecode/passes/lower.def     host functions, and the start of the other two
 *   exec_cpu/interp/passes.def    kernels on the CPU, in both tiers
 *   bytecode/gpu/passes.def       kernels on CUDA and Vulkan
 *
 * The file that owns a table defines BC_PASS as BC_RUN_PASS or BC_LIST_PASS, and includes it. Rows may use
 * `p`, the pipeline, and `code`, `kernel` and `target`. */
#ifndef BYTECODE_PIPELINE_H
#define BYTECODE_PIPELINE_H

#include "bytecode/check.h"

typedef struct bc_pipeline {
    bc_kernel *kernel;
    const bc_target *target;
    const struct bc_constants *constants; /* for passes/specialise.def; or NULL */
    kvm_error *error;
    bc_target_rules rules;
    bool has_changed; /* an optimisation has left work for `simplify` */
} bc_pipeline;

/* An empty kernel, for `inline` to fill. */
bc_pipeline bc_start_pipeline(bc_arena *arena, const bc_module *module, uint32_t function,
                              const bc_target *target, kvm_error *error);

/* Calls `passes`, and explains the KVM_ERROR_UNSUPPORTED of code that grows too large. */
void bc_run_pipeline(bc_pipeline *p, void (*passes)(void *context), void *context);

bool bc_skips(const bc_pipeline *p, const char *pass);

/* Shows the code to the observer, and checks it. A fault throws KVM_ERROR_STATE, and names the pass. */
void bc_end_pass(bc_pipeline *p, const char *pass, bc_form form, bool has_run);

enum { BC_NEEDED = false, BC_OPTIONAL = true };

#define BC_RUN_PASS(name, need, form, applies, ...)       \
    if ((applies) && !(BC_##need && bc_skips(p, name))) { \
        __VA_ARGS__;                                      \
        bc_end_pass(p, name, BC_FORM_##form, true);       \
    } else {                                              \
        bc_end_pass(p, name, BC_FORM_##form, false);      \
    }

#define BC_LIST_PASS(name, need, ...) {name, BC_##need},

/* The rows that follow an optimisation. Splitting also drops the code that no path reaches. */
#define BC_CLEAN_UP(applies)                                                   \
    BC_PASS("simplify", OPTIONAL, LOWERED, applies,                            \
            bc_simplify(code, kernel->function, target->distrusts_arithmetic)) \
    BC_PASS("sweep", OPTIONAL, LOWERED, applies, bc_sweep(code))               \
    BC_PASS("split_registers", NEEDED, LOWERED,                                \
            (applies) && (bc_skips(p, "sweep") || bc_has_variables(code)), bc_split_registers(code))

#endif
