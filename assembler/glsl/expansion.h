/* glslang has no limits of its own: it expands macros for as long as that takes, and walks an expression by
 * recursion. So a shader is measured first. */
#ifndef ASSEMBLER_GLSL_EXPANSION_H
#define ASSEMBLER_GLSL_EXPANSION_H

#include "assembler/context.h"

typedef struct glsl_expansion glsl_expansion;

/* `macros` are "NAME" or "NAME=VALUE". It lives in the arena. */
glsl_expansion *glsl_start_expansion(asm_context *as, bc_arena *arena, const char *const *macros,
                                     size_t count);

/* Adds a source's macros, and measures the sources that they may apply to. Fails past a limit. */
void glsl_measure_source(glsl_expansion *x, uint32_t file);

#endif
