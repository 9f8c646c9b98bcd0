/* The numbers behind the math functions, for each width. Each is exact in that width. */
#ifndef BYTECODE_MATH_CONSTANTS_H
#define BYTECODE_MATH_CONSTANTS_H

#include <stdint.h>

enum { BC_MAX_TERMS = 24, BC_MAX_PI_WORDS = 20 };

typedef struct bc_polynomial {
    unsigned count;
    double terms[BC_MAX_TERMS]; /* the constant term first */
} bc_polynomial;

typedef struct bc_math_constants {
    /* Each of these is the sum of its parts. Both of ln2's are positive, and its first is so short that
     * a product with any exponent is exact. */
    double ln2[2], log2e[2], third[2], half_pi[3];

    double trig_limit; /* up to here half_pi is precise enough to reduce an argument */
    double tanh_split, erf_split;
    double erf_limit; /* from here erf rounds to 1 */

    /* The bits of 2/pi in words as wide as the float, after one word of zeros. */
    unsigned two_over_pi_count;
    uint64_t two_over_pi[BC_MAX_PI_WORDS];

    bc_polynomial exp;      /* e^x     = 1 + x + x^2 P(x)        |x| <= ln(2)/2 */
    bc_polynomial exp2;     /* 2^x     = 1 + x P(x)              |x| <= 1/2 */
    bc_polynomial log;      /* ln(1+x) = x + x^2 P(x)            sqrt(1/2) <= 1+x <= sqrt(2) */
    bc_polynomial atanh;    /* atanh x = x + x^3/3 + x^5 P(x^2)  |x| <= 3 - sqrt(8) */
    bc_polynomial sin;      /* sin x   = x + x^3 P(x^2)          |x| <= pi/4 */
    bc_polynomial cos;      /* cos x   = 1 + x^2 P(x^2)          |x| <= pi/4 */
    bc_polynomial tan;      /* tan x   = x + x^3 P(x^2)          |x| <= pi/4 */
    bc_polynomial asin;     /* asin x  = x + x^3 P(x^2)          |x| <= 1/2 */
    bc_polynomial atan;     /* atan x  = x + x^3 P(x^2)          |x| <= 1 */
    bc_polynomial tanh;     /* tanh x  = x + x^3 P(x^2)          |x| <= tanh_split */
    bc_polynomial erf;      /* erf x   = x + x P(x^2)            |x| <= erf_split */
    bc_polynomial log_erfc; /* erf x   = 1 - e^P(x - erf_split)  erf_split <= x <= erf_limit */
} bc_math_constants;

extern const bc_math_constants bc_math_f32, bc_math_f64;

#endif
