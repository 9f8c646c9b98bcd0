/* Code at any stage as text, for `kvm emit` and for people who work on the passes. */
#ifndef BYTECODE_LISTING_H
#define BYTECODE_LISTING_H

#include "bytecode/code.h"

/* Appends a line for each instruction: its number, its source line, and the instruction. A register is its
 * name, if it has one, then `%` and its number. `#` is followed by the instruction's `aux`. */
void bc_list_code(bc_arena *arena, const bc_code *code, bc_buffer *out);

#endif
