#include "tools/kvm/block_argument.h"

#include "tools/arrays/python_text.h"
#include "tools/common/messages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char ELEMENTS[] = "elements:";

static bool skip(const char **text, const char *prefix) {
    bool found = strncmp(*text, prefix, strlen(prefix)) == 0;
    if (found) *text += strlen(prefix);
    return found;
}

bool block_argument_open(block_argument *arg, const kvm_param_info *param, const char **text,
                         kvm_error *error) {
    *arg = (block_argument){.param = param, .readings = READ_EITHER};
    if (!param->binding || !param->type.rank) return true;
    if (!param->binding->is_packed && skip(text, "words:")) return true;
    if (skip(text, "packed:"))
        arg->readings = READ_PACKED;
    else if (skip(text, "padded:"))
        arg->readings = READ_PADDED;
    if (!block_open(&arg->shader, param, error)) return false;
    bool needs_layout = !strcmp(*text, "zeros") || !strncmp(*text, ELEMENTS, strlen(ELEMENTS));
    if (block_is_plain(&arg->shader) && !needs_layout) block_close(&arg->shader);
    return true;
}

void block_argument_close(block_argument *arg) {
    block_close(&arg->shader);
    array_release(&arg->kept);
}

/* ---- Reading ---- */

/* The parameter's array at the fitted length, without data. */
static bool shape_values(block_argument *arg, array *values, kvm_error *error) {
    uint32_t length;
    if (!block_param_length(&arg->shader, &length, error)) return false;
    array_release(values);
    *values = array_of_type(arg->param->type, &length, NULL);
    arg->form = FORM_MEMBERS;
    arg->is_whole = true;
    return true;
}

static bool copy_with_note(const block_argument *arg, block_side from_side, const void *from,
                           block_side to_side, void *to, kvm_error *error) {
    uint64_t rounded;
    if (!block_copy(&arg->shader, from_side, from, to_side, to, &rounded, error)) return false;
    if (rounded)
        say_note("%s: converted from f64 to f32, which rounded %" PRIu64 " values", arg->param->name,
                 rounded);
    return true;
}

static bool take_held(block_argument *arg, const unsigned char *held, array *values, kvm_error *error) {
    const block *b = &arg->shader;
    if (!shape_values(arg, values, error)) return false;
    values->data = values->owned = calloc(block_size(b, b->passed) + 1, 1);
    if (!values->owned) return ARRAY_NO_MEMORY(error);
    return copy_with_note(arg, BLOCK_HELD, held, b->passed, values->owned, error);
}

/* The results are later written over a copy of the file, so that all else in it stays as it is. */
static bool keep_file(block_argument *arg, block_form form, const unsigned char *bytes, size_t size,
                      const unsigned char *held, kvm_error *error) {
    if (arg->param->type.access == KVM_IN) return true;
    unsigned char *copy = arg->kept.owned = malloc(size + 1);
    if (!copy) return ARRAY_NO_MEMORY(error);
    if (size) memcpy(copy, bytes, size);
    arg->header_size = (size_t)(held - bytes);
    arg->file_size = size;
    arg->form = form;
    return true;
}

static void take_own(block_argument *arg, const array *values) {
    block *b = &arg->shader;
    uint64_t size = saturating_product(array_count(values), sizeof(uint32_t));
    arg->form = FORM_OWN;
    arg->is_whole = b->passed == BLOCK_PADDED &&
                    (b->open ? block_fit_bytes(b, BLOCK_PADDED, size) : size >= block_size(b, BLOCK_PADDED));
}

bool block_argument_zeros(block_argument *arg, const char *shape, array *values, kvm_error *error) {
    block *b = &arg->shader;
    if (!shape_read(shape, arg->param->type, values, error)) return false;
    if (!b->root) return true;
    take_own(arg, values);
    if (arg->is_whole && (b->open || block_fit_bytes(b, BLOCK_PADDED, values->shape[0] * sizeof(uint32_t))))
        arg->form = FORM_MEMBERS;
    if (b->passed == BLOCK_PADDED && b->open && b->open->layout->stride != sizeof(uint32_t))
        say_note("%s=zeros:%s counts 32-bit words; %s=elements:N gives N elements of zeros", arg->param->name,
                 shape, arg->param->name);
    return true;
}

/* "zeros" for a block of one size, and "elements:N" for one that ends in a run-time array. */
static bool take_zeros(block_argument *arg, const char *length, array *values, kvm_error *error) {
    block *b = &arg->shader;
    if (!length != !b->open)
        return ARRAY_BAD(error, "%s %s", block_describe(b).text,
                         length ? "has no run-time array: write zeros" : "needs a length: write elements:N");
    if (length && !shape_read(length, (kvm_type){KVM_U32, 1, 1, KVM_IN}, values, error)) return false;
    if (length) b->open->length = values->shape[0] <= UINT32_MAX ? values->shape[0] : UINT32_MAX + 1ULL;
    return shape_values(arg, values, error);
}

static bool take_numbers(block_argument *arg, array *values, kvm_error *error) {
    block *b = &arg->shader;
    if (arg->readings == READ_EITHER && block_passes_unchanged(b, values)) {
        take_own(arg, values);
        return true;
    }
    array *ordered = &arg->kept;
    *ordered = *values;
    ordered->swapped = ordered->column_major = false;
    ordered->data = ordered->owned = malloc(array_count(values) * kvm_scalar_size(values->scalar) + 1);
    if (!ordered->owned) return ARRAY_NO_MEMORY(error);
    if (!array_convert(values, values->scalar, ordered->owned, &(uint64_t){0}, error) ||
        !block_fit_numbers(b, ordered, arg->readings, error) || !take_held(arg, ordered->data, values, error))
        return false;
    if (b->one_scalar && arg->param->type.access != KVM_IN)
        arg->form = FORM_NUMBERS;
    else
        array_release(ordered);
    return true;
}

/* A shader's bool is a u32. */
static bool list_as_declared(const kvm_param_info *param, const char *text, array *values, kvm_error *error) {
    kvm_type type = param->type;
    type.scalar = (uint8_t)block_declared_scalar(param);
    if (param->binding && type.scalar == KVM_U32 && (strstr(text, "true") || strstr(text, "false")))
        type.scalar = KVM_BOOL;
    return list_read(text, type, values, error);
}

bool block_argument_list(block_argument *arg, const char *text, array *values, kvm_error *error) {
    block *b = &arg->shader;
    if (!b->root) return list_as_declared(arg->param, text, values, error);
    if (!strcmp(text, "zeros")) return take_zeros(arg, NULL, values, error);
    if (skip(&text, ELEMENTS)) return take_zeros(arg, text, values, error);
    if (b->passed == BLOCK_PACKED && arg->readings != READ_PADDED)
        return list_as_declared(arg->param, text, values, error) && take_numbers(arg, values, error);
    unsigned char *memory = NULL;
    bool done = block_read_text(b, text, arg->readings, &memory, error) && shape_values(arg, values, error);
    values->data = values->owned = memory;
    if (!done && !error->hint[0])
        array_set_hint(error, "the shader declares %s; to give its bits, write words:LIST",
                       block_describe(b).text);
    return done;
}

bool block_argument_npy(block_argument *arg, const unsigned char *bytes, size_t size, array *values,
                        kvm_error *error) {
    block *b = &arg->shader;
    if (!b->root) return npy_read(bytes, size, arg->param->type, values, error);
    python_text fields = {0};
    if (!npy_read_any(bytes, size, arg->param->type, values, &fields, error)) return false;
    if (!fields.next) return take_numbers(arg, values, error);
    const unsigned char *held = values->data;
    uint64_t needed;
    size_t present = size - (size_t)(held - bytes);
    if (!block_fit_records(b, (const char *)fields.next, (size_t)(fields.end - fields.next), values, &needed,
                           error))
        return false;
    if (needed != present)
        return ARRAY_BAD(error, "the file is %s: its array takes %" PRIu64 " bytes, and it has %zu",
                         needed > present ? "cut short" : "too long", needed, present);
    /* Saving just the members would lose whatever else the file holds. */
    bool keeps_file = b->holds_more || block_has_same_types(b, &(kvm_error){0});
    return take_held(arg, held, values, error) &&
           (!keeps_file || keep_file(arg, FORM_RECORDS, bytes, size, held, error));
}

/* Which readings of a raw file fit, with the elements that each gives. */
static unsigned raw_readings(block_argument *arg, size_t size, const array *shape,
                             uint64_t lengths[BLOCK_SIDES]) {
    block *b = &arg->shader;
    unsigned fitting = 0;
    for (block_side side = BLOCK_PADDED; side <= BLOCK_PACKED; side++) {
        if (!(arg->readings & 1U << side) || !block_fit_bytes(b, side, size)) continue;
        lengths[side] = (b->open ? b->open : b->root)->length;
        if (!shape || shape->shape[0] == lengths[side]) fitting |= 1U << side;
    }
    return fitting == READ_EITHER && (!b->open || !lengths[BLOCK_PACKED]) ? 1U << b->passed : fitting;
}

/* The packed reading fits. `padded` says what the other gives. */
static bool refuse_raw(const block *b, size_t size, uint64_t packed_length, const char *padded,
                       kvm_error *error) {
    array_set_error(error, KVM_ERROR_ARGUMENT,
                    "the layout is ambiguous: %zu bytes are %s with %" PRIu64
                    " elements if packed, and %s if padded as in the shader",
                    size, block_describe(b).text, packed_length, padded);
    array_set_hint(error, "write packed:FILE or padded:FILE");
    return false;
}

/* Chooses how to read a raw file for a block that has padding. One that fits neither way is left to be the
 * parameter's own elements. */
static bool choose_reading(block_argument *arg, size_t size, const array *shape, block_side *side,
                           kvm_error *error) {
    block *b = &arg->shader;
    bool holds_words = b->passed == BLOCK_PADDED;
    uint64_t lengths[BLOCK_SIDES] = {0};
    unsigned fitting = holds_words && shape ? 0 : raw_readings(arg, size, shape, lengths);
    bool is_part = !fitting && !holds_words && block_allow_part(b);
    if (is_part) fitting = raw_readings(arg, size, shape, lengths);
    if (fitting == READ_EITHER) {
        char padded[32];
        snprintf(padded, sizeof padded, "with %" PRIu64, lengths[BLOCK_PADDED]);
        refuse_raw(b, size, lengths[BLOCK_PACKED], padded, error);
        if (!holds_words) return false;
        say_note("%s: %s. They are read as padded; %s to choose", arg->param->name, error->message,
                 error->hint);
        error->hint[0] = '\0';
    }
    bool is_doubtful = is_part ? lengths[BLOCK_PACKED] > b->root->layout->length : holds_words && b->open;
    if (fitting == READ_PACKED && arg->readings == READ_EITHER && is_doubtful)
        return refuse_raw(b, size, lengths[BLOCK_PACKED], "end within an element", error);
    if (!fitting && !(arg->readings & 1U << b->passed))
        return ARRAY_BAD(error, "%zu bytes are no %s %s", size, holds_words ? "packed" : "padded",
                         block_describe(b).text);
    if (fitting && !(fitting & 1U << b->passed)) *side = holds_words ? BLOCK_PACKED : BLOCK_PADDED;
    return true;
}

bool block_argument_raw(block_argument *arg, const unsigned char *bytes, size_t size, const char *shape,
                        array *values, kvm_error *error) {
    block *b = &arg->shader;
    kvm_type type = arg->param->type;
    if (!b->root) return raw_read(bytes, size, shape, type, values, error);
    if (shape && !shape_read(shape, type, values, error)) return false;
    block_side side = b->passed;
    if (b->has_padding && !choose_reading(arg, size, shape ? values : NULL, &side, error)) return false;
    if (side != b->passed)
        return block_fit_bytes(b, side, size) && take_held(arg, bytes, values, error) &&
               keep_file(arg, FORM_BYTES, bytes, size, bytes, error);
    if (!raw_read(bytes, size, shape, type, values, error)) return false;
    take_own(arg, values);
    if (arg->is_whole && block_size(b, BLOCK_PADDED) == size) arg->form = FORM_MEMBERS;
    return true;
}

/* ---- Saving ---- */

static bool give_held(const block_argument *arg, const array *values, void *held, kvm_error *error) {
    return copy_with_note(arg, arg->shader.passed, values->data, BLOCK_HELD, held, error);
}

/* In the input's shape, with the block's type. Where the input has numbers for the padding, those stay. */
static bool save_numbers(block_argument *arg, const array *values, kvm_writer writer, void *user,
                         kvm_error *error) {
    block *b = &arg->shader;
    array out = arg->kept;
    out.scalar = b->one_scalar;
    out.data = out.owned = calloc(array_count(&out) + 1, b->one_size);
    if (!out.owned) return ARRAY_NO_MEMORY(error);
    (void)array_convert(&arg->kept, out.scalar, out.owned, &(uint64_t){0}, error);
    bool done = block_fit_numbers(b, &out, arg->readings, error) &&
                give_held(arg, values, out.owned, error) && npy_write(&out, writer, user, error);
    array_release(&out);
    return done;
}

static bool save_members(block_argument *arg, const array *values, kvm_writer writer, void *user,
                         kvm_error *error) {
    block *b = &arg->shader;
    char *dtype = NULL;
    array out = {0};
    uint64_t size;
    bool done = block_hold_records(b, &dtype, &out, &size, error);
    if (done) out.data = out.owned = calloc(size + 1, 1);
    done = done && (out.owned ? give_held(arg, values, out.owned, error) : ARRAY_NO_MEMORY(error));
    done =
        done && ((npy_write_header(dtype, &out, writer, user) && (!size || writer(user, out.data, size))) ||
                 ARRAY_UNWRITTEN(error));
    array_release(&out);
    free(dtype);
    return done;
}

bool block_argument_save(block_argument *arg, const array *values, bool as_npy, kvm_writer writer, void *user,
                         kvm_error *error) {
    block *b = &arg->shader;
    if (arg->form == (as_npy ? FORM_RECORDS : FORM_BYTES)) {
        unsigned char *file = arg->kept.owned;
        return give_held(arg, values, file + arg->header_size, error) &&
               (!arg->file_size || writer(user, file, arg->file_size) || ARRAY_UNWRITTEN(error));
    }
    if (!as_npy) return raw_write(values, writer, user, error);
    if (arg->form == FORM_NUMBERS) return save_numbers(arg, values, writer, user, error);
    if (arg->form == FORM_OWN || b->passed == BLOCK_PACKED) return npy_write(values, writer, user, error);
    bool done = save_members(arg, values, writer, user, error);
    /* Another -o may yet need the file's arrangement. */
    if (arg->form == FORM_BYTES) block_fit_bytes(b, BLOCK_PACKED, arg->file_size);
    return done;
}
