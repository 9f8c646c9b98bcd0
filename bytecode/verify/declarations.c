/* Checks what a module declares: names, parameters and block sizes. */
#include "bytecode/verify/checker.h"

#include <string.h>

static bool is_reserved(const char *name) {
    static const char *const literals[] = {"true", "false", "inf", "nan"};
    for (size_t k = 0; k < BC_BUILTIN_LIMIT; k++)
        if (strcmp(name, bc_builtin_names[k]) == 0) return true;
    for (size_t k = 0; k < BC_COUNT(literals); k++)
        if (strcmp(name, literals[k]) == 0) return true;
    return false;
}

/* `names` holds, for each name, the latest scope that declared it. */
static void declare(bc_checker *c, bc_map *names, uint32_t scope, const char *what, const char *name) {
    if (!bc_is_identifier(name)) {
        bc_reject(c, BC_NONE, "a %s has no name", what);
        return;
    }
    uint32_t *declared_in = bc_map_slot(c->scratch, names, name, strlen(name));
    if (is_reserved(name)) bc_reject(c, BC_NONE, "'%s' is reserved, and cannot name a %s", name, what);
    if (*declared_in == scope) bc_reject(c, BC_NONE, "the name '%s' is declared twice", name);
    *declared_in = scope;
}

static void check_block(bc_checker *c, const bc_function *kernel) {
    const uint32_t *size = kernel->block;
    double threads = (double)size[0] * size[1] * size[2];
    if (threads == 0) bc_reject(c, BC_NONE, "a block needs at least one thread along each axis");
    if (threads > BC_MAX_BLOCK_THREADS)
        bc_reject(c, BC_NONE, "a block of %.0f threads is past the limit of %d", threads,
                  BC_MAX_BLOCK_THREADS);
}

static bool has_faulty_type(const bc_param *params, uint32_t count) {
    for (uint32_t k = 0; k < count; k++)
        if (!bc_type_is_valid(params[k].type, params[k].rows)) return true;
    return false;
}

/* Whether each matrix is followed by its other rows. */
static bool has_whole_matrices(const bc_param *params, uint32_t count) {
    for (uint32_t k = 0; k < count; k++) {
        const bc_param *first = &params[k];
        for (unsigned r = 0; r < first->rows && !first->type.rank; r++)
            if (k + r >= count || !bc_same_shape(first[r].type, first->type) || (r && first[r].rows) ||
                first[r].has_default)
                return false;
    }
    return true;
}

static void check_signature(bc_checker *c, const bc_function *function) {
    bc_summary *summary = &c->summaries[c->at.function];
    const char *kind = bc_function_kind_name(function->kind);
    uint32_t errors = c->error_count;
    uint32_t most_in_kernel = c->module->made_from ? BC_MAX_TRANSFORMED_PARAMS : BC_MAX_KERNEL_PARAMS;
    uint32_t most = function->kind == KVM_KERNEL ? most_in_kernel : BC_MAX_OPERANDS;
    if (function->params.count > most)
        bc_reject(c, BC_NONE, "%u parameters are past a %s's limit of %u", function->params.count, kind,
                  most);
    if (function->results.count > BC_MAX_OPERANDS)
        bc_reject(c, BC_NONE, "%u results are past the limit of %d", function->results.count,
                  BC_MAX_OPERANDS);
    if (function->kind == KVM_KERNEL && function->results.count) {
        bc_reject(c, BC_NONE, "a kernel has no results");
        bc_advise(c, "store them in an 'out' array");
    }
    if (!has_whole_matrices(function->params.at, function->params.count) ||
        !has_whole_matrices(function->results.at, function->results.count))
        bc_reject(c, BC_NONE, "a matrix needs a vector for each of its rows, and takes no default");
    bool faulty = has_faulty_type(function->params.at, function->params.count) ||
                  has_faulty_type(function->results.at, function->results.count);
    c->saw_faulty |= faulty;
    summary->bad_flow = summary->bad_signature = faulty || c->error_count > errors;
}

void bc_check_declarations(bc_checker *c) {
    enum { TOP_LEVEL = 1, FIRST_FUNCTION = 2 };
    bc_module *module = c->module;
    bc_map top_level = {0}, tables = {0}, params = {0}, results = {0};
    c->at = (bc_site){BC_NONE, BC_NONE};
    BC_EACH (const bc_table, table, module->tables) {
        declare(c, &top_level, TOP_LEVEL, "table", table->name);
        if (table->name) bc_map_slot(c->scratch, &tables, table->name, strlen(table->name));
    }
    for (uint32_t f = 0; f < module->functions.count; f++) {
        bc_function *function = &module->functions.at[f];
        c->at = (bc_site){f, BC_NONE};
        declare(c, &top_level, TOP_LEVEL, bc_function_kind_name(function->kind), function->name);
        if (!function->name) function->name = "";
        if (function->kind == KVM_KERNEL) check_block(c, function);
        check_signature(c, function);
        BC_EACH (bc_param, param, function->params) {
            declare(c, &params, FIRST_FUNCTION + f, "parameter", param->name);
            if (!param->name) param->name = "";
            if (bc_map_find(&tables, param->name, strlen(param->name)))
                bc_reject(c, BC_NONE, "the parameter '%s' has the name of a constant", param->name);
        }
        BC_EACH (const bc_param, result, function->results)
            if (result->name) declare(c, &results, FIRST_FUNCTION + f, "result", result->name);
    }
}
