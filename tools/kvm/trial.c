/* Copying a run's arguments, and comparing what two runs made of them, as far as the language promises. */
#include "tools/kvm/trial.h"

#include "tools/kvm/results.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_written(const entry *callee, uint32_t param) {
    return callee->params[param].type.access & KVM_OUT;
}

exit_status trial_fork(trial *made, kvm_vm *vm, const entry *callee, const kvm_value *args) {
    uint32_t count = callee->info.param_count;
    made->args = calloc((size_t)count + callee->info.result_count + 1, sizeof *made->args);
    if (!made->args) return OUT_OF_MEMORY();
    made->returned = made->args + count;
    for (uint32_t i = 0; i < count; i++) {
        made->args[i] = args[i];
        if (!is_written(callee, i)) continue;
        kvm_buffer *from = args[i].as.array.buffer, **to = &made->args[i].as.array.buffer;
        uint64_t size = kvm_buffer_size(from);
        kvm_error error;
        if (kvm_buffer_create(vm, size, to, &error) != KVM_OK ||
            kvm_buffer_copy(*to, 0, from, 0, size, NULL, &error) != KVM_OK)
            return fail_with(&error);
    }
    return EXIT_DONE;
}

void trial_release(trial *made, const entry *callee) {
    for (uint32_t i = 0; made->args && i < callee->info.param_count; i++)
        if (is_written(callee, i)) kvm_buffer_release(made->args[i].as.array.buffer);
    for (uint32_t i = 0; made->args && i < callee->info.result_count; i++)
        if (made->returned[i].type.rank > 0) kvm_buffer_release(made->returned[i].as.array.buffer);
    free(made->args);
    free(made->printed.text);
}

typedef struct pair {
    kvm_device_info devices[2];
    char shown[2][2400]; /* what each side has where they differ */
} pair;

static exit_status report(const pair *both, const char *where) {
    const char *a = both->devices[0].name, *b = both->devices[1].name;
    int a_width = (int)strlen(a), b_width = (int)strlen(b), width = a_width > b_width ? a_width : b_width;
    say_error("%s and %s differ in %s\n  %s:%*s %s\n  %s:%*s %s", a, b, where, a, width - a_width, "",
              both->shown[0], b, width - b_width, "", both->shown[1]);
    const kvm_device_info *other = &both->devices[1];
    say_hint("a race, the order of atomics and a 'fast' kernel may each differ between devices%s",
             other->flushes_f32_subnormals || other->flushes_f64_subnormals
                 ? "; and this one flushes subnormals"
                 : "");
    return EXIT_FAILED;
}

/* ---- Values ---- */

static bool is_nan(kvm_scalar type, const unsigned char *scalar) {
    char text[64];
    kvm_format_scalar(text, sizeof text, type, scalar);
    return strcmp(text, "nan") == 0;
}

static void show_shape(char *out, size_t size, const array *values, uint32_t rank) {
    size_t used = 0;
    for (uint32_t axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(out + used, size - used, "%s%" PRIu64, axis ? "x" : "", values->shape[axis]);
}

/* "y[3, 4].z" */
static void name_scalar(char *out, size_t size, const kvm_param_info *declared, const array *values,
                        uint64_t number) {
    uint64_t index[ARRAY_MAX_AXES] = {0};
    for (uint32_t axis = values->axes; axis-- > 0; number /= values->shape[axis])
        index[axis] = number % values->shape[axis];
    uint32_t rank = declared->type.rank;
    size_t used = (size_t)snprintf(out, size, "%.200s", declared->name);
    for (uint32_t axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(out + used, size - used, "%s%" PRIu64 "%s", axis ? ", " : "[", index[axis],
                                 axis + 1 == rank ? "]" : "");
    if (values->axes > rank) snprintf(out + used, size - used, ".%c", "xyzw"[index[rank]]);
}

static exit_status compare_arrays(pair *both, const kvm_param_info *declared, const array sides[2]) {
    char name[320], where[400];
    if (memcmp(sides[0].shape, sides[1].shape, sides[0].axes * sizeof *sides[0].shape) != 0) {
        for (int s = 0; s < 2; s++)
            show_shape(both->shown[s], sizeof both->shown[s], &sides[s], declared->type.rank);
        snprintf(where, sizeof where, "the shape of %s", declared->name);
        return report(both, where);
    }
    kvm_scalar type = sides[0].scalar;
    size_t size = kvm_scalar_size(type);
    uint64_t count = array_count(&sides[0]), first = 0, differing = 0;
    if (count == 0 || memcmp(sides[0].data, sides[1].data, count * size) == 0) return EXIT_DONE;
    for (uint64_t i = 0; i < count; i++) {
        const unsigned char *a = sides[0].data + i * size, *b = sides[1].data + i * size;
        if (memcmp(a, b, size) != 0 && !(is_nan(type, a) && is_nan(type, b)) && differing++ == 0) first = i;
    }
    if (differing == 0) return EXIT_DONE;
    for (int s = 0; s < 2; s++)
        kvm_format_scalar(both->shown[s], sizeof both->shown[s], type, sides[s].data + first * size);
    name_scalar(name, sizeof name, declared, &sides[0], first);
    if (differing == 1) return report(both, name);
    snprintf(where, sizeof where, "%s, and in %" PRIu64 " more of its %" PRIu64 " values", name,
             differing - 1, count);
    return report(both, where);
}

static exit_status compare_values(pair *both, const kvm_param_info *declared, const kvm_value *a,
                                  const kvm_value *b) {
    array sides[2];
    if (declared->type.rank > 0 && a->as.array.buffer == b->as.array.buffer &&
        a->as.array.offset == b->as.array.offset &&
        memcmp(a->as.array.shape, b->as.array.shape, sizeof a->as.array.shape) == 0)
        return EXIT_DONE; /* an input that both have returned */
    TRY(value_open(a, &sides[0]));
    exit_status status = value_open(b, &sides[1]);
    if (status == EXIT_DONE) {
        status = compare_arrays(both, declared, sides);
        value_close(b);
    }
    value_close(a);
    return status;
}

/* ---- Endings and output ---- */

static bool same_place(const kvm_place *a, const kvm_place *b) {
    return a->line == b->line && a->column == b->column && strcmp(a->file, b->file) == 0;
}

/* Of several threads that trap, any one may be named, and only its lines are printed. */
static bool trapped_in_other_threads(const trial *a, const trial *b) {
    return a->status == KVM_ERROR_TRAP && b->status == KVM_ERROR_TRAP && a->error.has_thread &&
           b->error.has_thread && memcmp(a->error.thread, b->error.thread, sizeof a->error.thread) != 0 &&
           strcmp(a->error.function, b->error.function) == 0 &&
           same_place(&a->error.launch, &b->error.launch);
}

static void show_ending(char *out, size_t size, const trial *done) {
    if (done->status == KVM_OK) {
        snprintf(out, size, "no error");
        return;
    }
    kvm_error error = done->error;
    error.hint[0] = '\0';
    kvm_format_error(out, size, &error);
    for (char *next = out; (next = strchr(next, '\n'));) *next = ' ';
}

exit_status trials_compare(const entry *callee, const trial *a, const trial *b) {
    pair both = {.devices = {{.size = sizeof(kvm_device_info)}, {.size = sizeof(kvm_device_info)}}};
    kvm_error error;
    if (kvm_device_describe(a->device, &both.devices[0], &error) != KVM_OK ||
        kvm_device_describe(b->device, &both.devices[1], &error) != KVM_OK)
        return fail_with(&error);
    if (trapped_in_other_threads(a, b)) {
        say_note("%s traps in the same launch but names another thread, as it may, so only that is compared",
                 both.devices[1].name);
        return EXIT_DONE;
    }

    line_difference line;
    show_ending(both.shown[0], sizeof both.shown[0], a);
    show_ending(both.shown[1], sizeof both.shown[1], b);
    if (strcmp(both.shown[0], both.shown[1]) != 0) return report(&both, "how they end");
    if (texts_differ(a->printed.text, a->printed.length, b->printed.text, b->printed.length, &line)) {
        char where[64];
        snprintf(where, sizeof where, "line %zu of the output", line.number);
        for (int s = 0; s < 2; s++) snprintf(both.shown[s], sizeof both.shown[s], "%s", line.shown[s]);
        return report(&both, where);
    }
    for (uint32_t i = 0; a->status == KVM_OK && i < callee->info.param_count; i++)
        if (is_written(callee, i)) TRY(compare_values(&both, &callee->params[i], &a->args[i], &b->args[i]));
    for (uint32_t i = 0; a->status == KVM_OK && i < callee->info.result_count; i++)
        TRY(compare_values(&both, &callee->results[i], &a->returned[i], &b->returned[i]));
    return EXIT_DONE;
}
