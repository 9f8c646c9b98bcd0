/* Text to bytecode, and back. Both run under bc_try on `arena`. */
#ifndef ASSEMBLER_ASSEMBLER_H
#define ASSEMBLER_ASSEMBLER_H

#include "bytecode/module.h"

typedef struct asm_options {
    const char *const *defines; /* "NAME=VALUE" */
    size_t define_count;
    const char *const *include_dirs;
    size_t include_dir_count;
    bool refuses_includes;
    void (*on_diagnostic)(void *user, const kvm_diagnostic *diagnostic); /* may be NULL */
    void *user;
} asm_options;

/* Assembles and verifies `text`. `path` names it in messages, and includes are found beside it.
 * On failure, reports each diagnostic in source order, puts the first in `error`, and throws
 * KVM_ERROR_MODULE, or KVM_ERROR_ARGUMENT for a bad define. */
bc_module *asm_assemble(bc_arena *arena, const char *path, const char *text, size_t size,
                        const asm_options *options, kvm_error *error);

/* Whether `name` is one of the files in std/. */
bool asm_is_library_file(const char *name);

/* Whether a host func named std_NAME_T is written just as the one in std/NAME.kasm. The name is not enough,
 * since a program may bring its own copy of the library. */
bool asm_is_library_func(bc_arena *arena, const bc_module *module, uint32_t func);

/* Appends text that assembles to the same code as the verified `module`. */
void asm_disassemble(bc_arena *arena, const bc_module *module, bc_buffer *out);

/* Appends a whole file, which may be a pipe, to `out`. Fills in `error` and returns KVM_ERROR_FILE, or
 * KVM_ERROR_MODULE past BC_MAX_MODULE_BYTES. */
kvm_status asm_read_file(bc_arena *arena, const char *path, bc_buffer *out, kvm_error *error);

/* Reads one literal into a scalar in memory, of any type, rounding once. Fills in `error` and returns
 * KVM_ERROR_ARGUMENT if `text` is no literal, or does not fit. */
kvm_status asm_parse_scalar(bc_arena *arena, const char *text, kvm_scalar type, void *scalar,
                            kvm_error *error);

#endif
