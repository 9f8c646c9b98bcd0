/* A set of a buffer's bytes, in pairs. Whole buffers cost nothing; any other set takes a bitmap. */
#ifndef VM_TAPE_BYTE_SETS_H
#define VM_TAPE_BYTE_SETS_H

#include "bytecode/support/arena.h"

/* All zeros but for `size` is the empty set. */
typedef struct vm_byte_set {
    uint64_t size;
    uint64_t *bitmap; /* kept for the next time, while it is not in use */
    bool uses_bitmap;
    bool is_full; /* otherwise */
} vm_byte_set;

/* These two run under bc_try. Of a pair that a range only touches, they keep the byte in the set. */
void vm_add_bytes(bc_arena *arena, vm_byte_set *set, uint64_t offset, uint64_t size);
void vm_remove_bytes(bc_arena *arena, vm_byte_set *set, uint64_t offset, uint64_t size);

bool vm_has_any_byte(const vm_byte_set *set, uint64_t offset, uint64_t size);

#endif
