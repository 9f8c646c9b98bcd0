/* Arrays written on a command line: lists of literals, and shapes. */
#include "tools/arrays/internal.h"

#include <stdlib.h>
#include <string.h>

static const char SPACES[] = " \t\r\n";

bool shape_read(const char *text, kvm_type type, array *values, kvm_error *error) {
    static const uint32_t zeros[KVM_MAX_RANK] = {0};
    static const char *const examples[] = {"", "1000", "4x5", "4x5x6", "4x5x6x7"};
    if (type.rank == 0)
        return ARRAY_BAD(error, "%s is not an array, and has no shape", name_of_type(type).text);
    *values = array_of_type(type, zeros, NULL);
    const char *next = text;
    for (uint32_t axis = 0; *next >= '0' && *next <= '9'; axis++) {
        char *end;
        values->shape[axis] = strtoull(next, &end, 10);
        if (axis + 1 == type.rank && *end == '\0') return true;
        if (axis + 1 == type.rank || *end != 'x') break;
        next = end + 1;
    }
    array_set_error(error, KVM_ERROR_ARGUMENT, "'%.100s' is not a shape for %s", text,
                    name_of_type(type).text);
    array_set_hint(error, "it needs %u whole number%s, as in %s", type.rank, type.rank == 1 ? "" : "s",
                   examples[type.rank]);
    return false;
}

typedef struct list_reader {
    char *next; /* in a copy of the text */
    array *values;
    unsigned char *end; /* of the scalars so far */
    bool measured[ARRAY_MAX_AXES];
    kvm_error *error;
} list_reader;

static char peek(list_reader *reader) {
    reader->next += strspn(reader->next, SPACES);
    return *reader->next;
}

static bool take(list_reader *reader, char wanted) {
    if (peek(reader) != wanted) return false;
    reader->next++;
    return true;
}

static bool expected(list_reader *reader, const char *what) {
    if (!peek(reader)) return ARRAY_BAD(reader->error, "expected %s at the end", what);
    return ARRAY_BAD(reader->error, "expected %s at '%.20s'", what, reader->next);
}

static bool read_literal(list_reader *reader) {
    peek(reader);
    size_t length = strcspn(reader->next, ",[] \t\r\n");
    if (length == 0) return expected(reader, "a value");
    char after = reader->next[length];
    reader->next[length] = '\0';
    kvm_status status = kvm_parse_scalar(reader->next, reader->values->scalar, reader->end, reader->error);
    reader->next += length;
    *reader->next = after;
    reader->end += kvm_scalar_size(reader->values->scalar);
    return status == KVM_OK;
}

/* Reads the items of one axis, up to `closer`. */
static bool read_items(list_reader *reader, uint32_t axis, char closer) {
    array *values = reader->values;
    uint64_t length = 0;
    if (closer != ']' || peek(reader) != closer) {
        do {
            bool innermost = axis + 1 == values->axes;
            if (!innermost && !take(reader, '[')) return expected(reader, "'['");
            if (!(innermost ? read_literal(reader) : read_items(reader, axis + 1, ']'))) return false;
            length++;
        } while (take(reader, ','));
    }
    if (peek(reader) != closer) return expected(reader, closer ? "',' or ']'" : "','");
    if (closer) reader->next++;
    if (reader->measured[axis] && values->shape[axis] != length)
        return ARRAY_BAD(reader->error, "the rows differ in length: %llu and %llu",
                         (unsigned long long)values->shape[axis], (unsigned long long)length);
    reader->measured[axis] = true;
    values->shape[axis] = length;
    return true;
}

static bool read_list(list_reader *reader) {
    uint32_t depth = 0;
    for (const char *at = reader->next; *at && (*at == '[' || strchr(SPACES, *at)); at++) depth += *at == '[';
    if (depth > ARRAY_MAX_AXES) return ARRAY_BAD(reader->error, "the brackets nest too deeply");
    reader->values->axes = depth ? depth : 1;
    if (!read_items(reader, 0, take(reader, '[') ? ']' : '\0')) return false;
    return !peek(reader) || expected(reader, "nothing more");
}

/* A flat list may also stand for one scalar, for vectors one after another, or for any empty array. */
static bool shape_flat_list(array *values, kvm_type type, kvm_error *error) {
    static const uint32_t zeros[KVM_MAX_RANK] = {0};
    unsigned long long length = values->shape[0], elements = length / type.components;
    if (type.rank == 0 && length != type.components)
        return ARRAY_BAD(error, "%s takes %u value%s, not %llu", name_of_type(type).text, type.components,
                         type.components == 1 ? "" : "s", length);
    if (type.rank > 1 && length > 0) {
        array_set_error(error, KVM_ERROR_ARGUMENT, "a flat list has one axis, but %s has %u",
                        name_of_type(type).text, type.rank);
        array_set_hint(error, "put each row in brackets, as in '[[1,2],[3,4]]'");
        return false;
    }
    if (elements * type.components != length)
        return ARRAY_BAD(error, "%s takes a multiple of %u values, not %llu", name_of_type(type).text,
                         type.components, length);
    array shaped = array_of_type(type, zeros, values->data);
    if (type.rank > 0) shaped.shape[0] = elements;
    shaped.owned = values->owned;
    *values = shaped;
    return true;
}

bool list_read(const char *text, kvm_type type, array *values, kvm_error *error) {
    *values = (array){.scalar = (kvm_scalar)type.scalar};
    char *copy = strdup(text);
    /* Each literal but the last takes a character and a comma. */
    values->data = values->owned = calloc(strlen(text) / 2 + 1, kvm_scalar_size(values->scalar));
    list_reader reader = {.next = copy, .values = values, .end = values->owned, .error = error};
    bool done = copy && values->owned ? read_list(&reader) : ARRAY_NO_MEMORY(error);
    if (done && values->axes == 1) done = shape_flat_list(values, type, error);
    free(copy);
    if (!done) array_release(values);
    return done;
}
