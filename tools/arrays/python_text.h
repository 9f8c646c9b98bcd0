/* The Python literals that a .npy header is written in. Each reader first skips spaces. */
#ifndef TOOLS_ARRAYS_PYTHON_TEXT_H
#define TOOLS_ARRAYS_PYTHON_TEXT_H

#include "tools/arrays/internal.h"

typedef struct python_text {
    const unsigned char *next, *end;
} python_text;

bool python_at_end(python_text *text);
bool python_take(python_text *text, const char *word);
bool python_string(python_text *text, short_text *string);

/* A tuple of lengths. `axes` counts them all, and the first `most` are stored. */
bool python_shape(python_text *text, uint64_t *shape, uint32_t most, uint32_t *axes);

/* Moves behind the list that starts here. */
bool python_skip_list(python_text *text);

/* From a code such as "f4", or KVM_NO_TYPE; and to a dtype such as "<f4". */
kvm_scalar npy_scalar_of(const char *code);
short_text npy_dtype_of(kvm_scalar scalar);

/* ---- Of npy.c ---- */

/* As npy_read, but a structured array is read too. `fields` then becomes its dtype, and the data's size is
 * left for the caller to check. */
bool npy_read_any(const unsigned char *bytes, size_t size, kvm_type type, array *values, python_text *fields,
                  kvm_error *error);

/* `dtype` is a Python literal, and `values` gives the shape. */
bool npy_write_header(const char *dtype, const array *values, kvm_writer writer, void *user);

#endif
