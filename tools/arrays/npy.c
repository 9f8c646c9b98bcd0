/* NumPy's .npy files: a magic string, a version, a Python dictionary, then the data. */
#include "tools/arrays/python_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_SIZE + 2, HEADER_ALIGNMENT = 64 };

typedef struct header_reader {
    python_text text, *fields;
    kvm_type type;
    array *values;
    kvm_error *error;
} header_reader;

static bool malformed(header_reader *reader) {
    return ARRAY_BAD(reader->error, "the .npy header is malformed");
}

static bool read_dtype(header_reader *reader) {
    short_text dtype;
    python_text start = reader->text;
    if (reader->fields && python_take(&start, "[")) {
        *reader->fields = reader->text;
        bool is_closed = python_skip_list(&reader->text);
        reader->fields->end = reader->text.next;
        return is_closed || malformed(reader);
    }
    if (python_take(&reader->text, "["))
        return ARRAY_BAD(reader->error, "cannot convert a structured dtype to %s",
                         name_of_scalar((kvm_scalar)reader->type.scalar).text);
    if (!python_string(&reader->text, &dtype)) return malformed(reader);
    const char *code = dtype.text + (dtype.text[0] && strchr("<>|=", dtype.text[0]));
    kvm_scalar scalar = reader->values->scalar = npy_scalar_of(code);
    reader->values->swapped = dtype.text[0] == '>';
    if (scalar && (scalar != KVM_BF16 || reader->type.scalar == KVM_BF16)) return true;
    array_set_error(reader->error, KVM_ERROR_ARGUMENT, "cannot convert the dtype '%s' to %s", dtype.text,
                    name_of_scalar((kvm_scalar)reader->type.scalar).text);
    array_set_hint(reader->error, "a .npy file must hold bools, integers, or floats of 16, 32 or 64 bits");
    return false;
}

static bool read_order(header_reader *reader) {
    reader->values->column_major = python_take(&reader->text, "True");
    return reader->values->column_major || python_take(&reader->text, "False") || malformed(reader);
}

static bool read_shape(header_reader *reader) {
    array *values = reader->values;
    if (!python_shape(&reader->text, values->shape, ARRAY_MAX_AXES, &values->axes)) return malformed(reader);
    /* Only the elements that could be matrices take two axes. */
    unsigned most = ARRAY_MAX_AXES - (reader->type.components < 4);
    return values->axes <= most ||
           ARRAY_BAD(reader->error, "the shape has more than %u axes, too many for %s", most,
                     name_of_type(reader->type).text);
}

static bool read_dictionary(header_reader *reader) {
    static const struct {
        const char *key;
        bool (*read)(header_reader *reader);
    } fields[] = {{"descr", read_dtype}, {"fortran_order", read_order}, {"shape", read_shape}};
    enum { FIELD_COUNT = sizeof fields / sizeof fields[0] };
    unsigned seen = 0;
    if (!python_take(&reader->text, "{")) return malformed(reader);
    for (bool more = true; !python_take(&reader->text, "}"); more = python_take(&reader->text, ",")) {
        short_text key;
        if (!more || !python_string(&reader->text, &key) || !python_take(&reader->text, ":"))
            return malformed(reader);
        unsigned field = 0;
        while (field < FIELD_COUNT && strcmp(key.text, fields[field].key) != 0) field++;
        if (field == FIELD_COUNT || seen & 1U << field) return malformed(reader);
        seen |= 1U << field;
        if (!fields[field].read(reader)) return false;
    }
    return (seen == (1U << FIELD_COUNT) - 1 && python_at_end(&reader->text)) || malformed(reader);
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
            reader->text.next = bytes + start;
            reader->text.end = reader->text.next + length;
            return true;
        }
    }
    return ARRAY_BAD(error, "the file is cut short in its header");
}

bool npy_read_any(const unsigned char *bytes, size_t size, kvm_type type, array *values, python_text *fields,
                  kvm_error *error) {
    *values = (array){0};
    header_reader reader = {.fields = fields, .type = type, .values = values, .error = error};
    if (!find_header(bytes, size, &reader) || !read_dictionary(&reader)) return false;
    size_t present = size - (size_t)(reader.text.end - bytes);
    uint64_t needed = saturating_product(array_count(values), kvm_scalar_size(values->scalar));
    if (values->scalar && needed != present)
        return ARRAY_BAD(error, "the file is %s: %s of shape %s takes %" PRIu64 " bytes, and it has %zu",
                         needed > present ? "cut short" : "too long", name_of_scalar(values->scalar).text,
                         name_of_shape(values).text, needed, present);
    values->data = reader.text.end;
    return true;
}

bool npy_read(const unsigned char *bytes, size_t size, kvm_type type, array *values, kvm_error *error) {
    return npy_read_any(bytes, size, type, values, NULL, error);
}

bool npy_write_header(const char *dtype, const array *values, kvm_writer writer, void *user) {
    static const char before[] = "{'descr': ";
    char after[sizeof(short_text) + 2 * (size_t)HEADER_ALIGNMENT];
    size_t own = (size_t)snprintf(after, sizeof after, ", 'fortran_order': False, 'shape': %s, }",
                                  name_of_shape(values).text);
    /* Version 2 differs only in the size of the length. */
    bool is_long = strlen(dtype) > UINT16_MAX - sizeof before - sizeof after;
    size_t start = LENGTH_OFFSET + (is_long ? 4U : 2U), ahead = strlen(before) + strlen(dtype);
    while ((start + ahead + own + 1) % HEADER_ALIGNMENT != 0) after[own++] = ' ';
    after[own++] = '\n';
    char prefix[LENGTH_OFFSET + sizeof(uint32_t)] = {[MAGIC_SIZE] = is_long ? 2 : 1};
    memcpy(prefix, MAGIC, MAGIC_SIZE);
    memcpy(prefix + LENGTH_OFFSET, &(uint32_t){(uint32_t)(ahead + own)}, sizeof(uint32_t));
    return writer(user, prefix, start) && writer(user, before, strlen(before)) &&
           writer(user, dtype, strlen(dtype)) && writer(user, after, own);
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
    char dtype[sizeof "'<f4'"];
    snprintf(dtype, sizeof dtype, "'%.3s'", npy_dtype_of(widened ? KVM_F32 : values->scalar).text);
    if (!npy_write_header(dtype, values, writer, user)) return ARRAY_UNWRITTEN(error);
    if (!widened) return raw_write(values, writer, user, error);
    return write_bf16_as_f32(values, writer, user) || ARRAY_UNWRITTEN(error);
}
