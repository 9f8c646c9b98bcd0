#include "bytecode/pipeline.h"

#include "bytecode/support/error.h"

bc_pipeline bc_start_pipeline(bc_arena *arena, const bc_module *module, uint32_t function,
                              const bc_target *target, kvm_error *error) {
    bc_kernel *kernel = BC_NEW(arena, bc_kernel, 1);
    *kernel = (bc_kernel){.module = module, .function = &module->functions.at[function], .code.arena = arena};
    return (bc_pipeline){.kernel = kernel, .target = target, .error = error};
}

void bc_run_pipeline(bc_pipeline *p, void (*passes)(void *context), void *context) {
    const bc_kernel *kernel = p->kernel;
    kvm_status status = bc_try(kernel->code.arena, passes, context);
    if (status == KVM_ERROR_UNSUPPORTED) {
        bc_fail(p->error, status,
                "with its math functions and checks written out, '%s' is past the limit of 16,000,000 "
                "instructions",
                kernel->function->name);
        if (p->error) bc_set_place(kernel->module, kernel->function->loc, &p->error->at);
    }
    if (status != KVM_OK) bc_throw(kernel->code.arena, status);
}

bool bc_skips(const bc_pipeline *p, const char *pass) {
    return p->target->settings && bc_is_skipped(p->target->settings, pass);
}

static void check(const bc_pipeline *p, const char *pass, bc_form form) {
    const bc_kernel *kernel = p->kernel;
    const bc_code *code = &kernel->code;
    bc_breach breach = bc_check(kernel, p->target, p->rules, form);
    if (!breach.what) return;
    const bc_inst *inst = &code->insts.at[breach.inst];
    bc_fail(p->error, KVM_ERROR_STATE,
            "a bug in kvmrt: pass '%s' left '%s' with %s, at instruction %u ('%s')", pass,
            kernel->function->name, breach.what, breach.inst, bc_op_name(inst->op));
    bc_hint(p->error, "'kvm emit --after %s' shows the code", pass);
    if (p->error) bc_set_place(kernel->module, inst->loc, &p->error->at);
    bc_throw(code->arena, KVM_ERROR_STATE);
}

void bc_end_pass(bc_pipeline *p, const char *pass, bc_form form, bool has_run) {
    const bc_settings *settings = p->target->settings;
    if (settings && settings->observer) settings->observer(settings->user, pass, has_run, &p->kernel->code);
#ifdef NDEBUG
    if (!settings || !settings->checks) return;
#endif
    if (has_run) check(p, pass, form);
}
