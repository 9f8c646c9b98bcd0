/* Loading a module from bytecode or source, and freeing it. */
#include "assembler/assembler.h"
#include "bytecode/format/format.h"
#include "bytecode/verify/verify.h"
#include "vm/buffer/buffer.h"
#include "vm/device/device.h"
#include "vm/module/derived.h"
#include "vm/tape/derivatives.h"

#include <string.h>
#include <unistd.h>

typedef struct loader {
    kvm_module *module;
    kvm_module_options options;
    const char *path;
    bool is_file, is_source;
    const char *bytes;
    size_t size;
    bool has_reported;
    kvm_error error;
} loader;

static bool ends_with(const char *text, const char *end) {
    size_t length = strlen(text), end_length = strlen(end);
    return length >= end_length && !strcmp(text + length - end_length, end);
}

static void report(void *user, const kvm_diagnostic *diagnostic) {
    loader *l = user;
    l->has_reported = true;
    if (l->options.on_diagnostic) l->options.on_diagnostic(l->options.user, diagnostic);
}

static void report_fault(loader *l, const bc_module *code, const bc_fault *fault, bool is_first) {
    kvm_place place;
    bc_set_place(code, fault->loc, &place);
    const bc_function *function = fault->function == BC_NONE ? NULL : &code->functions.at[fault->function];
    const char *message = fault->message;
    if (!place.line) {
        bc_copy_text(place.file, sizeof place.file, l->path);
        if (function)
            message = bc_sprintf(code->arena, "in %s '%s': %s", bc_function_kind_name(function->kind),
                                 function->name, message);
    }
    if (is_first) {
        bc_fail(&l->error, KVM_ERROR_MODULE, "%s", message);
        bc_hint(&l->error, "%s", fault->hint);
        l->error.at = place;
        if (function) bc_copy_text(l->error.function, sizeof l->error.function, function->name);
    }
    report(l, &(kvm_diagnostic){.severity = fault->severity,
                                .line = place.line,
                                .column = place.column,
                                .file = place.file,
                                .message = message,
                                .hint = fault->hint,
                                .source_line = ""});
}

/* A module names its sources relative to the main one, beside which kasm puts it. */
static void locate_sources(bc_module *code, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash) return;
    BC_EACH (bc_file, file, code->files) {
        if (file->name[0] == '/') continue;
        const char *beside = bc_sprintf(code->arena, "%.*s%s", (int)(slash + 1 - path), path, file->name);
        if (!asm_is_library_file(file->name) || access(beside, F_OK) == 0) file->path = beside;
    }
}

static bc_module *read_bytecode(loader *l) {
    bc_arena *arena = l->module->arena;
    bc_module *code = bc_read(arena, l->bytes, l->size, &l->error);
    if (l->is_file || l->options.name) locate_sources(code, l->path);
    bc_faults faults = {0};
    if (bc_verify(code, &faults)) return code;
    BC_EACH (const bc_fault, fault, faults) report_fault(l, code, fault, fault == faults.at);
    bc_throw(arena, KVM_ERROR_MODULE);
}

static bc_module *assemble(loader *l) {
    asm_options options = {.defines = l->options.defines,
                           .define_count = l->options.define_count,
                           .include_dirs = l->options.include_dirs,
                           .include_dir_count = l->options.include_dir_count,
                           .refuses_includes =
                               !l->is_file && !l->options.name && !l->options.include_dir_count,
                           .on_diagnostic = report,
                           .user = l};
    bc_arena *arena = l->module->arena;
    return asm_assemble(arena, bc_strndup(arena, l->path, strlen(l->path)), l->bytes, l->size, &options,
                        &l->error);
}

static void load_body(void *context) {
    loader *l = context;
    bc_arena *arena = l->module->arena, *scratch = bc_arena_child(arena);
    if (l->is_file) {
        bc_buffer file = {0};
        kvm_status status = asm_read_file(scratch, l->path, &file, &l->error);
        if (status) bc_throw(arena, status);
        l->bytes = file.at;
        l->size = file.count;
    }
    if (!l->size)
        bc_throw(arena,
                 bc_fail(&l->error, KVM_ERROR_MODULE, "the %s is empty", l->is_file ? "file" : "module"));
    bool is_bytecode =
        !l->is_source && (bc_looks_like_module(l->bytes, l->size) || ends_with(l->path, ".kbc"));
    if (is_bytecode && l->options.define_count) {
        bc_fail(&l->error, KVM_ERROR_ARGUMENT,
                "%s is already assembled, so its constants cannot be overridden", l->path);
        bc_hint(&l->error, "give the source instead");
        bc_throw(arena, KVM_ERROR_ARGUMENT);
    }
    l->module->code = is_bytecode ? read_bytecode(l) : assemble(l);
    bc_arena_free(scratch);
    vm_module_index(l->module);
}

/* A fault of the file as a whole still names the file, and reaches the callback like any other. */
static void explain_refusal(loader *l, kvm_status status) {
    kvm_error *error = &l->error;
    error->status = status;
    if (status != KVM_ERROR_MODULE && status != KVM_ERROR_VERSION) return;
    if (!error->at.file[0]) bc_copy_text(error->at.file, sizeof error->at.file, l->path);
    if (l->has_reported) return;
    report(l, &(kvm_diagnostic){.line = error->at.line,
                                .column = error->at.column,
                                .file = error->at.file,
                                .message = error->message,
                                .hint = error->hint,
                                .source_line = ""});
}

static bool has_null(const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!texts || !texts[i]) return true;
    return false;
}

static kvm_status read_options(loader *l, const kvm_module_options *options, kvm_error *error) {
    kvm_status status = vm_read_sized(&l->options, sizeof l->options, options, "kvm_module_options", error);
    if (status) return status;
    if (has_null(l->options.defines, l->options.define_count) ||
        has_null(l->options.include_dirs, l->options.include_dir_count))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "a define or an include folder is NULL");
    if (l->is_file) return l->path ? KVM_OK : bc_fail(error, KVM_ERROR_ARGUMENT, "the path is NULL");
    l->path = l->options.name ? l->options.name : "<memory>";
    if (l->bytes || (!l->size && !l->is_source)) return KVM_OK;
    return bc_fail(error, KVM_ERROR_ARGUMENT, "the module's %s NULL", l->is_source ? "text is" : "bytes are");
}

kvm_module *vm_module_new(kvm_vm *vm) {
    kvm_module *module = vm_alloc(&vm->options.allocator, sizeof *module);
    if (!module || uv_mutex_init(&module->lock)) {
        vm_free(&vm->options.allocator, module);
        return NULL;
    }
    module->vm = vm;
    module->references = 1;
    module->arena = bc_arena_new(&vm->options.allocator);
    return module;
}

void vm_module_free(kvm_module *module) {
    const kvm_allocator *allocator = &module->vm->options.allocator;
    for (uint32_t i = 0; module->functions && i < module->code->functions.count; i++) {
        vm_free_derived(&module->functions[i]);
        vm_free_derivatives(&module->functions[i]);
        for (vm_translation *t = atomic_load(&module->functions[i].translations), *next; t; t = next) {
            next = t->next;
            t->device->executor->unload(t->device->handle, t->loaded);
            vm_free(allocator, t);
        }
    }
    bc_arena_free(module->arena);
    uv_mutex_destroy(&module->lock);
    vm_free(allocator, module);
}

static kvm_status load(kvm_vm *vm, loader *l, const kvm_module_options *options, kvm_module **module,
                       kvm_error *error) {
    if (module) *module = NULL;
    kvm_status status = vm_check_handle(vm, "VM", error);
    if (!status) status = read_options(l, options, error);
    if (status) return status;
    if (!module) return bc_fail(error, KVM_ERROR_ARGUMENT, "the place for the module is NULL");

    l->module = vm_module_new(vm);
    if (!l->module) return bc_out_of_memory(error);
    status = vm_try(l->module->arena, load_body, l, &l->error);
    if (!status) status = vm_module_add_empty_buffer(l->module, &l->error);
    if (status) {
        vm_module_free(l->module);
        explain_refusal(l, status);
        if (error) *error = l->error;
        return status;
    }
    vm_enter(vm);
    vm->handles++;
    vm_leave(vm);
    *module = l->module;
    return KVM_OK;
}

kvm_status kvm_module_from_file(kvm_vm *vm, const char *path, const kvm_module_options *options,
                                kvm_module **module, kvm_error *error) {
    return load(vm, &(loader){.path = path, .is_file = true}, options, module, error);
}

kvm_status kvm_module_from_memory(kvm_vm *vm, const void *bytes, size_t size,
                                  const kvm_module_options *options, kvm_module **module, kvm_error *error) {
    return load(vm, &(loader){.bytes = bytes, .size = size}, options, module, error);
}

kvm_status kvm_module_from_source(kvm_vm *vm, const char *text, const kvm_module_options *options,
                                  kvm_module **module, kvm_error *error) {
    loader l = {.bytes = text, .size = text ? strlen(text) : 0, .is_source = true};
    return load(vm, &l, options, module, error);
}

const char *kvm_module_file(const kvm_module *module, uint32_t index) {
    return module && index < module->code->files.count ? module->code->files.at[index].path : NULL;
}

void vm_module_release(kvm_module *module) {
    if (--module->references) return;
    if (module->empty) vm_buffer_release(module->empty);
    vm_list_append(&module->vm->dead_modules, &module->link);
}

bool vm_free_dead_module(kvm_vm *vm) {
    kvm_module *module = VM_ITEM(vm_list_pop(&vm->dead_modules), kvm_module, link);
    if (!module) return false;
    vm_unlock(vm);
    vm_module_free(module);
    vm_lock(vm);
    return true;
}

void kvm_module_release(kvm_module *module) {
    if (vm_check_handle(VM_OF(module), "module", NULL)) return;
    kvm_vm *vm = module->vm;
    vm_enter(vm);
    vm->handles--;
    vm_module_release(module);
    vm_leave(vm);
}
