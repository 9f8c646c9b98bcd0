/* The literals that translators hide from drivers' compilers. docs/drivers.md lists the faults. */
#ifndef BYTECODE_GPU_LITERALS_H
#define BYTECODE_GPU_LITERALS_H

#include "bytecode/code.h"
#include "bytecode/eval.h"

/* Whether a value is a constant with the bits of 1.0 or -1.0, whatever its type. Compilers take these for a
 * truth value or the end of a clamp. They split 64-bit values, so each word counts too. */
static inline bool bc_gpu_looks_like_one(const bc_value *value) {
    if (value->kind != BC_CONSTANT) return false;
    uint64_t bits = value->bits, one = bc_f32_bits(1);
    return (bits & INT32_MAX) == one || (bits >> 32 & INT32_MAX) == one ||
           (bits & INT64_MAX) == bc_f64_bits(1);
}

#endif
