/* A list, since a kernel has few variants and a launch must find its own without a lock. */
#include "bytecode/variants.h"

#include <stdatomic.h>
#include <string.h>

typedef struct bc_variant_entry {
    struct bc_variant_entry *next;
    void *variant;
    size_t key_size;
    unsigned char key[];
} entry;

static void *search(const entry *e, const void *key, size_t key_size) {
    while (e && (e->key_size != key_size || memcmp(e->key, key, key_size) != 0)) e = e->next;
    return e ? e->variant : NULL;
}

void *bc_find_variant(const bc_variant_table *table, const void *key, size_t key_size) {
    return search(table->newest, key, key_size);
}

void *bc_add_variant(bc_variant_table *table, const kvm_allocator *allocator, const void *key,
                     size_t key_size, void *variant) {
    entry *added = allocator->resize(allocator->user, NULL, sizeof *added + key_size);
    if (!added) return NULL;
    *added = (entry){table->newest, variant, key_size};
    memcpy(added->key, key, key_size);
    void *earlier;
    while (!(earlier = search(added->next, key, key_size)))
        if (atomic_compare_exchange_weak(&table->newest, &added->next, added)) return variant;
    allocator->resize(allocator->user, added, 0);
    return earlier;
}

void *bc_take_variant(bc_variant_table *table, const kvm_allocator *allocator) {
    entry *taken = table->newest;
    if (!taken) return NULL;
    void *variant = taken->variant;
    table->newest = taken->next;
    allocator->resize(allocator->user, taken, 0);
    return variant;
}
