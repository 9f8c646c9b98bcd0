/* exp and exp2, and tanh and erf, whose tails are exponentials. Each is 2^n times a polynomial near 1. */
#include "bytecode/math/emit.h"

/* An integer n, as a float and with an offset in the low bits of a word. */
typedef struct exponent {
    bc_ref n, bits;
} exponent;

static exponent nearest_exponent(const bc_math *m, bc_ref x, double scale, int offset) {
    bc_ref shifter = number(m, rounder(m) + offset);
    bc_ref shifted = scale == 1 ? add(m, x, shifter) : mad(m, x, number(m, scale), shifter);
    return (exponent){sub(m, shifted, shifter), bits_of(m, shifted)};
}

static bc_ref power_of_two(const bc_math *m, bc_ref biased) {
    return from_bits(m, shift_left(m, biased, m->fraction_bits));
}

/* x * 2^n, for an exponent offset by twice the bias. Two factors reach the subnormals and infinity. */
static bc_ref scale_widely(const bc_math *m, bc_ref x, exponent e) {
    bc_ref half = shift_right(m, e.bits, 1);
    bc_ref partly = mul(m, x, power_of_two(m, half));
    return mul(m, partly, power_of_two(m, sub(m, e.bits, half)));
}

/* Past this power of two, either way, every result is zero or infinity. */
static double exponent_limit(const bc_math *m) {
    return m->bias + m->fraction_bits + 2;
}

static bc_ref out_of_range(const bc_math *m, bc_ref x, double limit) {
    return compare(m, magnitude(m, x), BC_GT, limit);
}

static bc_ref clamp(const bc_math *m, bc_ref x, double limit) {
    bc_ref capped = at_most(m, x, limit);
    return pick(m, compare(m, x, BC_LT, -limit), number(m, -limit), capped);
}

/* e^x / 2^n. */
static bc_ref exp_of_remainder(const bc_math *m, bc_ref x, bc_ref n) {
    bc_ref r = mad(m, n, number(m, -m->c->ln2[0]), x);
    r = mad(m, n, number(m, -m->c->ln2[1]), r);
    bc_ref slope = mad(m, polynomial(m, &m->c->exp, r), r, number(m, 1));
    return mad(m, slope, r, number(m, 1));
}

bc_ref bc_math_exp(const bc_math *m, bc_ref x) {
    x = clamp(m, x, exponent_limit(m) * M_LN2);
    exponent e = nearest_exponent(m, x, m->c->log2e[0], 2 * m->bias);
    return scale_widely(m, exp_of_remainder(m, x, e.n), e);
}

bc_ref bc_math_exp2(const bc_math *m, bc_ref x) {
    x = clamp(m, x, exponent_limit(m));
    exponent e = nearest_exponent(m, x, 1, 2 * m->bias);
    bc_ref r = sub(m, x, e.n);
    return scale_widely(m, mad(m, polynomial(m, &m->c->exp2, r), r, number(m, 1)), e);
}

bc_ref bc_math_exp_of_sum(const bc_math *m, bc_sum x) {
    double limit = exponent_limit(m) * M_LN2;
    bc_ref outside = out_of_range(m, x.high, limit);
    bc_ref high = pick(m, outside, with_sign_of(m, number(m, limit), x.high), x.high);
    bc_ref low = pick(m, outside, number(m, 0), x.low);

    exponent e = nearest_exponent(m, high, m->c->log2e[0], 2 * m->bias);
    high = mad(m, e.n, number(m, -m->c->ln2[0]), high);
    low = mad(m, e.n, number(m, -m->c->ln2[1]), low);
    bc_ref r = add(m, high, low);

    bc_sum linear = exact_sum(m, number(m, 1), high);
    bc_ref rest = mad(m, mul(m, r, r), polynomial(m, &m->c->exp, r), add(m, linear.low, low));
    return scale_widely(m, add(m, linear.high, rest), e);
}

/* e^x + addend, where e^x is a normal number. */
static bc_ref exp_plus(const bc_math *m, bc_ref x, double addend) {
    if (m->has_exp) return add(m, bc_op1(m->b, BC_EXP, x), number(m, addend));
    exponent e = nearest_exponent(m, x, m->c->log2e[0], m->bias);
    return mad(m, exp_of_remainder(m, x, e.n), power_of_two(m, e.bits), number(m, addend));
}

bc_ref bc_math_tanh(const bc_math *m, bc_ref x) {
    bc_ref a = magnitude(m, x);
    bc_ref square = mul(m, a, a);
    bc_ref near = mad(m, mul(m, a, square), polynomial(m, &m->c->tanh, square), a);

    /* tanh rounds to 1 well before the cap. */
    bc_ref twice = at_most(m, add(m, a, a), m->fraction_bits);
    bc_ref far = sub(m, number(m, 1), divide(m, number(m, 2), exp_plus(m, twice, 1)));
    return with_sign_of(m, pick(m, compare(m, a, BC_LT, m->c->tanh_split), near, far), x);
}

bc_ref bc_math_erf(const bc_math *m, bc_ref x) {
    bc_ref a = magnitude(m, x);
    bc_ref near = mad(m, a, polynomial(m, &m->c->erf, mul(m, a, a)), a);

    bc_ref past_split = sub(m, at_most(m, a, m->c->erf_limit), number(m, m->c->erf_split));
    bc_ref minus_far = exp_plus(m, polynomial(m, &m->c->log_erfc, past_split), -1);
    return with_sign_of(m, pick(m, compare(m, a, BC_LT, m->c->erf_split), near, minus_far), x);
}
