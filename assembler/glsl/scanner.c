#include "assembler/glsl/scanner.h"

#include <string.h>

bool glsl_skip(glsl_scanner *s, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(s->end - s->at) < length || memcmp(s->at, text, length) != 0) return false;
    s->at += length;
    s->line += text[length - 1] == s->newline;
    return true;
}

static bool skip_continuation(glsl_scanner *s) {
    return glsl_skip(s, "\\\r\n") || glsl_skip(s, "\\\n") || glsl_skip(s, "\\\r");
}

glsl_token glsl_scan(glsl_scanner *s) {
    while (s->at < s->end && *s->at != s->newline) {
        if (glsl_skip(s, "/*")) {
            while (s->at < s->end && !glsl_skip(s, "*/")) s->line += *s->at++ == s->newline;
        } else if (glsl_skip(s, "//")) {
            while (s->at < s->end && *s->at != s->newline)
                if (!skip_continuation(s)) s->at++;
        } else if (!skip_continuation(s)) {
            const char *start = s->at++;
            while (glsl_is_in_word(*start) && s->at < s->end && glsl_is_in_word(*s->at)) s->at++;
            if (*start > ' ') return (glsl_token){start, (size_t)(s->at - start)};
        }
    }
    s->at += s->at < s->end;
    s->line++;
    return (glsl_token){s->at, 0};
}
