/* All that a host program might do with an untrusted module. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_ENTRIES = 3,
    MOST_VALUES = 255, /* the parameters, or the results, of a function */
    ARRAY_BYTES = 4 << 20,
    BLOCK_BYTES = 16 << 20, /* the largest allocation that succeeds */
    PATIENCE_NS = 20000000  /* then the work is cancelled, and libFuzzer's time-out finds one that goes on */
};

static void *capped_resize(void *user, void *block, size_t size) {
    (void)user;
    if (size) return size <= BLOCK_BYTES ? realloc(block, size) : NULL;
    free(block);
    return NULL;
}

static void on_output(void *user, const char *text, size_t length) {
    (void)user;
    REQUIRE(length > 0 && text[length - 1] == '\n', NULL);
}

static void on_diagnostic(void *count, const kvm_diagnostic *diagnostic) {
    REQUIRE(strlen(diagnostic->message) > 0, NULL);
    *(size_t *)count +=
        1 + strlen(diagnostic->file) + strlen(diagnostic->hint) + strlen(diagnostic->source_line);
}

/* ---- Writing ---- */

static bool written(const kvm_module *module, kvm_module_form form, fuzz_buffer *out) {
    kvm_error error;
    kvm_status status = kvm_module_write(module, form, fuzz_append, out, &error);
    REQUIRE(status == KVM_OK || status == KVM_ERROR_MEMORY, &error);
    return status == KVM_OK && out->size > 0;
}

/* What is written must load, and be written the same again. */
static void check_round_trip(kvm_vm *vm, const kvm_module *module, kvm_module_form form) {
    fuzz_buffer first = {0}, second = {0};
    kvm_module *again = NULL;
    kvm_error error;
    if (written(module, form, &first)) {
        kvm_status status = kvm_module_from_memory(vm, first.bytes, first.size, NULL, &again, &error);
        REQUIRE(status == KVM_OK || status == KVM_ERROR_MEMORY, &error);
    }
    if (again && written(again, form, &second))
        REQUIRE(first.size == second.size && memcmp(first.bytes, second.bytes, first.size) == 0, NULL);
    kvm_module_release(again);
    free(first.bytes);
    free(second.bytes);
}

static void emit(const kvm_function *kernel, const char *target) {
    fuzz_buffer code = {0};
    kvm_error error;
    kvm_status status = kvm_emit(kernel, target, fuzz_append, &code, &error);
    REQUIRE(status == KVM_OK ? code.size > 0 : status == KVM_ERROR_UNSUPPORTED || status == KVM_ERROR_MEMORY,
            &error);
    free(code.bytes);
}

/* ---- Running ---- */

/* An array is an allocation of its own and of its exact size, so that ASan sees any stray access. */
static bool make_argument(kvm_vm *vm, const kvm_param_info *param, kvm_value *value, void **memory) {
    static const uint32_t lengths[KVM_MAX_RANK + 1] = {0, 300, 19, 7, 4};
    kvm_type type = param->type;
    *value = param->default_value ? *param->default_value : (kvm_value){.type = type};
    if (!type.rank) {
        if (!param->default_value) memset(&value->as, 1, 1);
        return true;
    }
    size_t size = kvm_scalar_size(type.scalar) * type.components;
    for (unsigned axis = 0; axis < type.rank; axis++)
        size *= value->as.array.shape[axis] = lengths[type.rank];
    unsigned char *bytes = *memory = malloc(size);
    REQUIRE(bytes, NULL);
    for (size_t i = 0; i < size; i++) bytes[i] = i % 4 && i % 61 ? 0 : (unsigned char)(i / 4);
    return kvm_buffer_wrap(vm, bytes, size, &value->as.array.buffer, NULL) == KVM_OK;
}

static void release_arrays(const kvm_value *values, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (values[i].type.rank) kvm_buffer_release(values[i].as.array.buffer);
}

static void call(const kvm_function *function, const kvm_function_info *info, const kvm_value *args) {
    static kvm_value results[MOST_VALUES];
    kvm_grid grid = info->needs_whole_blocks ? kvm_blocks(2, 1, 1) : kvm_threads(290, 1, 1);
    kvm_event *event;
    kvm_error error;
    kvm_status status =
        info->kind == KVM_KERNEL
            ? kvm_launch(function, grid, args, info->param_count, NULL, &event, &error)
            : kvm_call(function, args, info->param_count, results, info->result_count, NULL, &event, &error);
    if (status == KVM_OK) {
        if (kvm_event_wait(event, PATIENCE_NS, NULL) == KVM_PENDING) kvm_event_cancel(event);
        status = kvm_event_wait(event, KVM_FOREVER, &error);
        kvm_event_release(event);
    }
    if (status == KVM_OK)
        release_arrays(results, info->result_count);
    else
        REQUIRE(status == KVM_ERROR_TRAP || status == KVM_ERROR_REFUSED || status == KVM_ERROR_CANCELLED ||
                    status == KVM_ERROR_MEMORY || status == KVM_ERROR_UNSUPPORTED,
                &error);
}

static void run(kvm_vm *vm, const kvm_function *function) {
    static kvm_value args[MOST_VALUES];
    void *memory[MOST_VALUES] = {0};
    kvm_function_info info = {.size = sizeof info};
    kvm_error error;
    REQUIRE(kvm_function_describe(function, &info, &error) == KVM_OK, &error);
    REQUIRE(info.param_count <= MOST_VALUES && info.result_count <= MOST_VALUES, NULL);
    if (info.kind == KVM_KERNEL) {
        emit(function, "ptx");
        emit(function, "spirv");
    }
    uint32_t made = 0;
    bool is_ready = true;
    for (; is_ready && made < info.param_count; made++) {
        kvm_param_info param = {.size = sizeof param};
        REQUIRE(kvm_function_param(function, made, &param, &error) == KVM_OK, &error);
        is_ready = make_argument(vm, &param, &args[made], &memory[made]);
    }
    if (is_ready) call(function, &info, args);
    release_arrays(args, made);
    for (uint32_t i = 0; i < made; i++) free(memory[i]);
}

/* One VM serves every input, as it would in a server: it must stay usable. */
static kvm_vm *the_vm;

static void release_vm(void) {
    kvm_vm_release(the_vm);
}

static kvm_vm *shared_vm(void) {
    if (the_vm) return the_vm;
    kvm_vm_options options = {.size = sizeof options,
                              .device = "cpu",
                              .cpu_threads = 2,
                              .queue_length = 16,
                              .max_memory = ARRAY_BYTES,
                              .allocator = {.resize = capped_resize},
                              .on_output = on_output,
                              .cache_dir = ""};
    kvm_error error;
    REQUIRE(kvm_vm_create(&options, &the_vm, &error) == KVM_OK, &error);
    REQUIRE(atexit(release_vm) == 0, NULL);
    return the_vm;
}

void fuzz_program(const char *name, const void *bytes, size_t size) {
    kvm_vm *vm = shared_vm();
    size_t explained = 0;
    kvm_module_options options = {
        .size = sizeof options, .name = name, .on_diagnostic = on_diagnostic, .user = &explained};
    kvm_module *module;
    kvm_error error;
    kvm_status status = kvm_module_from_memory(vm, bytes, size, &options, &module, &error);
    if (status == KVM_ERROR_MEMORY) return;
    REQUIRE(status == KVM_OK || ((status == KVM_ERROR_MODULE || status == KVM_ERROR_VERSION) && explained),
            &error);
    if (status != KVM_OK) return;
    check_round_trip(vm, module, KVM_FORM_BYTECODE);
    check_round_trip(vm, module, KVM_FORM_TEXT);
    for (uint32_t i = 0; i < MOST_ENTRIES && kvm_module_function(module, i); i++)
        run(vm, kvm_module_function(module, i));
    kvm_module_release(module);
}
