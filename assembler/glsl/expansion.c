/* Expands a shader's macros, to count its tokens and the depth of its expressions. It is an estimate: every
 * arm of an #if counts, a macro has its longest definition throughout, and tokens are not pasted. */
#include "assembler/glsl/expansion.h"

#include "assembler/diagnostics.h"
#include "assembler/glsl/scanner.h"
#include "assembler/shaders.h"

#include <string.h>

enum { MAX_EXPANDED_TOKENS = 1 << 22, MAX_OPERATORS = 16384, MAX_MACRO_NESTING = 256 };

/* A character; or FIRST_WORD plus a word's number, perhaps with a flag. */
typedef uint32_t token;
enum {
    FIRST_WORD = 256,
    IS_FINAL = 1 << 29, /* a macro's name within its own expansion, which is never replaced */
    ENDS_MACRO = 1 << 30
};
typedef BC_LIST(token) tokens;

typedef struct macro {
    tokens params, body;
    bool is_defined, has_params, is_active;
} macro;

typedef struct source {
    uint32_t file;
    tokens text, lines;
} source;

/* Operators in an expression so far, and in the deepest brackets within it. */
typedef struct level {
    uint32_t own, inner, deepest;
} level;

struct glsl_expansion {
    asm_context *as;
    bc_arena *arena;
    bc_map words;          /* plus one */
    BC_LIST(macro) macros; /* for each word */
    BC_LIST(source) sources;

    bc_arena *scratch; /* for one source's measuring, as is what follows */
    const source *source;
    uint32_t next;
    uint64_t expanded;
    BC_LIST(level) levels;
    bool follows_operator;
};

/* ---- Tokens and definitions ---- */

static token word_of(glsl_expansion *x, const char *text, size_t length) {
    uint32_t *number = bc_map_slot(x->arena, &x->words, text, length);
    if (!*number) {
        BC_PUSH(x->arena, x->macros, (macro){0});
        *number = x->macros.count;
    }
    return FIRST_WORD + *number - 1;
}

/* '\n' at the end of a line or of the text. */
static token scan(glsl_expansion *x, glsl_scanner *s) {
    glsl_token found = glsl_scan(s);
    if (!found.length) return '\n';
    return glsl_is_in_word(*found.start) ? word_of(x, found.start, found.length) : (token)*found.start;
}

/* Returns whether the definition is now the one that counts. */
static bool define(glsl_expansion *x, glsl_scanner *s) {
    token name = scan(x, s), t = name;
    macro found = {.is_defined = true, .has_params = name != '\n' && glsl_skip(s, "(")};
    while (found.has_params && (t = scan(x, s)) != ')' && t != '\n')
        if (t != ',') BC_PUSH(x->arena, found.params, t);
    while (t != '\n' && (t = scan(x, s)) != '\n') BC_PUSH(x->arena, found.body, t);
    if (name < FIRST_WORD || name - FIRST_WORD >= x->macros.count) return false;
    if (found.body.count <= x->macros.at[name - FIRST_WORD].body.count) return false;
    x->macros.at[name - FIRST_WORD] = found;
    return true;
}

/* Other directives stay in the text, each as a statement. Returns whether any macro has changed. */
static bool read_source(glsl_expansion *x, source *into) {
    const asm_source *from = &x->as->sources.at[into->file];
    glsl_scanner s = {from->text, from->text + from->size, from->newline, 1};
    token define_word = word_of(x, "define", strlen("define"));
    bool has_changed = false;
    while (s.at < s.end) {
        token t = scan(x, &s);
        bool is_directive = t == '#';
        if (is_directive && (t = scan(x, &s)) == define_word) {
            has_changed |= define(x, &s);
            continue;
        }
        for (; t != '\n' || is_directive; t = t == '\n' ? t : scan(x, &s)) {
            is_directive &= t != '\n';
            BC_PUSH(x->arena, into->text, t == '\n' ? ';' : t);
            BC_PUSH(x->arena, into->lines, s.line);
        }
    }
    return has_changed;
}

/* ---- Measuring ---- */

static _Noreturn void refuse(const glsl_expansion *x, const char *hint, const char *what, int limit) {
    bc_loc loc = {.line = x->source->lines.at[x->next - 1], .file = (uint16_t)x->source->file};
    asm_fail(x->as, asm_span_of_line(x->as, loc), hint, "this is past the limit of %d %s", limit, what);
}

static uint32_t larger(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

static void measure(glsl_expansion *x, token t) {
    level *top = &x->levels.at[x->levels.count - 1];
    bool is_operator = t < FIRST_WORD && strchr("+-*/%&|^<>=!~?", (int)t);
    top->own += (is_operator && !x->follows_operator) || t == '[';
    x->follows_operator = is_operator;
    top->deepest = larger(top->deepest, top->own + top->inner);
    if (top->deepest + x->levels.count > MAX_OPERATORS)
        refuse(x, "split it into several statements", "operators in a chain", MAX_OPERATORS);
    if (t == '(' || t == '[') {
        BC_PUSH(x->scratch, x->levels, (level){0});
    } else if ((t == ')' || t == ']') && x->levels.count > 1) {
        top[-1].inner = larger(top[-1].inner, top->deepest);
        x->levels.count--;
    } else if (t == ',') {
        top->own = top->inner = 0;
    } else if (t == ';' || t == '{' || t == '}') {
        x->levels.count = 1;
        x->levels.at[0] = (level){0};
    }
}

/* The tokens that are yet to be scanned, last first. The outermost is followed by the source's. */
typedef struct input {
    tokens pending;
    unsigned depth;
} input;

static void push(glsl_expansion *x, input *in, const token *first, uint32_t count) {
    x->expanded += count ? count : 1;
    if (x->expanded > MAX_EXPANDED_TOKENS)
        refuse(x, "a macro that uses another twice doubles its size: make it a function or a constant",
               "tokens that macros may expand to", MAX_EXPANDED_TOKENS);
    while (count--) BC_PUSH(x->scratch, in->pending, first[count]);
}

/* 0 at the end. */
static token pop(glsl_expansion *x, input *in) {
    while (in->pending.count) {
        token t = in->pending.at[--in->pending.count];
        if (!(t & ENDS_MACRO)) return t;
        x->macros.at[t - ENDS_MACRO - FIRST_WORD].is_active = false;
    }
    return !in->depth && x->next < x->source->text.count ? x->source->text.at[x->next++] : 0;
}

static void expand(glsl_expansion *x, input *in, tokens *out);

/* Behind the opening bracket. */
static tokens *expand_arguments(glsl_expansion *x, input *in, uint32_t count) {
    if (in->depth == MAX_MACRO_NESTING) refuse(x, NULL, "macros within arguments", MAX_MACRO_NESTING);
    tokens *arguments = BC_NEW(x->scratch, tokens, count), written = {0};
    input inner = {.depth = in->depth + 1};
    x->expanded += count;
    for (uint32_t k = 0, open = 1; open;) {
        token t = pop(x, in);
        open = t ? open + (t == '(') - (t == ')') : 0;
        if (open && (t != ',' || open > 1)) {
            BC_PUSH(x->scratch, written, t);
        } else if (k < count) {
            push(x, &inner, written.at, written.count);
            expand(x, &inner, &arguments[k++]);
            written.count = 0;
        }
    }
    return arguments;
}

static bool replace(glsl_expansion *x, input *in, token name) {
    macro *m = &x->macros.at[name - FIRST_WORD];
    token next = m->has_params ? pop(x, in) : '(';
    if (next != '(') {
        if (next) push(x, in, &next, 1);
        return false;
    }
    const tokens *arguments = m->has_params ? expand_arguments(x, in, m->params.count) : NULL;
    BC_PUSH(x->scratch, in->pending, name + ENDS_MACRO);
    m->is_active = true;
    for (uint32_t left = m->body.count; left--;) {
        const token *t = &m->body.at[left];
        uint32_t k = 0;
        while (arguments && k < m->params.count && m->params.at[k] != *t) k++;
        bool is_param = arguments && k < m->params.count;
        push(x, in, is_param ? arguments[k].at : t, is_param ? arguments[k].count : 1);
    }
    return true;
}

/* Into `out`; or if that is NULL, only to be measured. */
static void expand(glsl_expansion *x, input *in, tokens *out) {
    for (token t; (t = pop(x, in));) {
        const macro *m = t >= FIRST_WORD && t < IS_FINAL ? &x->macros.at[t - FIRST_WORD] : NULL;
        if (m && m->is_active)
            t += IS_FINAL;
        else if (m && m->is_defined && replace(x, in, t))
            continue;
        if (out)
            BC_PUSH(x->scratch, *out, t);
        else
            measure(x, t);
    }
}

static void measure_source(glsl_expansion *x, const source *s) {
    x->scratch = bc_arena_child(x->arena);
    x->source = s;
    x->next = 0;
    x->expanded = 0;
    memset(&x->levels, 0, sizeof x->levels);
    BC_PUSH(x->scratch, x->levels, (level){0});
    expand(x, &(input){0}, NULL);
    bc_arena_free(x->scratch);
}

void glsl_measure_source(glsl_expansion *x, uint32_t file) {
    BC_EACH (const source, known, x->sources)
        if (known->file == file) return;
    source added = {.file = file};
    bool has_changed = read_source(x, &added);
    BC_PUSH(x->arena, x->sources, added);
    BC_EACH (const source, each, x->sources)
        if (has_changed || each->file == file) measure_source(x, each);
}

glsl_expansion *glsl_start_expansion(asm_context *as, bc_arena *arena, const char *const *macros,
                                     size_t count) {
    glsl_expansion *x = BC_NEW(arena, glsl_expansion, 1);
    *x = (glsl_expansion){.as = as, .arena = arena};
    for (size_t i = 0; i < count; i++) {
        char *line = bc_sprintf(arena, "%s ", macros[i]);
        line[strcspn(line, "= ")] = ' ';
        define(x, &(glsl_scanner){line, line + strlen(line), '\n', 1});
    }
    return x;
}
