/* A fixed-point number that holds any sum of floats exactly. Its lowest bit is the array's least subnormal.
 * Each limb stands for 32 bits and has room above them, so an addition touches three limbs and rarely
 * carries. */
#ifndef EXEC_CPU_SUMS_LONG_INTEGER_H
#define EXEC_CPU_SUMS_LONG_INTEGER_H

#include "bytecode/eval.h"

#include <float.h>
#include <math.h>

/* A long integer is an array of these, lowest first, which starts as zeros. */
typedef int64_t cpu_limb;

/* Up to the largest float, and 63 bits more. */
static inline int cpu_count_limbs(bool is_f64) {
    return is_f64 ? 68 : 12;
}

static inline int cpu_lowest_exponent(bool is_f64) {
    return is_f64 ? DBL_MIN_EXP - DBL_MANT_DIG : FLT_MIN_EXP - FLT_MANT_DIG;
}

/* A term as `digits`, to be shifted left by `place`, without its sign. */
typedef struct cpu_digits {
    uint64_t digits;
    unsigned place;
} cpu_digits;

static inline cpu_digits cpu_digits_of(double term, bool is_f64) {
    enum { FRACTION_BITS = DBL_MANT_DIG - 1 };
    uint64_t bits = bc_f64_bits(fabs(term));
    int exponent = (int)(bits >> FRACTION_BITS), steps = exponent - (exponent > 0);
    int place = steps + cpu_lowest_exponent(true) - cpu_lowest_exponent(is_f64), kept = place > 0 ? place : 0;
    /* Subtracting leaves the leading one. Shifting drops only zeros, and by 64 or more only from a zero. */
    return (cpu_digits){(bits - ((uint64_t)steps << FRACTION_BITS)) >> (kept - place) % 64, (unsigned)kept};
}

/* Leaves the sign in the top limb, and 32 bits in each of the others. */
void cpu_long_carry(cpu_limb *number, bool is_f64);

/* `term` is finite, and a multiple of the least subnormal. */
static inline void cpu_long_add(cpu_limb *number, double term, bool is_f64) {
    cpu_digits d = cpu_digits_of(term, is_f64);
    cpu_limb *limbs = number + d.place / 32, sign = 1 - 2 * (cpu_limb)(bc_f64_bits(term) >> 63);
    uint64_t above = d.digits >> (32 - d.place % 32), half = UINT64_C(1) << 62;
    cpu_limb low = limbs[0] += sign * (uint32_t)(d.digits << d.place % 32);
    cpu_limb middle = limbs[1] += sign * (uint32_t)above;
    cpu_limb high = limbs[2] += sign * (cpu_limb)(above >> 32);
    bool is_half_full = (((uint64_t)low + half) | ((uint64_t)middle + half) | ((uint64_t)high + half)) >> 63;
    if (is_half_full) cpu_long_carry(number, is_f64);
}

/* Rounded to the array's precision, which spoils the number. */
double cpu_long_round(cpu_limb *number, bool is_f64);

#endif
