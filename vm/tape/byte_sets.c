#include "vm/tape/byte_sets.h"

#include <string.h>

enum { WORD_BITS = 64 };

/* The bits of a word that lie from `first` up to `end`. */
static uint64_t part_of_word(uint64_t word, uint64_t first, uint64_t end) {
    uint64_t mask = UINT64_MAX;
    if (word == first / WORD_BITS) mask <<= first % WORD_BITS;
    if (word == end / WORD_BITS) mask &= (UINT64_C(1) << end % WORD_BITS) - 1;
    return mask;
}

static void change(bc_arena *arena, vm_byte_set *set, uint64_t offset, uint64_t size, bool adds) {
    if (!size || (!set->uses_bitmap && set->is_full == adds)) return;
    if (size == set->size) {
        set->uses_bitmap = false;
        set->is_full = adds;
        return;
    }
    if (!set->uses_bitmap) {
        size_t words = set->size / 2 / WORD_BITS + 1;
        if (!set->bitmap) set->bitmap = BC_NEW(arena, uint64_t, words);
        memset(set->bitmap, set->is_full ? 0xff : 0, words * sizeof *set->bitmap);
        set->uses_bitmap = true;
    }
    uint64_t first = (offset + !adds) / 2, end = (offset + size + adds) / 2;
    for (uint64_t word = first / WORD_BITS; first < end && word * WORD_BITS < end; word++) {
        uint64_t mask = part_of_word(word, first, end);
        set->bitmap[word] = adds ? set->bitmap[word] | mask : set->bitmap[word] & ~mask;
    }
}

void vm_add_bytes(bc_arena *arena, vm_byte_set *set, uint64_t offset, uint64_t size) {
    change(arena, set, offset, size, true);
}

void vm_remove_bytes(bc_arena *arena, vm_byte_set *set, uint64_t offset, uint64_t size) {
    change(arena, set, offset, size, false);
}

bool vm_has_any_byte(const vm_byte_set *set, uint64_t offset, uint64_t size) {
    if (!size || !set->uses_bitmap) return size && set->is_full;
    uint64_t first = offset / 2, end = (offset + size + 1) / 2;
    for (uint64_t word = first / WORD_BITS; word * WORD_BITS < end; word++)
        if (set->bitmap[word] & part_of_word(word, first, end)) return true;
    return false;
}
