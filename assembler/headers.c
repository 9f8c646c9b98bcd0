/* The first line of a function: its parameters, results and options. */
#include "assembler/syntax.h"

#include <string.h>

typedef struct header {
    asm_context *as;
    bc_function *function;
    const asm_argument_types *given; /* NULL unless a func is being written out for a call */
    unsigned param_count;            /* as the source counts them */
    bool leaves_types_out, infers_results;
} header;

static bc_param row_of(asm_context *as, const char *name, asm_type type, unsigned row) {
    return (bc_param){.name = asm_row_name(as->module->arena, name, row),
                      .type = asm_module_type(type),
                      .rows = row ? 0 : type.rows};
}

static unsigned rows_in_module(asm_type type) {
    return type.rank ? 1 : asm_row_count(type);
}

/* A vector's default is one value for all components, or `vec` and one for each. */
static void read_default(asm_context *as, bc_param *param) {
    if (param->type.rank || param->rows)
        asm_fail(as, as->lexer.token.span, NULL, "%s cannot have a default",
                 param->type.rank ? "an array" : "a matrix");
    int after = asm_peek(&as->lexer).kind;
    bool is_list =
        param->type.components > 1 && after != ',' && after != ')' && asm_accept_word(&as->lexer, "vec");
    bool has_brackets = is_list && asm_accept(&as->lexer, '(');
    for (unsigned k = 0; k < param->type.components; k++) {
        if (k && is_list) asm_expect(as, ',', "',' and the next component");
        param->default_bits[k] =
            k && !is_list ? param->default_bits[0] : asm_read_bits(as, param->type.scalar);
    }
    if (has_brackets) asm_expect(as, ')', "')'");
    param->has_default = true;
}

static void check_param_name(asm_context *as, const bc_function *function, asm_token name) {
    asm_check_unreserved(as, name);
    const asm_symbol *symbol = asm_symbol_named(as, name);
    if (symbol && symbol->kind != ASM_SYMBOL_FUNCTION)
        asm_fail(as, name.span, "choose another name",
                 "a parameter cannot share its name with the constant '%.*s'", ASM_QUOTE(name));
    BC_EACH (const bc_param, param, function->params)
        if (asm_token_is(name, param->name))
            asm_fail(as, name.span, NULL, "there is already a parameter named '%.*s'", ASM_QUOTE(name));
}

static void add_param(asm_context *as, bc_function *function, bc_param param, asm_span span) {
    uint32_t limit = function->kind == KVM_KERNEL ? BC_MAX_KERNEL_PARAMS : BC_MAX_OPERANDS;
    if (function->params.count == limit)
        asm_fail(as, span, NULL, "a %s has at most %u parameters", bc_function_kind_name(function->kind),
                 limit);
    bc_ref value = bc_add_param(as->module, function, param);
    BC_PUSH(as->arena, as->marks, (asm_mark){value, span});
}

static asm_type read_param_type(asm_context *as, asm_token name) {
    asm_span start = as->lexer.token.span;
    asm_type type = asm_read_type(as);
    if (!type.rank || type.access) return type;
    asm_report(as, asm_span_since(&as->lexer, start),
               bc_sprintf(as->arena, "write '%.*s: in %s' if it is only read", ASM_QUOTE(name),
                          asm_type_name(type).text),
               "an array parameter must be 'in', 'out' or 'inout'");
    type.access = KVM_INOUT;
    return type;
}

/* The type of the argument, or else of the default; KVM_NO_TYPE in a pattern. */
static asm_type implied_param_type(header *h, asm_token name) {
    asm_context *as = h->as;
    int next = as->lexer.token.kind;
    if (h->function->kind != KVM_FUNC || (next != ',' && next != ')' && next != '='))
        asm_fail(as, name.span, "write a parameter as 'n: u32' or 'x: in f32[]'",
                 "expected ':' and a type after '%.*s'", ASM_QUOTE(name));
    h->leaves_types_out = true;
    if (!h->given) return (asm_type){.columns = 1};
    if (h->param_count < h->given->count) return h->given->at[h->param_count];
    asm_lexer start = as->lexer;
    asm_advance(&as->lexer);
    asm_number preset = asm_read_constant(as, &(asm_span){0});
    as->lexer = start;
    return (asm_type){.scalar = (uint8_t)asm_argument_scalar(&preset, h->given->real), .columns = 1};
}

static void read_param(header *h) {
    asm_context *as = h->as;
    asm_token name = asm_read_name(as, "the name of a parameter");
    check_param_name(as, h->function, name);
    bool is_typed = asm_accept(&as->lexer, ':');
    asm_type type = is_typed ? read_param_type(as, name) : implied_param_type(h, name);
    bc_param param = row_of(as, bc_strndup(as->module->arena, name.text, name.span.length), type, 0);
    if (asm_accept(&as->lexer, '=')) {
        if (is_typed || (h->given && h->param_count >= h->given->count)) {
            read_default(as, &param);
        } else {
            asm_read_constant(as, &(asm_span){0});
            param.has_default = !h->given;
        }
    }
    for (unsigned r = 0; r < rows_in_module(type); r++)
        add_param(as, h->function, r ? row_of(as, param.name, type, r) : param, name.span);
    h->param_count++;
}

void asm_add_result(asm_context *as, bc_function *function, const char *name, asm_type type, asm_span span) {
    if (function->results.count + rows_in_module(type) > BC_MAX_OPERANDS)
        asm_fail(as, span, NULL, "a function has at most %d results", BC_MAX_OPERANDS);
    for (unsigned r = 0; r < rows_in_module(type); r++)
        BC_PUSH(as->module->arena, function->results, row_of(as, name, type, r));
}

static void read_result(header *h) {
    asm_context *as = h->as;
    asm_lexer ahead = as->lexer;
    asm_span span = ahead.token.span;
    const char *kept = NULL;
    if (asm_accept(&ahead, ASM_WORD) && asm_accept(&ahead, ':') && !asm_ends_statement(ahead.token)) {
        asm_token name = asm_read_name(as, "a name");
        kept = bc_strndup(as->module->arena, name.text, name.span.length);
        as->lexer = ahead;
    }
    asm_type type = asm_read_type(as);
    if (type.rank && !type.access) type.access = KVM_INOUT;
    asm_add_result(as, h->function, kept, type, span);
}

/* Reads what follows an opening bracket. */
static void read_list(header *h, void (*read_item)(header *)) {
    if (asm_accept(&h->as->lexer, ')')) return;
    do read_item(h);
    while (asm_accept(&h->as->lexer, ','));
    asm_expect(h->as, ')', "',' or ')'");
}

static void read_block(asm_context *as, bc_function *function) {
    uint32_t block[3] = {1, 1, 1}, axes = 0;
    do {
        if (axes == 3) asm_fail(as, as->lexer.token.span, NULL, "a block has at most 3 sizes");
        block[axes++] = (uint32_t)asm_read_bits(as, KVM_U32);
    } while (asm_accept(&as->lexer, ','));
    memcpy(function->block, block, sizeof block);
}

static void read_options(asm_context *as, bc_function *function) {
    bool has_block = false;
    while (as->lexer.token.kind == ASM_WORD) {
        asm_token word = asm_advance(&as->lexer);
        bool is_block = asm_token_is(word, "block");
        if (!is_block && !asm_token_is(word, "fast")) {
            asm_guess guess = asm_start_guess(as, word.text, word.span.length);
            asm_consider(&guess, "block");
            asm_consider(&guess, "fast");
            asm_fail(as, word.span,
                     asm_guess_hint(&guess, "results follow '->', and a kernel may add 'block' and 'fast'"),
                     "unknown option '%.*s'", ASM_QUOTE(word));
        }
        if (function->kind != KVM_KERNEL)
            asm_fail(as, word.span, NULL, "only a kernel takes '%.*s'", ASM_QUOTE(word));
        if (is_block ? has_block : function->fast)
            asm_fail(as, word.span, NULL, "'%.*s' is given twice", ASM_QUOTE(word));
        if (is_block) read_block(as, function);
        has_block |= is_block;
        function->fast |= !is_block;
    }
}

static void read_header(void *context) {
    header *h = context;
    asm_context *as = h->as;
    asm_expect(as, '(', "'(' and the parameters");
    read_list(h, read_param);
    if (!asm_accept(&as->lexer, ASM_ARROW))
        h->infers_results = h->leaves_types_out;
    else if (h->function->kind == KVM_FUNC && asm_accept_word(&as->lexer, "auto"))
        h->infers_results = true;
    else if (asm_accept(&as->lexer, '('))
        read_list(h, read_result);
    else
        read_result(h);
    read_options(as, h->function);
    asm_expect_end(as);
}

/* Appends the function and its layout. */
static header add_function(asm_context *as, const asm_symbol *symbol, const char *name,
                           const asm_argument_types *given) {
    as->lexer = symbol->start;
    asm_token keyword = asm_advance(&as->lexer);
    asm_advance(&as->lexer);
    kvm_function_kind kind = asm_token_is(keyword, "kernel") ? KVM_KERNEL
                             : asm_token_is(keyword, "host") ? KVM_HOST
                                                             : KVM_FUNC;
    header h = {.as = as, .function = bc_add_function(as->module, kind, name), .given = given};
    h.function->loc = asm_loc_of(as, keyword.span);
    if (kind == KVM_KERNEL)
        memcpy(h.function->block, (uint32_t[]){BC_DEFAULT_BLOCK, 1, 1}, sizeof h.function->block);
    asm_layout layout = {.header = {.span = symbol->span, .first_mark = as->marks.count}};
    layout.is_faulty = !asm_attempt(as, read_header, &h);
    layout.header.mark_count = as->marks.count - layout.header.first_mark;
    layout.infers_results = h.infers_results;
    BC_PUSH(as->arena, as->layouts, layout);
    return h;
}

static void declare_function(asm_context *as, asm_symbol *symbol) {
    symbol->index = as->module->functions.count;
    header h = add_function(as, symbol, symbol->name, NULL);
    symbol->state = as->layouts.at[symbol->index].is_faulty ? ASM_BROKEN : ASM_READY;
    if (!h.leaves_types_out && !h.infers_results && !symbol->is_unused) return;
    symbol->pattern = bc_duplicate(as->arena, h.function, 1, sizeof *h.function);
    as->module->functions.count--;
    as->layouts.count--;
}

void asm_read_headers(asm_context *as) {
    BC_EACH (asm_symbol, symbol, as->symbols)
        if (asm_has_text_to_read(symbol) && !asm_has_enough_errors(as)) declare_function(as, symbol);
}

void asm_read_pattern(asm_context *as, asm_symbol *symbol) {
    if (!symbol->is_unused || symbol->pattern) return;
    asm_lexer resume = as->lexer;
    declare_function(as, symbol);
    as->lexer = resume;
}

bool asm_add_instance(asm_context *as, const asm_symbol *symbol, const char *name,
                      const asm_argument_types *types) {
    add_function(as, symbol, name, types);
    return !as->layouts.at[as->layouts.count - 1].is_faulty;
}
