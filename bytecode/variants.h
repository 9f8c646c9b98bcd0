/* A kernel's variants on one device: its translations, each for the launches that share a key.
 *
 * A key is any bytes without padding, and keys may differ in length, so one can hold a launch's own values.
 * Threads may find and add at once. A variant stays until the table is freed. All zeros is empty. */
#ifndef BYTECODE_VARIANTS_H
#define BYTECODE_VARIANTS_H

#include <kvmrt/types.h>

typedef struct bc_variant_table {
    struct bc_variant_entry *_Atomic newest;
} bc_variant_table;

/* NULL if there is none yet. */
void *bc_find_variant(const bc_variant_table *table, const void *key, size_t key_size);

/* Returns the key's variant: this one, unless another thread was first. NULL if memory ran out. */
void *bc_add_variant(bc_variant_table *table, const kvm_allocator *allocator, const void *key,
                     size_t key_size, void *variant);

/* Empties the table one variant at a time, for the caller to free; NULL after the last. Not thread-safe. */
void *bc_take_variant(bc_variant_table *table, const kvm_allocator *allocator);

#endif
