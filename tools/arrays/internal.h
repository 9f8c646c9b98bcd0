/* What the array formats share: errors, names, and scalars as numbers. */
#ifndef TOOLS_ARRAYS_INTERNAL_H
#define TOOLS_ARRAYS_INTERNAL_H

#include "tools/arrays/array.h"

enum { BIG_ENDIAN_HOST = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

void array_set_error(kvm_error *error, kvm_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void array_set_hint(kvm_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define ARRAY_BAD(error, ...) (array_set_error(error, KVM_ERROR_ARGUMENT, __VA_ARGS__), false)
#define ARRAY_NO_MEMORY(error) (array_set_error(error, KVM_ERROR_MEMORY, "out of memory"), false)
#define ARRAY_UNWRITTEN(error) (array_set_error(error, KVM_ERROR_FILE, "the write failed"), false)

typedef struct short_text {
    char text[128];
} short_text;

short_text name_of_type(kvm_type type);
short_text name_of_scalar(kvm_scalar scalar);
/* As Python writes a tuple: "(4, 5)", "(3,)", "()". */
short_text name_of_shape(const array *values);

/* Stops at UINT64_MAX, unless a factor is 0. */
uint64_t saturating_product(uint64_t a, uint64_t b);

/* Holds any scalar exactly. */
typedef long double number;

number scalar_load(kvm_scalar scalar, const void *from);
/* A float rounds to nearest even. Returns false, and stores nothing, if an integer type lacks the value. */
bool scalar_store(kvm_scalar scalar, number value, void *to);

#endif
