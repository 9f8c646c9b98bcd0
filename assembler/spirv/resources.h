/* The variables that a shader's caller supplies, on their way to being a kernel's parameters. */
#ifndef ASSEMBLER_SPIRV_RESOURCES_H
#define ASSEMBLER_SPIRV_RESOURCES_H

#include "assembler/spirv/importer.h"

typedef struct spv_resource {
    spv_id *variable;
    kvm_resource kind;    /* a uniform outside a block is a push constant; a sampler is a sampled image */
    const spv_type *type; /* in an array of blocks, images or samplers, that of one */
    bool is_array;
    uint32_t count; /* of such an array; 0 if the shader leaves that open */
    bool is_loose;  /* it is outside a block, and so has no declared layout */
    bool is_unused; /* and needs no parameter */
    uint32_t place; /* in the source, if that decides the order of parameters; else 0 */
    const bc_ref *defaults;
    kvm_access access;

    /* Several buffers or images may be views of one parameter, which is then that of the `owner`. */
    struct spv_resource *owner;
    bool has_views, needs_words;
} spv_resource;

/* Finds them, in the order of their parameters. Also declares the other global variables. */
spv_resource *spv_find_resources(spv_importer *im, uint32_t *count);

/* The elements of a buffer that holds only a run-time array of scalars or vectors; else NULL. */
const spv_type *spv_plain_element(const spv_type *block);

/* Where the source first has a name, from 1; 0 if that is not known. */
uint32_t spv_place_in_source(spv_importer *im, const char *name);

#endif
