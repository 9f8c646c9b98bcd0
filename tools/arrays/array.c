/* Shapes, conversion between types and layouts, and raw bytes. */
#include "tools/arrays/internal.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(!BIG_ENDIAN_HOST, "raw bytes and written .npy files are taken straight from memory");

void array_set_error(kvm_error *error, kvm_status status, const char *format, ...) {
    *error = (kvm_error){.status = status};
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
}

void array_set_hint(kvm_error *error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(error->hint, sizeof error->hint, format, values);
    va_end(values);
}

short_text name_of_type(kvm_type type) {
    short_text name;
    type.access = 0;
    kvm_format_type(name.text, sizeof name.text, type);
    return name;
}

short_text name_of_scalar(kvm_scalar scalar) {
    return name_of_type((kvm_type){.scalar = (uint8_t)scalar, .components = 1});
}

static short_text name_of_tuple(const uint64_t *items, uint32_t count, const char *brackets, bool comma) {
    short_text name = {{brackets[0]}};
    size_t used = 1;
    for (uint32_t i = 0; i < count; i++)
        used += (size_t)snprintf(name.text + used, sizeof name.text - used, "%s%" PRIu64, i ? ", " : "",
                                 items[i]);
    snprintf(name.text + used, sizeof name.text - used, "%s%c", comma ? "," : "", brackets[1]);
    return name;
}

short_text name_of_shape(const array *values) {
    return name_of_tuple(values->shape, values->axes, "()", values->axes == 1);
}

uint64_t saturating_product(uint64_t a, uint64_t b) {
    return b != 0 && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

uint64_t array_count(const array *values) {
    uint64_t count = 1;
    for (uint32_t axis = 0; axis < values->axes; axis++)
        count = saturating_product(count, values->shape[axis]);
    return count;
}

void array_release(array *values) {
    free(values->owned);
    *values = (array){0};
}

array array_of_type(kvm_type type, const uint32_t *shape, const void *data) {
    array values = {.scalar = (kvm_scalar)type.scalar, .axes = type.rank, .data = data};
    for (uint32_t axis = 0; axis < type.rank; axis++) values.shape[axis] = shape[axis];
    if (type.components > 1) values.shape[values.axes++] = type.components;
    return values;
}

bool array_fit(const array *values, kvm_type type, uint64_t *bytes, kvm_error *error) {
    uint32_t axes = type.rank + (type.components > 1 ? 1U : 0U);
    const char *unit = axes == 1 ? "axis" : "axes";
    if (type.components > 1 && (values->axes != axes || values->shape[type.rank] != type.components))
        return ARRAY_BAD(error, "the shape is %s, but %s needs %u %s, the last of length %u",
                         name_of_shape(values).text, name_of_type(type).text, axes, unit, type.components);
    if (values->axes != axes)
        return ARRAY_BAD(error, "the shape is %s, but %s needs %u %s", name_of_shape(values).text,
                         name_of_type(type).text, axes, unit);
    for (uint32_t axis = 0; axis < axes; axis++)
        if (values->shape[axis] > UINT32_MAX)
            return ARRAY_BAD(error, "axis %u is longer than the limit of %" PRIu32 " elements", axis,
                             UINT32_MAX);
    *bytes = saturating_product(array_count(values), kvm_scalar_size((kvm_scalar)type.scalar));
    if (*bytes < UINT64_MAX) return true;
    array_set_error(error, KVM_ERROR_MEMORY, "cannot allocate the shape %s: it takes 2^64 bytes or more",
                    name_of_shape(values).text);
    return false;
}

void array_split_rows(array *values, uint32_t rows) {
    if (!rows) return;
    values->shape[values->axes] = values->shape[values->axes - 1] / rows;
    values->shape[values->axes++ - 1] = rows;
}

bool array_fit_matrices(const array *values, kvm_type type, uint32_t rows, uint64_t *bytes,
                        kvm_error *error) {
    array joined = *values;
    uint32_t columns = type.components / rows;
    if (values->axes == type.rank + 2U && values->shape[type.rank] == rows &&
        values->shape[type.rank + 1] == columns)
        joined.shape[--joined.axes - 1] = type.components;
    if (joined.axes == type.rank + 1U && joined.shape[type.rank] == type.components)
        return array_fit(&joined, type, bytes, error);
    return ARRAY_BAD(error,
                     "the shape is %s, but the parameter needs %u axes, the last two of lengths %u and %u",
                     name_of_shape(values).text, type.rank + 2U, rows, columns);
}

/* Visits an array's scalars in row-major order, whatever order they lie in. */
typedef struct cursor {
    uint64_t index[ARRAY_MAX_AXES], stride[ARRAY_MAX_AXES], offset;
} cursor;

static cursor first_scalar(const array *values) {
    cursor at = {0};
    uint64_t stride = kvm_scalar_size(values->scalar);
    for (uint32_t i = 0; i < values->axes; i++) {
        uint32_t axis = values->column_major ? i : values->axes - 1 - i;
        at.stride[axis] = stride;
        stride *= values->shape[axis];
    }
    return at;
}

static void next_scalar(const array *values, cursor *at) {
    for (uint32_t axis = values->axes; axis-- > 0;) {
        at->offset += at->stride[axis];
        if (++at->index[axis] < values->shape[axis]) return;
        at->offset -= at->stride[axis] * values->shape[axis];
        at->index[axis] = 0;
    }
}

static bool refuse_value(const array *values, const cursor *at, const void *held, kvm_scalar scalar,
                         kvm_error *error) {
    char shown[64];
    kvm_format_scalar(shown, sizeof shown, values->scalar, held);
    array_set_error(error, KVM_ERROR_ARGUMENT, "cannot convert %s to %s: the value %s%s%s would change",
                    name_of_scalar(values->scalar).text, name_of_scalar(scalar).text, shown,
                    values->axes ? " at " : "",
                    values->axes ? name_of_tuple(at->index, values->axes, "[]", false).text : "");
    array_set_hint(error, "save the data as %s, or change the parameter's type", name_of_scalar(scalar).text);
    return false;
}

static bool convert_scalar(const array *values, const void *from, kvm_scalar scalar, void *to,
                           uint64_t *rounded) {
    number value = scalar_load(values->scalar, from);
    if (values->full_scale) value = (double)value / values->full_scale; /* so that f64 rounds once */
    if (!scalar_store(scalar, value, to)) return false;
    number stored = scalar_load(scalar, to);
    if (stored == value || isnan(value)) return true;
    ++*rounded;
    return values->full_scale || (values->scalar == KVM_F64 && scalar == KVM_F32 && !isinf(stored));
}

bool array_convert(const array *values, kvm_scalar scalar, void *to, uint64_t *rounded, kvm_error *error) {
    uint64_t count = array_count(values);
    size_t from_size = kvm_scalar_size(values->scalar), to_size = kvm_scalar_size(scalar);
    bool same_bits = values->scalar == scalar && scalar != KVM_BOOL;
    *rounded = 0;
    if (same_bits && !values->swapped && !values->column_major) {
        if (count > 0) memcpy(to, values->data, count * to_size);
        return true;
    }
    cursor at = first_scalar(values);
    unsigned char *next = to;
    for (; count > 0; count--, next += to_size, next_scalar(values, &at)) {
        _Alignas(uint64_t) unsigned char swapped[sizeof(uint64_t)] = {0};
        const unsigned char *from = values->data + at.offset;
        if (values->swapped) {
            for (size_t i = 0; i < from_size; i++) swapped[i] = from[from_size - 1 - i];
            from = swapped;
        }
        if (same_bits)
            memcpy(next, from, to_size);
        else if (!convert_scalar(values, from, scalar, next, rounded))
            return refuse_value(values, &at, memmove(swapped, from, from_size), scalar, error);
    }
    return true;
}

bool raw_read(const unsigned char *bytes, size_t size, const char *shape, kvm_type type, array *values,
              kvm_error *error) {
    static const uint32_t ones[KVM_MAX_RANK] = {1, 1, 1, 1};
    size_t scalar_size = kvm_scalar_size((kvm_scalar)type.scalar),
           element_size = scalar_size * type.components;
    *values = array_of_type(type, ones, NULL);
    if (shape) {
        if (!shape_read(shape, type, values, error)) return false;
    } else if (type.rank > 1) {
        array_set_error(error, KVM_ERROR_ARGUMENT, "raw bytes have no shape, and %s needs one",
                        name_of_type(type).text);
        array_set_hint(error, "add it to the file's name, as in data.bin:4x5");
        return false;
    } else if (type.rank == 1) {
        if (size % element_size != 0)
            return ARRAY_BAD(error, "%zu bytes are not a whole number of the %zu-byte elements of %s", size,
                             element_size, name_of_type(type).text);
        values->shape[0] = size / element_size;
    }
    uint64_t needed = saturating_product(array_count(values), scalar_size);
    if (needed != size)
        return ARRAY_BAD(error, "the file has %zu bytes, but %s of shape %s takes %" PRIu64, size,
                         name_of_scalar(values->scalar).text, name_of_shape(values).text, needed);
    values->data = bytes;
    return true;
}

bool raw_write(const array *values, kvm_writer writer, void *user, kvm_error *error) {
    size_t size = array_count(values) * kvm_scalar_size(values->scalar);
    return size == 0 || writer(user, values->data, size) || ARRAY_UNWRITTEN(error);
}
