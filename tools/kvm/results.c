/* Saves and prints what a run gives back. */
#include "tools/kvm/results.h"

#include "tools/common/choices.h"
#include "tools/common/matrices.h"
#include "tools/common/process.h"
#include "tools/kvm/show.h"
#include "tools/kvm/show_block.h"
#include "tools/kvm/texels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool names_result(const entry *callee, const char *name) {
    for (uint32_t i = 0; i < callee->info.result_count; i++)
        if (strcmp(name, callee->results[i].name) == 0) return true;
    return false;
}

/* A result hides a parameter of its name. */
static void list_products(results *all, const arguments *args) {
    const entry *callee = args->callee;
    all->product_count = 0;
    for (uint32_t i = 0; i < callee->info.param_count; i++) {
        const kvm_param_info *param = &callee->params[i];
        if (param->type.access & KVM_OUT && !names_result(callee, param->name))
            all->products[all->product_count++] =
                (product){.declared = param, .value = &args->values[i], .origin = &args->inputs[i]};
    }
    for (uint32_t i = 0; i < callee->info.result_count; i += param_width(&callee->results[i]))
        all->products[all->product_count++] =
            (product){.declared = &callee->results[i], .value = &all->returned[i]};
}

static exit_status explain_products(const results *all, const char *wrong_name) {
    choices known = {.word = wrong_name};
    for (size_t i = 0; i < all->product_count; i++) {
        const kvm_param_info *declared = all->products[i].declared;
        choices_add(&known, declared->name, show_param_type(declared).text);
    }
    choices_explain(&known, "outputs");
    return EXIT_BAD_INPUT;
}

static bool is_picture(array_format format) {
    return format == FORMAT_PNG || format == FORMAT_PNG8 || format == FORMAT_PNG16;
}

static exit_status refuse(const char *name, const char *path, const kvm_error *error, exit_status status) {
    say_error("-o %s=%s: %s", name, path, error->message);
    if (error->hint[0]) say_hint("%s", error->hint);
    return status;
}

static exit_status plan_file(destination *to, const char *path) {
    const kvm_param_info *declared = to->source->declared;
    to->format = array_format_of(&path);
    if (!*path) return FAIL(EXIT_BAD_INPUT, "-o %s= names no file", declared->name);
    TRY(output_plan(&to->file, path));
    if (to->format == FORMAT_UNKNOWN && !to->file.is_stream) {
        say_error("-o %s=%s: not a .npy, .png or .bin file", declared->name, path);
        say_hint("to write one of those under this name, put npy:, png: or bin: before it");
        return EXIT_BAD_INPUT;
    }
    if (to->file.descriptor >= 0 && isatty(to->file.descriptor))
        return FAIL(EXIT_BAD_INPUT, "-o %s=%s: the data is binary, and the output is a terminal",
                    declared->name, path);
    if (is_picture(to->format) && declared->rows)
        return FAIL(EXIT_BAD_INPUT, "-o %s=%s: %s cannot be a picture", declared->name, path,
                    show_param_type(declared).text);
    kvm_error error;
    if (is_picture(to->format) && !image_suits(declared->type, &error))
        return refuse(declared->name, path, &error, EXIT_BAD_INPUT);
    return EXIT_DONE;
}

static exit_status plan_word(results *all, const entry *callee, char *word) {
    char *equals = strchr(word, '=');
    if (!equals) {
        say_error("-o takes NAME=FILE, not '%s'", word);
        return explain_products(all, NULL);
    }
    *equals = '\0';
    for (product *found = all->products; found < all->products + all->product_count; found++) {
        if (strcmp(word, found->declared->name) != 0) continue;
        found->saved = true;
        destination *to = &all->destinations[all->destination_count++];
        to->source = found;
        return plan_file(to, equals + 1);
    }
    say_error("'%s' has no result or written array '%s'", callee->info.name, word);
    return explain_products(all, word);
}

exit_status results_plan(results *all, const arguments *args, const word_list *words) {
    const kvm_function_info *info = &args->callee->info;
    all->returned = calloc((size_t)info->result_count + 1, sizeof *all->returned);
    all->products = calloc((size_t)info->param_count + info->result_count + 1, sizeof *all->products);
    all->destinations = calloc(words->count + 1, sizeof *all->destinations);
    if (!all->returned || !all->products || !all->destinations) return OUT_OF_MEMORY();
    all->args = args;
    all->returned_count = info->result_count;
    list_products(all, args);
    for (size_t i = 0; i < words->count; i++) TRY(plan_word(all, args->callee, words->items[i]));
    return EXIT_DONE;
}

exit_status value_open(const kvm_value *value, array *values) {
    if (value->type.rank == 0) {
        *values = array_of_type(value->type, NULL, &value->as);
        return EXIT_DONE;
    }
    const kvm_view *view = &value->as.array;
    void *memory;
    kvm_error error;
    if (kvm_buffer_map(view->buffer, KVM_IN, &memory, &error) != KVM_OK) return fail_with(&error);
    *values = array_of_type(value->type, view->shape, memory ? (const char *)memory + view->offset : NULL);
    return EXIT_DONE;
}

void value_close(const kvm_value *value) {
    if (value->type.rank > 0) kvm_buffer_unmap(value->as.array.buffer, NULL);
}

typedef struct matrix_scalars {
    uint64_t at[KVM_MAX_COMPONENTS * KVM_MAX_COMPONENTS];
} matrix_scalars;

/* As value_open, with an axis for the rows of matrices. Those of a lone one are gathered in `room`. */
static exit_status product_open(const product *item, array *values, matrix_scalars *room) {
    TRY(value_open(item->value, values));
    if (param_is_matrix(item->declared)) {
        size_t size = kvm_scalar_size(values->scalar) * values->shape[0];
        for (uint32_t r = 0; r < item->declared->rows; r++)
            memcpy((char *)room->at + r * size, &item->value[r].as, size);
        values->data = (const unsigned char *)room->at;
        values->shape[0] *= item->declared->rows;
    }
    array_split_rows(values, item->declared->rows);
    return EXIT_DONE;
}

/* That of the picture which the array was read from, else of the deepest one that was read; else 0. Integers
 * are unscaled samples, so a picture that was read as floats says nothing of their range. */
static int input_depth(const arguments *args, const product *item) {
    if (item->origin && item->origin->picture_depth) return item->origin->picture_depth;
    bool is_scaled = scalar_is_float((kvm_scalar)item->declared->type.scalar);
    int depth = 0;
    for (uint32_t i = 0; i < args->callee->info.param_count; i++) {
        if (!is_scaled && scalar_is_float((kvm_scalar)args->callee->params[i].type.scalar)) continue;
        if (args->inputs[i].picture_depth > depth) depth = args->inputs[i].picture_depth;
    }
    return depth;
}

static bool all_fit_a_byte(const array *values) {
    const uint16_t *samples = (const void *)values->data;
    for (uint64_t i = array_count(values); i-- > 0;)
        if (samples[i] > UINT8_MAX) return false;
    return true;
}

/* A picture that is read and saved again stays the same picture, whatever type it passes through. */
static int picture_depth(const arguments *args, const destination *to, const array *values) {
    if (to->format != FORMAT_PNG) return to->format == FORMAT_PNG16 ? 16 : 8;
    int depth = input_depth(args, to->source);
    if (values->scalar == KVM_U16) return depth == 8 && all_fit_a_byte(values) ? 8 : 16;
    return depth == 16 && kvm_scalar_size(values->scalar) > 1 ? 16 : 8;
}

static bool encode(const arguments *args, destination *to, const array *values, kvm_error *error) {
    input *origin = to->source->origin;
    if (origin && origin->block.shader.root && !is_picture(to->format))
        return block_argument_save(&origin->block, values, to->format != FORMAT_BIN, output_write, &to->file,
                                   error);
    if (to->format == FORMAT_BIN) return raw_write(values, output_write, &to->file, error);
    if (!is_picture(to->format)) return npy_write(values, output_write, &to->file, error);
    uint64_t clamped;
    int depth = picture_depth(args, to, values);
    array picture;
    bool done = texels_to_fractions(to->source->declared, depth, values, &picture, error) &&
                image_write(&picture, depth, output_write, &to->file, &clamped, error);
    array_release(&picture);
    if (!done) return false;
    if (clamped > 0)
        say_note("-o %s=%s: clamped %" PRIu64 " of %" PRIu64 " values to the range of a sample",
                 to->source->declared->name, to->file.path, clamped, array_count(values));
    return true;
}

static exit_status save(const arguments *args, destination *to) {
    array values;
    kvm_error error;
    TRY(output_open(&to->file));
    matrix_scalars room;
    TRY(product_open(to->source, &values, &room));
    bool encoded = encode(args, to, &values, &error);
    value_close(to->source->value);
    TRY(output_close(&to->file));
    return encoded ? EXIT_DONE : refuse(to->source->declared->name, to->file.path, &error, EXIT_FAILED);
}

static exit_status print_product(const product *item, FILE *text) {
    array values;
    matrix_scalars room;
    TRY(product_open(item, &values, &room));
    fprintf(text, "%s = ", item->declared->name);
    const block_argument *given = item->origin ? &item->origin->block : NULL;
    if (given && given->is_whole && given->shader.passed == BLOCK_PADDED)
        show_block(text, &given->shader, values.data);
    else
        show_array(text, &values, item->value->type.rank);
    fputc('\n', text);
    value_close(item->value);
    return EXIT_DONE;
}

exit_status results_deliver(results *all, FILE *text) {
    /* What goes to a stream cannot be taken back, so it goes last. */
    for (size_t i = 0; i < all->destination_count; i++)
        if (!all->destinations[i].file.is_stream) TRY(save(all->args, &all->destinations[i]));
    for (size_t i = 0; i < all->destination_count; i++)
        if (all->destinations[i].file.is_stream) TRY(save(all->args, &all->destinations[i]));
    for (size_t i = 0; i < all->product_count; i++)
        if (!all->products[i].saved) TRY(print_product(&all->products[i], text));
    if (text == stdout) TRY(finish_stream(text));

    if (all->destination_count > 0) process_ignore_signals();
    for (size_t i = 0; i < all->destination_count; i++) TRY(output_commit(&all->destinations[i].file));
    return EXIT_DONE;
}

void results_release(results *all) {
    for (size_t i = 0; i < all->destination_count; i++) output_release(&all->destinations[i].file);
    for (uint32_t i = 0; i < all->returned_count; i++)
        if (all->returned[i].type.rank > 0) kvm_buffer_release(all->returned[i].as.array.buffer);
    free(all->destinations);
    free(all->products);
    free(all->returned);
}
