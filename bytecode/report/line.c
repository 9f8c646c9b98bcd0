/* The format of a `print`, and the line that it makes. */
#include "bytecode/report.h"

#include <string.h>

static bc_piece bad(const char *why) {
    return (bc_piece){.kind = BC_PIECE_BAD, .text = why, .length = strlen(why)};
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Stops growing once it is past the limit. */
static uint32_t take_number(const char **at) {
    uint32_t number = 0;
    for (; is_digit(**at); ++*at)
        if (number <= BC_MAX_FIELD_WIDTH) number = number * 10 + (uint32_t)(**at - '0');
    return number;
}

static bc_piece take_field(const char **format) {
    const char *start = *format, *at = start + 1;
    bc_field field = {.precision = -1};
    if (*at == ':') {
        field.zero_pad = *++at == '0';
        field.width = take_number(&at);
        if (*at == '.') {
            if (!is_digit(*++at)) return bad("a precision needs digits after its '.'");
            field.precision = (int32_t)take_number(&at);
        }
        if (*at && strchr("dxXfeg", *at)) field.style = *at++;
    }
    if (!strchr(at, '}')) return bad("a '{' is never closed; write {{ for a brace");
    if (*at != '}') return bad("a field is {} or {:[0][width][.precision][dxXfeg]}");
    if (field.width > BC_MAX_FIELD_WIDTH || field.precision > BC_MAX_FIELD_WIDTH)
        return bad("a field's width and precision are limited to 1024");
    *format = at + 1;
    return (bc_piece){
        .kind = BC_PIECE_FIELD, .text = start, .length = (size_t)(*format - start), .field = field};
}

bc_piece bc_next_piece(const char **format) {
    const char *at = *format;
    if (!*at) return (bc_piece){.kind = BC_PIECE_END, .text = at};
    size_t length = strcspn(at, "{}");
    if (!length && at[1] != at[0])
        return *at == '{' ? take_field(format) : bad("a '}' closes nothing; write }} for a brace");
    *format += length ? length : 2;
    return (bc_piece){.kind = BC_PIECE_TEXT, .text = at, .length = length ? length : 1};
}

const char *bc_field_mismatch(bc_field field, kvm_scalar type) {
    bool integer_style = field.style && strchr("dxX", field.style);
    if (bc_is_float(type)) return integer_style ? "the styles d, x and X show integers" : NULL;
    if (field.precision >= 0 && (integer_style || !field.style))
        return "a precision needs a float, or the style f, e or g";
    return NULL;
}

static size_t put(char *out, size_t size, size_t at, const char *text, size_t length) {
    if (at < size) memcpy(out + at, text, length < size - at ? length : size - at);
    return at + length;
}

size_t bc_format_line(char *out, size_t size, const bc_code *code, const bc_inst *print,
                      const uint64_t *values) {
    const char *format = print->text;
    size_t length = 0;
    for (unsigned k = 0;;) {
        bc_piece piece = bc_next_piece(&format);
        char text[BC_MAX_FIELD_TEXT];
        if (piece.kind == BC_PIECE_FIELD) {
            piece.length = bc_format_field(text, piece.field, bc_scalar_of(code, print->src[k]), values[k]);
            piece.text = text;
            k++;
        } else if (piece.kind != BC_PIECE_TEXT) {
            return put(out, size, length, "\n", 1);
        }
        length = put(out, size, length, piece.text, piece.length);
    }
}
