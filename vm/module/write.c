/* Writing a module out, as bytecode or as text. */
#include "assembler/assembler.h"
#include "bytecode/format/format.h"
#include "vm/module/module.h"

typedef struct writing {
    const bc_module *code;
    kvm_module_form form;
    bc_arena *arena;
    bc_buffer out;
    kvm_error error;
} writing;

static void write_body(void *context) {
    writing *w = context;
    if (w->form == KVM_FORM_TEXT)
        asm_disassemble(w->arena, w->code, &w->out);
    else
        bc_write(w->arena, w->code, w->form == KVM_FORM_STRIPPED, &w->out, &w->error);
}

static kvm_status write_out(writing *w, kvm_error *error) {
    kvm_status status = vm_try(w->arena, write_body, w, &w->error);
    if (status && error) *error = w->error;
    return status;
}

kvm_status kvm_module_write(const kvm_module *module, kvm_module_form form, kvm_writer writer, void *user,
                            kvm_error *error) {
    kvm_status status = vm_check_handle(VM_OF(module), "module", error);
    if (status) return status;
    if (!writer) return bc_fail(error, KVM_ERROR_ARGUMENT, "the writer is NULL");
    if ((unsigned)form > KVM_FORM_TEXT)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "there is no form %d", form);
    writing w = {.code = module->code, .form = form, .arena = bc_arena_new(&module->vm->options.allocator)};
    status = write_out(&w, error);
    if (!status && w.out.count && !writer(user, w.out.at, w.out.count))
        status = bc_fail(error, KVM_ERROR_FILE, "the module could not be written");
    bc_arena_free(w.arena);
    return status;
}

kvm_status vm_module_bytes(kvm_module *module, const void **bytes, size_t *size, kvm_error *error) {
    kvm_status status = KVM_OK;
    uv_mutex_lock(&module->lock);
    if (!module->bytes.count) {
        writing w = {.code = module->code, .form = KVM_FORM_BYTECODE, .arena = module->arena};
        status = write_out(&w, error);
        if (!status) module->bytes = w.out;
    }
    *bytes = module->bytes.at;
    *size = module->bytes.count;
    uv_mutex_unlock(&module->lock);
    return status;
}

uint32_t kvm_module_format_version(const kvm_module *module) {
    return module ? bc_version_needed(module->code) : 0;
}
