/* Makes it plain that a block agrees on a value, where only the block's size shows that. In a block of 64:
 *
 *     done = ge k, 256              done = ge k, 256
 *     break if done        becomes  done = block.first done
 *     barrier                       break if done
 *                                   barrier
 *
 * No value changes. Afterwards the barrier's control depends on nothing that varies, which is all that the
 * verifier's search and the executors' analyses look for. */
#ifndef BYTECODE_VERIFY_BROADCASTS_H
#define BYTECODE_VERIFY_BROADCASTS_H

#include "bytecode/analysis/spread.h"

/* Computes `gid - lid`, and `gid` divided by a multiple of the block's size, from `bid` instead. */
void bc_rewrite_block_ids(bc_code *code, const uint32_t *block);

/* `flow` describes `code`, and is stale afterwards. `needed` has a flag for each node that a barrier needs
 * uniform, and is used up. */
void bc_add_broadcasts(bc_code *code, bc_flow *flow, const bc_spread_rules *rules, bool *needed);

/* Both, for the scalar code of a shader that has no calls. GLSL also lets a barrier depend on memory that
 * threads write, unless they race. The broadcast gives all of them one value even then. */
void bc_add_shader_broadcasts(bc_code *code, const uint32_t *block);

#endif
