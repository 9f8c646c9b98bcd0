/* Literals, named constants with their expressions and -D overrides, and tables. */
#include "assembler/operators.h"
#include "assembler/syntax.h"
#include "bytecode/support/error.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_BRACKETS = 64, MAX_LISTED = 20 };

static const char *number_hint(asm_context *as, asm_number_fault fault, kvm_scalar type, asm_span span) {
    switch (fault) {
    case ASM_MALFORMED: return "write numbers as 12, 0xff, 1.5e-3 or 0x1p-4, and a type as 12:u64";
    case ASM_NO_INTEGER:
        return "a literal takes the type of the other operands: write an integer, or convert them with "
               "f32(x) or to.f32";
    case ASM_TRUNCATED:
        return "write 1.0 / 2 to keep the fraction; to drop it, state a type: 'const N: i32 = 7 / 2', then "
               "'to.f32 N'";
    case ASM_OUT_OF_RANGE:
        return bc_is_storage_only(type) || bc_is_64(type)
                   ? NULL
                   : bc_sprintf(as->arena, "state a type that holds it, as in 'x: %s = %s'",
                                bc_is_float(type) ? "f64" : "i64", asm_text_of(as, span));
    default: return NULL;
    }
}

void asm_check_number(asm_context *as, asm_number_fault fault, kvm_scalar type, asm_span span) {
    if (!fault) return;
    asm_fail(as, span, number_hint(as, fault, type, span), "'%s' %s", asm_text_of(as, span),
             asm_number_complaint(as->arena, fault, type));
}

uint64_t asm_fit(asm_context *as, const asm_number *number, kvm_scalar type, asm_span span) {
    uint64_t bits;
    if (number->type && number->type != bc_widened(type))
        asm_fail(as, span, NULL, "'%s' is %s, but %s is needed", asm_text_of(as, span),
                 bc_scalar_name(number->type), bc_scalar_name(type));
    asm_check_number(as, asm_number_bits(number, type, &bits), type, span);
    return bits;
}

static asm_symbol *constant_named(const asm_context *as, asm_token word) {
    asm_symbol *symbol = word.kind == ASM_WORD ? asm_symbol_named(as, word) : NULL;
    return symbol && symbol->kind == ASM_SYMBOL_CONSTANT ? symbol : NULL;
}

static bool is_literal(asm_token token) {
    return token.kind == ASM_NUMBER ||
           (token.kind == ASM_WORD && asm_is_word_literal(token.text, token.span.length));
}

bool asm_at_literal(const asm_context *as) {
    asm_token token = as->lexer.token;
    return token.kind == '-' || token.kind == '+' || is_literal(token) || constant_named(as, token);
}

static _Noreturn void fail_on_constant(asm_context *as) {
    asm_token word = as->lexer.token;
    if (word.kind != ASM_WORD) asm_unexpected(as, "a literal or a constant");
    if (asm_peek(&as->lexer).kind == '(')
        asm_fail(as, word.span,
                 asm_token_is(word, "vec") || asm_token_is(word, "mat")
                     ? "a table lists scalars, as in 'const G: f32x2[] = 0, -9.8', whose G[0] is a vector"
                     : "write the number out, or compute it in a func",
                 "a constant is exact arithmetic on numbers, and cannot call '%.*s'", ASM_QUOTE(word));
    asm_guess guess = asm_start_guess(as, word.text, word.span.length);
    asm_consider_symbols(&guess, ASM_SYMBOL_CONSTANT);
    bool follows_comma =
        as->lexer.passed && as->lexer.text[as->lexer.passed - 1] == ',' &&
        memchr(as->lexer.text + as->lexer.passed, as->lexer.newline, word.span.offset - as->lexer.passed);
    asm_fail(as, word.span,
             asm_guess_hint(&guess,
                            follows_comma ? "the line before ends in a comma, so it goes on here"
                            : as->lexer.passed > 1 && !memcmp(as->lexer.text + as->lexer.passed - 2, "//", 2)
                                ? "'//' divides: a comment starts with ';'"
                                : NULL),
             "'%.*s' is not a literal or a scalar constant", ASM_QUOTE(word));
}

/* A literal or a constant, without sign or type. */
static asm_number read_atom(asm_context *as) {
    asm_token token = as->lexer.token;
    asm_number number;
    if (is_literal(token)) {
        asm_check_number(as, asm_number_parse(as->arena, token.text, token.span.length, &number), KVM_NO_TYPE,
                         token.span);
    } else {
        const asm_symbol *constant = constant_named(as, token);
        if (!constant) fail_on_constant(as);
        if (constant->state != ASM_READY) asm_give_up(as);
        number = constant->value;
    }
    asm_advance(&as->lexer);
    return number;
}

asm_number asm_read_literal(asm_context *as, asm_span *span) {
    asm_span start = as->lexer.token.span;
    bool negative = !asm_accept(&as->lexer, '+') && asm_accept(&as->lexer, '-');
    asm_number number = read_atom(as);
    *span = asm_span_since(&as->lexer, start);
    if (negative) asm_check_number(as, asm_number_negate(&number), KVM_NO_TYPE, *span);
    if (as->lexer.token.kind != ':' || asm_peek(&as->lexer).kind != ASM_WORD) return number;
    asm_advance(&as->lexer);
    kvm_scalar type = asm_register_scalar(as, asm_advance(&as->lexer));
    asm_check_number(as, asm_number_give_type(&number, type), type, *span);
    *span = asm_span_since(&as->lexer, start);
    return number;
}

/* ---- Expressions ---- */

static asm_number read_expression(asm_context *as, asm_precedence loosest, unsigned depth);

static void check_depth(asm_context *as, unsigned depth) {
    if (depth == MAX_BRACKETS)
        asm_fail(as, as->lexer.token.span, NULL, "brackets and powers nest at most %d deep", MAX_BRACKETS);
}

static void fold(asm_context *as, asm_number *left, asm_operator op, const asm_number *right,
                 asm_span start) {
    asm_span span = asm_span_since(&as->lexer, start);
    if (!asm_fold_exact(as, left, op, right, span))
        asm_fail(as, span, "compute it in a function", "'%s' has no exact value", asm_text_of(as, span));
}

/* A sign is the literal's own, as in `-5:i64`, unless a power binds tighter. */
static bool at_own_sign(asm_lexer lexer) {
    asm_advance(&lexer);
    if (!asm_accept(&lexer, ASM_NUMBER) && !asm_accept(&lexer, ASM_WORD)) return false;
    return asm_peek_operator(&lexer) != ASM_POW;
}

static asm_number read_factor(asm_context *as, unsigned depth) {
    asm_lexer *lexer = &as->lexer;
    asm_span span = lexer->token.span;
    bool negative = false;
    while ((lexer->token.kind == '-' || lexer->token.kind == '+') && !at_own_sign(*lexer))
        negative ^= asm_advance(lexer).kind == '-';
    asm_span base = lexer->token.span;
    asm_number number;
    if (lexer->token.kind == '(') {
        check_depth(as, depth);
        asm_advance(lexer);
        number = read_expression(as, ASM_UNION, depth + 1);
        asm_expect(as, ')', "')'");
    } else {
        number = asm_read_literal(as, &(asm_span){0});
    }
    number.type = KVM_NO_TYPE;
    if (asm_peek_operator(lexer) == ASM_POW) {
        check_depth(as, depth);
        asm_skip_operator(lexer, ASM_POW);
        asm_number exponent = read_factor(as, depth + 1);
        fold(as, &number, ASM_POW, &exponent, base);
    }
    if (negative) asm_check_number(as, asm_number_negate(&number), KVM_NO_TYPE, asm_span_since(lexer, span));
    return number;
}

static asm_number read_expression(asm_context *as, asm_precedence loosest, unsigned depth) {
    asm_span start = as->lexer.token.span;
    asm_number left = read_factor(as, depth);
    for (asm_operator op; asm_operators[op = asm_peek_operator(&as->lexer)].precedence >= loosest;) {
        asm_skip_operator(&as->lexer, op);
        asm_number right = read_expression(as, asm_operators[op].precedence + 1, depth);
        fold(as, &left, op, &right, start);
    }
    return left;
}

static uint64_t read_expression_bits(asm_context *as, kvm_scalar type) {
    asm_span start = as->lexer.token.span;
    asm_number number = read_expression(as, ASM_UNION, 0);
    return asm_fit(as, &number, type, asm_span_since(&as->lexer, start));
}

asm_number asm_read_constant(asm_context *as, asm_span *span) {
    asm_lexer start = as->lexer;
    int first = start.token.kind;
    if (first == '-' || first == '+' ? at_own_sign(start) : first != '(') {
        asm_number literal = asm_read_literal(as, span);
        if (asm_operators[asm_peek_operator(&as->lexer)].precedence < ASM_UNION) return literal;
        as->lexer = start;
    }
    asm_number number = read_expression(as, ASM_UNION, 0);
    *span = asm_span_since(&as->lexer, start.token.span);
    return number;
}

uint64_t asm_read_bits(asm_context *as, kvm_scalar type) {
    asm_span span;
    asm_number number = asm_read_constant(as, &span);
    return asm_fit(as, &number, type, span);
}

/* ---- Defines ---- */

static _Noreturn void fail_on_define(asm_context *as, const char *define, const char *problem,
                                     const char *hint) {
    bc_fail(as->error, KVM_ERROR_ARGUMENT, "-D %s: %s", define, problem);
    bc_hint(as->error, "%s", hint);
    bc_throw(as->arena, KVM_ERROR_ARGUMENT);
}

static _Noreturn void fail_on_define_name(asm_context *as, const char *define, size_t length) {
    bc_buffer problem = {0};
    unsigned count = 0;
    if (as->sources.at[0].is_shader && memchr(define, '.', length))
        fail_on_define(as, define, "nothing in the shader has that name and that setting",
                       "an image has NAME.format, a sampler NAME.filter, NAME.address and NAME.compare, and "
                       "an array of blocks or images NAME.count");
    if (as->sources.at[0].is_shader)
        fail_on_define(as, define,
                       "the shader has no specialization constant of that name or number, and nothing in it "
                       "uses that name",
                       "");
    bc_appendf(as->arena, &problem, "the source has no scalar constant '%.*s'", (int)length, define);
    BC_EACH (const asm_symbol, symbol, as->symbols)
        if (symbol->kind == ASM_SYMBOL_CONSTANT && !symbol->is_library && count++ <= MAX_LISTED)
            bc_appendf(as->arena, &problem, "%s%s", count == 1 ? "; it has " : ", ",
                       count <= MAX_LISTED ? symbol->name : "...");
    if (!count) bc_appendf(as->arena, &problem, ", nor any other");
    asm_guess guess = asm_start_guess(as, define, length);
    asm_consider_symbols(&guess, ASM_SYMBOL_CONSTANT);
    fail_on_define(as, define, problem.at, asm_guess_hint(&guess, ""));
}

static void attach_defines(asm_context *as) {
    for (size_t i = 0; i < as->options->define_count; i++) {
        const char *define = as->options->defines[i];
        size_t length = strcspn(define, "=");
        asm_symbol *symbol = asm_find_symbol(as, define, length);
        if (as->defines_used[i] && (!symbol || symbol->kind != ASM_SYMBOL_CONSTANT)) continue;
        if (!define[length] && !as->sources.at[0].is_shader)
            fail_on_define(as, define, "there is no value", "write -D NAME=VALUE");
        if (symbol && symbol->kind == ASM_SYMBOL_CONSTANT && !symbol->is_library)
            symbol->define = define;
        else if (!as->error_count) /* else its declaration may be what could not be read */
            fail_on_define_name(as, define, length);
    }
}

/* The define's value, of the same type as the one that it replaces, and a float if that was. */
static asm_number defined_value(asm_context *as, const char *define, const asm_number *replaced) {
    const char *text = strchr(define, '=') + 1;
    kvm_scalar type = replaced->type;
    asm_number number;
    asm_number_fault fault = asm_number_parse(as->arena, text, strlen(text), &number);
    if (!fault && type) fault = asm_number_give_type(&number, type);
    if (fault)
        fail_on_define(as, define,
                       bc_sprintf(as->arena, "'%s' %s", text, asm_number_complaint(as->arena, fault, type)),
                       fault == ASM_MALFORMED ? "the value is one literal, such as 32, -1.5 or true" : "");
    if (number.kind == ASM_INTEGER && asm_number_is_float(replaced)) number.kind = ASM_FLOAT;
    return number;
}

/* ---- Declarations ---- */

typedef struct declaration {
    asm_context *as;
    asm_symbol *symbol;
} declaration;

static asm_lexer after_name(const asm_symbol *symbol) {
    asm_lexer lexer = symbol->start;
    asm_advance(&lexer);
    asm_advance(&lexer);
    return lexer;
}

static kvm_scalar read_constant_type(asm_context *as, const asm_symbol *symbol) {
    asm_token word = as->lexer.token;
    if (asm_read_type(as).columns > 1)
        asm_fail(as, word.span,
                 bc_sprintf(as->arena, "make it a table, 'const %.80s: %.*s[] = ...', and read %.80s[0]",
                            symbol->name, ASM_QUOTE(word), symbol->name),
                 "a constant is one scalar, and cannot be %.*s", ASM_QUOTE(word));
    return asm_register_scalar(as, word);
}

static void read_constant(void *context) {
    asm_context *as = ((declaration *)context)->as;
    asm_symbol *symbol = ((declaration *)context)->symbol;
    kvm_scalar type = asm_accept(&as->lexer, ':') ? read_constant_type(as, symbol) : KVM_NO_TYPE;
    asm_expect(as, '=', "'=' and a value");
    asm_span span = as->lexer.token.span;
    asm_number value = read_expression(as, ASM_UNION, 0);
    span = asm_span_since(&as->lexer, span);
    if (as->lexer.token.kind == ',')
        asm_fail(as, as->lexer.token.span,
                 bc_sprintf(as->arena, "a table states its type: const %.80s: f32[] = ...", symbol->name),
                 "a constant has one value");
    asm_expect_end(as);
    if (type) asm_check_number(as, asm_number_give_type(&value, type), type, span);
    symbol->value = symbol->define ? defined_value(as, symbol->define, &value) : value;
}

/* Returns how many scalars the sizes call for, or more than any source holds. */
static uint64_t read_table_shape(asm_context *as, bc_table *table) {
    uint64_t count = table->type.components;
    do {
        if (table->type.rank == KVM_MAX_RANK)
            asm_fail(as, as->lexer.token.span, NULL, "an array has at most %d dimensions", KVM_MAX_RANK);
        uint64_t size = read_expression_bits(as, KVM_U32);
        table->shape[table->type.rank++] = (uint32_t)size;
        count = count * size < UINT32_MAX ? count * size : UINT32_MAX;
    } while (asm_accept(&as->lexer, ','));
    asm_expect(as, ']', "',' or ']'");
    return count;
}

static uint32_t read_table_values(asm_context *as, bc_table *table) {
    kvm_scalar scalar = table->type.scalar;
    bc_buffer data = {0};
    uint32_t count = 0;
    bc_append(as->module->arena, &data, "", 0);
    if (as->lexer.token.kind == '[' || as->lexer.token.kind == '{')
        asm_fail(as, as->lexer.token.span, "list them with commas alone: = 1, 2, 3",
                 "a table's values have no brackets around them");
    for (; count ? asm_accept(&as->lexer, ',') : !asm_ends_statement(as->lexer.token); count++) {
        char bytes[sizeof(uint64_t)];
        asm_store_bits(bytes, scalar, read_expression_bits(as, scalar));
        bc_append(as->module->arena, &data, bytes, bc_scalar_size(scalar));
    }
    asm_expect_end(as);
    table->data = data.at;
    table->size = data.count;
    return count;
}

static void read_table(void *context) {
    asm_context *as = ((declaration *)context)->as;
    asm_symbol *symbol = ((declaration *)context)->symbol;
    asm_advance(&as->lexer);
    asm_span span = as->lexer.token.span;
    asm_type element = asm_read_array_element(as);
    bc_table table = {.name = symbol->name,
                      .type = {element.scalar, (uint8_t)asm_scalar_count(element), 0, KVM_IN},
                      .rows = element.rows};
    bool is_sized = !asm_accept(&as->lexer, ']');
    uint64_t wanted = is_sized ? read_table_shape(as, &table) : 0;
    span = asm_span_since(&as->lexer, span);
    asm_expect(as, '=', "'=' and the values");
    uint32_t count = read_table_values(as, &table);
    if (!is_sized) {
        table.type.rank = 1;
        table.shape[0] = (count + table.type.components - 1) / table.type.components;
        wanted = (uint64_t)table.shape[0] * table.type.components;
    }
    if (count != wanted)
        asm_fail(as, span, NULL, "%s needs %s%" PRIu64 " value%s, but the table has %u",
                 asm_text_of(as, span), wanted == UINT32_MAX ? "at least " : "", wanted,
                 wanted == 1 ? "" : "s", count);
    if (!count) asm_fail(as, span, NULL, "a table cannot be empty");
    symbol->index = as->module->tables.count;
    BC_PUSH(as->module->arena, as->module->tables, table);
}

static void read_declaration(asm_context *as, asm_symbol *symbol, void (*read)(void *)) {
    as->lexer = after_name(symbol);
    symbol->state = asm_attempt(as, read, &(declaration){as, symbol}) ? ASM_READY : ASM_BROKEN;
}

/* A constant that waits for those it names, and how far its text has been searched for them. */
typedef struct waiting {
    asm_symbol *symbol;
    asm_lexer lexer;
} waiting;

typedef BC_LIST(waiting) waiting_list;

static void report_cycle(asm_context *as, const waiting_list *stack, asm_symbol *first, asm_span span) {
    uint32_t start = stack->count - 1;
    while (stack->at[start].symbol != first) start--;
    bc_buffer chain = {0};
    for (uint32_t i = start; i < stack->count && i - start <= MAX_LISTED; i++)
        bc_appendf(as->arena, &chain, "%.80s -> ",
                   i - start < MAX_LISTED ? stack->at[i].symbol->name : "...");
    asm_report(as, span, NULL, "the constant '%.80s' depends on itself: %s%.80s", first->name, chain.at,
               first->name);
    first->state = ASM_BROKEN;
}

static void push_waiting(asm_context *as, waiting_list *stack, asm_symbol *symbol) {
    waiting next = {symbol, after_name(symbol)};
    symbol->state = ASM_READING;
    BC_PUSH(as->arena, *stack, next);
}

/* Depth first, on a stack of its own: a chain of constants may be as long as the source. */
static void evaluate(asm_context *as, waiting_list *stack, asm_symbol *root) {
    push_waiting(as, stack, root);
    while (stack->count && !asm_has_enough_errors(as)) {
        waiting *top = &stack->at[stack->count - 1];
        asm_token token = asm_advance(&top->lexer);
        asm_symbol *needed = constant_named(as, token);
        if (token.kind == ':') asm_accept(&top->lexer, ASM_WORD); /* a type */
        if (needed && needed->state == ASM_UNREAD)
            push_waiting(as, stack, needed);
        else if (needed && needed->state == ASM_READING)
            report_cycle(as, stack, needed, token.span);
        else if (asm_ends_statement(token) || token.kind == ',')
            read_declaration(as, stack->at[--stack->count].symbol, read_constant);
    }
}

void asm_read_constants(asm_context *as) {
    waiting_list stack = {0};
    attach_defines(as);
    BC_EACH (asm_symbol, symbol, as->symbols)
        if (symbol->kind == ASM_SYMBOL_CONSTANT && symbol->state == ASM_UNREAD) evaluate(as, &stack, symbol);
    BC_EACH (asm_symbol, symbol, as->symbols)
        if (symbol->kind == ASM_SYMBOL_TABLE && !asm_has_enough_errors(as))
            read_declaration(as, symbol, read_table);
}
