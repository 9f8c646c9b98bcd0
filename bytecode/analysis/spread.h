/* Which values all threads of a block agree on, given the block's size. In a block of 64:
 *
 *     k = lid.x                 a multiple of 2^32, plus at most 63
 *     k = add k, 64             a multiple of 64, plus at most 63
 *     more = lt k, 256          uniform, though k is not
 */
#ifndef BYTECODE_ANALYSIS_SPREAD_H
#define BYTECODE_ANALYSIS_SPREAD_H

#include "bytecode/analysis/flow.h"

typedef struct bc_spread_rules {
    const uint32_t *block; /* its three sizes */
    const bool *varies;    /* NULL, or for each node: it varies whatever it depends on */
    /* Loads are as uniform as their indices, and signed dividends are not negative. Neither is proved, so the
     * caller must make them so. */
    bool is_shader;
} bc_spread_rules;

static inline bool bc_is_thread_id(const bc_value *value) {
    return value->kind == BC_BUILTIN &&
           (value->bits == BC_GID || value->bits == BC_LID || value->bits >= BC_LANE);
}

/* Whether a value is a 32-bit integer, as the ids are. */
static inline bool bc_is_word(const bc_code *code, bc_ref ref) {
    kvm_type type = bc_type_of(code, ref);
    return !type.rank && (type.scalar == KVM_I32 || type.scalar == KVM_U32);
}

/* For each node, whether a block's threads may differ in it. Adds edges to the flow. */
bool *bc_find_varying_in_block(bc_flow *flow, const bc_spread_rules *rules);

#endif
