/* The pieces of grammar that declarations and statements share. Each reads at the context's lexer, and
 * fails with a located error. */
#ifndef ASSEMBLER_SYNTAX_H
#define ASSEMBLER_SYNTAX_H

#include "assembler/diagnostics.h"
#include "assembler/typing.h"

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

/* Whether a word names a scalar, vector or matrix type, storage types too. */
bool asm_find_type(asm_token word, asm_type *type);

/* One of those, followed by `[`; the caller reads the sizes. */
asm_type asm_read_array_element(asm_context *as);

/* Fails on a type that is only for arrays. */
void asm_check_register_type(asm_context *as, asm_type type, asm_span span);

/* A register type without components, as after `to.`. */
kvm_scalar asm_register_scalar(asm_context *as, asm_token word);

/* `u32`, `f32x3`, `in u8[,]`. An array's access is 0 if it is left out. */
asm_type asm_read_type(asm_context *as);

/* A string with its escapes decoded, in the module's arena. */
char *asm_read_string(asm_context *as);

#endif
