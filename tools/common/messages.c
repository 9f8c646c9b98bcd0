/* Lays out errors, notes, hints and quoted source lines. */
#include "tools/common/messages.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>

/* A longer source line is quoted only around its caret. */
enum { QUOTE_WIDTH = 160, QUOTE_LEAD = 80 };

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Names and source lines come from files, and must not steer the terminal. */
static void put_visible(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        bool control = (byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f;
        fputc(control ? '?' : byte, stderr);
    }
}

__attribute__((format(printf, 1, 0))) static void put_line(const char *format, va_list values) {
    char text[8192];
    vsnprintf(text, sizeof text, format, values);
    put_visible(text, strlen(text));
    fputc('\n', stderr);
}

static void say_line(const char *format, ...) PRINTF_LIKE(1);
static void say_line(const char *format, ...) {
    va_list values;
    va_start(values, format);
    put_line(format, values);
    va_end(values);
}

void say_error(const char *format, ...) {
    fprintf(stderr, "%s: error: ", program_name);
    va_list values;
    va_start(values, format);
    put_line(format, values);
    va_end(values);
}

void say_note(const char *format, ...) {
    fprintf(stderr, "%s: note: ", program_name);
    va_list values;
    va_start(values, format);
    put_line(format, values);
    va_end(values);
}

void say_hint(const char *format, ...) {
    fputs("  hint: ", stderr);
    va_list values;
    va_start(values, format);
    put_line(format, values);
    va_end(values);
}

static const char *skip_characters(const char *text, uint32_t count) {
    for (; *text && count > 0; count--) {
        text++;
        while (continues_character(*text)) text++;
    }
    return text;
}

static void quote_source(const char *line, uint32_t column, uint32_t length) {
    if (!line || !*line) return;
    uint32_t before = column > 0 ? column - 1 : 0;
    const char *caret = skip_characters(line, before);
    bool cut = before > QUOTE_LEAD && *skip_characters(line, QUOTE_WIDTH);
    const char *first = cut ? skip_characters(line, before - QUOTE_LEAD) : line;
    const char *last = skip_characters(first, QUOTE_WIDTH);

    fputs(cut ? "    ..." : "    ", stderr);
    put_visible(first, (size_t)(last - first));
    fputs(*last ? "...\n" : "\n", stderr);
    if (column == 0) return;

    fputs(cut ? "       " : "    ", stderr);
    for (const char *at = first; at < caret; at = skip_characters(at, 1))
        fputc(*at == '\t' ? '\t' : ' ', stderr);
    fputc('^', stderr);
    for (const char *at = skip_characters(caret, 1); at < last && length > 1; length--) {
        fputc('~', stderr);
        at = skip_characters(at, 1);
    }
    fputc('\n', stderr);
}

void say_diagnostic(const kvm_diagnostic *diagnostic) {
    char place[32] = "";
    if (diagnostic->line && diagnostic->column)
        snprintf(place, sizeof place, ":%u:%u", diagnostic->line, diagnostic->column);
    else if (diagnostic->line)
        snprintf(place, sizeof place, ":%u", diagnostic->line);
    say_line("%s%s: %s: %s", *diagnostic->file ? diagnostic->file : program_name, place,
             diagnostic->severity == KVM_SEVERITY_NOTE ? "note" : "error", diagnostic->message);
    quote_source(diagnostic->source_line, diagnostic->column, diagnostic->length);
    if (*diagnostic->hint) say_hint("%s", diagnostic->hint);
}

void say_library_error(const kvm_error *error, const char *source_line) {
    char text[2 * sizeof *error];
    kvm_format_error(text, sizeof text, error);
    size_t length = strlen(text);
    if (length > 0 && text[length - 1] == '\n') text[length - 1] = '\0';

    char *details = strchr(text, '\n');
    if (details) *details++ = '\0';
    if (!error->at.file[0]) fprintf(stderr, "%s: ", program_name);
    say_line("%s", text);
    quote_source(source_line, error->at.column, 0);
    if (details) say_line("%s", details);
}

exit_status fail_stream(const FILE *stream, int cause) {
    return FAIL(EXIT_FAILED, "cannot write to standard %s: %s", stream == stdout ? "output" : "error",
                strerror(cause));
}

exit_status finish_stream(FILE *stream) {
    return fflush(stream) == 0 && !ferror(stream) ? EXIT_DONE : fail_stream(stream, errno ? errno : EIO);
}
