/* Splits GLSL into words and single characters, past spaces, comments and continued lines. */
#ifndef ASSEMBLER_GLSL_SCANNER_H
#define ASSEMBLER_GLSL_SCANNER_H

#include <kvmrt/types.h>

typedef struct glsl_scanner {
    const char *at, *end;
    char newline;
    uint32_t line;
} glsl_scanner;

/* A number counts as a word. The end of a line, or of the text, has a length of 0. */
typedef struct glsl_token {
    const char *start;
    size_t length;
} glsl_token;

glsl_token glsl_scan(glsl_scanner *s);

/* Goes past this text, if it comes next with no space before it. */
bool glsl_skip(glsl_scanner *s, const char *text);

static inline bool glsl_is_in_word(char c) {
    return c == '_' || (c >= '0' && c <= '9') || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
}

#endif
