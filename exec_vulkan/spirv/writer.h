/* Writing a SPIR-V module word by word. Its sections grow side by side, and are joined at the end.
 * Everything here runs under bc_try. */
#ifndef EXEC_VULKAN_SPIRV_WRITER_H
#define EXEC_VULKAN_SPIRV_WRITER_H

#include "bytecode/support/map.h"

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>

/* 0 is no id. */
typedef uint32_t vks_id;

typedef BC_LIST(uint32_t) vks_words;

/* In the order that a module has them. */
typedef enum vks_section {
    VKS_CAPABILITIES,
    VKS_EXTENSIONS,
    VKS_PREAMBLE, /* imports, the memory model, the entry point */
    VKS_MODES,
    VKS_DECORATIONS,
    VKS_GLOBALS,   /* types, constants and global variables */
    VKS_VARIABLES, /* the function's head, and its variables */
    VKS_PROLOGUE,  /* values that dominate the whole body */
    VKS_BODY,
    VKS_SECTION_COUNT
} vks_section;

typedef struct vks_writer {
    bc_arena *arena;
    vks_id last_id;
    vks_words sections[VKS_SECTION_COUNT];
    bc_map written; /* what may appear only once, and its id */
} vks_writer;

/* Operands as the two arguments that the functions below end in. */
#define VKS_OPERANDS(...) (const uint32_t[]){__VA_ARGS__}, BC_COUNT(((const uint32_t[]){__VA_ARGS__}))
#define VKS_PUT(w, section, op, ...) vks_put(w, section, op, VKS_OPERANDS(__VA_ARGS__))

static inline vks_id vks_new_id(vks_writer *w) {
    return ++w->last_id;
}

void vks_put(vks_writer *w, vks_section section, SpvOp op, const uint32_t *operands, size_t count);

/* These lengthen the instruction that starts at word `start` and ends its section. */
void vks_add_words(vks_writer *w, vks_section section, uint32_t start, const uint32_t *words, size_t count);
void vks_add_text(vks_writer *w, vks_section section, uint32_t start, const char *text);

/* An instruction with a new result. A `type` of 0 means that it has none, as a type has none. */
vks_id vks_result(vks_writer *w, vks_section section, SpvOp op, vks_id type, const uint32_t *operands,
                  size_t count);

/* A type or constant of at most four operands, which gives the same id each time. */
vks_id vks_global(vks_writer *w, SpvOp op, vks_id type, const uint32_t *operands, size_t count);

/* Each is declared once, however often it is needed. */
void vks_need(vks_writer *w, SpvCapability capability);
void vks_need_extension(vks_writer *w, const char *name);

/* The whole module, for SPIR-V 1.5. */
vks_words vks_join(const vks_writer *w);

#endif
