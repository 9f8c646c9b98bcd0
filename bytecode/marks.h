/* What a compiler tells the checker about the instructions that it has added. No mark changes
 * what the code computes. */
#ifndef BYTECODE_MARKS_H
#define BYTECODE_MARKS_H

#include "bytecode/code.h"

/* The `aux` of a block instruction that the source does not have, and which therefore orders no accesses. */
enum { BC_IMPLIED = 1 };

static inline bool bc_may_be_implied(bc_op op) {
    return op == BC_BLOCK_ANY || op == BC_BLOCK_ALL || op == BC_BLOCK_FIRST;
}

/* A part of a word is read and written by atomics on the whole word. An `assert true` with one of these texts
 * stands before each, and its value is the part's mask. A plain store is an `atomic.and` and an `atomic.or`.
 */
#define BC_PLAIN_PART "a plain access to the bits {}"
#define BC_ATOMIC_PART "an atomic access to the bits {}"

/* The NaN of a float's `x % y` is made by `fma x, y, nan`, so that a finding can show x and y. */
#define BC_UNDEFINED_REMAINDER BC_FMA

#endif
