/* Source text as tokens. A lexer is a small value: a copy of it marks a place to come back to. */
#ifndef ASSEMBLER_LEXER_H
#define ASSEMBLER_LEXER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Some bytes of a source, and the line on which they start. */
typedef struct asm_span {
    uint32_t file, line, offset, length;
} asm_span;

/* Any other printable ASCII character is a token of its own kind. */
enum {
    ASM_END_OF_FILE = 0,
    ASM_END_OF_LINE = '\n', /* never after a comma, nor beside an operator in brackets */
    ASM_WORD = 256,         /* dots included: `warp.add`, `pos.x`, `%12` */
    ASM_NUMBER,
    ASM_STRING, /* with its quotes */
    ASM_OPEN_STRING,
    ASM_ARROW,
    ASM_STRAY /* a control character, or one outside ASCII */
};

typedef struct asm_token {
    int kind;
    asm_span span;
    const char *text;
} asm_token;

/* The arguments for "%.*s", cut to a length that suits a message. */
enum { ASM_MAX_QUOTE = 80 };
#define ASM_QUOTE(token) \
    (int)((token).span.length < ASM_MAX_QUOTE ? (token).span.length : ASM_MAX_QUOTE), (token).text

typedef struct asm_lexer {
    const char *text;
    uint32_t size;
    char newline;
    uint32_t depth;  /* of the brackets that are open in this statement */
    uint32_t passed; /* where the token before this one ends */
    asm_token token;
} asm_lexer;

/* What a statement is, judged by its first tokens. No keyword is reserved, so `end = 3` is an assignment. */
typedef enum asm_statement_kind {
    ASM_BLANK,
    ASM_INCLUDE,
    ASM_DIALECT,
    ASM_CONST,
    ASM_FUNCTION,
    ASM_OPENS_BLOCK,
    ASM_CLOSES_BLOCK, /* also as other languages spell it, so that one error stays one */
    ASM_ASSIGNMENT,
    ASM_OTHER
} asm_statement_kind;

/* `newline` is the byte that ends a line; the other of CR and LF is a space. */
asm_lexer asm_start_lexer(uint32_t file, const char *text, uint32_t size, char newline);

/* Moves on, and returns the token that it leaves. */
asm_token asm_advance(asm_lexer *lexer);
asm_token asm_peek(const asm_lexer *lexer);

bool asm_accept(asm_lexer *lexer, int kind);
bool asm_accept_word(asm_lexer *lexer, const char *word);
bool asm_token_is(asm_token token, const char *word);

static inline bool asm_ends_statement(asm_token token) {
    return token.kind == ASM_END_OF_LINE || token.kind == ASM_END_OF_FILE;
}

/* From the start of `first` to the end of the last token passed. */
asm_span asm_span_since(const asm_lexer *lexer, asm_span first);

/* Whether `+=` or the like is next. */
bool asm_at_compound_assignment(const asm_lexer *lexer);

asm_statement_kind asm_classify(const asm_lexer *lexer);

/* Moves from the start of a statement to the start of the next. */
void asm_skip_statement(asm_lexer *lexer);

/* The first line, outside all functions, that does not start as a declaration does; 0 if there is none. */
uint32_t asm_first_stray_line(asm_lexer lexer);

#endif
