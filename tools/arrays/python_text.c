#include "tools/arrays/python_text.h"

#include <stdio.h>
#include <string.h>

/* NumPy has no bf16. Libraries that add one save it as two opaque bytes. */
static const char codes[][3] = {
    [KVM_BOOL] = "b1", [KVM_I8] = "i1",  [KVM_U8] = "u1",  [KVM_I16] = "i2", [KVM_U16] = "u2",
    [KVM_I32] = "i4",  [KVM_U32] = "u4", [KVM_I64] = "i8", [KVM_U64] = "u8", [KVM_F16] = "f2",
    [KVM_F32] = "f4",  [KVM_F64] = "f8", [KVM_BF16] = "V2"};

kvm_scalar npy_scalar_of(const char *code) {
    for (kvm_scalar scalar = KVM_BOOL; scalar <= KVM_BF16; scalar++)
        if (strcmp(code, codes[scalar]) == 0) return scalar;
    return KVM_NO_TYPE;
}

short_text npy_dtype_of(kvm_scalar scalar) {
    short_text dtype;
    snprintf(dtype.text, sizeof dtype.text, "%c%s", kvm_scalar_size(scalar) == 1 ? '|' : '<', codes[scalar]);
    return dtype;
}

bool python_at_end(python_text *text) {
    while (text->next < text->end && *text->next && strchr(" \t\r\n", *text->next)) text->next++;
    return text->next == text->end;
}

bool python_take(python_text *text, const char *word) {
    size_t length = strlen(word);
    if (python_at_end(text) || (size_t)(text->end - text->next) < length ||
        memcmp(text->next, word, length) != 0)
        return false;
    text->next += length;
    return true;
}

bool python_string(python_text *text, short_text *string) {
    if (!python_take(text, "'") && !python_take(text, "\"")) return false;
    const unsigned char *close = memchr(text->next, text->next[-1], (size_t)(text->end - text->next));
    if (!close || (size_t)(close - text->next) >= sizeof string->text) return false;
    *string = (short_text){{0}};
    memcpy(string->text, text->next, (size_t)(close - text->next));
    text->next = close + 1;
    return true;
}

static bool read_length(python_text *text, uint64_t *length) {
    if (python_at_end(text)) return false;
    const unsigned char *start = text->next;
    for (*length = 0; text->next < text->end && *text->next >= '0' && *text->next <= '9'; text->next++) {
        if (*length >= UINT64_MAX / 10) return false;
        *length = *length * 10 + (uint64_t)(*text->next - '0');
    }
    if (text->next == start) return false;
    python_take(text, "L"); /* from Python 2 */
    return true;
}

bool python_shape(python_text *text, uint64_t *shape, uint32_t most, uint32_t *axes) {
    if (!python_take(text, "(")) return false;
    for (bool more = true; !python_take(text, ")"); more = python_take(text, ",")) {
        uint64_t length;
        if (!more || !read_length(text, &length)) return false;
        if (*axes < most) shape[*axes] = length;
        ++*axes;
    }
    return true;
}

bool python_skip_list(python_text *text) {
    for (size_t open = 0; !python_at_end(text);) {
        short_text string;
        if (*text->next == '\'' || *text->next == '"') {
            if (!python_string(text, &string)) return false;
            continue;
        }
        unsigned char c = *text->next++;
        open += c == '[';
        if (c == ']' && --open == 0) return true;
    }
    return false;
}
