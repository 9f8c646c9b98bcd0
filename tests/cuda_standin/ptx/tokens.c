/* PTX's tokens and literals. A word keeps its dots, so a mnemonic with its modifiers is one token. */
#include "tests/cuda_standin/machine/arithmetic.h"
#include "tests/cuda_standin/ptx/parser.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Noreturn void parse_fail(parser *p, const char *format, ...) {
    int used = snprintf(p->message, MESSAGE_SIZE, "PTX line %u: ", p->line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(p->message + used, MESSAGE_SIZE - (size_t)used, format, arguments);
    va_end(arguments);
    if (p->status == SUCCESS) p->status = ERROR_INVALID_PTX;
    longjmp(p->failure, 1);
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool continues_word(char c) {
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
           c == '.';
}

/* ptxas refuses other bytes even in comments and strings. */
static void pass_to(parser *p, const char *end) {
    for (; p->next < end; p->next++) {
        if (*p->next == '\n') p->next_line++;
        if ((unsigned char)*p->next < 0x80) continue;
        p->line = p->next_line;
        parse_fail(p, "a byte that is not ASCII");
    }
}

static void skip_blanks(parser *p) {
    for (;;) {
        pass_to(p, p->next + strspn(p->next, " \t\r\n"));
        if (p->next[0] != '/') return;
        if (p->next[1] == '/') {
            pass_to(p, p->next + strcspn(p->next, "\n"));
        } else if (p->next[1] == '*') {
            const char *end = strstr(p->next + 2, "*/");
            if (!end) parse_fail(p, "a comment never ends");
            pass_to(p, end + 2);
        } else {
            return;
        }
    }
}

static const char *end_of_word(const char *c) {
    for (c++;; c++) {
        if (c[0] == ':' && c[1] == ':') {
            c++;
        } else if (!continues_word(*c)) {
            return c;
        }
    }
}

void advance(parser *p) {
    skip_blanks(p);
    p->line = p->next_line;
    const char *start = p->next, *end = start + 1;
    if (*start == '\0') {
        p->kind = TOKEN_END;
        end = start;
    } else if (*start == '"') {
        p->kind = TOKEN_STRING;
        end += strcspn(end, "\"\n");
        if (*end++ != '"') parse_fail(p, "a string never ends");
    } else if (continues_word(*start) || *start == '%') {
        p->kind = is_digit(*start) ? TOKEN_NUMBER : TOKEN_WORD;
        end = end_of_word(start);
    } else {
        p->kind = TOKEN_MARK;
    }
    size_t length = (size_t)(end - start);
    if (length >= LONGEST_TOKEN) parse_fail(p, "a token is too long");
    memcpy(p->token, start, length);
    p->token[length] = '\0';
    pass_to(p, end);
}

bool at(const parser *p, const char *text) {
    return p->token[0] == text[0] && strcmp(p->token, text) == 0;
}

bool accept(parser *p, const char *text) {
    if (!at(p, text)) return false;
    advance(p);
    return true;
}

void expect(parser *p, const char *text) {
    if (!accept(p, text)) parse_fail(p, "expected '%s', found '%s'", text, p->token);
}

static uint64_t parse_digits(parser *p, size_t skipped, int base) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(p->token + skipped, &end, base);
    if (p->kind != TOKEN_NUMBER || errno || (*end && strcmp(end, "U") != 0))
        parse_fail(p, "'%s' is no number that the stand-in reads", p->token);
    advance(p);
    return value;
}

uint32_t parse_count(parser *p) {
    uint64_t value = parse_digits(p, 0, 0);
    if (value > UINT32_MAX) parse_fail(p, "a count is too large");
    return (uint32_t)value;
}

static uint64_t parse_float_bits(parser *p, type t, unsigned bits) {
    if (strlen(p->token) != 2 + bits / 4) parse_fail(p, "'%s' needs %u digits", p->token, bits / 4);
    bool fits = t.kind == TYPE_FLOAT ? t.bits >= 32 : t.kind == TYPE_BITS && t.bits == bits;
    if (!fits) parse_fail(p, "the float '%s' does not suit the operand's type", p->token);
    uint64_t value = parse_digits(p, 2, 16);
    if (bits == t.bits) return value;
    return bits == 32 ? f64_bits(as_f32(value)) : f32_bits((float)as_f64(value));
}

uint64_t parse_literal(parser *p, type t) {
    bool is_negative = accept(p, "-");
    const char *prefix = p->token[0] == '0' && p->token[1] ? strchr("fFdD", p->token[1]) : NULL;
    if (prefix) {
        uint64_t value = parse_float_bits(p, t, *prefix == 'f' || *prefix == 'F' ? 32 : 64);
        return is_negative ? value ^ (UINT64_C(1) << (t.bits - 1)) : value;
    }
    if (is_float(t)) parse_fail(p, "expected a float as 0f or 0d and its bits, found '%s'", p->token);
    uint64_t value = accept(p, "WARP_SZ") ? 32 : parse_digits(p, 0, 0);
    if (t.kind == TYPE_PREDICATE) return value != 0;
    return (is_negative ? 0 - value : value) & low_bits(t.bits);
}

type type_named(const char *word) {
    static const char *const widths[] = {"8", "16", "32", "64"};
    static const char letters[] = "busf";
    if (strcmp(word, "pred") == 0) return (type){TYPE_PREDICATE, 1};
    if (strcmp(word, "bf16") == 0) return (type){TYPE_BFLOAT, 16};
    const char *letter = word[0] ? strchr(letters, word[0]) : NULL;
    for (unsigned i = word[0] == 'f'; letter && i < COUNT_OF(widths); i++)
        if (strcmp(word + 1, widths[i]) == 0)
            return (type){(uint8_t)(TYPE_BITS + (letter - letters)), (uint8_t)(8 << i)};
    return (type){TYPE_NONE, 0};
}
