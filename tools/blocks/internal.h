/* What the parts of tools/blocks share. */
#ifndef TOOLS_BLOCKS_INTERNAL_H
#define TOOLS_BLOCKS_INTERNAL_H

#include "tools/arrays/internal.h"
#include "tools/blocks/block.h"

static inline bool part_is(const block_part *part, kvm_layout_kind kind) {
    return part->layout->kind == kind;
}

/* Of an integer. As bits, anything smaller would be a subnormal number. */
static inline bool may_be_float_bits(number value) {
    return value >= 0x1p23L || value <= -0x1p23L;
}

/* How many `parts` it has. */
static inline uint64_t part_count(const block_part *part) {
    return part_is(part, KVM_LAYOUT_STRUCT) ? part->length : part_is(part, KVM_LAYOUT_ARRAY);
}

/* Bytes, with the padding behind an array's last element. */
uint64_t part_size(const block_part *part, block_side side);
uint64_t part_scalars(const block_part *part);

/* Arranges what is within the part without padding, as scalars like `model`, or as their own types if that is
 * NULL. Returns its size. */
uint64_t part_pack(block_part *part, block_side side, const block_place *model);

/* Makes the held side the same as another. */
void part_hold_as(block_part *part, block_side side);

/* Calls `visit` for each run of scalars that lie evenly on both sides. If that fails, the error's message is
 * prefixed with the way to the scalar at `*failed`, as in "[3].mass". */
typedef struct block_run {
    const block_place *from, *to;
    uint64_t from_offset, to_offset, from_stride, to_stride, count;
} block_run;
typedef bool (*block_visitor)(void *user, const block_run *run, uint64_t *failed, kvm_error *error);
bool block_visit(const block *b, block_side from, block_side to, block_visitor visit, void *user,
                 kvm_error *error);

/* Prefixes the error's message with a member's name, or its number if it has none. Returns false. */
bool block_blame_member(const block_part *record, uint64_t index, kvm_error *error);

#endif
