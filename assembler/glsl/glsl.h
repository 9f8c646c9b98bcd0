/* Compiling a GLSL source, with its includes and defines. */
#ifndef ASSEMBLER_GLSL_GLSL_H
#define ASSEMBLER_GLSL_GLSL_H

#include "assembler/context.h"

/* Returns the SPIR-V, or else reports the compiler's errors and gives up. */
bc_buffer asm_compile_glsl(asm_context *as, uint32_t file);

#endif
