/* Reading and writing .kbc files. docs/format.md describes the bytes. */
#ifndef BYTECODE_FORMAT_FORMAT_H
#define BYTECODE_FORMAT_FORMAT_H

#include "bytecode/module.h"

#define BC_MAGIC "\x89KBC"

enum {
    BC_FORMAT_VERSION = 2, /* the newest that this library reads */
    BC_MAGIC_SIZE = 4,
    BC_VERSION_OFFSET = 4,
    BC_CHECKSUM_OFFSET = 8,
    BC_HEADER_SIZE = 16
};

/* Section tags. A reader skips one that it does not know if the first letter is in lower case. */
#define BC_TAG_TABLES "TABL"
#define BC_TAG_FUNCTIONS "FUNC"
#define BC_TAG_BINDINGS "bind"
#define BC_TAG_ADJOINTS "grad"
#define BC_TAG_LINES "line"
#define BC_TAG_END "DONE"

enum { BC_TAG_SIZE = 4, BC_FUNCTION_FAST = 1 };

/* A type's second number is its columns, plus this for each row of a matrix. */
enum { BC_ROW_UNIT = 16 };

/* The lowest version that holds the module. */
uint32_t bc_version_needed(const bc_module *module);

/* Whether the bytes start as a module does, even one cut short or damaged, and so are no source text. */
bool bc_looks_like_module(const void *bytes, size_t size);

/* Decodes into `arena`, copying what it keeps. The result is well-formed but not yet verified.
 * Runs under bc_try; a malformed file fills in `error` and throws its status. */
bc_module *bc_read(bc_arena *arena, const void *bytes, size_t size, kvm_error *error);

/* Appends a number as the format holds one: seven bits to a byte, the lowest first. */
void bc_append_number(bc_arena *arena, bc_buffer *out, uint64_t number);

/* Appends a verified module to the empty `out`. Equal code gives equal bytes, in whatever order its values
 * were made. Runs under bc_try; a module past the size limit fills in `error` and throws. */
void bc_write(bc_arena *arena, const bc_module *module, bool strip, bc_buffer *out, kvm_error *error);

#endif
