/* The functions that the language has: conversions, those of the table below, and every instruction. */
#include "assembler/expressions/expressions.h"

#include <string.h>

static asm_values one_value(asm_body *body, asm_operand value) {
    return (asm_values){bc_duplicate(asm_scratch(body), &value, 1, sizeof value), 1};
}

static void check_count(asm_body *body, const asm_node *call, unsigned least, unsigned most) {
    if (call->child_count >= least && call->child_count <= most) return;
    bc_arena *arena = body->as->arena;
    const char *range = least == most            ? bc_sprintf(arena, "%u", least)
                        : most > BC_MAX_OPERANDS ? bc_sprintf(arena, "%u or more", least)
                                                 : bc_sprintf(arena, "%u to %u", least, most);
    asm_fail(body->as, call->span, NULL, "'%s' takes %s argument%s, but is given %u", body->part.operation,
             range, most == 1 ? "" : "s", call->child_count);
}

/* ---- Functions of numbers ---- */

static asm_operand fold_with(asm_body *body, bc_op op, asm_values values) {
    asm_operand result = values.at[0];
    for (unsigned k = 1; k < values.count; k++) result = asm_op2(body, op, result, values.at[k]);
    return result;
}

static asm_operand least(asm_body *body, asm_values values) {
    return fold_with(body, BC_MIN, values);
}

static asm_operand greatest(asm_body *body, asm_values values) {
    return fold_with(body, BC_MAX, values);
}

static asm_operand fold_rows(asm_body *body, bc_op op, bc_op combine, asm_operand flags) {
    asm_operand rows[KVM_MAX_COMPONENTS];
    unsigned count = asm_row_count(asm_type_of(body, &flags));
    for (unsigned r = 0; r < count; r++) rows[r] = asm_row(body, flags, r);
    return asm_op1(body, op, fold_with(body, combine, (asm_values){rows, count}));
}

static asm_operand all(asm_body *body, asm_values flags) {
    return fold_rows(body, BC_ALL, BC_AND, *flags.at);
}

static asm_operand any(asm_body *body, asm_values flags) {
    return fold_rows(body, BC_ANY, BC_OR, *flags.at);
}

static asm_operand clamp(asm_body *body, asm_values values) {
    return asm_op2(body, BC_MIN, asm_op2(body, BC_MAX, values.at[0], values.at[1]), values.at[2]);
}

static asm_operand lerp(asm_body *body, asm_values values) {
    asm_operand from = values.at[0], way = asm_op2(body, BC_SUB, values.at[1], from);
    return asm_op2(body, BC_ADD, from, asm_op2(body, BC_MUL, way, values.at[2]));
}

static asm_operand sign(asm_body *body, asm_values value) {
    asm_operand x = *value.at, zero = asm_integer(body, 0);
    kvm_scalar type = asm_type_of(body, &x).scalar;
    asm_operand is_positive = asm_promote(body, asm_op2(body, BC_GT, x, zero), type);
    asm_operand result =
        asm_op2(body, BC_SUB, is_positive, asm_promote(body, asm_op2(body, BC_LT, x, zero), type));
    return bc_is_float(type) ? asm_select(body, asm_op1(body, BC_ISNAN, x), x, result) : result;
}

/* The arguments of these are converted to one scalar type. */
typedef struct builtin {
    const char *name;
    unsigned least, most, types;
    asm_operand (*make)(asm_body *body, asm_values arguments);
} builtin;

static const builtin builtins[] = {
    {"min", 2, ASM_MAX_PARTS, BC_TYPES_NUMBER, least},
    {"max", 2, ASM_MAX_PARTS, BC_TYPES_NUMBER, greatest},
    {"all", 1, 1, BC_TYPES_BOOL, all},
    {"any", 1, 1, BC_TYPES_BOOL, any},
    {"clamp", 3, 3, BC_TYPES_NUMBER, clamp},
    {"lerp", 3, 3, BC_TYPES_FLOAT, lerp},
    {"sign", 1, 1, BC_TYPES_NUMBER, sign},
    {"vec", 1, KVM_MAX_COMPONENTS, BC_TYPES_ANY, asm_vec},
    {"mat", 2, KVM_MAX_COMPONENTS, BC_TYPES_ANY, asm_mat},
    {"eye", 1, 1, BC_TYPES_NONE, NULL},
    {"cross", 2, 2, BC_TYPES_NUMBER, asm_cross},
    {"length", 1, 1, BC_TYPES_FLOAT, asm_length},
    {"normalize", 1, 1, BC_TYPES_FLOAT, asm_normalize},
    {"outer", 2, 2, BC_TYPES_NUMBER, asm_outer},
    {"transpose", 1, 1, BC_TYPES_ANY, asm_transpose},
    {"trace", 1, 1, BC_TYPES_NUMBER, asm_trace},
    {"det", 1, 1, BC_TYPES_NUMBER, asm_det},
    {"inverse", 1, 1, BC_TYPES_FLOAT, asm_inverse},
};

static const builtin *find_builtin(const asm_body *body, asm_token name) {
    static const builtin tuple = {"tuple", 2, KVM_MAX_COMPONENTS, BC_TYPES_ANY, asm_tuple};
    if (body->is_python && asm_token_is(name, tuple.name)) return &tuple;
    for (const builtin *entry = builtins; entry < builtins + BC_COUNT(builtins); entry++)
        if (asm_token_is(name, entry->name)) return entry;
    return NULL;
}

/* A matrix of literals alone holds floats, as `eye` does. */
static unsigned types_taken(const builtin *entry, asm_values arguments) {
    bool has_type = entry->make != asm_mat;
    for (unsigned k = 0; k < arguments.count; k++) has_type |= !arguments.at[k].is_weak;
    return has_type ? entry->types : BC_TYPES_FLOAT;
}

static asm_operand call_table_entry(asm_body *body, asm_node *call, const builtin *entry,
                                    asm_preference preference) {
    check_count(body, call, entry->least, entry->most);
    asm_values arguments = asm_evaluate_together(body, call, preference);
    bool is_weak = true;
    asm_operand result;
    if (entry->make) {
        is_weak = asm_unify(body, arguments.at, arguments.count, preference, types_taken(entry, arguments));
        result = entry->make(body, arguments);
    } else {
        result = asm_eye(body, *arguments.at, preference.real ? preference.real : KVM_F32);
    }
    result.is_weak = is_weak;
    return result;
}

/* `f32(x)`, or `f32x3(x)` and `f32x2x2(a, b, c, d)`, which take one scalar or all of theirs. */
static asm_operand construct(asm_body *body, asm_node *call, asm_type type) {
    unsigned needed = asm_scalar_count(type), count = 0;
    asm_check_register_type(body->as, type, call->name.span);
    check_count(body, call, 1, needed);
    asm_operand scalars[BC_MAX_ELEMENT_SCALARS];
    for (asm_node *item = call->first; item; item = item->next) {
        asm_operand part =
            asm_cast(body, asm_evaluate(body, item, asm_prefer_only(type.scalar)), type.scalar);
        asm_type own = asm_type_of(body, &part);
        if (needed == 1) return part;
        if (own.rows) asm_convert(body, part, type, "the argument must be");
        for (unsigned k = 0; k < asm_scalar_count(own); k++, count++)
            if (count < needed) scalars[count] = asm_scalar_at(body, part, k);
    }
    if (count != 1 && count != needed)
        asm_fail(body->as, call->span, NULL, "'%s' takes 1 or %u scalars, but is given %u",
                 body->part.operation, needed, count);
    for (unsigned k = count; k < needed; k++) scalars[k] = scalars[0];
    return asm_gather(body, scalars, type.rows, type.columns);
}

/* ---- Instructions with a signature ---- */

static asm_operand call_conversion(asm_body *body, asm_node *call, bc_op op) {
    kvm_scalar named = asm_named_scalar(body->as, op, call->name);
    check_count(body, call, 1, 1);
    asm_operand operand = asm_evaluate(body, call->first, asm_prefer_only(op == BC_TO ? named : KVM_NO_TYPE));
    if (op == BC_TO) return asm_cast(body, operand, named);
    asm_type_literal(body, &operand, asm_bits_scalar(&operand.number, named));
    return asm_apply(body, op, &operand, named);
}

/* Converts an operand whose type its letter fixes. */
static asm_operand fit_letter(asm_body *body, asm_operand operand, char letter) {
    if (letter == 'b') return asm_as_condition(body, operand);
    asm_type type = asm_type_of(body, &operand);
    if (letter != 'B' || type.rank || type.columns < 2) type = (asm_type){.columns = 1};
    type.scalar = asm_letter_type(letter, bc_scalar_type(KVM_NO_TYPE), KVM_NO_TYPE).scalar;
    return asm_convert(body, operand, type, letter == 'B' ? "a condition must be" : "this argument must be");
}

static asm_values call_signature(asm_body *body, asm_node *call, bc_op op, asm_preference preference) {
    const char *results = bc_ops[op].signature, *letters = asm_operand_letters(op);
    unsigned count = (unsigned)strlen(letters), types = bc_ops[op].types;
    unsigned first_typed = (unsigned)strcspn(letters, "T"),
             typed = (unsigned)strspn(letters + first_typed, "T");
    check_count(body, call, count, count);
    if (!asm_letter_follows_type(*results))
        preference = asm_prefer_only(types == BC_TYPES_U32 || !types ? KVM_U32 : KVM_NO_TYPE);
    asm_operand operands[3];
    if (typed > 1) {
        memcpy(operands, asm_evaluate_together(body, call, preference).at, count * sizeof *operands);
    } else {
        asm_node *item = call->first;
        for (unsigned k = 0; k < count; k++, item = item->next)
            operands[k] = asm_evaluate(body, item, letters[k] == 'u' ? asm_prefer_only(KVM_U32) : preference);
    }
    bool is_weak = typed && asm_unify(body, operands + first_typed, typed, preference, types);
    for (unsigned k = 0; k < count; k++)
        if (letters[k] != 'T' && letters[k] != 'C') operands[k] = fit_letter(body, operands[k], letters[k]);

    unsigned result_count = (unsigned)strcspn(results, ":");
    if (result_count == 1) {
        asm_operand result = asm_apply(body, op, operands, KVM_NO_TYPE);
        result.is_weak = is_weak && asm_letter_follows_type(*results);
        return one_value(body, result);
    }
    asm_values made = {BC_NEW(asm_scratch(body), asm_operand, result_count), result_count};
    for (unsigned k = 0; k < result_count; k++)
        made.at[k] = asm_temporary(
            body, asm_letter_type(results[k], bc_scalar_type(KVM_NO_TYPE), KVM_NO_TYPE), call->span);
    asm_emit(body, op, made.at, made.count, operands, count);
    return made;
}

/* ---- Instructions on arrays ---- */

static asm_values call_access(asm_body *body, asm_node *call, bc_op op, bool is_dropped) {
    unsigned count = bc_access_value_count(op);
    check_count(body, call, 1 + count, 1 + count);
    const asm_place *place = asm_find_place(body, call->first, (asm_preference){0});
    if (!place->index_count)
        asm_fail(body->as, call->first->span, "name the element itself, as in atomic.add(a[i], v)",
                 "'%s' needs an array's element, but '%s' is not one", body->part.operation,
                 asm_text_of(body->as, call->first->span));
    asm_check_writable(body, place);
    asm_operand values[2];
    asm_node *item = call->first->next;
    for (unsigned k = 0; k < count; k++, item = item->next)
        values[k] = asm_convert(body, asm_evaluate(body, item, asm_prefer_only(place->type.scalar)),
                                place->type, "the value must be");
    bool gives_result = !count || (!is_dropped && op != BC_STORE && op != BC_ATOMIC_STORE);
    asm_operand old = asm_access_place(body, place, op, values, gives_result);
    return gives_result ? one_value(body, old) : (asm_values){0};
}

static asm_operand call_len(asm_body *body, asm_node *call) {
    check_count(body, call, 1, 2);
    asm_operand whole = asm_evaluate(body, call->first, (asm_preference){0});
    asm_type type = asm_type_of(body, &whole);
    uint32_t dimension = 0;
    if (call->child_count == 2)
        dimension = asm_dimension(body, asm_evaluate(body, call->last, (asm_preference){0}));
    if (type.rank) {
        asm_operand length = asm_temporary(body, bc_scalar_type(KVM_U32), call->span);
        asm_emit(body, BC_LEN, &length, 1, &whole, 1)->aux = dimension;
        return length;
    }
    if (type.columns < 2 || dimension > (type.rows > 0))
        asm_fail(body->as, whole.span, NULL, "'%s' is %s, and has no dimension %u",
                 asm_text_of(body->as, whole.span), asm_describe(body, &whole), dimension);
    return asm_integer(body, type.rows && !dimension ? type.rows : type.columns);
}

void asm_append_rows(asm_body *body, asm_operands *list, asm_operand value, unsigned rows) {
    for (unsigned r = 0; r < (rows ? rows : 1); r++) asm_append_operand(body, list, asm_row(body, value, r));
}

static void call_fill_or_copy(asm_body *body, asm_node *call, bc_op op) {
    check_count(body, call, 2, 2);
    asm_operands *operands = BC_NEW(asm_scratch(body), asm_operands, 1);
    const asm_operand *array =
        asm_append_operand(body, operands, asm_evaluate(body, call->first, (asm_preference){0}));
    asm_type element = asm_element_of(asm_array_type(body, array, call->name));
    asm_operand value = asm_evaluate(body, call->last, asm_prefer_only(element.scalar));
    if (op == BC_FILL) value = asm_convert(body, value, element, "the value must be");
    asm_type_literal(body, &value, element.scalar);
    asm_append_rows(body, operands, value, op == BC_FILL ? element.rows : 0);
    asm_emit(body, op, NULL, 0, operands->at, operands->count);
}

static asm_values call_instruction(asm_body *body, asm_node *call, bc_op op, asm_preference preference,
                                   bool is_dropped) {
    if (bc_op_is(op, BC_IS_ACCESS)) return call_access(body, call, op, is_dropped);
    if (op == BC_TO || op == BC_BITS) return one_value(body, call_conversion(body, call, op));
    if (op == BC_LEN) return one_value(body, call_len(body, call));
    if (asm_operand_letters(op)) return call_signature(body, call, op, preference);
    if (op != BC_FILL && op != BC_COPY_ARRAY)
        asm_fail(body->as, call->name.span,
                 op == BC_ALLOC  ? "write 'a = alloc f32[n]'"
                 : op == BC_CALL ? "write 'f(x)'"
                                 : "write 'launch k(x) threads n'",
                 "'%s' has no brackets", body->part.operation);
    call_fill_or_copy(body, call, op);
    return (asm_values){0};
}

/* ---- All of them ---- */

bool asm_call_builtin(asm_body *body, asm_node *call, asm_preference preference, bool is_dropped,
                      asm_values *results) {
    const builtin *entry = find_builtin(body, call->name);
    bc_op op = asm_find_op(body, call->name);
    asm_type type;
    if (entry)
        *results = one_value(body, call_table_entry(body, call, entry, preference));
    else if (op)
        *results = call_instruction(body, call, op, preference, is_dropped);
    else if (asm_find_type(call->name, &type))
        *results = one_value(body, construct(body, call, type));
    else
        return false;
    if (is_dropped && results->count)
        asm_fail(body->as, call->span,
                 bc_sprintf(body->as->arena, "write 'r = %s(...)'", body->part.operation),
                 "the result of '%s' is not used", body->part.operation);
    return true;
}

bool asm_is_builtin(const asm_body *body, asm_token name) {
    return find_builtin(body, name) || asm_find_op(body, name) || asm_find_type(name, &(asm_type){0});
}

void asm_consider_builtins(asm_guess *guess) {
    for (size_t i = 0; i < BC_COUNT(builtins); i++) asm_consider(guess, builtins[i].name);
    for (kvm_scalar s = KVM_BOOL; s <= KVM_F64; s++) asm_consider(guess, bc_scalar_name(s));
    for (unsigned op = 0; op < BC_FIRST_LOWERED_OP; op++)
        if (asm_is_instruction(op) && op != BC_TO && op != BC_BITS) asm_consider(guess, bc_ops[op].mnemonic);
}
