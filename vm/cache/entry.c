/* Making and checking entries of the cache. */
#include "vm/cache/entry.h"

#include <string.h>

static uint64_t checksum(const vm_entry *entry) {
    return XXH3_64bits((const char *)entry + sizeof entry->checksum,
                       vm_entry_size(entry) - sizeof entry->checksum);
}

vm_entry *vm_entry_new(const kvm_allocator *allocator, const vm_key *key, const void *value, size_t size) {
    size_t total;
    if (__builtin_add_overflow(sizeof(vm_entry) + key->size, size, &total)) return NULL;
    vm_entry *entry = vm_resize(allocator, NULL, total);
    if (!entry) return NULL;
    *entry = (vm_entry){.key_size = key->size, .value_size = size};
    memcpy(entry + 1, key->bytes, key->size);
    if (size) memcpy((char *)(entry + 1) + key->size, value, size);
    entry->checksum = checksum(entry);
    return entry;
}

bool vm_entry_is_sound(const vm_entry *entry, size_t size) {
    size_t rest = size - sizeof *entry;
    return entry->key_size <= rest && entry->value_size == rest - entry->key_size &&
           entry->checksum == checksum(entry);
}

bool vm_entry_has_key(const vm_entry *entry, const vm_key *key) {
    return entry->key_size == key->size && !memcmp(entry + 1, key->bytes, key->size);
}
