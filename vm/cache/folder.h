/* The cache's files. Any number of threads and processes may share a folder, and none takes a lock. */
#ifndef VM_CACHE_FOLDER_H
#define VM_CACHE_FOLDER_H

#include "vm/cache/entry.h"

#include <kvmrt/kvm.h>

typedef struct vm_folder {
    const kvm_allocator *allocator;
    const char *path; /* empty if there is none */
    uint64_t max_bytes;
} vm_folder;

/* A sound entry with this key, for the caller to free; else NULL. */
vm_entry *vm_folder_read(const vm_folder *folder, const vm_key *key);

/* Makes the folder if need be, and evicts what no longer fits. Gives up in silence. */
void vm_folder_write(const vm_folder *folder, const vm_key *key, const vm_entry *entry);

/* Fills in `entries`, `bytes` and `problem`. */
kvm_status vm_folder_describe(const vm_folder *folder, kvm_cache_info *info, kvm_error *error);

kvm_status vm_folder_clear(const vm_folder *folder, kvm_error *error);

#endif
