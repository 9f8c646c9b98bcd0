/* The library that `include "std/..."` finds. Its sources are in std/, and are compiled in. */
#ifndef ASSEMBLER_LIBRARY_H
#define ASSEMBLER_LIBRARY_H

#include "assembler/context.h"

typedef struct asm_library_file {
    const char *name, *text;
} asm_library_file;

/* Ends with an empty entry. */
extern const asm_library_file asm_library_files[];

/* NULL if the library has no file of that name. */
const asm_library_file *asm_find_library_file(const char *name);

/* A sentence that lists the files that a program would include. */
const char *asm_library_hint(bc_arena *arena);

/* If a name is that of one of the library's functions, with any type or none, a sentence that says how
 * to get it. Else NULL. */
const char *asm_library_function_hint(bc_arena *arena, const char *name, size_t length);

/* What a file says for one type, with `$T` replaced; for KVM_NO_TYPE, what it says before any `$for`. Lines
 * keep their numbers. Empty if it says nothing. */
bc_buffer asm_library_text(bc_arena *arena, const asm_library_file *file, kvm_scalar type);

/* Leaves out the library's functions that the program never reaches, so that they cost no time, and so that
 * a device need not have f64 for their sake. A program with no function of its own keeps them all. */
void asm_drop_unused_library(asm_context *as);

/* Renames each of the library's parameters that has the name of one of the program's tables. */
void asm_rename_library_params(asm_context *as);

#endif
