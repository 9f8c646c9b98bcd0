/* The layout of the scratch that accumulator.kasm describes. */
#ifndef BYTECODE_TRANSFORM_ACCUMULATOR_H
#define BYTECODE_TRANSFORM_ACCUMULATOR_H

#include "bytecode/types.h"

extern const char bc_accumulator_text[];

enum {
    BC_ACCUMULATOR_HEADER = 2,     /* columns that are no slots */
    BC_ACCUMULATOR_FIRST_WORD = 2, /* rows before the words */
};

/* From the least subnormal to the largest float, and 63 bits more for carries. */
static inline uint32_t bc_accumulator_words(kvm_scalar type) {
    return type == KVM_F64 ? 68 : 11;
}

#endif
