/* Memory from the VM's allocator. These need no lock. */
#ifndef VM_SUPPORT_MEMORY_H
#define VM_SUPPORT_MEMORY_H

#include "bytecode/support/error.h"

enum { VM_CACHE_LINE = 64 };

static inline void *vm_resize(const kvm_allocator *allocator, void *memory, size_t size) {
    return allocator->resize(allocator->user, memory, size);
}

static inline void vm_free(const kvm_allocator *allocator, void *memory) {
    if (memory) allocator->resize(allocator->user, memory, 0);
}

/* Zeroed, or NULL. */
void *vm_alloc(const kvm_allocator *allocator, size_t size);

/* The array with room for `needed` items, or NULL with the old one left as it was. */
void *vm_grow(const kvm_allocator *allocator, void *items, size_t *capacity, size_t needed, size_t item_size);

/* Zeroed bytes on a cache line's boundary. With the C library's allocator, large ones cost nothing until
 * they are touched. */
typedef struct vm_block {
    char *bytes;
    size_t size;
    void *allocation; /* NULL if the bytes are mapped pages */
} vm_block;

bool vm_block_create(const kvm_allocator *allocator, size_t size, vm_block *block);
void vm_block_free(const kvm_allocator *allocator, vm_block *block);
/* Keeps the address, and gives the pages back to the system if they are its own. The contents are lost. */
void vm_block_discard(const vm_block *block);

/* bc_try in the default float environment. Running out of memory fills in `error`. */
kvm_status vm_try(bc_arena *arena, void (*body)(void *context), void *context, kvm_error *error);

/* For a struct that starts with its size: reads a caller's, which may be NULL, older or newer, into ours. */
kvm_status vm_read_sized(void *ours, size_t size, const void *theirs, const char *type, kvm_error *error);
/* The other way. The caller's `size` field stays. */
kvm_status vm_write_sized(void *theirs, const void *ours, size_t size, const char *type, kvm_error *error);

#endif
