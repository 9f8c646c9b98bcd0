/* The assembler's entry points; context.h describes its stages. */
#include "assembler/diagnostics.h"
#include "assembler/library.h"
#include "bytecode/support/error.h"

#include <string.h>

static void find_declarations(asm_context *as) {
    asm_find_declarations(as);
    if (!as->symbols.count && !as->error_count)
        asm_report(as, (asm_span){0}, "a program starts with 'host main()' or a kernel",
                   "the source is empty: it defines nothing");
}

bc_module *asm_assemble(bc_arena *arena, const char *path, const char *text, size_t size,
                        const asm_options *options, kvm_error *error) {
    static void (*const stages[])(asm_context *) = {
        find_declarations, asm_drop_unused_library,   asm_read_constants, asm_read_headers,
        asm_read_bodies,   asm_rename_library_params, asm_verify};
    asm_context as = {.arena = bc_arena_child(arena), .options = options, .error = error};
    as.module = bc_module_new(arena);
    as.defines_used = BC_NEW(as.arena, bool, options->define_count);
    asm_open_main(&as, path, text, size);
    asm_read_origins(&as);
    for (size_t i = 0; i < BC_COUNT(stages) && !asm_has_enough_errors(&as); i++) stages[i](&as);
    if (as.error_count) asm_deliver(&as);
    bc_arena_free(as.arena);
    if (as.error_count) bc_throw(arena, KVM_ERROR_MODULE);
    return as.module;
}

kvm_status asm_parse_scalar(bc_arena *arena, const char *text, kvm_scalar type, void *scalar,
                            kvm_error *error) {
    if (!bc_scalar_size(type))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "%d is not a scalar type", (int)type);
    asm_number number;
    uint64_t bits = 0;
    asm_number_fault fault = asm_number_parse(arena, text, strlen(text), &number);
    if (!fault) fault = asm_number_bits(&number, type, &bits);
    if (fault == ASM_MALFORMED && type == KVM_BOOL)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%.200s' is neither true nor false", text);
    if (fault)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%.200s' %s", text,
                       asm_number_complaint(arena, fault, type));
    asm_store_bits(scalar, type, bits);
    return KVM_OK;
}
