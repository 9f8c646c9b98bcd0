/* The top level of a source: finding every declaration. */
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

static void choose_dialect(void *context) {
    asm_context *as = ((sweep *)context)->as;
    uint32_t file = asm_advance(&as->lexer).span.file;
    if (!asm_accept_word(&as->lexer, "python")) asm_unexpected(as, "'python'");
    asm_expect_end(as);
    as->sources.at[file].is_python = true;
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
    } else if (kind == ASM_DIALECT) {
        asm_attempt(as, choose_dialect, s);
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
