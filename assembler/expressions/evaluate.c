/* Walking an expression's tree: the order of its parts, and the branches of `and`, `or` and `if`. */
#include "assembler/expressions/expressions.h"

/* ---- Weak values ---- */

static asm_preference overlay(asm_preference below, asm_preference above) {
    return asm_prefer(asm_prefer(below, above.integer), above.real);
}

static bool is_fixed(const asm_operand *operand) {
    return !asm_is_exact(operand) && !operand->is_weak;
}

static asm_preference beside(const asm_body *body, asm_preference preference, const asm_operand *operand) {
    return is_fixed(operand) ? asm_prefer(preference, asm_type_of(body, operand).scalar) : preference;
}

/* Notes the types of the fixed operands. Returns true if the node must start again, for a weak one's sake. */
static bool learn(const asm_body *body, asm_node *node, const asm_operand *operands, unsigned count) {
    asm_preference found = {0};
    for (unsigned k = 0; k < count; k++) {
        kvm_scalar type = asm_type_of(body, &operands[k]).scalar;
        if (!bc_is_64(bc_is_float(type) ? found.real : found.integer))
            found = beside(body, found, &operands[k]);
    }
    if (node->learned.integer) found.integer = KVM_NO_TYPE;
    if (node->learned.real) found.real = KVM_NO_TYPE;
    node->learned = overlay(node->learned, found);
    for (unsigned k = 0; k < count; k++) {
        kvm_scalar type = asm_type_of(body, &operands[k]).scalar;
        kvm_scalar wanted = bc_is_float(type) ? found.real : found.integer;
        node->must_retry |= operands[k].is_weak && wanted && wanted != type;
    }
    return node->must_retry;
}

static bool takes_back(asm_body *body, asm_node *node, uint32_t first_inst) {
    if (!node->must_retry) return false;
    node->must_retry = false;
    asm_truncate(body, first_inst);
    return true;
}

asm_values asm_evaluate_together(asm_body *body, asm_node *list, asm_preference preference) {
    asm_values values = {BC_NEW(asm_scratch(body), asm_operand, list->child_count), list->child_count};
    uint32_t first_inst = body->code->insts.count;
    do {
        asm_operand *value = values.at;
        for (asm_node *item = list->first; item; item = item->next)
            *value++ = asm_evaluate(body, item, overlay(preference, list->learned));
        learn(body, list, values.at, values.count);
    } while (takes_back(body, list, first_inst));
    return values;
}

/* ---- Conditions ---- */

static asm_operand strict_condition(asm_body *body, asm_operand operand) {
    asm_type_literal(body, &operand, KVM_NO_TYPE);
    asm_type type = asm_type_of(body, &operand);
    if (type.scalar == KVM_BOOL && type.columns == 1) return operand;
    const char *hint = type.rank ? NULL
                       : type.scalar == KVM_BOOL
                           ? "fold a vector with 'all' or 'any'; '&', '|' and 'select' work on each component"
                           : "compare it, as in 'x != 0'";
    asm_fail(body->as, operand.span, hint, "a condition must be a bool, but '%s' is %s",
             asm_text_of(body->as, operand.span), asm_describe(body, &operand));
}

asm_operand asm_as_condition(asm_body *body, asm_operand operand) {
    asm_type type = asm_type_of(body, &operand);
    if (body->is_python && type.columns < 2 && !type.rank) return asm_cast(body, operand, KVM_BOOL);
    return strict_condition(body, operand);
}

asm_operand asm_evaluate_condition(asm_body *body, asm_node *node) {
    node->is_tested = true;
    return asm_as_condition(body, asm_evaluate(body, node, (asm_preference){0}));
}

static asm_operand new_flag(asm_body *body, asm_operand initial) {
    asm_operand flag = asm_new_value(body, (asm_type){.scalar = KVM_BOOL, .columns = 1}, NULL);
    asm_copy(body, flag, initial);
    return flag;
}

/* In Python `a or b` is one of two numbers, so numbers may stand there only where just its truth counts. */
static asm_operand evaluate_truth(asm_body *body, const asm_node *logic, asm_node *term) {
    if (logic->is_tested) return asm_evaluate_condition(body, term);
    return strict_condition(body, asm_evaluate(body, term, (asm_preference){0}));
}

static asm_operand evaluate_logic(asm_body *body, const asm_node *node) {
    asm_operand result = evaluate_truth(body, node, node->first);
    for (asm_node *term = node->first->next; term; term = term->next) {
        if (term->is_plain) {
            result = asm_op2(body, asm_operators[term->joiner].op, result, evaluate_truth(body, node, term));
            continue;
        }
        asm_operand is_open = term->joiner == ASM_AND ? result : asm_op1(body, BC_NOT, result);
        result = new_flag(body, result);
        asm_flow(body, BC_IF, &is_open);
        asm_copy(body, result, evaluate_truth(body, node, term));
        asm_flow(body, BC_END, NULL);
    }
    return result;
}

/* ---- Chains ---- */

static void name_step(asm_body *body, const asm_node *chain, const asm_node *term) {
    body->part.span.length = term->end - chain->span.offset;
    body->part.operation = asm_operators[term->joiner].text;
}

static asm_operand evaluate_arithmetic(asm_body *body, asm_node *node, asm_preference preference) {
    asm_operand pair[2] = {asm_evaluate(body, node->first, preference)};
    for (asm_node *term = node->first->next; term; term = term->next) {
        bool is_count = asm_operators[term->joiner].precedence == ASM_SHIFT;
        pair[1] = asm_evaluate(body, term, is_count ? (asm_preference){0} : beside(body, preference, pair));
        if (!is_count && learn(body, node, pair, 2)) break;
        name_step(body, node, term);
        pair[0] = asm_binary(body, term->joiner, pair[0], pair[1], preference);
        pair[0].span = body->part.span;
    }
    return pair[0];
}

static asm_operand evaluate_comparison(asm_body *body, asm_node *node) {
    asm_operand pair[2] = {asm_evaluate(body, node->first, node->learned)}, result = pair[0], flag = result;
    unsigned open_count = 0;
    for (asm_node *term = node->first->next; term; term = term->next) {
        bool is_first = term == node->first->next;
        if (!is_first && !term->is_plain) {
            result = asm_as_condition(body, result);
            if (open_count++)
                asm_copy(body, flag, result);
            else
                flag = new_flag(body, result);
            asm_flow(body, BC_IF, &result);
        }
        pair[1] = asm_evaluate(body, term, beside(body, node->learned, pair));
        if (learn(body, node, pair, 2)) return result;
        name_step(body, node, term);
        asm_operand holds = asm_binary(body, term->joiner, pair[0], pair[1], (asm_preference){0});
        result = is_first || !term->is_plain ? holds : asm_op2(body, BC_AND, result, holds);
        pair[0] = pair[1];
    }
    if (!open_count) return result;
    asm_copy(body, flag, asm_as_condition(body, result));
    while (open_count--) asm_flow(body, BC_END, NULL);
    return flag;
}

/* ---- a if c else b ---- */

static asm_operand evaluate_choice(asm_body *body, asm_node *node, asm_preference preference) {
    bool branches = !node->first->is_plain || !node->last->is_plain;
    asm_operand condition = asm_evaluate_condition(body, node->first->next), arms[2];
    if (branches) asm_flow(body, BC_IF, &condition);
    arms[0] = asm_evaluate(body, node->first, preference);
    uint32_t else_at = body->code->insts.count;
    if (branches) asm_flow(body, BC_ELSE, NULL);
    arms[1] = asm_evaluate(body, node->last, preference);
    if (learn(body, node, arms, 2)) return arms[0];

    bool is_weak;
    asm_type type = asm_common_shape(body, arms, 2);
    type.scalar = (uint8_t)asm_common_scalar(body, arms, 2, preference, BC_TYPES_ANY, &is_weak);
    asm_operand result, second = asm_promote(body, arms[1], type.scalar);
    if (branches) {
        result = asm_new_value(body, type, NULL);
        asm_copy(body, result, second);
        /* The first arm's end could not be written before the second's type was known. */
        uint32_t late = body->code->insts.count;
        asm_copy(body, result, asm_promote(body, arms[0], type.scalar));
        asm_move_back(body, late, else_at);
        asm_flow(body, BC_END, NULL);
    } else {
        result = asm_select(body, condition, asm_promote(body, arms[0], type.scalar), second);
    }
    result.is_weak = is_weak;
    return result;
}

/* ---- Nodes ---- */

static asm_part enter(asm_body *body, const asm_node *node) {
    asm_part outer = body->part;
    const char *operation = node->kind == ASM_UNARY    ? asm_operators[node->prefix].text
                            : node->kind == ASM_CHOICE ? "if"
                            : node->kind == ASM_CALL
                                ? bc_sprintf(asm_scratch(body), "%.*s", ASM_QUOTE(node->name))
                                : "[]";
    body->part = (asm_part){node->span, node->loc, operation};
    body->depth++;
    return outer;
}

static void leave(asm_body *body, asm_part outer) {
    body->part = outer;
    body->depth--;
}

static asm_values call(asm_body *body, asm_node *node, asm_preference preference, bool is_dropped) {
    asm_values results;
    const asm_symbol *own = asm_function_named(body, node->name);
    bool is_kernel =
        own && asm_is_in_module(own) && body->as->module->functions.at[own->index].kind == KVM_KERNEL;
    if ((!own || is_kernel) && asm_call_builtin(body, node, preference, is_dropped, &results)) return results;
    return asm_call_function(body, node, preference, is_dropped);
}

static asm_operand only_result(asm_body *body, const asm_node *node, asm_values results) {
    if (results.count == 1) return *results.at;
    if (!results.count) asm_fail(body->as, node->span, NULL, "'%.*s' gives no result", ASM_QUOTE(node->name));
    asm_fail(body->as, node->span, "assign them first, as in 'a, b = f(x)'",
             "'%.*s' gives %u results, but one value is needed here", ASM_QUOTE(node->name), results.count);
}

static asm_operand evaluate_place(asm_body *body, asm_node *node, asm_preference preference) {
    const asm_place *place = asm_find_place(body, node, preference);
    asm_operand part = asm_read_place(body, place);
    if (body->is_python) part.is_weak = place->base.is_weak;
    return part;
}

static asm_operand evaluate_once(asm_body *body, asm_node *node, asm_preference preference) {
    switch (node->kind) {
    case ASM_LEAF: break;
    case ASM_UNARY:
        if (node->prefix == ASM_NOT) return asm_op1(body, BC_NOT, asm_evaluate_condition(body, node->first));
        return asm_unary(body, node->prefix, asm_evaluate(body, node->first, preference), preference);
    case ASM_ARITHMETIC: return evaluate_arithmetic(body, node, preference);
    case ASM_COMPARISON: return evaluate_comparison(body, node);
    case ASM_LOGIC: return evaluate_logic(body, node);
    case ASM_CHOICE: return evaluate_choice(body, node, preference);
    case ASM_CALL: return only_result(body, node, call(body, node, preference, false));
    case ASM_INDEX:
    case ASM_MEMBER: return evaluate_place(body, node, preference);
    }
    return node->value;
}

asm_operand asm_evaluate(asm_body *body, asm_node *node, asm_preference preference) {
    if (node->kind == ASM_LEAF) return asm_read_variable(body, node->value, preference);
    asm_check_taint(body);
    uint32_t first_inst = body->code->insts.count;
    asm_part outer = enter(body, node);
    asm_operand result;
    do result = evaluate_once(body, node, overlay(preference, node->learned));
    while (takes_back(body, node, first_inst));
    leave(body, outer);
    result.span = node->span;
    return result;
}

asm_values asm_evaluate_results(asm_body *body, asm_node *node, asm_preference preference, bool is_dropped) {
    asm_check_taint(body);
    if (node->kind != ASM_CALL) {
        asm_operand only = asm_evaluate(body, node, preference);
        return (asm_values){bc_duplicate(asm_scratch(body), &only, 1, sizeof only), 1};
    }
    asm_part outer = enter(body, node);
    asm_values results = call(body, node, preference, is_dropped);
    leave(body, outer);
    for (unsigned k = 0; k < results.count; k++) results.at[k].span = node->span;
    return results;
}
