/* Registers and their scopes, operands, and the typing of literals. */
#include "assembler/body.h"
#include "assembler/typing.h"

#include <string.h>

/* body->registers holds each name's value plus one, or this for a counter whose loop has ended. */
#define ENDED_COUNTER UINT32_MAX

static const kvm_type unknown_type = {.scalar = KVM_NO_TYPE, .components = 1};

void asm_bind(asm_body *body, const char *name, size_t length, bc_ref value) {
    *bc_map_slot(body->arena, &body->registers, name, length) = value + 1;
}

void asm_end_counter(asm_body *body, asm_token name) {
    asm_bind(body, name.text, name.span.length, ENDED_COUNTER - 1);
}

/* The word up to its first dot. */
static asm_token base_of(asm_token word) {
    const char *dot = memchr(word.text, '.', word.span.length);
    if (dot) word.span.length = (uint32_t)(dot - word.text);
    return word;
}

static uint32_t binding_of(const asm_body *body, asm_token base) {
    const uint32_t *slot = bc_map_find(&body->registers, base.text, base.span.length);
    return slot ? *slot : 0;
}

bc_ref asm_find_register(const asm_body *body, asm_token word) {
    uint32_t binding = binding_of(body, base_of(word));
    return binding && binding != ENDED_COUNTER ? binding - 1 : BC_NONE;
}

static const asm_symbol *constant_or_table(const asm_body *body, asm_token base) {
    const asm_symbol *symbol = asm_symbol_named(body->as, base);
    return symbol && symbol->kind != ASM_SYMBOL_FUNCTION ? symbol : NULL;
}

bool asm_is_value(const asm_body *body, asm_token word) {
    asm_token base = base_of(word);
    return asm_find_register(body, base) != BC_NONE || constant_or_table(body, base) ||
           asm_is_reserved(base.text, base.span.length);
}

static bc_ref declare(asm_body *body, asm_token name, kvm_type type) {
    const char *kept = *name.text == '%' ? NULL : bc_strndup(body->code->arena, name.text, name.span.length);
    bc_ref value = bc_add_register(body->code, type, kept);
    asm_bind(body, name.text, name.span.length, value);
    return value;
}

void asm_consider_values(const asm_body *body, asm_guess *guess) {
    BC_EACH (const bc_value, value, body->code->values)
        if (value->kind == BC_REGISTER && !value->part) asm_consider(guess, value->name);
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

static const char *unknown_name_hint(asm_body *body, asm_token base) {
    static const char *const foreign[][2] = {{"threadIdx", "lid"}, {"blockIdx", "bid"}, {"blockDim", "bdim"}};
    if (binding_of(body, base) == ENDED_COUNTER)
        return "a counter lives only in its loop: copy it to a register there";
    if (asm_symbol_named(body->as, base)) return "a function is used with 'call' or 'launch'";
    asm_guess guess = asm_start_guess(body->as, base.text, base.span.length);
    asm_consider_values(body, &guess);
    for (size_t i = 0; i < BC_COUNT(foreign); i++)
        if (asm_token_is(base, foreign[i][0])) guess.best = foreign[i][1];
    return asm_guess_hint(&guess, starts_continued_line(body, base)
                                      ? "the line before ends in a comma, so it goes on here"
                                      : "a register must be assigned before it is read");
}

/* Reports the name once, by declaring it. */
static bc_ref unknown_name(asm_body *body, asm_token word) {
    asm_context *as = body->as;
    asm_token base = base_of(word);
    int next = as->lexer.token.kind;
    bool has_operands = next == '(' || next == ASM_WORD || next == ASM_NUMBER;
    if ((has_operands || next == '=') && starts_continued_line(body, base))
        asm_fail(as, word.span, "the line before ends in a comma, so it goes on here",
                 "expected an operand, but found '%.*s'", ASM_QUOTE(word));
    if (has_operands && bc_map_find(&body->mnemonics, base.text, base.span.length))
        asm_fail(as, word.span, "compute it into a register on a line of its own",
                 "an instruction such as '%.*s' cannot be an operand", ASM_QUOTE(word));
    /* A header that could not be read may have had such a parameter. */
    if (body->symbol->state != ASM_BROKEN)
        asm_report(as, base.span, unknown_name_hint(body, base), "unknown name '%.*s'", ASM_QUOTE(base));
    return declare(body, base, unknown_type);
}

static bc_ref value_named(asm_body *body, asm_token word) {
    asm_token base = base_of(word);
    bc_ref value = asm_find_register(body, base);
    if (value != BC_NONE) return value;
    bc_builtin builtin = asm_find_builtin(base.text, base.span.length);
    if (builtin != BC_BUILTIN_LIMIT) return bc_builtin_value(body->code, builtin);
    const asm_symbol *symbol = constant_or_table(body, base);
    if (!symbol) return unknown_name(body, word);
    if (symbol->state != ASM_READY) asm_give_up(body->as);
    if (symbol->kind == ASM_SYMBOL_CONSTANT)
        asm_fail(body->as, word.span, NULL, "the constant '%.*s' has no components", ASM_QUOTE(base));
    return bc_table_value(body->code, symbol->index, body->as->module->tables.at[symbol->index].type,
                          symbol->name);
}

unsigned asm_component_named(asm_context *as, asm_token letter) {
    static const char *const letters[] = {"x", "y", "z", "w"};
    for (unsigned k = 0; k < KVM_MAX_COMPONENTS; k++)
        if (asm_token_is(letter, letters[k])) return k + 1;
    asm_fail(as, letter.span, "the components are x, y, z and w, one at a time", "unknown component '%.*s'",
             ASM_QUOTE(letter));
}

/* The component of `whole` that the word names after its dot, or `whole` if it has none. */
static bc_ref component_of(asm_body *body, asm_token word, bc_ref whole) {
    asm_token base = base_of(word), letter = word;
    kvm_type type = bc_type_of(body->code, whole);
    body->is_tainted |= type.scalar == KVM_NO_TYPE;
    if (base.span.length == word.span.length || type.scalar == KVM_NO_TYPE) return whole;
    if (type.rank)
        asm_fail(body->as, word.span, "write 'n = len a' for its length, and 'load a[i].x' for a component",
                 "'%.*s' is an array, so it has no components", ASM_QUOTE(base));
    letter.text += base.span.length + 1;
    letter.span.offset += base.span.length + 1;
    letter.span.length -= base.span.length + 1;
    unsigned part = asm_component_named(body->as, letter);
    if (part > bc_part_count(type))
        asm_fail(body->as, word.span, NULL, "'%.*s' is %s, so it has no .%c", ASM_QUOTE(base),
                 bc_type_name(type).text, *letter.text);
    return whole + part;
}

asm_operand asm_read_operand(asm_body *body) {
    asm_context *as = body->as;
    asm_operand operand = {.span = as->lexer.token.span, .value = BC_NONE};
    if (as->lexer.token.kind == '-') {
        asm_token name = asm_peek(&as->lexer);
        if (name.kind == ASM_WORD && asm_find_register(body, name) != BC_NONE)
            asm_fail(as, operand.span, bc_sprintf(as->arena, "write 'r = neg %.*s' first", ASM_QUOTE(name)),
                     "only a literal or a constant can have a sign");
    }
    if (asm_at_literal(as)) {
        operand.number = asm_read_literal(as, &operand.span);
    } else {
        asm_token word = asm_expect(as, ASM_WORD, "an operand");
        operand.value = component_of(body, word, value_named(body, word));
    }
    return operand;
}

asm_operand *asm_append_operand(asm_body *body, asm_operands *list, asm_operand operand) {
    if (list->count == BC_MAX_OPERANDS)
        asm_fail(body->as, operand.span, NULL, "an instruction has at most %d operands", BC_MAX_OPERANDS);
    list->at[list->count] = operand;
    return &list->at[list->count++];
}

void asm_read_operands(asm_body *body, asm_operands *list) {
    asm_lexer *lexer = &body->as->lexer;
    do asm_append_operand(body, list, asm_read_operand(body));
    while (lexer->token.kind == ',' && asm_peek(lexer).kind != ASM_STRING && asm_accept(lexer, ','));
}

asm_operand asm_implied(asm_body *body, bc_ref value) {
    return (asm_operand){.span = body->first.span, .value = value};
}

asm_operand asm_temporary(asm_body *body, kvm_type type, asm_span span) {
    return (asm_operand){.span = span, .value = bc_add_register(body->code, type, NULL)};
}

kvm_type asm_operand_type(const asm_body *body, const asm_operand *operand) {
    if (operand->value != BC_NONE) return bc_type_of(body->code, operand->value);
    return bc_vector_type(operand->number.type, operand->number.type != KVM_NO_TYPE);
}

void asm_settle(asm_body *body, asm_operand *operand, kvm_scalar type) {
    if (operand->value != BC_NONE) return;
    if (operand->number.type) type = operand->number.type;
    if (!type) type = asm_default_scalar(BC_COPY, operand->number.kind);
    type = bc_widened(type);
    operand->value = bc_constant(body->code, type, asm_fit(body->as, &operand->number, type, operand->span));
}

kvm_scalar asm_settle_together(asm_body *body, bc_op op, asm_operand *operands, const char *letters,
                               kvm_scalar wanted) {
    kvm_scalar type = KVM_NO_TYPE;
    asm_number_kind kind = ASM_BOOL;
    for (unsigned k = 0; letters[k]; k++) {
        if (letters[k] != 'T') continue;
        if (!type) type = bc_widened(asm_operand_type(body, &operands[k]).scalar);
        if (operands[k].number.kind > kind) kind = operands[k].number.kind;
    }
    if (!type) type = wanted ? bc_widened(wanted) : asm_default_scalar(op, kind);
    for (unsigned k = 0; letters[k]; k++)
        if (letters[k] == 'T') asm_settle(body, &operands[k], type);
    return type;
}

void asm_check_taint(asm_body *body) {
    if (body->is_tainted) asm_give_up(body->as);
}

static void check_target_name(asm_body *body, asm_token name) {
    asm_token base = base_of(name);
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

void asm_read_target(asm_body *body) {
    asm_token name = asm_expect(body->as, ASM_WORD, "the name of a register");
    check_target_name(body, name);
    if (body->target_count == BC_MAX_OPERANDS)
        asm_fail(body->as, name.span, NULL, "an instruction has at most %d results", BC_MAX_OPERANDS);
    body->targets[body->target_count++] = (asm_target){.name = name};
}

kvm_type asm_target_type(asm_body *body, const asm_target *target) {
    bc_ref whole = asm_find_register(body, target->name);
    if (whole == BC_NONE) return target->stated;
    kvm_type type = bc_type_of(body->code, component_of(body, target->name, whole)), stated = target->stated;
    if (type.scalar && stated.scalar &&
        (!bc_same_shape(type, stated) || (stated.access && stated.access != type.access)))
        asm_fail(body->as, target->name.span,
                 "a register keeps the type of its first assignment: use another name",
                 "'%.*s' is already %s%s%s", ASM_QUOTE(target->name),
                 type.rank ? bc_access_name(type.access) : "", type.rank ? " " : "", bc_type_name(type).text);
    return type;
}

asm_operand asm_assign(asm_body *body, const asm_target *target, kvm_type inferred) {
    asm_operand operand = {.span = target->name.span, .value = asm_find_register(body, target->name)};
    if (operand.value != BC_NONE) {
        operand.value = component_of(body, target->name, operand.value);
        return operand;
    }
    kvm_type type = target->stated.scalar ? target->stated : inferred;
    if (type.rank && !type.access) type.access = inferred.rank ? inferred.access : KVM_INOUT;
    operand.value = declare(body, target->name, type.scalar ? type : unknown_type);
    return operand;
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

static void place_operands(asm_context *as, bc_ref *values, const asm_operand *operands, unsigned count) {
    for (unsigned k = 0; k < count; k++) {
        values[k] = operands[k].value;
        BC_PUSH(as->arena, as->marks, (asm_mark){operands[k].value, operands[k].span});
    }
}

bc_inst *asm_emit(asm_body *body, bc_op op, const asm_operand *dst, unsigned dst_count,
                  const asm_operand *src, unsigned src_count) {
    asm_context *as = body->as;
    bc_inst *inst = bc_add_inst(body->code, op, dst_count, src_count, body->loc);
    BC_PUSH(as->arena, as->sites,
            (asm_site){asm_span_since(&as->lexer, body->first.span), as->marks.count, dst_count + src_count});
    place_operands(as, inst->dst, dst, dst_count);
    place_operands(as, inst->src, src, src_count);
    return inst;
}
