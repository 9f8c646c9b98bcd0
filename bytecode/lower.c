/* Lowering a host function, and choosing the checks of a launch. */
#include "bytecode/lower.h"

#include "bytecode/passes/passes.h"
#include "bytecode/pipeline.h"

static void run_passes(void *context) {
    bc_pipeline *p = context;
    bc_kernel *kernel = p->kernel;
    bc_code *code = &kernel->code;
    const bc_target *target = p->target;
#define BC_PASS BC_RUN_PASS
#include "bytecode/passes/lower.def"
#undef BC_PASS
}

bc_code *bc_lower_host(bc_arena *arena, const bc_module *module, uint32_t function,
                       const bc_settings *settings, kvm_error *error) {
    bc_target target = {.wide = true, .settings = settings};
    bc_pipeline p = bc_start_pipeline(arena, module, function, &target, error);
    bc_run_pipeline(&p, run_passes, &p);
    return &p.kernel->code;
}

bc_param_component bc_find_param(const bc_kernel *kernel, bc_ref value) {
    bc_param_component found = {0, 0};
    for (const bc_ref *ref = kernel->code.params.at; *ref != value; ref++)
        if (++found.component >= bc_component_count(kernel->function->params.at[found.param].type))
            found = (bc_param_component){found.param + 1, 0};
    return found;
}

bool bc_fits_narrow(kvm_type type, const uint32_t *shape) {
    uint64_t scalars = type.components;
    for (unsigned d = 0; d < type.rank; d++) {
        scalars *= shape[d] ? shape[d] : 1;
        if (scalars > INT32_MAX) return false;
    }
    return true;
}

bc_checks bc_choose_checks(const bc_function *kernel, const bc_guard *guards, uint32_t guard_count,
                           const uint32_t threads[3], const bc_argument *args) {
    for (uint32_t p = 0; p < kernel->params.count; p++)
        if (!bc_fits_narrow(kernel->params.at[p].type, args[p].shape)) return BC_WIDE;
    for (uint32_t g = 0; g < guard_count; g++)
        if (!bc_guard_holds(guards[g], threads, args[guards[g].param].shape)) return BC_CHECKED;
    return BC_UNCHECKED;
}
