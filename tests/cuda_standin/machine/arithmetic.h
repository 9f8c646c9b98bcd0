/* What each instruction computes, after the PTX manual. Operands come with zeros above their width, those
 * that an instruction lacks are 0, and the caller cuts the result to its register. */
#ifndef CUDA_STANDIN_MACHINE_ARITHMETIC_H
#define CUDA_STANDIN_MACHINE_ARITHMETIC_H

#include "tests/cuda_standin/ptx/program.h"

#include <string.h>

/* The classes that testp tells apart, as an instruction's `relations`. Zeros count as normal. */
enum { CLASS_NORMAL = 1, CLASS_SUBNORMAL = 2, CLASS_INFINITE = 4, CLASS_NAN = 8 };

#define MAYBE_UNUSED __attribute__((unused))
#define COMPUTATION(name)                                                                               \
    uint64_t name(const instruction *in MAYBE_UNUSED, uint64_t a MAYBE_UNUSED, uint64_t b MAYBE_UNUSED, \
                  uint64_t c MAYBE_UNUSED, uint64_t d MAYBE_UNUSED)

/* integer.c */
computation integer_add, integer_subtract, integer_add_saturated, integer_subtract_saturated,
    integer_multiply_low, integer_multiply_high, integer_multiply_wide, integer_multiply_24,
    integer_add_distance, integer_dot_bytes, integer_divide, integer_remainder, integer_absolute,
    integer_negate, integer_minimum, integer_maximum, integer_count_up, integer_count_down, integer_compare;
computation bits_copy, bits_and, bits_or, bits_xor, bits_not, bits_are_zero, bits_look_up, bits_shift_left,
    bits_shift_right, bits_funnel_left, bits_funnel_right, bits_count, bits_leading_zeros, bits_find,
    bits_find_shift, bits_find_nth, bits_reverse, bits_extract, bits_insert, bits_permute, bits_exchange,
    bits_compare_and_swap;
computation address_to_generic, address_from_generic;

/* floating.c */
computation f32_add, f32_subtract, f32_multiply, f32_fused, f32_divide, f32_reciprocal, f32_root;
computation f64_add, f64_subtract, f64_multiply, f64_fused, f64_divide, f64_reciprocal, f64_root;
computation float_absolute, float_negate, float_minimum, float_maximum, float_copy_sign, float_test,
    float_compare;
computation approximate_quotient, approximate_full_quotient, approximate_reciprocal, approximate_root,
    approximate_reciprocal_root, approximate_sine, approximate_cosine, approximate_log2, approximate_exp2,
    approximate_tanh;
computation compare_to_value, select_by_sign;

/* convert.c */
computation convert;

enum { F32_NAN = 0x7fffffff, F32_EXPONENT = 0x7f800000 };

static inline float as_f32(uint64_t bits) {
    uint32_t low = (uint32_t)bits;
    float value;
    memcpy(&value, &low, sizeof value);
    return value;
}

static inline double as_f64(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint64_t f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* A subnormal f32 becomes a zero of its sign. */
static inline uint64_t f32_flushed(uint64_t bits) {
    return bits & F32_EXPONENT ? bits : bits & 0x80000000U;
}

static inline unsigned integer_relation(type t, uint64_t a, uint64_t b) {
    if (a == b) return IS_EQUAL;
    bool is_less = t.kind == TYPE_SIGNED ? (int64_t)extend(t, a) < (int64_t)extend(t, b) : a < b;
    return is_less ? IS_LESS : IS_GREATER;
}

/* Whether a comparison holds, joined with its optional predicate operand. */
static inline uint64_t comparison_result(const instruction *in, unsigned relation, uint64_t predicate) {
    bool holds = in->relations & relation, other = predicate != in->negates_predicate;
    switch (in->mode) {
    case MODE_AND: return holds && other;
    case MODE_OR: return holds || other;
    case MODE_XOR: return holds != other;
    default: return holds;
    }
}

#endif
