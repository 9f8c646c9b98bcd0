/* A block's parts, and where they lie. */
#include "tools/blocks/internal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t count_parts(const kvm_layout *layout) {
    size_t count = 1;
    if (layout->kind == KVM_LAYOUT_ARRAY) return count + count_parts(layout->parts);
    for (uint32_t k = 0; k < layout->length; k++) count += count_parts(&layout->parts[k]);
    return count;
}

static void build(block *b, block_part *part, const kvm_layout *layout, block_part **spare) {
    *part = (block_part){.layout = layout, .length = layout->length, .parts = *spare};
    part->at[BLOCK_PADDED] = (block_place){layout->offset, layout->stride, layout->scalar, false};
    *spare += part_count(part);
    for (uint64_t k = 0; k < part_count(part); k++) build(b, &part->parts[k], &layout->parts[k], spare);
    if (part_is(part, KVM_LAYOUT_ARRAY) && !part->length) b->open = part;
    if (!part_is(part, KVM_LAYOUT_SCALAR)) return;
    if (b->one_scalar != layout->scalar) b->one_scalar = KVM_NO_TYPE;
    if (b->one_size != kvm_scalar_size(layout->scalar)) b->one_size = 0;
    b->has_floats |= scalar_is_float(layout->scalar);
}

static bool lie_alike(const block_part *part, block_side one, block_side other) {
    const block_place *a = &part->at[one], *b = &part->at[other];
    if (a->offset != b->offset || a->stride != b->stride || a->scalar != b->scalar ||
        a->swapped != b->swapped)
        return false;
    for (uint64_t k = 0; k < part_count(part); k++)
        if (!lie_alike(&part->parts[k], one, other)) return false;
    return true;
}

static const kvm_layout *unwrapped(const kvm_layout *layout) {
    while (layout->kind == KVM_LAYOUT_STRUCT && layout->length == 1 && !layout->parts->offset)
        layout = layout->parts;
    return layout;
}

static kvm_scalar first_scalar(const kvm_layout *layout) {
    while (layout->kind != KVM_LAYOUT_SCALAR) layout = layout->parts;
    return layout->scalar;
}

bool block_open(block *b, const kvm_param_info *param, kvm_error *error) {
    *b = (block){.binding = param->binding, .type = param->type};
    if (!param->binding || !param->type.rank || param->binding->resource >= KVM_STORAGE_IMAGE) return true;
    const kvm_layout *layout = unwrapped(&param->binding->layout);
    b->one_scalar = first_scalar(layout);
    b->one_size = kvm_scalar_size(b->one_scalar);
    b->passed = param->binding->is_packed ? BLOCK_PACKED : BLOCK_PADDED;
    b->root = calloc(count_parts(layout), sizeof *b->root);
    if (!b->root) return ARRAY_NO_MEMORY(error);
    build(b, b->root, layout, &(block_part *){b->root + 1});
    b->root->at[BLOCK_PADDED].offset = 0;
    part_pack(b->root, BLOCK_PACKED, NULL);
    b->has_padding = !lie_alike(b->root, BLOCK_PADDED, BLOCK_PACKED);
    return true;
}

bool block_is_plain(const block *b) {
    return !b->root || (b->passed == BLOCK_PACKED && !b->has_padding);
}

void block_close(block *b) {
    free(b->root);
    b->root = NULL;
}

uint64_t part_size(const block_part *part, block_side side) {
    if (part_is(part, KVM_LAYOUT_SCALAR)) return kvm_scalar_size(part->at[side].scalar);
    if (part_is(part, KVM_LAYOUT_ARRAY)) return part->length * part->at[side].stride;
    uint64_t size = 0;
    for (const block_part *member = part->parts; member < part->parts + part->length; member++) {
        uint64_t end = member->at[side].offset + part_size(member, side);
        if (size < end) size = end;
    }
    return size;
}

uint64_t part_scalars(const block_part *part) {
    uint64_t count = part_is(part, KVM_LAYOUT_SCALAR);
    for (uint64_t k = 0; k < part_count(part); k++) count += part_scalars(&part->parts[k]);
    return part_is(part, KVM_LAYOUT_ARRAY) ? count * part->length : count;
}

uint64_t part_pack(block_part *part, block_side side, const block_place *model) {
    block_place *place = &part->at[side];
    *place = (block_place){.offset = place->offset};
    if (part_is(part, KVM_LAYOUT_SCALAR)) {
        place->scalar = model ? model->scalar : part->layout->scalar;
        place->swapped = model && model->swapped;
        return kvm_scalar_size(place->scalar);
    }
    uint64_t size = 0;
    for (uint64_t k = 0; k < part_count(part); k++) {
        part->parts[k].at[side].offset = size;
        size += part_pack(&part->parts[k], side, model);
    }
    if (part_is(part, KVM_LAYOUT_STRUCT)) return size;
    place->stride = size;
    return size * part->length;
}

void part_hold_as(block_part *part, block_side side) {
    part->at[BLOCK_HELD] = part->at[side];
    for (uint64_t k = 0; k < part_count(part); k++) part_hold_as(&part->parts[k], side);
}

uint64_t block_size(const block *b, block_side side) {
    uint64_t size = part_size(b->root, side), word = sizeof(uint32_t);
    return side == BLOCK_PADDED && b->passed == side ? (size + word - 1) / word * word : size;
}

bool block_param_length(const block *b, uint32_t *length, kvm_error *error) {
    uint64_t count =
        block_size(b, b->passed) / (kvm_scalar_size((kvm_scalar)b->type.scalar) * b->type.components);
    *length = (uint32_t)count;
    if (b->open && block_size(b, b->passed) - part_size(b->root, b->passed) >= b->open->at[b->passed].stride)
        return ARRAY_BAD(
            error,
            "the block must end with a whole 32-bit word, or the shader would see more than its %" PRIu64
            " elements",
            b->open->length);
    if (count <= UINT32_MAX && (!b->open || b->open->length <= UINT32_MAX)) return true;
    return ARRAY_BAD(error, "the block is past the limit of %" PRIu32 " words or elements", UINT32_MAX);
}

bool block_is_in_place(const block *b) {
    return lie_alike(b->root, BLOCK_HELD, b->passed);
}

static void append(block_text *out, const char *text) {
    size_t used = strlen(out->text), room = sizeof out->text - used;
    if ((size_t)snprintf(out->text + used, room, "%s", text) >= room)
        memcpy(out->text + sizeof out->text - sizeof "...", "...", sizeof "...");
}

static void describe(block_text *out, const kvm_layout *layout) {
    const kvm_layout *element = layout;
    while (element->kind == KVM_LAYOUT_ARRAY) element = element->parts;
    if (element->kind == KVM_LAYOUT_SCALAR) append(out, name_of_scalar(element->scalar).text);
    for (uint32_t k = 0; k < element->length; k++) {
        append(out, k ? ", " : "{");
        append(out, element->parts[k].name);
        if (*element->parts[k].name) append(out, ": ");
        describe(out, &element->parts[k]);
    }
    if (element->kind == KVM_LAYOUT_STRUCT) append(out, "}");
    for (; layout != element; layout = layout->parts) {
        char length[16];
        snprintf(length, sizeof length, "[%.0" PRIu32 "]", layout->length);
        append(out, length);
    }
}

kvm_scalar block_declared_scalar(const kvm_param_info *param) {
    if (!param->binding || param->type.rank || param->type.scalar == KVM_BOOL)
        return (kvm_scalar)param->type.scalar;
    return first_scalar(&param->binding->layout);
}

bool block_check_value(const kvm_param_info *param, const kvm_value *value, kvm_error *error) {
    kvm_scalar given = (kvm_scalar)param->type.scalar, declared = block_declared_scalar(param);
    for (size_t k = 0; declared != given && k < param->type.components; k++) {
        const void *component = (const char *)&value->as + k * kvm_scalar_size(given);
        number wide = scalar_load(given, component);
        uint64_t narrow;
        if (scalar_store(declared, wide, &narrow) && !isinf(scalar_load(declared, &narrow)) == !isinf(wide))
            continue;
        char shown[64];
        kvm_format_scalar(shown, sizeof shown, given, component);
        return ARRAY_BAD(error, "%s does not fit the shader's %s", shown, name_of_scalar(declared).text);
    }
    return true;
}

const char *block_resource_name(kvm_resource resource) {
    static const char *const names[] = {"push_constant", "uniform", "buffer", "image", "texture"};
    return names[resource];
}

block_text block_describe_layout(const kvm_layout *layout) {
    block_text out = {{0}};
    describe(&out, unwrapped(layout));
    return out;
}

block_text block_describe(const block *b) {
    return block_describe_layout(b->root->layout);
}
