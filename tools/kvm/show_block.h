/* A shader's blocks as text and as JSON. */
#ifndef TOOLS_KVM_SHOW_BLOCK_H
#define TOOLS_KVM_SHOW_BLOCK_H

#include "tools/blocks/block.h"

#include <stdio.h>

/* "[{at: [0.0, 0.0, 0.0], mass: 1.0}]", from memory in the declared layout. Shortened as show_array is. */
void show_block(FILE *out, const block *b, const unsigned char *memory);

/* The keys that a parameter of a shader has beside the others, each behind a comma. */
void show_binding_json(FILE *out, const kvm_binding *binding);

#endif
