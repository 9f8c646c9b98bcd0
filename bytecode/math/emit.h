/* What the files of the math functions share: one float width's facts, and a shorthand for formulas.
 *
 * The emitted code runs on vector lanes, so it chooses with selects and branches only around rare work.
 * A NaN may steer a select or an integer anywhere, provided that the result is a NaN whichever way. */
#ifndef BYTECODE_MATH_EMIT_H
#define BYTECODE_MATH_EMIT_H

#include "bytecode/builder.h"
#include "bytecode/math/constants.h"

#include <math.h>

typedef struct bc_math {
    bc_builder *b;
    const bc_math_constants *c;
    kvm_scalar type, signed_type, unsigned_type; /* all equally wide */
    int width, fraction_bits, bias;
    bool has_exp; /* the device's own will do */
} bc_math;

/* A number held as a sum, for about twice the precision. */
typedef struct bc_sum {
    bc_ref high, low;
} bc_sum;

bc_ref bc_math_exp(const bc_math *m, bc_ref x);
bc_ref bc_math_exp2(const bc_math *m, bc_ref x);
bc_ref bc_math_tanh(const bc_math *m, bc_ref x);
bc_ref bc_math_erf(const bc_math *m, bc_ref x);
bc_ref bc_math_log(const bc_math *m, bc_ref x);
bc_ref bc_math_log2(const bc_math *m, bc_ref x);
bc_ref bc_math_pow(const bc_math *m, bc_ref x, bc_ref y);
bc_ref bc_math_sin(const bc_math *m, bc_ref x);
bc_ref bc_math_cos(const bc_math *m, bc_ref x);
bc_ref bc_math_tan(const bc_math *m, bc_ref x);
bc_ref bc_math_asin(const bc_math *m, bc_ref x);
bc_ref bc_math_acos(const bc_math *m, bc_ref x);
bc_ref bc_math_atan(const bc_math *m, bc_ref x);
bc_ref bc_math_atan2(const bc_math *m, bc_ref y, bc_ref x);

/* e^x, with little more error than its last rounding. `x.low` is ignored where the result is out of range. */
bc_ref bc_math_exp_of_sum(const bc_math *m, bc_sum x);

static inline bc_ref number(const bc_math *m, double value) {
    return bc_float(m->b, m->type, value);
}

static inline bc_ref add(const bc_math *m, bc_ref x, bc_ref y) {
    return bc_op2(m->b, BC_ADD, x, y);
}

static inline bc_ref sub(const bc_math *m, bc_ref x, bc_ref y) {
    return bc_op2(m->b, BC_SUB, x, y);
}

static inline bc_ref mul(const bc_math *m, bc_ref x, bc_ref y) {
    return bc_op2(m->b, BC_MUL, x, y);
}

static inline bc_ref divide(const bc_math *m, bc_ref x, bc_ref y) {
    return bc_op2(m->b, BC_DIV, x, y);
}

/* x * y + z, rounded once. */
static inline bc_ref mad(const bc_math *m, bc_ref x, bc_ref y, bc_ref z) {
    return bc_op3(m->b, BC_FMA, x, y, z);
}

static inline bc_ref negate(const bc_math *m, bc_ref x) {
    return bc_op1(m->b, BC_NEG, x);
}

static inline bc_ref magnitude(const bc_math *m, bc_ref x) {
    return bc_op1(m->b, BC_ABS, x);
}

static inline bc_ref with_sign_of(const bc_math *m, bc_ref x, bc_ref sign) {
    return bc_op2(m->b, BC_COPYSIGN, x, sign);
}

static inline bc_ref pick(const bc_math *m, bc_ref condition, bc_ref yes, bc_ref no) {
    return bc_op3(m->b, BC_SELECT, condition, yes, no);
}

static inline bc_ref compare(const bc_math *m, bc_ref x, bc_op op, double y) {
    return bc_op_float(m->b, op, x, y);
}

/* Unlike MIN, this keeps a NaN. */
static inline bc_ref at_most(const bc_math *m, bc_ref x, double limit) {
    return pick(m, compare(m, x, BC_GT, limit), number(m, limit), x);
}

static inline bc_ref bits_of(const bc_math *m, bc_ref x) {
    return bc_bits(m->b, m->unsigned_type, x);
}

static inline bc_ref from_bits(const bc_math *m, bc_ref bits) {
    return bc_bits(m->b, m->type, bits);
}

static inline bc_ref shift_left(const bc_math *m, bc_ref x, int count) {
    return bc_op_int(m->b, BC_SHL, x, count);
}

static inline bc_ref shift_right(const bc_math *m, bc_ref x, int count) {
    return bc_op_int(m->b, BC_SHR, x, count);
}

/* Adding this rounds a much smaller number to an integer, which then stands in the sum's low bits. */
static inline double rounder(const bc_math *m) {
    return ldexp(1.5, m->fraction_bits);
}

static inline bc_ref polynomial(const bc_math *m, const bc_polynomial *p, bc_ref x) {
    bc_ref value = number(m, p->terms[p->count - 1]);
    for (unsigned k = p->count - 1; k-- > 0;) value = mad(m, value, x, number(m, p->terms[k]));
    return value;
}

/* Exact if `large` is a multiple of the last place of `small`, as when it is the larger (Dekker, 1971). */
static inline bc_sum exact_sum(const bc_math *m, bc_ref large, bc_ref small) {
    bc_ref high = add(m, large, small);
    return (bc_sum){high, add(m, sub(m, large, high), small)};
}

static inline bc_sum exact_product(const bc_math *m, bc_ref x, bc_ref y) {
    bc_ref high = mul(m, x, y);
    return (bc_sum){high, mad(m, x, y, negate(m, high))};
}

#endif
