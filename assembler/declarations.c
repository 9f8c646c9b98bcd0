/* The top level of a source: finding every declaration, and reading the headers of functions. */
#include "assembler/syntax.h"

#include <string.h>

asm_symbol *asm_find_symbol(const asm_context *as, const char *name, size_t length) {
    const uint32_t *slot = bc_map_find(&as->symbol_names, name, length);
    return slot ? &as->symbols.at[*slot - 1] : NULL;
}

asm_symbol *asm_symbol_named(const asm_context *as, asm_token word) {
    asm_symbol *symbol = asm_find_symbol(as, word.text, word.span.length);
    if (!symbol || symbol->kind == ASM_SYMBOL_FUNCTION) return symbol;
    return symbol->is_library == as->sources.at[word.span.file].is_library ? symbol : NULL;
}

/* ---- The first sweep ---- */

typedef struct sweep {
    asm_context *as;
    uint32_t depth;    /* of blocks, a function's own included */
    uint32_t function; /* the symbol whose body this is, or BC_NONE */
    bool is_astray;    /* one error is enough for a run of lines that belong nowhere */
} sweep;

static asm_symbol_kind kind_of_constant(asm_lexer after_name) {
    bool is_typed = asm_accept(&after_name, ':') && asm_accept(&after_name, ASM_WORD);
    return is_typed && after_name.token.kind == '[' ? ASM_SYMBOL_TABLE : ASM_SYMBOL_CONSTANT;
}

static void declare(void *context) {
    sweep *s = context;
    asm_context *as = s->as;
    asm_symbol symbol = {.start = as->lexer};
    bool is_constant = asm_token_is(asm_advance(&as->lexer), "const");
    asm_token name = asm_read_name(as, "a name");
    asm_check_unreserved(as, name);
    const asm_symbol *first = asm_find_symbol(as, name.text, name.span.length);
    if (first) {
        asm_report(as, name.span, "constants and functions share one namespace", "'%.*s' is already defined",
                   ASM_QUOTE(name));
        asm_note(as, first->span, "its first definition is here");
        return;
    }
    symbol.name = bc_strndup(as->module->arena, name.text, name.span.length);
    symbol.span = name.span;
    symbol.is_library = as->sources.at[name.span.file].is_library;
    symbol.kind = is_constant ? kind_of_constant(as->lexer) : ASM_SYMBOL_FUNCTION;
    if (!is_constant) s->function = as->symbols.count;
    BC_PUSH(as->arena, as->symbols, symbol);
    *bc_map_slot(as->arena, &as->symbol_names, name.text, name.span.length) = as->symbols.count;
}

static void include(void *context) {
    asm_context *as = ((sweep *)context)->as;
    asm_advance(&as->lexer);
    asm_span span = as->lexer.token.span;
    const char *written = asm_read_string(as);
    asm_expect_end(as);
    while (!strncmp(written, "./", 2) && written[2] && written[2] != '/') written += 2;
    asm_open_include(as, written, span);
}

static void reject_stray(void *context) {
    static const char *const keywords[] = {"kernel", "host", "func", "const", "include"};
    asm_context *as = ((sweep *)context)->as;
    asm_token word = as->lexer.token;
    if (word.kind != ASM_WORD) asm_unexpected(as, "'kernel', 'host', 'func', 'const' or 'include'");
    if (asm_token_is(word, "end"))
        asm_fail(as, word.span, "remove it, or an earlier one", "this 'end' has nothing to close");
    asm_guess guess = asm_start_guess(as, word.text, word.span.length);
    for (size_t i = 0; i < BC_COUNT(keywords); i++) asm_consider(&guess, keywords[i]);
    if (asm_token_is(word, "def") || asm_token_is(word, "fn") || asm_token_is(word, "function"))
        guess.best = "func";
    if (asm_token_is(word, "import")) guess.best = "include";
    asm_fail(as, word.span,
             asm_guess_hint(&guess, "instructions stand inside a function, such as 'host main()' ... 'end'"),
             "expected 'kernel', 'host', 'func', 'const' or 'include', but found '%.*s'", ASM_QUOTE(word));
}

static void sweep_statement(sweep *s) {
    asm_context *as = s->as;
    asm_lexer start = as->lexer;
    asm_statement_kind kind = asm_classify(&start);
    if (kind == ASM_FUNCTION) *s = (sweep){.as = as, .depth = 1, .function = BC_NONE};
    if (kind == ASM_FUNCTION || kind == ASM_CONST) {
        s->is_astray = false;
        asm_attempt(as, declare, s);
    } else if (s->depth) {
        s->depth += kind == ASM_OPENS_BLOCK;
        s->depth -= kind == ASM_CLOSES_BLOCK;
        if (!s->depth && s->function != BC_NONE) as->symbols.at[s->function].has_end = true;
    } else if (kind == ASM_INCLUDE) {
        s->is_astray = false;
        if (asm_attempt(as, include, s)) return;
    } else if (kind != ASM_BLANK && !s->is_astray) {
        s->is_astray = true;
        asm_attempt(as, reject_stray, s);
    }
    as->lexer = start;
    asm_skip_statement(&as->lexer);
}

void asm_find_declarations(asm_context *as) {
    for (;;) {
        sweep s = {.as = as};
        while (as->lexer.token.kind != ASM_END_OF_FILE && !asm_has_enough_errors(as)) sweep_statement(&s);
        asm_source *source = &as->sources.at[as->lexer.token.span.file];
        source->is_open = false;
        if (!source->depth) return;
        as->lexer = as->sources.at[source->included_at.file].resume;
    }
}

/* ---- Headers ---- */

typedef struct header {
    asm_context *as;
    bc_function *function;
} header;

/* A vector's default is one value for all components, or `vec` and one for each. */
static void read_default(asm_context *as, bc_param *param) {
    if (param->type.rank) asm_fail(as, as->lexer.token.span, NULL, "an array cannot have a default");
    int after = asm_peek(&as->lexer).kind;
    bool is_list =
        param->type.components > 1 && after != ',' && after != ')' && asm_accept_word(&as->lexer, "vec");
    for (unsigned k = 0; k < param->type.components; k++) {
        if (k && is_list) asm_expect(as, ',', "',' and the next component");
        param->default_bits[k] =
            k && !is_list ? param->default_bits[0] : asm_read_bits(as, param->type.scalar);
    }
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
    bool is_kernel = function->kind == KVM_KERNEL;
    uint32_t limit = is_kernel ? BC_MAX_KERNEL_PARAMS : BC_MAX_OPERANDS;
    if (function->params.count == limit)
        asm_fail(as, name.span, NULL, "a %s has at most %u parameters", bc_function_kind_name(function->kind),
                 limit);
}

static void read_param(asm_context *as, bc_function *function) {
    asm_token name = asm_read_name(as, "the name of a parameter");
    check_param_name(as, function, name);
    if (!asm_accept(&as->lexer, ':'))
        asm_fail(as, name.span, "write a parameter as 'n: u32' or 'x: in f32[]'",
                 "expected ':' and a type after '%.*s'", ASM_QUOTE(name));
    asm_span type_span = as->lexer.token.span;
    bc_param param = {.name = bc_strndup(as->module->arena, name.text, name.span.length),
                      .type = asm_read_type(as)};
    if (param.type.rank && !param.type.access) {
        asm_report(as, asm_span_since(&as->lexer, type_span),
                   bc_sprintf(as->arena, "write '%.*s: in %s' if it is only read", ASM_QUOTE(name),
                              bc_type_name(param.type).text),
                   "an array parameter must be 'in', 'out' or 'inout'");
        param.type.access = KVM_INOUT;
    }
    if (asm_accept(&as->lexer, '=')) read_default(as, &param);
    bc_ref value = bc_add_param(as->module, function, param);
    BC_PUSH(as->arena, as->marks, (asm_mark){value, name.span});
}

static void read_result(asm_context *as, bc_function *function) {
    bc_param result = {0};
    if (function->results.count == BC_MAX_OPERANDS)
        asm_fail(as, as->lexer.token.span, NULL, "a function has at most %d results", BC_MAX_OPERANDS);
    asm_lexer ahead = as->lexer;
    if (asm_accept(&ahead, ASM_WORD) && asm_accept(&ahead, ':') && !asm_ends_statement(ahead.token)) {
        asm_token name = asm_read_name(as, "a name");
        result.name = bc_strndup(as->module->arena, name.text, name.span.length);
        as->lexer = ahead;
    }
    result.type = asm_read_type(as);
    if (result.type.rank && !result.type.access) result.type.access = KVM_INOUT;
    BC_PUSH(as->module->arena, function->results, result);
}

/* Reads what follows an opening bracket. */
static void read_list(asm_context *as, bc_function *function,
                      void (*read_item)(asm_context *, bc_function *)) {
    if (asm_accept(&as->lexer, ')')) return;
    do read_item(as, function);
    while (asm_accept(&as->lexer, ','));
    asm_expect(as, ')', "',' or ')'");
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
    asm_context *as = ((header *)context)->as;
    bc_function *function = ((header *)context)->function;
    asm_expect(as, '(', "'(' and the parameters");
    read_list(as, function, read_param);
    if (asm_accept(&as->lexer, ASM_ARROW)) {
        if (asm_accept(&as->lexer, '('))
            read_list(as, function, read_result);
        else
            read_result(as, function);
    }
    read_options(as, function);
    asm_expect_end(as);
}

static void add_function(asm_context *as, asm_symbol *symbol) {
    as->lexer = symbol->start;
    asm_token keyword = asm_advance(&as->lexer);
    asm_advance(&as->lexer);
    kvm_function_kind kind = asm_token_is(keyword, "kernel") ? KVM_KERNEL
                             : asm_token_is(keyword, "host") ? KVM_HOST
                                                             : KVM_FUNC;
    symbol->index = as->module->functions.count;
    bc_function *function = bc_add_function(as->module, kind, symbol->name);
    function->loc = asm_loc_of(as, keyword.span);
    if (kind == KVM_KERNEL)
        memcpy(function->block, (uint32_t[]){BC_DEFAULT_BLOCK, 1, 1}, sizeof function->block);
    asm_layout layout = {.header = {.span = symbol->span, .first_mark = as->marks.count}};
    layout.is_faulty = !asm_attempt(as, read_header, &(header){as, function});
    layout.header.mark_count = as->marks.count - layout.header.first_mark;
    symbol->state = layout.is_faulty ? ASM_BROKEN : ASM_READY;
    BC_PUSH(as->arena, as->layouts, layout);
}

void asm_read_headers(asm_context *as) {
    BC_EACH (asm_symbol, symbol, as->symbols)
        if (asm_has_text_to_read(symbol) && !asm_has_enough_errors(as)) add_function(as, symbol);
}
