/* Data without names: its size says whether it has the block's padding, and how long a run-time array is. */
#include "tools/blocks/internal.h"

#include <inttypes.h>

enum { MOST_ALIGNMENT = 16 };

/* Whether the data, arranged as is held, is `size` bytes long. Sets a run-time array's length if so. */
static bool fits(block *b, uint64_t size) {
    if (!b->open) return size == part_size(b->root, BLOCK_HELD);
    const block_place *open = &b->open->at[BLOCK_HELD];
    if (size < open->offset || (size - open->offset) % open->stride) return false;
    b->open->length = (size - open->offset) / open->stride;
    return true;
}

bool block_fit_bytes(block *b, block_side side, uint64_t size) {
    part_hold_as(b->root, side);
    if (fits(b, size)) return true;
    if (side != BLOCK_PADDED || b->open) return false;
    /* The data may end with the last element of an array, or be padded at its end as a host's struct is. */
    uint64_t whole = part_size(b->root, side), least = whole;
    if (part_is(b->root, KVM_LAYOUT_ARRAY) && b->root->length > 1)
        least -= b->root->at[side].stride - part_size(b->root->parts, side);
    return size >= least && size < whole + MOST_ALIGNMENT;
}

bool block_passes_unchanged(const block *b, const array *values) {
    if (b->passed == BLOCK_PADDED)
        return b->type.scalar == KVM_U32 && values->scalar == KVM_U32 && values->axes == 1;
    const block_part *element = b->root->parts;
    if (!b->open && array_count(values) > part_scalars(b->root)) return false;
    return values->axes != 2 || !part_is(element, KVM_LAYOUT_ARRAY) || values->shape[1] <= element->length;
}

/* Each `unit` bytes of the declared layout are one number. Fails if a scalar lies between two. */
static bool hold_padded(block_part *part, const block_place *model, size_t unit) {
    const block_place *declared = &part->at[BLOCK_PADDED];
    size_t size = kvm_scalar_size(model->scalar);
    block_place *held = &part->at[BLOCK_HELD];
    *held = part_is(part, KVM_LAYOUT_SCALAR) ? *model : (block_place){0};
    held->offset = declared->offset / unit * size;
    held->stride = declared->stride / unit * size;
    for (uint64_t k = 0; k < part_count(part); k++)
        if (!hold_padded(&part->parts[k], model, unit)) return false;
    return declared->offset % unit == 0 && declared->stride % unit == 0;
}

/* An array with several axes has a row for each element. */
static bool fits_numbers(block *b, const array *values, block_side side) {
    block_place model = {.scalar = values->scalar, .swapped = values->swapped};
    if (side == BLOCK_PACKED)
        part_pack(b->root, BLOCK_HELD, &model);
    else if (!b->one_size || !hold_padded(b->root, &model, b->one_size))
        return false;
    return fits(b, saturating_product(array_count(values), kvm_scalar_size(values->scalar))) &&
           (values->axes < 2 || !part_is(b->root, KVM_LAYOUT_ARRAY) || values->shape[0] == b->root->length);
}

static bool refuse_count(const block *b, const array *values, kvm_error *error) {
    if (b->open) b->open->length = 0;
    uint64_t fixed = part_scalars(b->root), each = b->open ? part_scalars(b->open->parts) : 0;
    short_text given = name_of_shape(values);
    if (!b->open)
        return ARRAY_BAD(error, "%s takes %" PRIu64 " numbers, and the shape is %s", block_describe(b).text,
                         fixed, given.text);
    if (!fixed)
        return ARRAY_BAD(error, "%s takes %" PRIu64 " numbers for each element, and the shape is %s",
                         block_describe(b).text, each, given.text);
    return ARRAY_BAD(error,
                     "%s takes %" PRIu64 " numbers, then %" PRIu64 " for each element, and the shape is %s",
                     block_describe(b).text, fixed, each, given.text);
}

static bool fit_numbers(block *b, const array *values, unsigned readings, kvm_error *error) {
    if (!b->has_padding) readings = READ_PACKED;
    bool as_padded = readings & READ_PADDED && fits_numbers(b, values, BLOCK_PADDED);
    uint64_t padded_length = b->open ? b->open->length : 0;
    if (!(readings & READ_PACKED) || !fits_numbers(b, values, BLOCK_PACKED))
        return as_padded ? fits_numbers(b, values, BLOCK_PADDED) : refuse_count(b, values, error);
    if (!as_padded || !b->open || !array_count(values)) return true;
    array_set_error(error, KVM_ERROR_ARGUMENT,
                    "the layout is ambiguous: %" PRIu64 " numbers are %s with %" PRIu64
                    " elements if packed, and with %" PRIu64 " if padded as in the shader",
                    array_count(values), block_describe(b).text, b->open->length, padded_length);
    array_set_hint(error, "give %s",
                   b->open == b->root ? "each element a row of its own" : "the members by name");
    return false;
}

/* The columns of one matrix are no such elements. */
bool block_allow_part(block *b) {
    const block_part *element = b->root->parts;
    if (b->open || b->binding->resource == KVM_STORAGE_BUFFER || !part_is(b->root, KVM_LAYOUT_ARRAY))
        return false;
    if (b->passed == BLOCK_PADDED && part_is(element, KVM_LAYOUT_ARRAY) &&
        part_is(element->parts, KVM_LAYOUT_SCALAR))
        return false;
    b->open = b->root;
    return true;
}

bool block_fit_numbers(block *b, const array *values, unsigned readings, kvm_error *error) {
    if (fit_numbers(b, values, readings, error)) return true;
    kvm_error unused;
    return block_allow_part(b) && fit_numbers(b, values, readings, &unused) &&
           b->root->length <= b->root->layout->length;
}
