/* The lexer never fails: what it cannot make sense of becomes a token that no rule accepts. */
#include "assembler/lexer.h"

#include "bytecode/support/utf8.h"

#include <string.h>

static bool is_digit(int c) {
    return c >= '0' && c <= '9';
}

static bool is_letter(int c) {
    return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_';
}

static int byte_at(const asm_lexer *lexer, uint32_t at) {
    return at < lexer->size ? (unsigned char)lexer->text[at] : -1;
}

/* Passes spaces and a comment, but no line break. */
static uint32_t skip_space(const asm_lexer *lexer, uint32_t at) {
    int c;
    while ((c = byte_at(lexer, at)) != lexer->newline && (c == ' ' || (c >= '\t' && c <= '\r'))) at++;
    if (c != ';') return at;
    const char *end = memchr(lexer->text + at, lexer->newline, lexer->size - at);
    return end ? (uint32_t)(end - lexer->text) : lexer->size;
}

static uint32_t word_end(const asm_lexer *lexer, uint32_t at) {
    for (;; at++) {
        int c = byte_at(lexer, at);
        if (!is_letter(c) && !is_digit(c) && !(c == '.' && is_letter(byte_at(lexer, at + 1)))) return at;
    }
}

/* Takes whatever sticks to a number too, so that `1.0f` is one bad literal. */
static uint32_t number_end(const asm_lexer *lexer, uint32_t at) {
    int exponent = byte_at(lexer, at) == '0' && (byte_at(lexer, at + 1) | 0x20) == 'x' ? 'p' : 'e';
    for (;; at++) {
        int c = byte_at(lexer, at);
        bool is_sign = (c == '+' || c == '-') && (byte_at(lexer, at - 1) | 0x20) == exponent;
        if (!is_letter(c) && !is_digit(c) && c != '.' && !is_sign) return at;
    }
}

static int scan_string(const asm_lexer *lexer, uint32_t *at) {
    bool escaped = false;
    for (int c; (c = byte_at(lexer, ++*at)) >= 0 && c != lexer->newline; escaped = !escaped && c == '\\')
        if (c == '"' && !escaped) {
            ++*at;
            return ASM_STRING;
        }
    return ASM_OPEN_STRING;
}

/* Moves `at` past one token, and returns its kind. */
static int scan(const asm_lexer *lexer, uint32_t *at) {
    int c = byte_at(lexer, *at), next = byte_at(lexer, *at + 1);
    if (c < 0) return ASM_END_OF_FILE;
    if (c == '"') return scan_string(lexer, at);
    bool has_payload = c == 'n' && is_digit(byte_at(lexer, *at + 4)) && !memcmp(lexer->text + *at, "nan:", 4);
    if (has_payload || is_digit(c) || (c == '.' && is_digit(next))) {
        *at = number_end(lexer, *at + (has_payload ? 4 : 0));
        return ASM_NUMBER;
    }
    if (is_letter(c) || (c == '%' && is_digit(next))) {
        *at = word_end(lexer, *at + 1);
        return ASM_WORD;
    }
    if (c == '-' && next == '>') {
        *at += 2;
        return ASM_ARROW;
    }
    size_t size = bc_utf8_size(lexer->text + *at, lexer->size - *at);
    *at += size ? (uint32_t)size : 1;
    return c == lexer->newline ? ASM_END_OF_LINE : c > ' ' && c < 0x7f ? c : ASM_STRAY;
}

static bool is_operator(asm_token token) {
    return (token.kind > 0 && token.kind < ASM_WORD && strchr("+-*/%@&|^<>=!", token.kind)) ||
           asm_token_is(token, "and") || asm_token_is(token, "or");
}

/* Whether the statement goes on past the line break at `at`. A bracket that is never closed spoils only its
 * own line, since no statement starts with an operator. */
static bool goes_on(const asm_lexer *lexer, asm_token last, uint32_t at) {
    if (last.kind == ',') return true;
    if (!lexer->depth) return false;
    if (is_operator(last) || last.kind == '(' || last.kind == '[' || asm_token_is(last, "else")) return true;
    while (byte_at(lexer, at) == lexer->newline) at = skip_space(lexer, at + 1);
    asm_token next = {.span.offset = at, .text = lexer->text + at};
    next.kind = scan(lexer, &at);
    next.span.length = at - next.span.offset;
    return is_operator(next) || next.kind == ')' || next.kind == ']';
}

asm_token asm_advance(asm_lexer *lexer) {
    asm_token left = lexer->token;
    asm_span *span = &lexer->token.span;
    lexer->passed = left.span.offset + left.span.length;
    span->line += left.kind == ASM_END_OF_LINE;
    if (left.kind == '(' || left.kind == '[') lexer->depth++;
    if ((left.kind == ')' || left.kind == ']') && lexer->depth) lexer->depth--;
    if (left.kind == ASM_END_OF_LINE) lexer->depth = 0;
    uint32_t at = skip_space(lexer, lexer->passed);
    if (byte_at(lexer, at) == lexer->newline && goes_on(lexer, left, at))
        for (; byte_at(lexer, at) == lexer->newline; span->line++) at = skip_space(lexer, at + 1);
    span->offset = at;
    lexer->token.text = lexer->text + at;
    lexer->token.kind = scan(lexer, &at);
    span->length = at - span->offset;
    return left;
}

asm_lexer asm_start_lexer(uint32_t file, const char *text, uint32_t size, char newline) {
    asm_lexer lexer = {.text = text, .size = size, .newline = newline};
    lexer.token = (asm_token){.kind = ASM_END_OF_LINE, .span.file = file};
    asm_advance(&lexer);
    return lexer;
}

asm_token asm_peek(const asm_lexer *lexer) {
    asm_lexer ahead = *lexer;
    asm_advance(&ahead);
    return ahead.token;
}

bool asm_token_is(asm_token token, const char *word) {
    return token.kind == ASM_WORD && *token.text == *word && strlen(word) == token.span.length &&
           !memcmp(token.text, word, token.span.length);
}

bool asm_accept(asm_lexer *lexer, int kind) {
    if (lexer->token.kind != kind) return false;
    asm_advance(lexer);
    return true;
}

bool asm_accept_word(asm_lexer *lexer, const char *word) {
    return asm_token_is(lexer->token, word) && asm_accept(lexer, ASM_WORD);
}

asm_span asm_span_since(const asm_lexer *lexer, asm_span first) {
    if (lexer->passed > first.offset) first.length = lexer->passed - first.offset;
    return first;
}

bool asm_at_compound_assignment(const asm_lexer *lexer) {
    uint32_t at = lexer->token.span.offset;
    int c = byte_at(lexer, at);
    if (c > 0 && strchr("*/<>", c) && byte_at(lexer, at + 1) == c) return byte_at(lexer, at + 2) == '=';
    return c > 0 && strchr("+-*/%@&|^", c) && byte_at(lexer, at + 1) == '=';
}

asm_statement_kind asm_classify(const asm_lexer *lexer) {
    static const struct {
        const char *word;
        asm_statement_kind kind;
    } keywords[] = {
        {"end", ASM_CLOSES_BLOCK},     {"if", ASM_OPENS_BLOCK},        {"for", ASM_OPENS_BLOCK},
        {"loop", ASM_OPENS_BLOCK},     {"while", ASM_OPENS_BLOCK},     {"func", ASM_FUNCTION},
        {"kernel", ASM_FUNCTION},      {"host", ASM_FUNCTION},         {"const", ASM_CONST},
        {"include", ASM_INCLUDE},      {"endif", ASM_CLOSES_BLOCK},    {"endfor", ASM_CLOSES_BLOCK},
        {"endloop", ASM_CLOSES_BLOCK}, {"endwhile", ASM_CLOSES_BLOCK}, {"dialect", ASM_DIALECT},
    };
    if (asm_ends_statement(lexer->token)) return ASM_BLANK;
    asm_lexer ahead = *lexer;
    asm_token first = asm_advance(&ahead);
    int second = ahead.token.kind;
    if (first.kind != ASM_WORD)
        return first.kind == '}' && asm_ends_statement(ahead.token) ? ASM_CLOSES_BLOCK : ASM_OTHER;
    if (second == '=' || second == ',' || second == '[' || asm_at_compound_assignment(&ahead) ||
        (second == ':' && !asm_ends_statement(asm_peek(&ahead))))
        return ASM_ASSIGNMENT;
    for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++)
        if (asm_token_is(first, keywords[i].word)) return keywords[i].kind;
    return ASM_OTHER;
}

/* A comma too many must not swallow the declaration on the next line. */
static bool starts_declaration(const asm_lexer *lexer) {
    asm_statement_kind kind = asm_classify(lexer);
    if (kind != ASM_FUNCTION && kind != ASM_CONST) return false;
    asm_token name = asm_peek(lexer);
    return name.kind == ASM_WORD && !asm_token_is(name, "if");
}

void asm_skip_statement(asm_lexer *lexer) {
    while (!asm_ends_statement(lexer->token)) {
        uint32_t line = asm_advance(lexer).span.line;
        if (lexer->token.span.line == line || !starts_declaration(lexer)) continue;
        lexer->depth = 0;
        return;
    }
    asm_accept(lexer, ASM_END_OF_LINE);
}

static bool has_declaration_form(asm_lexer lexer, asm_statement_kind kind) {
    asm_advance(&lexer);
    if (kind == ASM_INCLUDE) return lexer.token.kind == ASM_STRING;
    if (kind == ASM_DIALECT) return asm_token_is(lexer.token, "python");
    if (!asm_accept(&lexer, ASM_WORD)) return false;
    if (kind == ASM_FUNCTION) return lexer.token.kind == '(';
    return kind == ASM_CONST && (lexer.token.kind == '=' || lexer.token.kind == ':');
}

uint32_t asm_first_stray_line(asm_lexer lexer) {
    for (uint32_t depth = 0; lexer.token.kind != ASM_END_OF_FILE; asm_skip_statement(&lexer)) {
        asm_statement_kind kind = asm_classify(&lexer);
        if (!depth && kind != ASM_BLANK && !has_declaration_form(lexer, kind)) return lexer.token.span.line;
        if (kind == ASM_FUNCTION) depth = 1;
        depth += kind == ASM_OPENS_BLOCK;
        depth -= kind == ASM_CLOSES_BLOCK;
    }
    return 0;
}
