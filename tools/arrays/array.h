/* Arrays as files and command lines hold them. The readers work on bytes, and the writers through a
 * kvm_writer: nothing here touches a file or prints. A function that returns false has filled in `error`. */
#ifndef TOOLS_ARRAYS_ARRAY_H
#define TOOLS_ARRAYS_ARRAY_H

#include <kvmrt/kvm.h>

/* A vector's components are one more axis, and a matrix's rows and columns are two. */
enum { ARRAY_MAX_AXES = KVM_MAX_RANK + 2 };

typedef struct array {
    kvm_scalar scalar;
    uint32_t axes;
    uint64_t shape[ARRAY_MAX_AXES];
    bool swapped;        /* not in this machine's byte order */
    bool column_major;   /* Fortran order */
    uint32_t full_scale; /* if not 0, each value stands for its fraction of this */
    const unsigned char *data;
    void *owned; /* what array_release frees; else `data` points into the reader's input */
} array;

void array_release(array *values);

/* ---- Files of the wrong kind ---- */

typedef struct content {
    const char *name, *hint; /* "a JPEG picture", and how to make it readable */
} content;

/* What the bytes hold, if they are surely not raw values of `scalar`; else NULL. */
const content *content_unless_raw(const unsigned char *bytes, size_t size, kvm_scalar scalar);

/* Fails with "not <wanted>", and what the bytes are instead if that is known. */
bool content_refuse(const unsigned char *bytes, size_t size, const char *wanted, kvm_error *error);

/* ---- Readers. `type` is what the array is for; array_fit then checks the shape against it. ---- */

bool npy_recognise(const unsigned char *bytes, size_t size);
bool npy_read(const unsigned char *bytes, size_t size, kvm_type type, array *values, kvm_error *error);

bool image_recognise(const unsigned char *bytes, size_t size);
bool image_read(const unsigned char *bytes, size_t size, kvm_type type, array *values, kvm_error *error);

/* `shape` is "4x5", or NULL for one axis as long as the bytes make it. */
bool raw_read(const unsigned char *bytes, size_t size, const char *shape, kvm_type type, array *values,
              kvm_error *error);

/* "1,2,3" or "[[1, 2], [3, 4]]" */
bool list_read(const char *text, kvm_type type, array *values, kvm_error *error);

/* "4x5". The array has no data. */
bool shape_read(const char *text, kvm_type type, array *values, kvm_error *error);

/* ---- Shapes and conversion ---- */

bool scalar_is_float(kvm_scalar scalar);

/* `shape` has `type.rank` entries. */
array array_of_type(kvm_type type, const uint32_t *shape, const void *data);

/* Checks that the shape suits `type`, and gives the bytes that the array takes as that type. */
bool array_fit(const array *values, kvm_type type, uint64_t *bytes, kvm_error *error);

/* Makes the last axis, which holds a matrix's scalars, into its rows and its columns. `rows` may be 0. */
void array_split_rows(array *values, uint32_t rows);

/* As array_fit, for matrices, whose scalars are `type`'s components. They may lie along one axis, or two. */
bool array_fit_matrices(const array *values, kvm_type type, uint32_t rows, uint64_t *bytes, kvm_error *error);

/* The scalars in it; UINT64_MAX if they are too many to count. */
uint64_t array_count(const array *values);

/* Writes it row-major as `scalar`. No value may change, but for fractions and from f64 to f32:
 * `rounded` counts those that did. */
bool array_convert(const array *values, kvm_scalar scalar, void *to, uint64_t *rounded, kvm_error *error);

/* ---- Writers, of arrays from array_of_type. A writer that refuses gives KVM_ERROR_FILE. ---- */

bool npy_write(const array *values, kvm_writer writer, void *user, kvm_error *error);
bool raw_write(const array *values, kvm_writer writer, void *user, kvm_error *error);

/* Whether arrays of this type can be pictures. */
bool image_suits(kvm_type type, kvm_error *error);

/* `depth` is 8 or 16. `clamped` counts the values that were outside a sample's range. */
bool image_write(const array *values, int depth, kvm_writer writer, void *user, uint64_t *clamped,
                 kvm_error *error);

#endif
