/* The API's names and texts: statuses, types, scalars and errors. */
#include "assembler/assembler.h"
#include "bytecode/eval.h"
#include "bytecode/report.h"
#include "vm/support/floats.h"
#include "vm/support/memory.h"

#include <kvmrt/kvm.h>
#include <stdio.h>
#include <string.h>

const char *kvm_version(void) {
    return VM_VERSION;
}

const char *kvm_status_name(kvm_status status) {
#define NAME(constant) \
    case constant: return #constant
    switch (status) {
        NAME(KVM_OK);
        NAME(KVM_PENDING);
        NAME(KVM_ERROR_ARGUMENT);
        NAME(KVM_ERROR_STATE);
        NAME(KVM_ERROR_MEMORY);
        NAME(KVM_ERROR_FILE);
        NAME(KVM_ERROR_MODULE);
        NAME(KVM_ERROR_VERSION);
        NAME(KVM_ERROR_TRAP);
        NAME(KVM_ERROR_REFUSED);
        NAME(KVM_ERROR_CANCELLED);
        NAME(KVM_ERROR_NO_DEVICE);
        NAME(KVM_ERROR_UNSUPPORTED);
        NAME(KVM_ERROR_DEVICE);
    }
#undef NAME
    return "unknown status";
}

size_t kvm_scalar_size(kvm_scalar type) {
    return bc_scalar_size(type);
}

/* Text that is written as snprintf writes it. */
typedef struct sink {
    char *out;
    size_t size, length;
} sink;

static void put(sink *s, const char *format, ...) BC_PRINTF(2, 3);
static void put(sink *s, const char *format, ...) {
    size_t room = s->out && s->length < s->size ? s->size - s->length : 0;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(room ? s->out + s->length : NULL, room, format, arguments);
    va_end(arguments);
    if (length > 0) s->length += (size_t)length;
}

static size_t put_only(char *out, size_t size, const char *text) {
    sink s = {out, size, 0};
    put(&s, "%s", text);
    return s.length;
}

size_t kvm_format_type(char *out, size_t size, kvm_type type) {
    return put_only(out, size, bc_type_name(type).text);
}

size_t kvm_format_scalar(char *out, size_t size, kvm_scalar type, const void *scalar) {
    if (!scalar || !bc_scalar_size(type)) return put_only(out, size, "");
    if (type == KVM_BOOL) return put_only(out, size, *(const unsigned char *)scalar ? "true" : "false");
    vm_floats floats;
    vm_floats_enter(&floats);
    bc_number_text number = bc_format_number(bc_widened(type), bc_load_scalar(type, scalar, 0));
    vm_floats_leave(&floats);
    return put_only(out, size, number.text);
}

static void put_place(sink *s, const kvm_place *place) {
    put(s, "%s", place->file);
    if (place->line) put(s, ":%u", place->line);
    if (place->line && place->column) put(s, ":%u", place->column);
}

size_t kvm_format_error(char *out, size_t size, const kvm_error *error) {
    if (!error) return put_only(out, size, "");
    sink s = {out, size, 0};
    if (error->at.file[0]) {
        put_place(&s, &error->at);
        put(&s, ": ");
    }
    put(&s, "error: %s", error->message);
    if (error->call.line) {
        put(&s, "\n  called at ");
        put_place(&s, &error->call);
    }
    if (error->has_thread)
        put(&s, "\n  in kernel '%s', thread (%u, %u, %u)", error->function, error->thread[0],
            error->thread[1], error->thread[2]);
    else if (error->function[0] && !error->at.line && !strstr(error->message, error->function))
        put(&s, "\n  in '%s'", error->function);
    if (error->launch.line) {
        put(&s, "\n  launched at ");
        put_place(&s, &error->launch);
    }
    if (error->hint[0]) put(&s, "\n  hint: %s", error->hint);
    return s.length;
}

typedef struct parsing {
    bc_arena *arena;
    const char *text;
    kvm_scalar type;
    void *scalar;
    kvm_status status;
    kvm_error error;
} parsing;

static void parse_body(void *context) {
    parsing *p = context;
    p->status = asm_parse_scalar(p->arena, p->text, p->type, p->scalar, &p->error);
}

kvm_status kvm_parse_scalar(const char *text, kvm_scalar type, void *scalar, kvm_error *error) {
    if (!text || !scalar) return bc_fail(error, KVM_ERROR_ARGUMENT, "the text or the scalar is NULL");
    if (!bc_scalar_size(type)) return bc_fail(error, KVM_ERROR_ARGUMENT, "there is no type %d", type);
    parsing p = {.arena = bc_arena_new(&bc_libc_allocator), .text = text, .type = type, .scalar = scalar};
    kvm_status status = vm_try(p.arena, parse_body, &p, &p.error);
    bc_arena_free(p.arena);
    if (!status) status = p.status;
    if (status && error) *error = p.error;
    return status;
}
