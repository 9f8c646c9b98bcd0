/* From text and files to the values that an entry is called with. */
#include "tools/kvm/arguments.h"

#include "tools/common/choices.h"
#include "tools/common/files.h"
#include "tools/common/matrices.h"
#include "tools/kvm/array_path.h"
#include "tools/kvm/show.h"
#include "tools/kvm/texels.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char ZEROS[] = "zeros:";

static exit_status explain_params(const entry *callee, const char *wrong_name) {
    choices known = {.word = wrong_name};
    for (uint32_t i = 0; i < callee->info.param_count; i += param_width(&callee->params[i])) {
        const kvm_param_info *param = &callee->params[i];
        const char *access = show_access(param->type);
        char detail[64];
        snprintf(detail, sizeof detail, "%s%s%s%s", access ? access : "", access ? " " : "",
                 show_param_type(param).text, param->default_value ? " (optional)" : "");
        choices_add(&known, param->name, detail);
    }
    choices_explain(&known, "parameters");
    return EXIT_BAD_INPUT;
}

static exit_status match_word(arguments *args, char *word) {
    const entry *callee = args->callee;
    char *equals = strchr(word, '=');
    if (!equals) {
        say_error("the argument '%s' is not of the form name=value", word);
        return explain_params(callee, NULL);
    }
    *equals = '\0';
    for (uint32_t i = 0; i < callee->info.param_count; i += param_width(&callee->params[i])) {
        if (strcmp(word, callee->params[i].name) != 0) continue;
        if (args->texts[i]) return FAIL(EXIT_BAD_INPUT, "the argument '%s' is given twice", word);
        args->texts[i] = equals + 1;
        return EXIT_DONE;
    }
    say_error("'%s' has no parameter '%s'", callee->info.name, word);
    return explain_params(callee, word);
}

exit_status arguments_match(arguments *args, const entry *callee, const word_list *words) {
    uint32_t count = callee->info.param_count;
    args->callee = callee;
    args->texts = calloc((size_t)count + 1, sizeof *args->texts);
    args->values = calloc((size_t)count + 1, sizeof *args->values);
    args->inputs = calloc((size_t)count + 1, sizeof *args->inputs);
    if (!args->texts || !args->values || !args->inputs) return OUT_OF_MEMORY();
    for (size_t i = 0; i < words->count; i++) TRY(match_word(args, words->items[i]));

    choices missing = {0};
    const char *written = NULL;
    for (uint32_t i = 0; i < count; i += param_width(&callee->params[i])) {
        const kvm_param_info *param = &callee->params[i];
        if (args->texts[i] || param->default_value) continue;
        choices_add(&missing, param->name, NULL);
        if (param->type.access == KVM_OUT) written = param->name;
    }
    if (missing.count == 0) return EXIT_DONE;
    say_error("'%s' needs %s for %s", callee->info.name, missing.count == 1 ? "a value" : "values",
              missing.list);
    if (written) say_hint("an out array needs its shape, as in %s=zeros:SHAPE", written);
    return explain_params(callee, NULL);
}

/* One argument on its way in. */
typedef struct loader {
    const kvm_param_info *param;
    const char *text, *value; /* as it was given, and without a block's prefix */
    char *path_copy;
    input *origin;
    unsigned char *bytes;
    array values;
    kvm_error error;
} loader;

static exit_status refuse(const loader *load) {
    enum { MOST_SHOWN = 200 };
    say_error("%s=%.*s%s: %s", load->param->name, MOST_SHOWN, load->text,
              strlen(load->text) > MOST_SHOWN ? "..." : "", load->error.message);
    if (load->error.hint[0]) say_hint("%s", load->error.hint);
    return load->error.status == KVM_ERROR_MEMORY ? EXIT_FAILED : EXIT_BAD_INPUT;
}

static exit_status refuse_format(loader *load, size_t size) {
    content_refuse(load->bytes, size, "a .npy, .png or .bin file", &load->error);
    if (!load->error.hint[0])
        snprintf(load->error.hint, sizeof load->error.hint, "if it holds raw values, write bin:FILE");
    return refuse(load);
}

/* Only the prefix bin: makes another format's header count as values. */
static exit_status check_raw(const loader *load, size_t size) {
    const content *kind = content_unless_raw(load->bytes, size, (kvm_scalar)load->param->type.scalar);
    if (!kind) return EXIT_DONE;
    say_error("%s=%s: not raw values: it is %s", load->param->name, load->text, kind->name);
    say_hint("%s; or write bin:FILE to take its bytes as they are", kind->hint);
    return EXIT_BAD_INPUT;
}

static exit_status read_array_file(loader *load, array_format format, const char *path, const char *shape) {
    size_t size;
    TRY(read_file(path, SIZE_MAX, &load->bytes, &size));
    load->origin->path = strdup(path);
    if (!load->origin->path) return OUT_OF_MEMORY();
    const unsigned char *bytes = load->bytes;
    kvm_type type = load->param->type;
    bool unnamed = format == FORMAT_UNSTATED || format == FORMAT_UNKNOWN, done;
    bool named_bin = format == FORMAT_BIN && path == load->path_copy; /* by its extension */
    if (format == FORMAT_NPY || ((unnamed || (named_bin && !shape)) && npy_recognise(bytes, size))) {
        done = block_argument_npy(&load->origin->block, bytes, size, &load->values, &load->error);
    } else if (format == FORMAT_BIN) {
        if (named_bin) TRY(check_raw(load, size));
        done = block_argument_raw(&load->origin->block, bytes, size, shape, &load->values, &load->error);
    } else if (!unnamed || image_recognise(bytes, size)) {
        done = image_read(bytes, size, type, &load->values, &load->error);
        load->origin->picture_depth = load->values.scalar == KVM_U16 ? 16 : 8;
    } else {
        return refuse_format(load, size);
    }
    done =
        done && texels_from_fractions(load->param, load->origin->picture_depth, &load->values, &load->error);
    return done ? EXIT_DONE : refuse(load);
}

/* Parts "data.bin:4x5", and returns the shape; else leaves the text whole, and returns NULL. */
static const char *cut_shape(char *text) {
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789x")] != '\0') return NULL;
    *colon = '\0';
    const char *path = text;
    if (array_format_of(&path) == FORMAT_BIN) return colon + 1;
    *colon = ':';
    return NULL;
}

static exit_status read_values(loader *load) {
    kvm_type type = load->param->type;
    block_argument *shader = &load->origin->block;
    if (!block_argument_open(shader, load->param, &load->value, &load->error)) return refuse(load);
    if (strncmp(load->value, ZEROS, strlen(ZEROS)) == 0)
        return block_argument_zeros(shader, load->value + strlen(ZEROS), &load->values, &load->error)
                   ? EXIT_DONE
                   : refuse(load);

    load->path_copy = strdup(load->value);
    if (!load->path_copy) return OUT_OF_MEMORY();
    const char *shape = cut_shape(load->path_copy), *path = load->path_copy;
    array_format format = array_format_of(&path);
    bool named = format != FORMAT_UNSTATED && format != FORMAT_UNKNOWN;
    if (named || strcmp(path, "-") == 0 || (type.rank > 0 && strchr(path, '/')))
        return read_array_file(load, format, path, shape);

    if (block_argument_list(shader, load->value, &load->values, &load->error)) return EXIT_DONE;
    if (type.rank > 0 && access(path, F_OK) == 0) return read_array_file(load, format, path, NULL);
    if (type.rank > 0 && !load->error.hint[0])
        snprintf(load->error.hint, sizeof load->error.hint,
                 "an array is a list such as 1,2,3, or zeros:SHAPE, or a .npy, .png or .bin file");
    return refuse(load);
}

static bool convert(loader *load, void *to) {
    kvm_scalar scalar = (kvm_scalar)load->param->type.scalar;
    uint64_t rounded;
    if (!array_convert(&load->values, scalar, to, &rounded, &load->error)) return false;
    if (load->values.scalar == KVM_F64 && scalar == KVM_F32)
        say_note("%s=%s: converted from f64 to f32, which rounded %" PRIu64 " of %" PRIu64 " values",
                 load->param->name, load->text, rounded, array_count(&load->values));
    return true;
}

/* Fills in a value for each row. */
static bool make_matrix(loader *load, kvm_value *rows) {
    kvm_type type = load->param->type;
    uint64_t scalars[KVM_MAX_COMPONENTS * KVM_MAX_COMPONENTS];
    if (!convert(load, scalars)) return false;
    type.components /= load->param->rows;
    size_t size = kvm_scalar_size((kvm_scalar)type.scalar) * type.components;
    for (uint32_t r = 0; r < load->param->rows; r++) {
        rows[r].type = type;
        memcpy(&rows[r].as, (const char *)scalars + r * size, size);
    }
    return true;
}

static bool make_value(loader *load, kvm_vm *vm, kvm_value *value) {
    uint64_t size;
    value->type = load->param->type;
    if (!(load->param->rows
              ? array_fit_matrices(&load->values, value->type, load->param->rows, &size, &load->error)
              : array_fit(&load->values, value->type, &size, &load->error)))
        return false;
    if (param_is_matrix(load->param)) return make_matrix(load, value);
    if (value->type.rank == 0)
        return convert(load, &value->as) && block_check_value(load->param, value, &load->error);

    kvm_view *view = &value->as.array;
    for (uint32_t axis = 0; axis < value->type.rank; axis++)
        view->shape[axis] = (uint32_t)load->values.shape[axis];
    if (kvm_buffer_create(vm, size, &view->buffer, &load->error) != KVM_OK) return false;
    if (!load->values.data) return true;
    void *memory;
    if (kvm_buffer_map(view->buffer, KVM_OUT, &memory, &load->error) != KVM_OK) return false;
    bool converted = convert(load, memory);
    return kvm_buffer_unmap(view->buffer, converted ? &load->error : NULL) == KVM_OK && converted;
}

static exit_status load_argument(const kvm_param_info *param, const char *text, kvm_vm *vm, kvm_value *value,
                                 input *origin) {
    kvm_param_info whole = *param;
    whole.type.components *= param_width(param);
    loader load = {
        .param = param_is_matrix(param) ? &whole : param, .text = text, .value = text, .origin = origin};
    exit_status status = read_values(&load);
    if (status == EXIT_DONE && !make_value(&load, vm, value)) status = refuse(&load);
    array_release(&load.values);
    free(load.bytes);
    free(load.path_copy);
    return status;
}

exit_status arguments_load(arguments *args, kvm_vm *vm) {
    for (uint32_t i = 0; i < args->callee->info.param_count; i += param_width(&args->callee->params[i])) {
        const kvm_param_info *param = &args->callee->params[i];
        if (args->texts[i])
            TRY(load_argument(param, args->texts[i], vm, &args->values[i], &args->inputs[i]));
        else
            args->values[i] = *param->default_value;
    }
    return EXIT_DONE;
}

void arguments_release(arguments *args) {
    for (uint32_t i = 0; args->values && i < args->callee->info.param_count; i++)
        if (args->values[i].type.rank > 0 && args->texts[i])
            kvm_buffer_release(args->values[i].as.array.buffer);
    for (uint32_t i = 0; args->inputs && i < args->callee->info.param_count; i++) {
        free(args->inputs[i].path);
        block_argument_close(&args->inputs[i].block);
    }
    free(args->inputs);
    free(args->values);
    free(args->texts);
}
