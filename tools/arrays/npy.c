/* NumPy's .npy files: a magic string, a version, a Python dictionary, then the data. */
#include "tools/arrays/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_SIZE + 2, HEADER_ALIGNMENT = 64 };

/* NumPy has no bf16. Libraries that add one save it as two opaque bytes. */
static const struct {
    char code[3];
    kvm_scalar scalar;
} dtypes[] = {{"b1", KVM_BOOL}, {"i1", KVM_I8},  {"u1", KVM_U8},  {"i2", KVM_I16}, {"u2", KVM_U16},
              {"i4", KVM_I32},  {"u4", KVM_U32}, {"i8", KVM_I64}, {"u8", KVM_U64}, {"f2", KVM_F16},
              {"f4", KVM_F32},  {"f8", KVM_F64}, {"V2", KVM_BF16}};
enum { DTYPE_COUNT = sizeof dtypes / sizeof dtypes[0] };

typedef struct header_reader {
    const unsigned char *next, *end;
    kvm_type type;
    array *values;
    kvm_error *error;
} header_reader;

static bool malformed(header_reader *reader) {
    return ARRAY_BAD(reader->error, "the .npy header is malformed");
}

static void skip_spaces(header_reader *reader) {
    while (reader->next < reader->end && *reader->next && strchr(" \t\r\n", *reader->next)) reader->next++;
}

static bool take(header_reader *reader, const char *word) {
    skip_spaces(reader);
    size_t length = strlen(word);
    if ((size_t)(reader->end - reader->next) < length || memcmp(reader->next, word, length) != 0)
        return false;
    reader->next += length;
    return true;
}

static bool read_string(header_reader *reader, short_text *string) {
    if (!take(reader, "'") && !take(reader, "\"")) return false;
    const unsigned char *close = memchr(reader->next, reader->next[-1], (size_t)(reader->end - reader->next));
    if (!close || (size_t)(close - reader->next) >= sizeof string->text) return false;
    *string = (short_text){{0}};
    memcpy(string->text, reader->next, (size_t)(close - reader->next));
    reader->next = close + 1;
    return true;
}

static bool read_dtype(header_reader *reader) {
    short_text dtype;
    if (take(reader, "["))
        return ARRAY_BAD(reader->error, "cannot convert a structured dtype to %s",
                         name_of_scalar((kvm_scalar)reader->type.scalar).text);
    if (!read_string(reader, &dtype)) return malformed(reader);
    const char *code = dtype.text + (dtype.text[0] && strchr("<>|=", dtype.text[0]));
    for (size_t i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(code, dtypes[i].code) != 0) continue;
        if (dtypes[i].scalar == KVM_BF16 && reader->type.scalar != KVM_BF16) break;
        reader->values->scalar = dtypes[i].scalar;
        reader->values->swapped = dtype.text[0] == '>';
        return true;
    }
    array_set_error(reader->error, KVM_ERROR_ARGUMENT, "cannot convert the dtype '%s' to %s", dtype.text,
                    name_of_scalar((kvm_scalar)reader->type.scalar).text);
    array_set_hint(reader->error, "a .npy file must hold bools, integers, or floats of 16, 32 or 64 bits");
    return false;
}

static bool read_order(header_reader *reader) {
    reader->values->column_major = take(reader, "True");
    return reader->values->column_major || take(reader, "False") || malformed(reader);
}

static bool read_length(header_reader *reader, uint64_t *length) {
    skip_spaces(reader);
    const unsigned char *start = reader->next;
    for (*length = 0; reader->next < reader->end && *reader->next >= '0' && *reader->next <= '9';
         reader->next++) {
        if (*length >= UINT64_MAX / 10) return false;
        *length = *length * 10 + (uint64_t)(*reader->next - '0');
    }
    if (reader->next == start) return false;
    take(reader, "L"); /* from Python 2 */
    return true;
}

static bool read_shape(header_reader *reader) {
    array *values = reader->values;
    if (!take(reader, "(")) return malformed(reader);
    for (bool more = true; !take(reader, ")"); more = take(reader, ",")) {
        uint64_t length;
        if (!more || !read_length(reader, &length)) return malformed(reader);
        if (values->axes == ARRAY_MAX_AXES)
            return ARRAY_BAD(reader->error, "the shape has more than %d axes, too many for %s",
                             ARRAY_MAX_AXES, name_of_type(reader->type).text);
        values->shape[values->axes++] = length;
    }
    return true;
}

static bool read_dictionary(header_reader *reader) {
    static const struct {
        const char *key;
        bool (*read)(header_reader *reader);
    } fields[] = {{"descr", read_dtype}, {"fortran_order", read_order}, {"shape", read_shape}};
    enum { FIELD_COUNT = sizeof fields / sizeof fields[0] };
    unsigned seen = 0;
    if (!take(reader, "{")) return malformed(reader);
    for (bool more = true; !take(reader, "}"); more = take(reader, ",")) {
        short_text key;
        if (!more || !read_string(reader, &key) || !take(reader, ":")) return malformed(reader);
        unsigned field = 0;
        while (field < FIELD_COUNT && strcmp(key.text, fields[field].key) != 0) field++;
        if (field == FIELD_COUNT || seen & 1U << field) return malformed(reader);
        seen |= 1U << field;
        if (!fields[field].read(reader)) return false;
    }
    skip_spaces(reader);
    return (seen == (1U << FIELD_COUNT) - 1 && reader->next == reader->end) || malformed(reader);
}

bool npy_recognise(const unsigned char *bytes, size_t size) {
    return size >= MAGIC_SIZE && memcmp(bytes, MAGIC, MAGIC_SIZE) == 0;
}

static bool find_header(const unsigned char *bytes, size_t size, header_reader *reader) {
    kvm_error *error = reader->error;
    if (size == 0) return ARRAY_BAD(error, "the file is empty");
    if (!npy_recognise(bytes, size)) return content_refuse(bytes, size, "a .npy file", error);
    if (size >= LENGTH_OFFSET) {
        unsigned major = bytes[MAGIC_SIZE], minor = bytes[MAGIC_SIZE + 1];
        if (major < 1 || major > 3 || minor != 0)
            return ARRAY_BAD(error, "the .npy version is %u.%u; only 1.0, 2.0 and 3.0 are known", major,
                             minor);
        size_t start = LENGTH_OFFSET + (major == 1 ? 2U : 4U), length = 0;
        for (size_t i = start; size >= start && i > LENGTH_OFFSET; i--) length = length << 8 | bytes[i - 1];
        if (size >= start && length <= size - start) {
            reader->next = bytes + start;
            reader->end = reader->next + length;
            return true;
        }
    }
    return ARRAY_BAD(error, "the file is cut short in its header");
}

bool npy_read(const unsigned char *bytes, size_t size, kvm_type type, array *values, kvm_error *error) {
    *values = (array){0};
    header_reader reader = {.type = type, .values = values, .error = error};
    if (!find_header(bytes, size, &reader) || !read_dictionary(&reader)) return false;
    size_t present = size - (size_t)(reader.end - bytes);
    uint64_t needed = saturating_product(array_count(values), kvm_scalar_size(values->scalar));
    if (needed != present)
        return ARRAY_BAD(error, "the file is %s: %s of shape %s takes %" PRIu64 " bytes, and it has %zu",
                         needed > present ? "cut short" : "too long", name_of_scalar(values->scalar).text,
                         name_of_shape(values).text, needed, present);
    values->data = reader.end;
    return true;
}

static bool write_header(const array *values, kvm_scalar scalar, kvm_writer writer, void *user) {
    enum { START = LENGTH_OFFSET + 2 };
    size_t dtype = 0;
    while (dtype + 1 < DTYPE_COUNT && dtypes[dtype].scalar != scalar) dtype++;
    char header[4 * HEADER_ALIGNMENT] = {[MAGIC_SIZE] = 1};
    memcpy(header, MAGIC, MAGIC_SIZE);
    size_t size = START + (size_t)snprintf(header + START, sizeof header - START,
                                           "{'descr': '%c%s', 'fortran_order': False, 'shape': %s, }",
                                           kvm_scalar_size(scalar) == 1 ? '|' : '<', dtypes[dtype].code,
                                           name_of_shape(values).text);
    while ((size + 1) % HEADER_ALIGNMENT != 0) header[size++] = ' ';
    header[size++] = '\n';
    header[LENGTH_OFFSET] = (char)(size - START);
    return writer(user, header, size);
}

static bool write_bf16_as_f32(const array *values, kvm_writer writer, void *user) {
    enum { CHUNK = 4096 };
    uint32_t wide[CHUNK];
    const unsigned char *next = values->data;
    for (uint64_t left = array_count(values); left > 0;) {
        size_t count = left < CHUNK ? (size_t)left : CHUNK;
        for (size_t i = 0; i < count; i++, next += 2)
            wide[i] = (uint32_t)next[1] << 24 | (uint32_t)next[0] << 16;
        if (!writer(user, wide, count * sizeof *wide)) return false;
        left -= count;
    }
    return true;
}

bool npy_write(const array *values, kvm_writer writer, void *user, kvm_error *error) {
    bool widened = values->scalar == KVM_BF16;
    if (!write_header(values, widened ? KVM_F32 : values->scalar, writer, user))
        return ARRAY_UNWRITTEN(error);
    if (!widened) return raw_write(values, writer, user, error);
    return write_bf16_as_f32(values, writer, user) || ARRAY_UNWRITTEN(error);
}
