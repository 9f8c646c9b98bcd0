/* The pieces of grammar that declarations and statements share. Each reads at the context's lexer, and
 * fails with a located error. */
#ifndef ASSEMBLER_SYNTAX_H
#define ASSEMBLER_SYNTAX_H

#include "assembler/diagnostics.h"

/* "expected `what`, but found ...", with a hint if the token betrays a habit from another language. */
_Noreturn void asm_unexpected(asm_context *as, const char *what);

asm_token asm_expect(asm_context *as, int kind, const char *what);
void asm_expect_end(asm_context *as);

/* The built-in of this name, or BC_BUILTIN_LIMIT. */
bc_builtin asm_find_builtin(const char *name, size_t length);
bool asm_is_reserved(const char *name, size_t length);

/* Fails if the word is reserved. */
void asm_check_unreserved(asm_context *as, asm_token name);

/* An identifier. */
asm_token asm_read_name(asm_context *as, const char *what);

/* The scalar or vector type that a word names, storage types too. */
kvm_type asm_element_type(asm_context *as, asm_token word);

/* The same, followed by `[`; the caller reads the sizes. */
kvm_type asm_read_array_element(asm_context *as);

/* A register type without components, as after `to.`. */
kvm_scalar asm_register_scalar(asm_context *as, asm_token word);

/* `u32`, `f32x3`, `in u8[,]`. An array's access is 0 if it is left out. */
kvm_type asm_read_type(asm_context *as);

/* A string with its escapes decoded, in the module's arena. */
char *asm_read_string(asm_context *as);

#endif
