/* The part of a cache key that stands for one kernel. */
#ifndef BYTECODE_FORMAT_KEY_H
#define BYTECODE_FORMAT_KEY_H

#include "bytecode/module.h"

/* Appends canonical bytes of all that can shape the kernel's translation: its code, block and `fast`, the
 * funcs and tables that it reaches, and their names and places, since traps name them. The rest of the module
 * leaves no trace, but in the numbers of those tables, by which a GPU is handed them. Runs under bc_try. */
void bc_kernel_key(bc_arena *arena, const bc_module *module, uint32_t kernel, bc_buffer *out);

#endif
