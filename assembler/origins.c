/* Generated source can say where its parts came from, so that the line table names the user's own file.
 *
 *     ;@ origin "blur.py"
 *     ;@ 3:5 12:9
 *
 * From line 3, column 5 of this source, up to the next entry, code comes from line 12, column 9 of blur.py.
 * These are comments of the main source, and the first one that is malformed or out of order ends the list.
 */
#include "assembler/context.h"
#include "bytecode/format/format.h"

#include <string.h>

static const char FILE_MARK[] = "\n;@ origin \"", ENTRY_MARK[] = "\n;@ ";

typedef struct reader {
    const char *at, *end;
} reader;

static bool accept(reader *r, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(r->end - r->at) < length || memcmp(r->at, text, length) != 0) return false;
    r->at += length;
    return true;
}

static bool read_number(reader *r, uint32_t *number) {
    const char *start = r->at;
    for (*number = 0; r->at < r->end && r->at - start < 9 && *r->at >= '0' && *r->at <= '9'; r->at++)
        *number = *number * 10 + (uint32_t)(*r->at - '0');
    return r->at > start;
}

static bool read_place(reader *r, bc_loc *loc) {
    uint32_t column;
    if (!read_number(r, &loc->line) || !accept(r, ":") || !read_number(r, &column)) return false;
    loc->column = column <= UINT16_MAX ? (uint16_t)column : 0;
    return true;
}

/* The name runs to the line's last quote, so it needs no escapes. */
static bool read_file(asm_context *as, reader *r, uint16_t *file) {
    const char *newline = memchr(r->at, '\n', (size_t)(r->end - r->at));
    if (!newline || newline - r->at < 2 || newline[-1] != '"' || as->sources.count >= BC_MAX_FILES)
        return false;
    *file =
        (uint16_t)asm_add_unread_source(as, bc_strndup(as->arena, r->at, (size_t)(newline - 1 - r->at)), 0);
    r->at = newline;
    return true;
}

static bool is_before(bc_loc a, bc_loc b) {
    return a.line != b.line ? a.line < b.line : a.column < b.column;
}

void asm_read_origins(asm_context *as) {
    asm_source source = as->sources.at[0];
    if (source.is_shader) return;
    reader r = {memmem(source.text, source.size, FILE_MARK, strlen(FILE_MARK)), source.text + source.size};
    for (asm_origin origin = {0}; r.at;) {
        if (accept(&r, FILE_MARK) && !read_file(as, &r, &origin.to.file)) return;
        bc_loc previous = origin.from;
        if (!accept(&r, ENTRY_MARK) || !read_place(&r, &origin.from) || !accept(&r, " ") ||
            !read_place(&r, &origin.to) || is_before(origin.from, previous))
            return;
        BC_PUSH(as->arena, as->origins, origin);
    }
}

bc_loc asm_origin_of(const asm_context *as, bc_loc loc) {
    uint32_t low = 0, high = loc.file ? 0 : as->origins.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (is_before(loc, as->origins.at[middle].from))
            high = middle;
        else
            low = middle + 1;
    }
    return low ? as->origins.at[low - 1].to : loc;
}
