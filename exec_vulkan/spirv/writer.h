/* Writing a SPIR-V module word by word. Its sections grow side by side, and are joined at the end.
 * Everything here runs under bc_try. */
#ifndef EXEC_VULKAN_SPIRV_WRITER_H
#define EXEC_VULKAN_SPIRV_WRITER_H

#include "bytecode/support/map.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>

/* 0 is no id. */
typedef uint32_t spv_id;

typedef BC_LIST(uint32_t) spv_words;

/* In the order that a module has them. */
typedef enum spv_section {
    SPV_CAPABILITIES,
    SPV_EXTENSIONS,
    SPV_PREAMBLE, /* imports, the memory model, the entry point */
    SPV_MODES,
    SPV_DECORATIONS,
    SPV_GLOBALS,   /* types, constants and global variables */
    SPV_VARIABLES, /* the function's head, and its variables */
    SPV_PROLOGUE,  /* values that dominate the whole body */
    SPV_BODY,
    SPV_SECTION_COUNT
} spv_section;

typedef struct spv_writer {
    bc_arena *arena;
    spv_id last_id;
    spv_words sections[SPV_SECTION_COUNT];
    bc_map written; /* what may appear only once, and its id */
} spv_writer;

/* Operands as the two arguments that the functions below end in. */
#define SPV_OPERANDS(...) (const uint32_t[]){__VA_ARGS__}, BC_COUNT(((const uint32_t[]){__VA_ARGS__}))
#define SPV_PUT(w, section, op, ...) spv_put(w, section, op, SPV_OPERANDS(__VA_ARGS__))

static inline spv_id spv_new_id(spv_writer *w) {
    return ++w->last_id;
}

void spv_put(spv_writer *w, spv_section section, SpvOp op, const uint32_t *operands, size_t count);

/* These lengthen the instruction that starts at word `start` and ends its section. */
void spv_add_words(spv_writer *w, spv_section section, uint32_t start, const uint32_t *words, size_t count);
void spv_add_text(spv_writer *w, spv_section section, uint32_t start, const char *text);

/* An instruction with a new result. A `type` of 0 means that it has none, as a type has none. */
spv_id spv_result(spv_writer *w, spv_section section, SpvOp op, spv_id type, const uint32_t *operands,
                  size_t count);

/* A type or constant of at most four operands, which gives the same id each time. */
spv_id spv_global(spv_writer *w, SpvOp op, spv_id type, const uint32_t *operands, size_t count);

/* Each is declared once, however often it is needed. */
void spv_need(spv_writer *w, SpvCapability capability);
void spv_need_extension(spv_writer *w, const char *name);

/* The whole module, for SPIR-V 1.5. */
spv_words spv_join(const spv_writer *w);

#endif
