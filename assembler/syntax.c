/* Names, types and strings, and what to say about a token that does not belong. */
#include "assembler/syntax.h"

#include "bytecode/support/utf8.h"

#include <string.h>

static const char *habit_hint(asm_context *as) {
    static const struct {
        const char *start, *hint;
    } habits[] = {
        {"//", "a comment starts with ';'"},
        {"/*", "a comment starts with ';'"},
        {"#include", "write: include \"file.kasm\""},
        {"#define", "write: const NAME = value"},
        {"#", "a comment starts with ';'"},
        {"'", "a string stands in double quotes"},
        {"\xe2\x80\x9c", "a string stands in straight double quotes"},
        {"\xe2\x80\x9d", "a string stands in straight double quotes"},
        {"\xe2\x88\x92", "write a minus as '-'"},
        {"\xc2\xa0", "this is a no-break space: use a plain one"},
        {"{", "a block needs no braces: it runs to its 'end'"},
        {"}", "a block needs no braces: it runs to its 'end'"},
        {"\\", "a line goes on after a comma, or beside an operator in brackets"},
        {"?", "write: a if c else b"},
        {"&&", "write 'and'"},
        {"||", "write 'or'"},
        {"!", "write 'not'"},
        {"==", NULL},
        {"=", "write '==' to compare"},
        {"[", "write a vector as vec(1, 2, 3), and a matrix as mat(row, row)"},
        {"if ", "write: a if c else b"},
    };
    const asm_lexer *lexer = &as->lexer;
    asm_token token = lexer->token;
    char text[12] = {0};
    size_t available = lexer->size - token.span.offset;
    memcpy(text, token.text, available < sizeof text - 1 ? available : sizeof text - 1);
    for (size_t i = 0; i < BC_COUNT(habits); i++)
        if (!strncmp(text, habits[i].start, strlen(habits[i].start))) return habits[i].hint;
    if ((token.kind == ':' && asm_ends_statement(asm_peek(lexer))) || asm_token_is(token, "then") ||
        asm_token_is(token, "do"))
        return "leave it out";
    return NULL;
}

static _Noreturn void fail_on_stray(asm_context *as, asm_token token) {
    size_t size = bc_utf8_size(token.text, token.span.length);
    const char *hint = habit_hint(as);
    if (size > 1)
        asm_fail(as, token.span, hint ? hint : "only strings and comments may hold characters outside ASCII",
                 "unexpected character '%s'", asm_text_of(as, token.span));
    asm_fail(as, token.span, "a source is UTF-8 text", "unexpected byte 0x%02x", (unsigned char)*token.text);
}

static _Noreturn void fail_on_token(asm_context *as, const char *what, const char *hint) {
    asm_token token = as->lexer.token;
    if (token.kind == ASM_STRAY) fail_on_stray(as, token);
    if (token.kind == ASM_OPEN_STRING)
        asm_fail(as, token.span, "a string ends on its own line, with '\"'", "this string is never closed");
    if (asm_ends_statement(token)) {
        bool follows_comma = as->lexer.passed && as->lexer.text[as->lexer.passed - 1] == ',';
        asm_span span = {token.span.file, token.span.line,
                         follows_comma ? token.span.offset : as->lexer.passed, 0};
        asm_fail(as, span, hint, "expected %s, but the %s ends", what, follows_comma ? "file" : "line");
    }
    const char *habit = habit_hint(as);
    asm_fail(as, token.span, habit ? habit : hint, "expected %s, but found '%s'", what,
             asm_text_of(as, token.span));
}

void asm_unexpected(asm_context *as, const char *what) {
    fail_on_token(as, what, NULL);
}

asm_token asm_expect(asm_context *as, int kind, const char *what) {
    if (as->lexer.token.kind != kind) asm_unexpected(as, what);
    return asm_advance(&as->lexer);
}

void asm_expect_end(asm_context *as) {
    int kind = as->lexer.token.kind;
    if (asm_ends_statement(as->lexer.token)) return;
    bool is_operand = kind == ASM_WORD || kind == ASM_NUMBER || kind == ASM_STRING || kind == '(';
    fail_on_token(as, "the end of the line",
                  is_operand ? "operands need commas or an operator between them" : NULL);
}

bc_builtin asm_find_builtin(const char *name, size_t length) {
    bc_builtin builtin = 0;
    while (builtin < BC_BUILTIN_LIMIT && (strlen(bc_builtin_names[builtin]) != length ||
                                          memcmp(bc_builtin_names[builtin], name, length) != 0))
        builtin++;
    return builtin;
}

bool asm_is_reserved(const char *name, size_t length) {
    return asm_find_builtin(name, length) != BC_BUILTIN_LIMIT || asm_is_word_literal(name, length);
}

void asm_check_unreserved(asm_context *as, asm_token name) {
    if (!asm_is_reserved(name.text, name.span.length)) return;
    asm_fail(as, name.span, "choose another name", "'%.*s' is reserved: it is a %s", ASM_QUOTE(name),
             asm_is_word_literal(name.text, name.span.length) ? "literal" : "thread built-in");
}

asm_token asm_read_name(asm_context *as, const char *what) {
    asm_token name = asm_expect(as, ASM_WORD, what);
    if (*name.text == '%' || memchr(name.text, '.', name.span.length))
        asm_fail(as, name.span, "a name is letters, digits and underscores", "'%.*s' is not a name",
                 ASM_QUOTE(name));
    return name;
}

static _Noreturn void fail_on_type(asm_context *as, asm_token word) {
    static const char *const foreign[][2] = {
        {"int", "i32"},      {"uint", "u32"},     {"unsigned", "u32"}, {"long", "i64"},
        {"float", "f32"},    {"double", "f64"},   {"half", "f16"},     {"byte", "u8"},
        {"char", "i8"},      {"short", "i16"},    {"vec2", "f32x2"},   {"vec3", "f32x3"},
        {"vec4", "f32x4"},   {"float2", "f32x2"}, {"float3", "f32x3"}, {"float4", "f32x4"},
        {"float32", "f32"},  {"float64", "f64"},  {"int32", "i32"},    {"uint32", "u32"},
        {"mat2", "f32x2x2"}, {"mat3", "f32x3x3"}, {"mat4", "f32x4x4"}};
    asm_guess guess = asm_start_guess(as, word.text, word.span.length);
    for (kvm_scalar s = KVM_BOOL; s <= KVM_BF16; s++) asm_consider(&guess, bc_scalar_name(s));
    for (size_t i = 0; i < BC_COUNT(foreign); i++)
        if (asm_token_is(word, foreign[i][0])) guess.best = foreign[i][1];
    asm_fail(as, word.span,
             asm_guess_hint(
                 &guess,
                 "the types are bool, i32, u32, i64, u64, f32 and f64, vectors of 2 to 4 such as f32x3, "
                 "and matrices such as f32x3x3"),
             "unknown type '%.*s'", ASM_QUOTE(word));
}

/* Takes an ending such as "x3" off the word, and returns its number or 0. */
static uint8_t take_size(asm_token *word) {
    const char *end = word->text + word->span.length;
    if (word->span.length <= 2 || end[-2] != 'x' || end[-1] < '2' || end[-1] > '4') return 0;
    word->span.length -= 2;
    return (uint8_t)(end[-1] - '0');
}

bool asm_find_type(asm_token word, asm_type *type) {
    uint8_t columns = take_size(&word), rows = take_size(&word);
    for (kvm_scalar s = KVM_BOOL; s <= KVM_BF16; s++) {
        *type = (asm_type){.scalar = (uint8_t)s, .rows = rows, .columns = columns ? columns : 1};
        if (asm_token_is(word, bc_scalar_name(s))) return true;
    }
    return false;
}

static asm_type type_named(asm_context *as, asm_token word) {
    asm_type type;
    if (!asm_find_type(word, &type)) fail_on_type(as, word);
    return type;
}

static void check_element(asm_context *as, asm_type type, asm_span span) {
    if (type.scalar == KVM_BOOL) asm_fail(as, span, "use u8", "an array cannot hold bool");
}

void asm_check_register_type(asm_context *as, asm_type type, asm_span span) {
    if (!bc_is_storage_only(type.scalar)) return;
    asm_fail(as, span,
             bc_sprintf(as->arena, "use %s%s, which a load widens it to and a store narrows",
                        as->sources.at[span.file].is_python ? "k." : "",
                        bc_scalar_name(bc_widened(type.scalar))),
             "%s is only for the elements of arrays", bc_scalar_name(type.scalar));
}

asm_type asm_read_array_element(asm_context *as) {
    asm_token word = asm_expect(as, ASM_WORD, "a type");
    asm_type type = type_named(as, word);
    asm_expect(as, '[', "'[' and the sizes");
    check_element(as, type, word.span);
    return type;
}

kvm_scalar asm_register_scalar(asm_context *as, asm_token word) {
    asm_type type = type_named(as, word);
    asm_check_register_type(as, type, word.span);
    if (type.columns > 1)
        asm_fail(as, word.span,
                 bc_sprintf(as->arena, "write %s, also for a vector", bc_scalar_name(type.scalar)),
                 "expected a scalar type, but found %.*s", ASM_QUOTE(word));
    return type.scalar;
}

static uint8_t read_access(asm_lexer *lexer) {
    for (kvm_access access = KVM_IN; access <= KVM_INOUT; access++)
        if (asm_accept_word(lexer, bc_access_name(access))) return (uint8_t)access;
    return 0;
}

asm_type asm_read_type(asm_context *as) {
    asm_span start = as->lexer.token.span;
    uint8_t access = read_access(&as->lexer);
    asm_token word = asm_expect(as, ASM_WORD, "a type");
    asm_type type = type_named(as, word);
    if (!asm_accept(&as->lexer, '[')) {
        if (access)
            asm_fail(as, start, "leave it out, or add [] to the type", "only an array can be '%s'",
                     bc_access_name(access));
        asm_check_register_type(as, type, word.span);
        return type;
    }
    check_element(as, type, word.span);
    type.access = access;
    for (type.rank = 1; asm_accept(&as->lexer, ','); type.rank++)
        if (type.rank == KVM_MAX_RANK)
            asm_fail(as, asm_span_since(&as->lexer, word.span), NULL, "an array has at most %d dimensions",
                     KVM_MAX_RANK);
    if (!asm_accept(&as->lexer, ']'))
        fail_on_token(as, "']'", "an array type has no sizes here: write f32[] or f32[,]");
    if (as->lexer.token.kind == '[')
        asm_fail(as, as->lexer.token.span, "write two dimensions as f32[,]", "an array cannot hold arrays");
    return type;
}

static int hex_digit(char c) {
    static const char digits[] = "0123456789abcdef";
    const char *at = c >= '0' ? strchr(digits, c | 0x20) : NULL;
    return at ? (int)(at - digits) : -1;
}

/* Decodes the escape at `text`, which a closing quote follows somewhere, and returns its length or 0. */
static unsigned decode_escape(const char *text, char *decoded) {
    static const char escapes[] = "ntr\"\\", meanings[] = "\n\t\r\"\\";
    const char *at = memchr(escapes, text[1], sizeof escapes - 1);
    if (at) {
        *decoded = meanings[at - escapes];
        return 2;
    }
    int high = text[1] == 'x' ? hex_digit(text[2]) : -1, low = high >= 0 ? hex_digit(text[3]) : -1;
    if (low < 0 || high > 7 || !(high | low)) return 0;
    *decoded = (char)(high << 4 | low);
    return 4;
}

char *asm_read_string(asm_context *as) {
    asm_token token = asm_expect(as, ASM_STRING, "a string in double quotes");
    char *text = bc_alloc(as->module->arena, token.span.length, 1), *out = text;
    for (uint32_t at = 1, size; at < token.span.length - 1; at += size) {
        const char *c = token.text + at;
        asm_span span = {token.span.file, token.span.line, token.span.offset + at, 1};
        if (*c == '\\') {
            size = decode_escape(c, out++);
            span.length = 2;
            if (!size)
                asm_fail(as, span, "the escapes are \\n \\t \\r \\\" \\\\ and \\x01 to \\x7f",
                         "unknown escape '%s'", asm_text_of(as, span));
            continue;
        }
        size = *c ? (uint32_t)bc_utf8_size(c, token.span.length - at) : 0;
        if (!size)
            asm_fail(as, span, "save the file as UTF-8", "a string cannot hold the byte 0x%02x",
                     (unsigned char)*c);
        memcpy(out, c, size);
        out += size;
    }
    return text;
}
