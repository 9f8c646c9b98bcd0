/* NumPy's structured arrays. A dtype is a list of (name, type) or (name, type, shape), where a type is a
 * string such as '<f4' or another list. Its fields lie one after another, and padding is a field without a
 * name. */
#include "tools/arrays/python_text.h"
#include "tools/blocks/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct field {
    short_text name;
    block_place
        place; /* of one item: its scalar is KVM_NO_TYPE if it is no number, and its stride its size */
    uint32_t axes;
    uint64_t shape[KVM_MAX_LAYOUT_DEPTH];
    struct field *members, *next;
} field;

/* ---- Reading a dtype ---- */

typedef struct dtype_reader {
    python_text text;
    field *spare, *end;
} dtype_reader;

static uint64_t count_from(const field *f, uint32_t axis) {
    uint64_t count = 1;
    for (; axis < f->axes; axis++) count = saturating_product(count, f->shape[axis]);
    return count;
}

static bool read_fields(dtype_reader *r, field *record, unsigned depth);

static bool read_type(dtype_reader *r, field *f, unsigned depth) {
    short_text type;
    if (!python_string(&r->text, &type)) return depth < KVM_MAX_LAYOUT_DEPTH && read_fields(r, f, depth + 1);
    if (strlen(type.text) < strlen("<f4")) return false;
    f->place.scalar = type.text[1] == 'V' ? KVM_NO_TYPE : npy_scalar_of(type.text + 1);
    f->place.swapped = type.text[0] == '>';
    f->place.stride = saturating_product(strtoull(type.text + 2, NULL, 10), type.text[1] == 'U' ? 4 : 1);
    return true;
}

static bool read_field(dtype_reader *r, field *f, unsigned depth) {
    python_text *text = &r->text;
    if (!python_take(text, "(")) return false;
    bool has_title = python_take(text, "(");
    if (has_title && !(python_string(text, &f->name) && python_take(text, ","))) return false;
    if (!python_string(text, &f->name) || (has_title && !python_take(text, ")"))) return false;
    if (!python_take(text, ",") || !read_type(r, f, depth)) return false;
    if (python_take(text, ",") && !python_shape(text, f->shape, KVM_MAX_LAYOUT_DEPTH, &f->axes)) return false;
    return f->axes <= KVM_MAX_LAYOUT_DEPTH && python_take(text, ")");
}

static bool read_fields(dtype_reader *r, field *record, unsigned depth) {
    if (!python_take(&r->text, "[")) return false;
    field **link = &record->members;
    for (bool more = true; !python_take(&r->text, "]"); more = python_take(&r->text, ",")) {
        if (!more || r->spare == r->end) return false;
        field *f = r->spare++;
        if (!read_field(r, f, depth)) return false;
        uint64_t size = saturating_product(count_from(f, 0), f->place.stride);
        if (size > INT64_MAX - record->place.stride) return false;
        f->place.offset = record->place.stride;
        record->place.stride += size;
        if (!f->name.text[0]) continue;
        *link = f;
        link = &f->next;
    }
    return true;
}

/* ---- Matching it to a block ---- */

/* Members without names go by their order, and so do fields with NumPy's default names. */
static const field *find_field(const field *record, const block_part *part, uint64_t index) {
    const char *name = part->parts[index].layout->name;
    const field *in_order = NULL;
    bool has_default_names = true;
    uint64_t count = 0;
    for (const field *f = record->members; f; f = f->next, count++) {
        if (!strcmp(f->name.text, name)) return f;
        const char *digits = f->name.text + 1;
        has_default_names &= f->name.text[0] == 'f' && *digits && !digits[strspn(digits, "0123456789")];
        if (count == index) in_order = f;
    }
    return count == part->length && (!*name || has_default_names) ? in_order : NULL;
}

static bool has_struct(const block_part *part) {
    while (part_is(part, KVM_LAYOUT_ARRAY)) part = part->parts;
    return part_is(part, KVM_LAYOUT_STRUCT);
}

static bool match(block *b, block_part *part, const field *f, uint32_t axis, kvm_error *error);

/* A matrix may be flat, and a vector of three may have a fourth number as its padding. */
static bool match_array(block *b, block_part *part, const field *f, uint32_t axis, kvm_error *error) {
    if (axis == f->axes) return ARRAY_BAD(error, " has too few axes");
    uint64_t length = f->shape[axis];
    if (part == b->open) part->length = length;
    if (axis + 1 == f->axes && f->place.scalar && !has_struct(part) && length == part_scalars(part)) {
        part_pack(part, BLOCK_HELD, &f->place);
        return true;
    }
    if (length != part->length &&
        !(length == 4 && part->length == 3 && part->layout->stride <= sizeof(double) &&
          part_is(part->parts, KVM_LAYOUT_SCALAR)))
        return ARRAY_BAD(error, " has length %" PRIu64 ", not %" PRIu64, length, part->length);
    b->holds_more |= length > part->length;
    part->at[BLOCK_HELD].stride = count_from(f, axis + 1) * f->place.stride;
    part->parts->at[BLOCK_HELD] = (block_place){0};
    return match(b, part->parts, f, axis + 1, error);
}

static bool match(block *b, block_part *part, const field *f, uint32_t axis, kvm_error *error) {
    if (part_is(part, KVM_LAYOUT_ARRAY)) return match_array(b, part, f, axis, error);
    if (count_from(f, axis) != 1) return ARRAY_BAD(error, " has too many axes");
    if (part_is(part, KVM_LAYOUT_SCALAR)) {
        part->at[BLOCK_HELD].scalar = f->place.scalar;
        part->at[BLOCK_HELD].swapped = f->place.swapped;
        return f->place.scalar || ARRAY_BAD(error, " does not hold plain numbers");
    }
    uint64_t fields = 0;
    for (const field *member = f->members; member; member = member->next) fields++;
    b->holds_more |= fields > part->length;
    for (uint64_t k = 0; k < part->length; k++) {
        const field *member = find_field(f, part, k);
        if (!member) return ARRAY_BAD(error, " is missing") || block_blame_member(part, k, error);
        part->parts[k].at[BLOCK_HELD] = (block_place){.offset = member->place.offset};
        if (!match(b, &part->parts[k], member, 0, error)) return block_blame_member(part, k, error);
    }
    return true;
}

/* The array may be the whole block, where that has one member, or just the member. */
static bool match_root(block *b, const field *whole, kvm_error *error) {
    b->root->at[BLOCK_HELD] = (block_place){0};
    for (const kvm_layout *outer = &b->binding->layout; outer != b->root->layout; outer = outer->parts) {
        const field *only = whole->members;
        if (!only || only->next || count_from(whole, 0) != 1 ||
            strcmp(only->name.text, outer->parts->name) != 0)
            continue;
        b->root->at[BLOCK_HELD].offset += only->place.offset;
        whole = only;
    }
    if (match(b, b->root, whole, 0, error)) return true;
    kvm_error inner = *error;
    bool is_field = inner.message[0] == '.';
    array_set_error(error, KVM_ERROR_ARGUMENT, "%s%.800s", is_field ? "the field " : "the array",
                    inner.message + is_field);
    array_set_hint(error, "the shader declares %s", block_describe(b).text);
    return false;
}

bool block_fit_records(block *b, const char *fields, size_t length, const array *values, uint64_t *size,
                       kvm_error *error) {
    if (values->column_major && values->axes > 1)
        return ARRAY_BAD(error, "a structured array must be in C order");
    size_t most = length / strlen("('','<f4')") + 1;
    field *pool = calloc(most, sizeof *pool), whole = {.axes = values->axes};
    if (!pool) return ARRAY_NO_MEMORY(error);
    memcpy(whole.shape, values->shape, sizeof values->shape);
    const unsigned char *start = (const unsigned char *)fields;
    dtype_reader reader = {{start, start + length}, pool, pool + most};
    bool done = read_fields(&reader, &whole, 0)
                    ? match_root(b, &whole, error)
                    : ARRAY_BAD(error, "the structured dtype is malformed, or holds Python objects");
    *size = saturating_product(count_from(&whole, 0), whole.place.stride);
    free(pool);
    return done;
}

/* ---- Writing a dtype ---- */

/* NumPy pads only between fields, and lists those in the order in which they lie. */
static bool can_describe(const block_part *part, uint64_t room) {
    uint64_t end = 0, stride = part->at[BLOCK_PADDED].stride;
    if (part_is(part, KVM_LAYOUT_ARRAY))
        return can_describe(part->parts, stride) && part_size(part, BLOCK_PADDED) <= room &&
               (part_is(part->parts, KVM_LAYOUT_STRUCT) || part_size(part->parts, BLOCK_PADDED) == stride);
    for (uint64_t k = 0; k < part->length; k++) {
        const block_part *member = &part->parts[k];
        if (member->layout->offset < end || !can_describe(member, UINT64_MAX)) return false;
        end = member->layout->offset + part_size(member, BLOCK_PADDED);
    }
    return end <= room;
}

static void write_padding(FILE *out, uint64_t size) {
    if (size) fprintf(out, "('', '|V%" PRIu64 "'), ", size);
}

/* The type of an array's innermost element, or of the part itself. */
static void write_type(FILE *out, const block_part *part) {
    uint64_t size = part_size(part, BLOCK_HELD), end = 0;
    for (; part_is(part, KVM_LAYOUT_ARRAY); part = part->parts) size = part->at[BLOCK_HELD].stride;
    if (part_is(part, KVM_LAYOUT_SCALAR)) {
        fprintf(out, "'%s'", npy_dtype_of(part->layout->scalar).text);
        return;
    }
    fputc('[', out);
    for (uint64_t k = 0; k < part->length; k++) {
        const block_part *member = &part->parts[k];
        write_padding(out, member->at[BLOCK_HELD].offset - end);
        end = member->at[BLOCK_HELD].offset + part_size(member, BLOCK_HELD);
        if (*member->layout->name)
            fprintf(out, "('%s', ", member->layout->name);
        else
            fprintf(out, "('f%" PRIu64 "', ", k);
        write_type(out, member);
        bool has_shape = part_is(member, KVM_LAYOUT_ARRAY);
        if (has_shape) fputs(", (", out);
        for (; part_is(member, KVM_LAYOUT_ARRAY); member = member->parts)
            fprintf(out, "%" PRIu64 ", ", member->length);
        fputs(has_shape ? ")), " : "), ", out);
    }
    write_padding(out, size - end);
    fputc(']', out);
}

bool block_hold_records(block *b, char **fields, array *values, uint64_t *size, kvm_error *error) {
    part_hold_as(b->root, can_describe(b->root, UINT64_MAX) ? BLOCK_PADDED : BLOCK_PACKED);
    *size = part_size(b->root, BLOCK_HELD);
    *values = (array){0};
    for (const block_part *part = b->root; part_is(part, KVM_LAYOUT_ARRAY); part = part->parts) {
        if (values->axes == ARRAY_MAX_AXES)
            return ARRAY_BAD(error, "the block has more than %d axes: save it as .bin", ARRAY_MAX_AXES);
        values->shape[values->axes++] = part->length;
    }
    size_t length;
    FILE *out = open_memstream(fields, &length);
    if (!out) return ARRAY_NO_MEMORY(error);
    write_type(out, b->root);
    bool failed = ferror(out);
    return (fclose(out) == 0 && !failed) || ARRAY_NO_MEMORY(error);
}
