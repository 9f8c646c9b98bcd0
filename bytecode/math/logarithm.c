/* log, log2 and pow. Each starts from x = 2^exponent * (1 + f), with 1 + f within a factor sqrt(2) of 1. */
#include "bytecode/math/emit.h"

#include "bytecode/eval.h"

typedef struct factors {
    bc_ref exponent, f;
} factors;

static int64_t constant_bits(const bc_math *m, double value) {
    return (int64_t)(m->type == KVM_F32 ? bc_f32_bits((float)value) : bc_f64_bits(value));
}

static factors factor_normal(const bc_math *m, bc_ref x) {
    bc_builder *b = m->b;
    bc_ref bits = bc_bits(b, m->signed_type, x);
    bc_ref n = shift_right(m, bc_op_int(b, BC_SUB, bits, constant_bits(m, M_SQRT1_2)), m->fraction_bits);
    bc_ref mantissa = from_bits(m, sub(m, bits, shift_left(m, n, m->fraction_bits)));
    return (factors){bc_to(b, m->type, bc_to(b, KVM_I32, n)), sub(m, mantissa, number(m, 1))};
}

static bc_ref is_not_positive_normal(const bc_math *m, bc_ref x) {
    int64_t least = INT64_C(1) << m->fraction_bits;
    bc_ref above_least = bc_op_int(m->b, BC_SUB, bits_of(m, x), least);
    return bc_op_int(m->b, BC_GE, above_least, constant_bits(m, INFINITY) - least);
}

/* `f` is always finite. Where the logarithm is infinite or NaN, so is the exponent. */
static factors factor(const bc_math *m, bc_ref x) {
    bc_builder *b = m->b;
    factors normal = factor_normal(m, x);
    factors result = {bc_variable(b, normal.exponent), bc_variable(b, normal.f)};

    bc_if(b, is_not_positive_normal(m, x));
    factors raised = factor_normal(m, mul(m, x, number(m, ldexp(1, m->fraction_bits))));
    bc_ref exponent = sub(m, raised.exponent, number(m, m->fraction_bits));
    exponent = pick(m, compare(m, x, BC_GT, 0), exponent, number(m, NAN));
    exponent = pick(m, compare(m, x, BC_EQ, 0), number(m, -INFINITY), exponent);
    bc_assign(b, result.exponent, pick(m, compare(m, x, BC_EQ, INFINITY), x, exponent));
    bc_assign(b, result.f, raised.f);
    bc_end(b);
    return result;
}

bc_ref bc_math_log(const bc_math *m, bc_ref x) {
    factors p = factor(m, x);
    bc_ref tail = mul(m, p.exponent, number(m, m->c->ln2[1]));
    tail = mad(m, mul(m, p.f, p.f), polynomial(m, &m->c->log, p.f), tail);
    return mad(m, p.exponent, number(m, m->c->ln2[0]), add(m, p.f, tail));
}

bc_ref bc_math_log2(const bc_math *m, bc_ref x) {
    factors p = factor(m, x);
    bc_ref log2e = number(m, m->c->log2e[0]);
    bc_ref bend = mul(m, p.f, polynomial(m, &m->c->log, p.f));
    bc_ref tail = mul(m, p.f, mad(m, bend, log2e, number(m, m->c->log2e[1])));
    return add(m, p.exponent, mad(m, p.f, log2e, tail));
}

/* x * factor + large, where `large` is zero or outweighs the product. */
static bc_sum precise_mad(const bc_math *m, bc_ref x, double factor, bc_ref large) {
    bc_ref high = mad(m, x, number(m, factor), large);
    return (bc_sum){high, mad(m, x, number(m, factor), sub(m, large, high))};
}

/* ln(1 + f) / 2, as atanh(s) for s = f / (2 + f), with the series' first two terms in double precision. */
static bc_sum half_log1p(const bc_math *m, bc_ref f) {
    bc_ref inverse = divide(m, number(m, 1), add(m, f, number(m, 2)));
    bc_ref s = mul(m, f, inverse);
    bc_ref s_low = mul(m, mad(m, negate(m, s), f, mad(m, s, number(m, -2), f)), inverse);

    bc_sum square = exact_product(m, s, s);
    bc_sum cube = exact_product(m, s, square.high);
    bc_sum sum = precise_mad(m, cube.high, m->c->third[0], s);

    /* atanh's slope, 1 + s^2 + s^4 + ..., carries the low part of s. */
    bc_ref low = add(m, sum.low, mad(m, s_low, mad(m, square.high, square.high, square.high), s_low));
    bc_ref rest = mad(m, square.high, polynomial(m, &m->c->atanh, square.high), number(m, m->c->third[1]));
    low = mad(m, mad(m, s, square.low, cube.low), add(m, rest, number(m, m->c->third[0])), low);
    return (bc_sum){sum.high, mad(m, cube.high, rest, low)};
}

/* A NaN unless the exponent is finite. */
static bc_sum precise_log(const bc_math *m, factors p) {
    bc_sum half = half_log1p(m, p.f);
    bc_sum sum = precise_mad(m, half.high, 2, mul(m, p.exponent, number(m, m->c->ln2[0])));
    bc_ref low = mad(m, half.low, number(m, 2), mad(m, p.exponent, number(m, m->c->ln2[1]), sum.low));
    return exact_sum(m, sum.high, low);
}

static bc_ref is_integer(const bc_math *m, bc_ref x) {
    return bc_op2(m->b, BC_EQ, bc_op1(m->b, BC_TRUNC, x), x);
}

/* C's rules for a base that is negative, zero or infinite, and for a NaN. `power` is e^(y ln|x|). */
static bc_ref special_power(const bc_math *m, bc_ref x, bc_ref y, bc_ref exponent, bc_ref power) {
    bc_builder *b = m->b;
    bc_ref zero_or_infinite = bc_op1(b, BC_ISINF, exponent);
    bc_ref growth = mul(m, exponent, y);
    power = pick(m, zero_or_infinite, pick(m, compare(m, growth, BC_LT, 0), number(m, 0), growth), power);
    power = pick(m, compare(m, x, BC_EQ, -1), number(m, 1), power);

    bc_ref whole = is_integer(m, y);
    bc_ref odd = bc_op2(b, BC_AND, whole, bc_op1(b, BC_NOT, is_integer(m, mul(m, y, number(m, 0.5)))));
    power = pick(m, odd, with_sign_of(m, power, x), power);

    bc_ref real = bc_op2(b, BC_OR, bc_op2(b, BC_OR, whole, zero_or_infinite), compare(m, x, BC_GT, 0));
    power = pick(m, real, power, number(m, NAN));
    bc_ref one = bc_op2(b, BC_OR, compare(m, x, BC_EQ, 1), compare(m, y, BC_EQ, 0));
    return pick(m, one, number(m, 1), power);
}

bc_ref bc_math_pow(const bc_math *m, bc_ref x, bc_ref y) {
    bc_builder *b = m->b;
    factors p = factor(m, magnitude(m, x));
    bc_sum logarithm = precise_log(m, p);
    bc_sum product = exact_product(m, y, logarithm.high);
    product.low = mad(m, y, logarithm.low, product.low);
    bc_ref power = bc_variable(b, bc_math_exp_of_sum(m, product));

    bc_if(b, bc_op2(b, BC_OR, compare(m, x, BC_LT, 0), bc_op1(b, BC_ISNAN, power)));
    bc_assign(b, power, special_power(m, x, y, p.exponent, power));
    bc_end(b);
    return power;
}
