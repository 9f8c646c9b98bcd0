/* The order of the passes. */
#include "bytecode/lower.h"

#include "bytecode/passes/passes.h"
#include "bytecode/support/error.h"

#include <string.h>

typedef struct lowering {
    bc_kernel *kernel;
    const bc_target *target;
} lowering;

bool bc_runs_pass(const bc_target *target, const char *pass) {
    for (const char *at = target->skipped_passes; at && *at; at += strspn(at, ",")) {
        size_t length = strcspn(at, ",");
        if (length == strlen(pass) && strncmp(at, pass, length) == 0) return false;
        if (length == strlen("all") && strncmp(at, "all", length) == 0) return false;
        at += length;
    }
    return true;
}

static bool has_variables(const bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    const uint32_t *assignments = bc_find_assignments(scratch, code);
    bool found = false;
    for (bc_ref v = 0; v < code->values.count; v++) found |= assignments[v] == BC_ASSIGNED_OFTEN;
    bc_arena_free(scratch);
    return found;
}

void bc_clean_up(bc_kernel *kernel, const bc_target *target) {
    if (bc_runs_pass(target, "simplify"))
        bc_simplify(&kernel->code, kernel->function, target->distrusts_arithmetic);
    bool sweeps = bc_runs_pass(target, "sweep");
    if (sweeps) bc_sweep(&kernel->code);
    if (!sweeps || has_variables(&kernel->code)) bc_split_registers(&kernel->code);
}

static void optimise(bc_kernel *kernel, const bc_target *target) {
    bc_code *code = &kernel->code;
    bc_clean_up(kernel, target);
    bool has_changed = bc_runs_pass(target, "ids") && bc_join_ids(code, kernel->function);
    has_changed |= bc_runs_pass(target, "flatten") && bc_flatten(code);
    has_changed |= target->unrolls && bc_runs_pass(target, "unroll") && bc_unroll(code);
    uint32_t values = code->values.count;
    if (bc_runs_pass(target, "divisions")) bc_reduce_divisions(code);
    has_changed |= code->values.count != values;
    if (bc_runs_pass(target, "hoist")) bc_hoist(code);
    if (has_changed || !target->simplifies_later) bc_clean_up(kernel, target);
    if (bc_runs_pass(target, "guards")) bc_find_guards(kernel, target->guards_hold);
    if (target->guards_hold && kernel->guards.count && bc_runs_pass(target, "sweep")) bc_sweep(code);
}

static void run_passes(void *context) {
    const lowering *l = context;
    bc_kernel *kernel = l->kernel;
    bc_code *code = &kernel->code;
    bc_inline(code, kernel->module, kernel->function);
    bc_unchain(code);
    bc_expand(code, l->target, kernel->function->fast);
    bc_add_checks(code, kernel->module, l->target->wide);
    if (kernel->function->kind != KVM_KERNEL) return;
    bc_refresh_arrays(code, kernel->function, l->target->wide);
    bc_split_registers(code);
    optimise(kernel, l->target);
}

void bc_run_passes(const bc_kernel *kernel, void (*passes)(void *context), void *context, kvm_error *error) {
    kvm_status status = bc_try(kernel->code.arena, passes, context);
    if (status == KVM_ERROR_UNSUPPORTED) {
        bc_fail(error, status,
                "with its math functions and checks written out, '%s' is past the limit of 16,000,000 "
                "instructions",
                kernel->function->name);
        if (error) bc_set_place(kernel->module, kernel->function->loc, &error->at);
    }
    if (status != KVM_OK) bc_throw(kernel->code.arena, status);
}

bc_kernel *bc_lower_kernel(bc_arena *arena, const bc_module *module, uint32_t function,
                           const bc_target *target, kvm_error *error) {
    bc_kernel *kernel = BC_NEW(arena, bc_kernel, 1);
    *kernel = (bc_kernel){.module = module, .function = &module->functions.at[function], .code.arena = arena};
    bc_run_passes(kernel, run_passes, &(lowering){kernel, target}, error);
    return kernel;
}

bc_code *bc_lower_host(bc_arena *arena, const bc_module *module, uint32_t function, kvm_error *error) {
    return &bc_lower_kernel(arena, module, function, &(bc_target){.wide = true}, error)->code;
}

bc_param_part bc_find_param(const bc_kernel *kernel, bc_ref value) {
    bc_param_part part = {0, 0};
    for (const bc_ref *ref = kernel->code.params.at; *ref != value; ref++)
        if (++part.component >= bc_part_count(kernel->function->params.at[part.param].type))
            part = (bc_param_part){part.param + 1, 0};
    return part;
}

bool bc_fits_narrow(kvm_type type, const uint32_t *shape) {
    uint64_t scalars = type.components;
    for (unsigned d = 0; d < type.rank; d++) {
        scalars *= shape[d] ? shape[d] : 1;
        if (scalars > INT32_MAX) return false;
    }
    return true;
}

bc_variant bc_choose_variant(const bc_function *kernel, const bc_guard *guards, uint32_t guard_count,
                             const uint32_t threads[3], const bc_argument *args) {
    for (uint32_t p = 0; p < kernel->params.count; p++)
        if (!bc_fits_narrow(kernel->params.at[p].type, args[p].shape)) return BC_WIDE;
    for (uint32_t g = 0; g < guard_count; g++)
        if (!bc_guard_holds(guards[g], threads, args[guards[g].param].shape)) return BC_CHECKED;
    return BC_UNCHECKED;
}
