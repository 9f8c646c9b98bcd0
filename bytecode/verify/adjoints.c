/* Checks a func that has a derivative of its own. Its adjoint takes the func's arguments, its results, and
 * the adjoint of each float result. It gives the adjoint of each float argument that is no array. */
#include "bytecode/verify/checker.h"

typedef BC_LIST(bc_param) params;

static void append(bc_checker *c, params *list, const bc_param *from, uint32_t count, bool only_floats) {
    for (uint32_t k = 0; k < count; k++)
        if (!only_floats || (bc_is_float(from[k].type.scalar) && !from[k].type.rank))
            BC_PUSH(c->scratch, *list, from[k]);
}

static bool match(params wanted, const bc_param *given, uint32_t count) {
    for (uint32_t k = 0; k < count && k < wanted.count; k++) {
        bc_param param = wanted.at[k];
        if (!bc_same_shape(param.type, given[k].type) || param.type.access != given[k].type.access ||
            param.rows != given[k].rows)
            return false;
    }
    return count == wanted.count;
}

static const char *describe(bc_checker *c, params list) {
    bc_buffer text = {0};
    bc_append(c->scratch, &text, "", 0);
    for (uint32_t k = 0; k < list.count; k += bc_param_width(&list.at[k]))
        bc_appendf(c->scratch, &text, "%s%s%s", k ? ", " : "", list.at[k].type.rank ? "in " : "",
                   bc_matrix_type_name(list.at[k].type, list.at[k].rows).text);
    return text.at;
}

static bool only_gives_results(const bc_function *func) {
    BC_EACH (const bc_param, param, func->params)
        if (param->type.access & KVM_OUT) return false;
    BC_EACH (const bc_param, result, func->results)
        if (result->type.rank) return false;
    return true;
}

void bc_check_adjoint(bc_checker *c) {
    const bc_function *func = bc_checked_function(c);
    if (!func->adjoint || c->summaries[c->at.function].bad_signature ||
        c->summaries[func->adjoint - 1].bad_signature)
        return;
    const bc_function *adjoint = &c->module->functions.at[func->adjoint - 1];
    if (func->kind != KVM_FUNC || adjoint->kind != KVM_FUNC) {
        bc_reject(c, BC_NONE, "only a func can have an adjoint, or be one");
        return;
    }
    if (!only_gives_results(func)) {
        bc_reject(c, BC_NONE, "'%s' has an adjoint, so it can only read arrays", func->name);
        bc_advise(c, "declare them 'in', and let the caller store its results");
        return;
    }
    params takes = {0}, gives = {0};
    append(c, &takes, func->params.at, func->params.count, false);
    append(c, &takes, func->results.at, func->results.count, false);
    append(c, &takes, func->results.at, func->results.count, true);
    append(c, &gives, func->params.at, func->params.count, true);
    if (match(takes, adjoint->params.at, adjoint->params.count) &&
        match(gives, adjoint->results.at, adjoint->results.count))
        return;
    bc_reject(c, BC_NONE, "as the adjoint of '%s', '%s' must take (%s) and give (%s)", func->name,
              adjoint->name, describe(c, takes), describe(c, gives));
    bc_advise(
        c, "it takes the func's arguments, its results, and the adjoints of its float results; it gives the "
           "adjoints of the float arguments");
}
