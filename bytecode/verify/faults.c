/* Recording what the verifier finds. */
#include "bytecode/verify/checker.h"

static bool is_full(const bc_checker *c) {
    return c->error_count > BC_MAX_FAULTS;
}

static void record(bc_checker *c, kvm_severity severity, bc_site site, bc_ref value, const char *message) {
    bc_loc loc = {0};
    if (site.function != BC_NONE) {
        const bc_function *function = &c->module->functions.at[site.function];
        loc = site.inst == BC_NONE                     ? function->loc
              : site.inst < function->code.insts.count ? function->code.insts.at[site.inst].loc
                                                       : function->end_loc;
        if (site.inst >= function->code.insts.count) site.inst = BC_NONE;
        if (value >= function->code.values.count) value = BC_NONE;
    }
    BC_PUSH(c->module->arena, *c->faults,
            (bc_fault){severity, site.function, site.inst, value, loc, message, ""});
}

bool bc_reject(bc_checker *c, bc_ref value, const char *format, ...) {
    c->error_count++;
    if (is_full(c)) return false;
    va_list arguments;
    va_start(arguments, format);
    const char *message = bc_vsprintf(c->module->arena, format, arguments);
    va_end(arguments);
    record(c, KVM_SEVERITY_ERROR, c->at, value, message);
    return false;
}

bool bc_advise(bc_checker *c, const char *format, ...) {
    if (is_full(c)) return false;
    bc_fault *fault = &c->faults->at[c->faults->count - 1];
    while (fault->severity != KVM_SEVERITY_ERROR) fault--;
    va_list arguments;
    va_start(arguments, format);
    fault->hint = bc_vsprintf(c->module->arena, format, arguments);
    va_end(arguments);
    return false;
}

void bc_note(bc_checker *c, bc_site site, bc_ref value, const char *format, ...) {
    if (is_full(c)) return;
    va_list arguments;
    va_start(arguments, format);
    const char *message = bc_vsprintf(c->module->arena, format, arguments);
    va_end(arguments);
    record(c, KVM_SEVERITY_NOTE, site, value, message);
}

const char *bc_mention(const bc_checker *c, bc_ref value) {
    const bc_code *code = &bc_checked_function(c)->code;
    if (is_full(c) || value >= code->values.count) return "this value";
    if (bc_is_constant(code, value))
        return bc_sprintf(c->scratch, "the literal %s", bc_value_name(code, value).text);
    return code->values.at[value].name ? bc_sprintf(c->scratch, "'%s'", bc_value_name(code, value).text)
                                       : "this value";
}
