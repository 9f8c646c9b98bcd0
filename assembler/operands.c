/* Registers and their scopes, operands, and the typing of literals. */
#include "assembler/expressions/expressions.h"

#include <string.h>

/* body->registers holds each name's value plus one, or this for a counter whose loop has ended. */
#define ENDED_COUNTER UINT32_MAX

static const asm_type unknown_type = {.scalar = KVM_NO_TYPE, .columns = 1};

void asm_bind(asm_body *body, const char *name, size_t length, bc_ref value) {
    *bc_map_slot(body->arena, &body->registers, name, length) = value + 1;
}

void asm_end_counter(asm_body *body, asm_token name) {
    asm_bind(body, name.text, name.span.length, ENDED_COUNTER - 1);
}

asm_token asm_base_name(asm_token word) {
    const char *dot = memchr(word.text, '.', word.span.length);
    if (dot) word.span.length = (uint32_t)(dot - word.text);
    return word;
}

static uint32_t binding_of(const asm_body *body, asm_token base) {
    const uint32_t *slot = bc_map_find(&body->registers, base.text, base.span.length);
    return slot ? *slot : 0;
}

bc_ref asm_find_register(const asm_body *body, asm_token word) {
    uint32_t binding = binding_of(body, asm_base_name(word));
    return binding && binding != ENDED_COUNTER ? binding - 1 : BC_NONE;
}

static const asm_symbol *constant_or_table(const asm_body *body, asm_token base) {
    const asm_symbol *symbol = asm_symbol_named(body->as, base);
    return symbol && symbol->kind != ASM_SYMBOL_FUNCTION ? symbol : NULL;
}

bool asm_is_value(const asm_body *body, asm_token word) {
    asm_token base = asm_base_name(word);
    return asm_find_register(body, base) != BC_NONE || constant_or_table(body, base) ||
           asm_is_reserved(base.text, base.span.length);
}

static bc_ref declare(asm_body *body, asm_token name, asm_type type) {
    const char *kept = *name.text == '%' ? NULL : bc_strndup(body->code->arena, name.text, name.span.length);
    bc_ref value = asm_new_value(body, type, kept).value;
    asm_bind(body, name.text, name.span.length, value);
    return value;
}

static void consider_values(const asm_body *body, asm_guess *guess) {
    BC_EACH (const bc_value, value, body->code->values)
        if (value->kind == BC_REGISTER && !value->component) asm_consider(guess, value->name);
    asm_consider_symbols(guess, ASM_SYMBOL_CONSTANT);
    asm_consider_symbols(guess, ASM_SYMBOL_TABLE);
    for (bc_builtin builtin = 0; builtin < BC_BUILTIN_LIMIT && guess->length > 2; builtin++)
        asm_consider(guess, bc_builtin_names[builtin]);
    asm_consider(guess, "true");
    asm_consider(guess, "false");
}

static bool starts_continued_line(const asm_body *body, asm_token word) {
    const asm_lexer *lexer = &body->as->lexer;
    const char *before = word.text;
    while (before > lexer->text && (before[-1] == ' ' || before[-1] == '\t')) before--;
    return word.span.line != body->first.span.line && before[-1] == lexer->newline;
}

static bool follows_slashes(const asm_body *body, asm_token word) {
    const char *before = word.text;
    while (before > body->first.text && before[-1] == ' ') before--;
    return before - body->first.text > 2 && before[-1] == '/' && before[-2] == '/';
}

static const char *unknown_name_hint(asm_body *body, asm_token base) {
    static const char *const foreign[][2] = {{"threadIdx", "lid"}, {"blockIdx", "bid"}, {"blockDim", "bdim"}};
    if (binding_of(body, base) == ENDED_COUNTER)
        return "a counter lives only in its loop: copy it to a register there";
    if (asm_symbol_named(body->as, base)) return "a function is called with brackets, as in f(x)";
    if (follows_slashes(body, base)) return "'//' divides: a comment starts with ';'";
    asm_guess guess = asm_start_guess(body->as, base.text, base.span.length);
    consider_values(body, &guess);
    for (size_t i = 0; i < BC_COUNT(foreign); i++)
        if (asm_token_is(base, foreign[i][0])) guess.best = foreign[i][1];
    return asm_guess_hint(&guess, starts_continued_line(body, base)
                                      ? "the line before ends in a comma, so it goes on here"
                                      : "a register must be assigned before it is read");
}

/* Reports the name once, by declaring it. */
static bc_ref unknown_name(asm_body *body, asm_token name) {
    asm_context *as = body->as;
    int next = as->lexer.token.kind;
    bool has_operands = next == ASM_WORD || next == ASM_NUMBER;
    if ((has_operands || next == '=') && starts_continued_line(body, name))
        asm_fail(as, name.span, "the line before ends in a comma, so it goes on here",
                 "expected an operand, but found '%.*s'", ASM_QUOTE(name));
    if (has_operands && asm_find_op(body, name) && !body->is_python)
        asm_fail(as, name.span, bc_sprintf(as->arena, "give it brackets: %.*s(...)", ASM_QUOTE(name)),
                 "an instruction such as '%.*s' cannot be an operand", ASM_QUOTE(name));
    /* A header that could not be read may have had such a parameter. */
    if (body->symbol->state != ASM_BROKEN)
        asm_report(as, name.span, unknown_name_hint(body, name), "unknown name '%.*s'", ASM_QUOTE(name));
    if (has_operands && follows_slashes(body, name)) asm_give_up(as);
    return declare(body, name, unknown_type);
}

static bc_ref find_value(asm_body *body, asm_token name) {
    bc_ref value = asm_find_register(body, name);
    if (value != BC_NONE) return value;
    bc_builtin builtin = asm_find_builtin(name.text, name.span.length);
    if (builtin != BC_BUILTIN_LIMIT) return bc_builtin_value(body->code, builtin);
    const asm_symbol *symbol = constant_or_table(body, name);
    if (!symbol) return unknown_name(body, name);
    if (symbol->state != ASM_READY) asm_give_up(body->as);
    if (symbol->kind == ASM_SYMBOL_CONSTANT)
        asm_fail(body->as, name.span, NULL, "the constant '%.*s' has no components", ASM_QUOTE(name));
    return bc_table_value(body->code, symbol->index, body->as->module->tables.at[symbol->index].type,
                          symbol->name);
}

asm_operand asm_value_named(asm_body *body, asm_token name) {
    bc_ref value = find_value(body, name);
    body->is_tainted |= bc_scalar_of(body->code, value) == KVM_NO_TYPE;
    return (asm_operand){
        .span = name.span, .value = value, .rows = (uint8_t)bc_rows_of(body->as->module, body->code, value)};
}

asm_operand asm_read_value(asm_body *body, kvm_scalar wanted) {
    return asm_evaluate(body, asm_parse_expression(body), asm_prefer_only(wanted));
}

static asm_operand refuse_matrix(asm_body *body, asm_operand operand) {
    if (!operand.rows || asm_type_of(body, &operand).rank) return operand;
    asm_fail(body->as, operand.span, "write an expression, such as 'm + n', 'abs(m)' or 'a[i] = m'",
             "an instruction takes no matrix, but '%s' is %s", asm_text_of(body->as, operand.span),
             asm_describe(body, &operand));
}

asm_operand asm_read_operand(asm_body *body, kvm_scalar wanted) {
    return refuse_matrix(body, asm_read_value(body, wanted));
}

asm_operand *asm_append_operand(asm_body *body, asm_operands *list, asm_operand operand) {
    if (list->count == BC_MAX_OPERANDS)
        asm_fail(body->as, operand.span, NULL, "an instruction has at most %d operands", BC_MAX_OPERANDS);
    list->at[list->count] = operand;
    return &list->at[list->count++];
}

void asm_read_operands(asm_body *body, asm_operands *list, kvm_scalar wanted) {
    asm_values values = asm_evaluate_together(body, asm_parse_list(body), asm_prefer_only(wanted));
    for (unsigned k = 0; k < values.count; k++)
        asm_append_operand(body, list, refuse_matrix(body, values.at[k]));
}

asm_operand asm_implied(asm_body *body, bc_ref value) {
    return (asm_operand){.span = body->first.span, .value = value};
}

asm_operand asm_temporary(asm_body *body, kvm_type type, asm_span span) {
    return (asm_operand){.span = span, .value = bc_add_register(body->code, type, NULL)};
}

asm_type asm_type_of(const asm_body *body, const asm_operand *operand) {
    if (operand->value != BC_NONE)
        return asm_type_from(bc_type_of(body->code, operand->value), operand->rows);
    return (asm_type){.scalar = operand->number.type, .columns = operand->number.type != KVM_NO_TYPE};
}

void asm_type_literal(asm_body *body, asm_operand *operand, kvm_scalar type) {
    if (operand->value != BC_NONE) return;
    if (operand->number.type) type = operand->number.type;
    if (!type) type = asm_default_scalar(BC_COPY, operand->number.kind);
    type = bc_widened(type);
    operand->value = bc_constant(body->code, type, asm_fit(body->as, &operand->number, type, operand->span));
}

kvm_scalar asm_type_literals_alike(asm_body *body, bc_op op, asm_operand *operands, const char *letters,
                                   kvm_scalar wanted) {
    kvm_scalar type = KVM_NO_TYPE;
    asm_number_kind kind = ASM_BOOL;
    for (unsigned k = 0; letters[k]; k++) {
        if (letters[k] != 'T') continue;
        if (!type) type = bc_widened(asm_type_of(body, &operands[k]).scalar);
        if (operands[k].number.kind > kind) kind = operands[k].number.kind;
    }
    if (!type) type = wanted ? bc_widened(wanted) : asm_default_scalar(op, kind);
    for (unsigned k = 0; letters[k]; k++)
        if (letters[k] == 'T') asm_type_literal(body, &operands[k], type);
    return type;
}

asm_operand asm_pass(asm_body *body, asm_operand value, asm_type type, bool converts, const char *need) {
    asm_type own = asm_type_of(body, &value);
    bool has_matrix = (own.rows && !own.rank) || (type.rows && !type.rank);
    if (has_matrix || (!type.rank && (converts || body->is_python || asm_is_temporary(body, &value))))
        return asm_convert(body, value, type, need);
    asm_type_literal(body, &value, type.rank ? KVM_NO_TYPE : type.scalar);
    return value;
}

void asm_check_taint(asm_body *body) {
    if (body->is_tainted) asm_give_up(body->as);
}

static void check_target_name(asm_body *body, asm_token name) {
    asm_token base = asm_base_name(name);
    asm_check_unreserved(body->as, base);
    if (constant_or_table(body, base))
        asm_fail(body->as, base.span, "give the register another name",
                 "'%.*s' is a constant, so it cannot be assigned", ASM_QUOTE(base));
    for (uint32_t i = 1; *base.text == '%' && i < base.span.length; i++)
        if (base.text[i] < '0' || base.text[i] > '9')
            asm_fail(body->as, base.span, "an unnamed register is '%' and a number", "'%.*s' is not a name",
                     ASM_QUOTE(base));
    if (base.span.length == name.span.length || asm_find_register(body, base) != BC_NONE) return;
    declare(body, base, unknown_type);
    asm_fail(body->as, name.span,
             bc_sprintf(body->as->arena, "start with '%.*s: f32x3 = 0', or with 'vec'", ASM_QUOTE(base)),
             "'%.*s' must be assigned whole before one of its components is", ASM_QUOTE(base));
}

asm_target *asm_read_target(asm_body *body, bool takes_place) {
    asm_context *as = body->as;
    asm_target target = {.name = as->lexer.token};
    if (target.name.kind != ASM_WORD) asm_unexpected(as, "the name of a register");
    if (body->target_count == BC_MAX_OPERANDS)
        asm_fail(as, target.name.span, NULL, "an instruction has at most %d results", BC_MAX_OPERANDS);
    check_target_name(body, target.name);
    bool is_place =
        asm_peek(&as->lexer).kind == '[' || memchr(target.name.text, '.', target.name.span.length);
    if (is_place && takes_place)
        target.place = asm_parse_place(body);
    else if (*target.name.text == '%' && !is_place)
        asm_advance(&as->lexer);
    else
        asm_read_name(as, "a name");
    target.name = asm_base_name(target.name);
    asm_target *kept = &body->targets[body->target_count++];
    *kept = target;
    if (takes_place && asm_accept(&as->lexer, ':')) kept->stated = asm_read_type(as);
    return kept;
}

asm_type asm_target_type(asm_body *body, const asm_target *target) {
    if (asm_find_register(body, target->name) == BC_NONE) return target->stated;
    asm_operand whole = asm_value_named(body, target->name);
    asm_type type = asm_type_of(body, &whole), stated = target->stated;
    if (type.scalar && stated.scalar && !target->place &&
        (!asm_same_shape(type, stated) || (stated.access && stated.access != type.access)))
        asm_fail(body->as, target->name.span,
                 "a register keeps the type of its first assignment: use another name",
                 "'%.*s' is already %s%s%s", ASM_QUOTE(target->name),
                 type.rank ? bc_access_name(type.access) : "", type.rank ? " " : "",
                 asm_type_name(type).text);
    return type;
}

asm_operand asm_assign(asm_body *body, const asm_target *target, asm_type inferred) {
    asm_type type = target->stated.scalar ? target->stated : inferred;
    if (type.rank && !type.access) type.access = inferred.rank ? inferred.access : KVM_INOUT;
    if (asm_find_register(body, target->name) == BC_NONE)
        declare(body, target->name, type.scalar ? type : unknown_type);
    return asm_value_named(body, target->name);
}

void asm_check_new(asm_body *body, const asm_target *target, const char *what) {
    bc_ref existing = asm_find_register(body, target->name);
    if (existing == BC_NONE) return;
    if (bc_scalar_of(body->code, existing) == KVM_NO_TYPE) {
        body->is_tainted = true;
        return;
    }
    asm_fail(body->as, target->name.span, "choose another name",
             "%s cannot share its name with the register '%.*s'", what, ASM_QUOTE(target->name));
}
