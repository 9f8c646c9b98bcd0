/* A shader's block as users hold it: numbers, NumPy's structured arrays, or bytes with or without padding.
 *
 * Open a block, fit it to the user's data, and copy between that data and the parameter's memory. Fitting
 * finds the length of a run-time array, and where each scalar lies in the data. Nothing here touches a file
 * or prints. A function that returns false has filled in `error`. */
#ifndef TOOLS_BLOCKS_BLOCK_H
#define TOOLS_BLOCKS_BLOCK_H

#include "tools/arrays/array.h"

/* The arrangements of the same scalars. */
typedef enum block_side {
    BLOCK_PADDED, /* as the shader declares them */
    BLOCK_PACKED, /* in the same order, without padding */
    BLOCK_HELD,   /* in the user's data */
    BLOCK_SIDES
} block_side;

typedef struct block_place {
    uint64_t offset, stride; /* as in kvm_layout */
    kvm_scalar scalar;
    bool swapped; /* not in this machine's byte order */
} block_place;

typedef struct block_part {
    const kvm_layout *layout;
    uint64_t length;          /* members or elements */
    struct block_part *parts; /* the members, or the element */
    block_place at[BLOCK_SIDES];
} block_part;

/* Start from zeros, and close it even if opening fails. */
typedef struct block {
    const kvm_binding *binding;
    block_part *root;      /* a block of one member is that member */
    block_part *open;      /* the array whose length the data decides, or NULL */
    kvm_type type;         /* the parameter's */
    block_side passed;     /* how the parameter's memory is arranged */
    kvm_scalar one_scalar; /* the type of every scalar, or KVM_NO_TYPE if they differ */
    size_t one_size;       /* likewise their size, or 0 */
    bool has_floats, has_padding;
    bool holds_more; /* the structured array that was fitted has data for which the block has no member */
} block;

/* Leaves `root` NULL for a parameter that is no shader's array. */
bool block_open(block *b, const kvm_param_info *param, kvm_error *error);
void block_close(block *b);

/* Whether the parameter is an ordinary array: no shader's, or one whose data can be arranged in only one way.
 */
bool block_is_plain(const block *b);

/* Bytes, at the fitted length. */
uint64_t block_size(const block *b, block_side side);

/* The parameter's length, in its own elements. Fails if no length gives the shader just this data. */
bool block_param_length(const block *b, uint32_t *length, kvm_error *error);

/* "f32[4]", "{n: u32, rest: f32[]}". Cut short with "..." if it is long. */
typedef struct block_text {
    char text[160];
} block_text;
block_text block_describe_layout(const kvm_layout *layout);
block_text block_describe(const block *b);

/* A uniform of 8 or 16 bits is a parameter of 32. These give its own type, and check that a value fits that.
 */
kvm_scalar block_declared_scalar(const kvm_param_info *param);
bool block_check_value(const kvm_param_info *param, const kvm_value *value, kvm_error *error);

/* "push_constant", "uniform" or "buffer". */
const char *block_resource_name(kvm_resource resource);

/* ---- Fitting ---- */

/* A set of the first two sides. */
enum {
    READ_PADDED = 1 << BLOCK_PADDED,
    READ_PACKED = 1 << BLOCK_PACKED,
    READ_EITHER = READ_PADDED | READ_PACKED
};

/* Whether raw bytes of this size are the whole block on that side. If so, they are now what is held. */
bool block_fit_bytes(block *b, block_side side, uint64_t size);

/* A uniform array may be given in part, and an index past that part traps. If this is one, makes it `open`.
 */
bool block_allow_part(block *b);

/* Whether the parameter takes this array as it is: as a block's words, or as its own packed elements. */
bool block_passes_unchanged(const block *b, const array *values);

/* A row-major array with a number for each scalar, and perhaps for the padding too. `readings` are those that
 * the caller allows, and it is an error if two of them fit. */
bool block_fit_numbers(block *b, const array *values, unsigned readings, kvm_error *error);

/* A structured array, by its fields' names. `fields` is its dtype as a .npy header lists it, and `values`
 * gives its shape and order. `size` becomes the bytes that it takes. */
bool block_fit_records(block *b, const char *fields, size_t length, const array *values, uint64_t *size,
                       kvm_error *error);

/* ---- Copying ---- */

/* Whether each scalar has the same type on both sides. A u32 may be held as a bool, which shaders store so.
 */
bool block_has_same_types(const block *b, kvm_error *error);

/* Whether the held data is already the parameter's memory. */
bool block_is_in_place(const block *b);

/* No value may change, but from f64 to f32: `rounded` counts those that did. Padding is left as it is. */
bool block_copy(const block *b, block_side from_side, const void *from, block_side to_side, void *to,
                uint64_t *rounded, kvm_error *error);

/* ---- Text ---- */

/* Fits "1,2,3" or "[{at: [0, 0, 0], mass: 1}]", and gives the parameter's memory, for free(). */
bool block_read_text(block *b, const char *text, unsigned readings, unsigned char **memory, kvm_error *error);

/* ---- Saving ---- */

/* Makes the held side a structured array that NumPy can describe, with the declared padding if it can. Gives
 * its dtype, for free(), its shape, and its size. */
bool block_hold_records(block *b, char **fields, array *values, uint64_t *size, kvm_error *error);

#endif
