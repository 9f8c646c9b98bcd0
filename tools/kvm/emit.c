/* kvm emit: a kernel's translation for one kind of device. */
#include "tools/common/files.h"
#include "tools/kvm/command.h"
#include "tools/kvm/entry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct emission {
    output file;
    bool is_terminal, met_binary;
} emission;

static bool write_part(void *user, const void *bytes, size_t size) {
    emission *out = user;
    out->met_binary = out->is_terminal && memchr(bytes, '\0', size);
    return !out->met_binary && output_write(&out->file, bytes, size);
}

static exit_status emit(request *asked, kvm_vm *vm, emission *out) {
    const kvm_function *kernel;
    TRY(program_load(&asked->code, vm));
    TRY(entry_find_kernel(&asked->code, asked->entry, &kernel));
    const word_list *paths = &asked->outputs;
    TRY(output_plan(&out->file, paths->count ? paths->items[paths->count - 1] : "-"));
    TRY(program_protect(&asked->code, &out->file, false));
    out->is_terminal = out->file.descriptor >= 0 && isatty(out->file.descriptor);

    TRY(output_open(&out->file));
    char *listing = NULL;
    if (asked->after && asprintf(&listing, "%s%safter=%s", asked->target,
                                 strchr(asked->target, ':') ? "," : ":", asked->after) < 0)
        return OUT_OF_MEMORY();
    kvm_error error;
    kvm_status status = kvm_emit(kernel, listing ? listing : asked->target, write_part, out, &error);
    free(listing);
    TRY(output_close(&out->file));
    if (status == KVM_OK) return output_commit(&out->file);
    if (out->met_binary) {
        say_error("%s is binary, and the output is a terminal", asked->target);
        say_hint("give -o FILE");
    } else {
        program_say_error(&asked->code, &error);
    }
    return exit_status_of(status);
}

exit_status command_emit(request *asked) {
    if (!asked->target) return FAIL(EXIT_BAD_INPUT, "'kvm emit' needs --target cpu, ptx or spirv");
    kvm_vm *vm;
    kvm_error error;
    if (kvm_vm_create(NULL, &vm, &error) != KVM_OK) return fail_with(&error);
    emission out = {0};
    exit_status status = emit(asked, vm, &out);
    output_release(&out.file);
    kvm_vm_release(vm);
    return status;
}
