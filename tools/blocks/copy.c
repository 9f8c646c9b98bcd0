/* Moves a block's scalars from one arrangement to another, each by its value. */
#include "tools/blocks/internal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Messages are "PATH: TEXT", and the path grows at its front as the search unwinds. */
static bool blame(const char *step, kvm_error *error) {
    size_t length = strlen(step), kept = strlen(error->message);
    if (length + kept >= sizeof error->message) return false;
    memmove(error->message + length, error->message, kept + 1);
    memcpy(error->message, step, length);
    return false;
}

bool block_blame_member(const block_part *record, uint64_t index, kvm_error *error) {
    short_text step;
    const char *name = record->parts[index].layout->name;
    if (*name)
        snprintf(step.text, sizeof step.text, ".%s", name);
    else
        snprintf(step.text, sizeof step.text, ".f%" PRIu64, index);
    return blame(step.text, error);
}

static bool blame_element(uint64_t index, kvm_error *error) {
    short_text step;
    snprintf(step.text, sizeof step.text, "[%" PRIu64 "]", index);
    return blame(step.text, error);
}

typedef struct walk {
    block_side from, to;
    block_visitor visit;
    void *user;
    kvm_error *error;
} walk;

static bool visit_part(const walk *w, const block_part *part, uint64_t from_offset, uint64_t to_offset) {
    const block_place *from = &part->at[w->from], *to = &part->at[w->to];
    block_run run = {from,       to, from_offset + from->offset, to_offset + to->offset, from->stride,
                     to->stride, 1};
    uint64_t k = 0;
    if (part_is(part, KVM_LAYOUT_SCALAR))
        return w->visit(w->user, &run, &k, w->error) || blame(": ", w->error);
    if (part_is(part, KVM_LAYOUT_STRUCT)) {
        while (k < part->length && visit_part(w, &part->parts[k], run.from_offset, run.to_offset)) k++;
        return k == part->length || block_blame_member(part, k, w->error);
    }
    if (part_is(part->parts, KVM_LAYOUT_SCALAR)) {
        run.from = &part->parts->at[w->from];
        run.to = &part->parts->at[w->to];
        run.count = part->length;
        return w->visit(w->user, &run, &k, w->error) || blame(": ", w->error) || blame_element(k, w->error);
    }
    while (k < part->length &&
           visit_part(w, part->parts, run.from_offset + k * from->stride, run.to_offset + k * to->stride))
        k++;
    return k == part->length || blame_element(k, w->error);
}

bool block_visit(const block *b, block_side from, block_side to, block_visitor visit, void *user,
                 kvm_error *error) {
    return visit_part(&(walk){from, to, visit, user, error}, b->root, 0, 0) || blame("at ", error);
}

typedef struct copying {
    const unsigned char *from;
    unsigned char *to;
    uint64_t rounded;
} copying;

static bool convert(copying *c, const block_run *run, const void *from, void *to, kvm_error *error) {
    kvm_scalar held = run->from->scalar, wanted = run->to->scalar;
    number value = scalar_load(held, from);
    if (wanted == KVM_BOOL) value = value != 0;
    bool may_be_bits = wanted == KVM_F32 && !scalar_is_float(held) && may_be_float_bits(value);
    if (!may_be_bits && scalar_store(wanted, value, to)) {
        number stored = scalar_load(wanted, to);
        if (stored == value || isnan(value)) return true;
        c->rounded++;
        if (held == KVM_F64 && wanted == KVM_F32 && !isinf(stored)) return true;
    }
    char shown[64];
    kvm_format_scalar(shown, sizeof shown, held, from);
    array_set_error(error, KVM_ERROR_ARGUMENT,
                    may_be_bits ? "the %s %s may be a number or the bits of an %s"
                                : "the %s %s would change as %s",
                    name_of_scalar(held).text, shown, name_of_scalar(wanted).text);
    array_set_hint(
        error,
        "give each member its own type in a structured array, or all the bits as uint32 with one axis");
    return false;
}

static void move_scalar(unsigned char *to, const unsigned char *from, const block_place *place) {
    size_t size = kvm_scalar_size(place->scalar);
    for (size_t i = 0; i < size; i++) to[i] = from[place->swapped ? size - 1 - i : i];
}

static bool copy_run(void *user, const block_run *run, uint64_t *failed, kvm_error *error) {
    copying *c = user;
    bool converts = run->from->scalar != run->to->scalar;
    for (uint64_t k = 0; k < run->count; k++) {
        _Alignas(uint64_t) unsigned char given[sizeof(uint64_t)] = {0}, converted[sizeof(uint64_t)] = {0};
        move_scalar(given, c->from + run->from_offset + k * run->from_stride, run->from);
        *failed = k;
        if (converts && !convert(c, run, given, converted, error)) return false;
        move_scalar(c->to + run->to_offset + k * run->to_stride, converts ? converted : given, run->to);
    }
    return true;
}

bool block_copy(const block *b, block_side from_side, const void *from, block_side to_side, void *to,
                uint64_t *rounded, kvm_error *error) {
    copying c = {from, to, 0};
    bool copied = block_visit(b, from_side, to_side, copy_run, &c, error);
    if (rounded) *rounded = c.rounded;
    return copied;
}

static bool has_same_types(const block_part *part, kvm_error *error) {
    const block_place *held = &part->at[BLOCK_HELD];
    kvm_scalar declared = part->layout->scalar;
    if (held->swapped || (held->scalar != declared && (held->scalar != KVM_BOOL || declared != KVM_U32)))
        return ARRAY_BAD(error, " is %s in the shader, and %s%s in the array", name_of_scalar(declared).text,
                         held->swapped ? "big-endian " : "", name_of_scalar(held->scalar).text);
    for (uint64_t k = 0; k < part_count(part); k++)
        if (!has_same_types(&part->parts[k], error))
            return part_is(part, KVM_LAYOUT_STRUCT) ? block_blame_member(part, k, error) : blame("[]", error);
    return true;
}

bool block_has_same_types(const block *b, kvm_error *error) {
    return has_same_types(b->root, error);
}
