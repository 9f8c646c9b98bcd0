/* An entry of the cache: the same bytes in memory and in a file. Its key follows this header, then its value.
 */
#ifndef VM_CACHE_ENTRY_H
#define VM_CACHE_ENTRY_H

#include "vm/support/memory.h"

#include <xxhash.h>

typedef struct vm_entry {
    uint64_t checksum; /* XXH3 of all that follows it */
    uint64_t key_size, value_size;
} vm_entry;

typedef struct vm_key {
    const char *bytes;
    size_t size;
    XXH128_hash_t hash;
} vm_key;

static inline size_t vm_entry_size(const vm_entry *entry) {
    return sizeof *entry + entry->key_size + entry->value_size;
}

static inline const char *vm_entry_value(const vm_entry *entry) {
    return (const char *)(entry + 1) + entry->key_size;
}

/* NULL if there is no memory. */
vm_entry *vm_entry_new(const kvm_allocator *allocator, const vm_key *key, const void *value, size_t size);

/* Whether `size` bytes, which are at least a header's, are one whole and undamaged entry. */
bool vm_entry_is_sound(const vm_entry *entry, size_t size);

/* The hash is not cryptographic, so this compares every byte. */
bool vm_entry_has_key(const vm_entry *entry, const vm_key *key);

#endif
