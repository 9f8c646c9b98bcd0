/* GLSL that OpenGL or Godot takes, and a compiler to SPIR-V does not. */
#ifndef ASSEMBLER_GLSL_DIALECTS_H
#define ASSEMBLER_GLSL_DIALECTS_H

#include "assembler/context.h"
#include "assembler/glsl/compiler.h"

/* Gives `text` the source's, or a copy in which those words are replaced. Each line keeps its number. */
void glsl_normalize(bc_arena *arena, const asm_source *source, glsl_text *text);

#endif
