/* Shaders as sources: the main one, or one that is included. */
#ifndef ASSEMBLER_SHADERS_H
#define ASSEMBLER_SHADERS_H

#include "assembler/context.h"

typedef enum asm_language { ASM_KASM, ASM_GLSL, ASM_SPIRV } asm_language;

asm_language asm_language_of(const char *path, const char *text, size_t size);

/* Adds the kernels of a shader whose source is open, or reports why not. */
void asm_import_shader(asm_context *as, uint32_t file, const char *bytes, size_t size);

/* The source that a shader means by a name. One that has not been read is added, without text. */
uint32_t asm_shader_file(asm_context *as, uint32_t shader, const char *name);

/* What a shader's line holds, where its text is at hand. */
asm_span asm_span_of_line(const asm_context *as, bc_loc loc);

#endif
