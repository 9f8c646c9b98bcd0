/* sin, cos and tan. Each starts from |x| = quadrant * pi/2 + r, with |r| at most about pi/4. */
#include "bytecode/math/emit.h"

typedef struct angle {
    bc_ref quadrant; /* only its two low bits count */
    bc_sum r;
} angle;

/* Cody and Waite's reduction, in which fma lets each part of pi/2 have full precision. */
static angle reduce_moderate(const bc_math *m, bc_ref a) {
    const double *half_pi = m->c->half_pi;
    bc_ref shifted = mad(m, a, number(m, M_2_PI), number(m, rounder(m)));
    bc_ref n = sub(m, shifted, number(m, rounder(m)));
    bc_ref first = mad(m, n, number(m, -half_pi[0]), a); /* exact */
    bc_ref high = sub(m, first, mul(m, n, number(m, half_pi[1])));
    bc_ref low = mad(m, n, number(m, -half_pi[1]), sub(m, first, high));
    return (angle){bits_of(m, shifted), {high, mad(m, n, number(m, -half_pi[2]), low)}};
}

static bc_ref has_bit(const bc_math *m, bc_ref word, int64_t bit) {
    return bc_op_int(m->b, BC_NE, bc_op_int(m->b, BC_AND, word, bit), 0);
}

enum { WINDOW_WORDS = 3 };

/* The bits of two_over_pi from `position` on, by a barrel shifter of selects. */
static void window_of_two_over_pi(const bc_math *m, bc_ref position, bc_ref window[WINDOW_WORDS]) {
    bc_builder *b = m->b;
    unsigned count = m->c->two_over_pi_count;
    bc_ref words[BC_MAX_PI_WORDS] = {0};
    for (unsigned k = 0; k < count; k++)
        words[k] = bc_constant(b->code, m->unsigned_type, m->c->two_over_pi[k]);

    unsigned step = 1;
    while (2 * step + WINDOW_WORDS < count) step *= 2;
    for (; step > 0; step /= 2) {
        bc_ref moves = has_bit(m, position, (int64_t)step * m->width);
        for (unsigned k = 0; k < step + WINDOW_WORDS && k + step < count; k++)
            words[k] = pick(m, moves, words[k + step], words[k]);
    }

    /* A count is taken modulo the width, so the shift by `width - position` needs two steps. */
    bc_ref complement = bc_op1(b, BC_NOT, position);
    for (unsigned k = 0; k < WINDOW_WORDS; k++) {
        bc_ref incoming = bc_op2(b, BC_SHR, shift_right(m, words[k + 1], 1), complement);
        window[k] = bc_op2(b, BC_OR, bc_op2(b, BC_SHL, words[k], position), incoming);
    }
}

/* a * 2/pi modulo 4, in fixed point with two bits before the point (Payne and Hanek, 1983). */
static void count_quadrants(const bc_math *m, bc_ref a, bc_ref product[WINDOW_WORDS]) {
    bc_builder *b = m->b;
    int64_t leading_one = INT64_C(1) << m->fraction_bits;
    bc_ref bits = bits_of(m, a);
    bc_ref mantissa = bc_op_int(b, BC_OR, bc_op_int(b, BC_AND, bits, leading_one - 1), leading_one);

    /* The bits before the window would only add whole turns. */
    bc_ref window[WINDOW_WORDS];
    int offset = m->bias + m->fraction_bits + 2 - m->width;
    window_of_two_over_pi(m, bc_op_int(b, BC_SUB, shift_right(m, bits, m->fraction_bits), offset), window);

    bc_ref carried = bc_op2(b, BC_MULHI, mantissa, window[2]);
    product[2] = mul(m, mantissa, window[2]);
    product[1] = add(m, mul(m, mantissa, window[1]), carried);
    bc_ref carry = bc_to(b, m->unsigned_type, bc_op2(b, BC_LT, product[1], carried));
    carried = add(m, bc_op2(b, BC_MULHI, mantissa, window[1]), carry);
    product[0] = add(m, mul(m, mantissa, window[0]), carried);
}

/* Piece `k` of the product's fraction: three quarters of a word, which a float holds exactly.
 * The first is signed, so that the fraction is measured from the nearest quadrant. */
static bc_ref fraction_piece(const bc_math *m, const bc_ref product[WINDOW_WORDS], int k) {
    bc_builder *b = m->b;
    int size = m->width / 4 * 3, start = 2 + k * size;
    const bc_ref *words = &product[start / m->width];
    int skip = start % m->width;
    bc_ref top = bc_op2(b, BC_OR, shift_left(m, words[0], skip), shift_right(m, words[1], m->width - skip));
    bc_ref piece = shift_right(m, k == 0 ? bc_bits(b, m->signed_type, top) : top, m->width - size);
    return mul(m, bc_to(b, m->type, piece), number(m, ldexp(1, -size * (k + 1))));
}

static angle reduce_huge(const bc_math *m, bc_ref a) {
    bc_ref product[WINDOW_WORDS];
    count_quadrants(m, a, product);
    bc_ref halves = shift_right(m, product[0], m->width - 3);
    bc_ref quadrant = shift_right(m, bc_op_int(m->b, BC_ADD, halves, 1), 1);

    bc_ref first = fraction_piece(m, product, 0);
    bc_sum fraction = exact_sum(m, first, fraction_piece(m, product, 1));
    fraction.low = add(m, fraction.low, fraction_piece(m, product, 2));

    bc_ref half_pi = number(m, m->c->half_pi[0]);
    bc_sum r = exact_product(m, fraction.high, half_pi);
    r.low = mad(m, fraction.low, half_pi, mad(m, fraction.high, number(m, m->c->half_pi[1]), r.low));
    r.high = pick(m, bc_op1(m->b, BC_ISINF, a), number(m, NAN), r.high);
    return (angle){quadrant, exact_sum(m, r.high, r.low)};
}

static angle reduce(const bc_math *m, bc_ref x) {
    bc_builder *b = m->b;
    bc_ref a = magnitude(m, x);
    angle moderate = reduce_moderate(m, a);
    angle result = {bc_variable(b, moderate.quadrant),
                    {bc_variable(b, moderate.r.high), bc_variable(b, moderate.r.low)}};

    bc_if(b, compare(m, a, BC_GT, m->c->trig_limit));
    angle huge = reduce_huge(m, a);
    bc_assign(b, result.quadrant, huge.quadrant);
    bc_assign(b, result.r.high, huge.r.high);
    bc_assign(b, result.r.low, huge.r.low);
    bc_end(b);
    return result;
}

/* Negates `x` if the top bit of `word` is set. */
static bc_ref flip_sign(const bc_math *m, bc_ref x, bc_ref word) {
    bc_ref sign =
        bc_op2(m->b, BC_AND, word, bc_constant(m->b->code, m->unsigned_type, 1ULL << (m->width - 1)));
    return from_bits(m, bc_op2(m->b, BC_XOR, bits_of(m, x), sign));
}

/* The sine of an angle in the first two quadrants. */
static bc_ref half_turn_sine(const bc_math *m, angle t) {
    bc_ref r = t.r.high, square = mul(m, r, r);
    bc_ref sine = add(m, r, mad(m, mul(m, r, square), polynomial(m, &m->c->sin, square), t.r.low));
    bc_ref cosine = mad(m, square, polynomial(m, &m->c->cos, square), number(m, 1));
    return pick(m, has_bit(m, t.quadrant, 1), cosine, sine);
}

/* A word whose top bit says whether the angle is in the last two quadrants. */
static bc_ref past_half_turn(const bc_math *m, angle t) {
    return shift_left(m, t.quadrant, m->width - 2);
}

bc_ref bc_math_sin(const bc_math *m, bc_ref x) {
    angle t = reduce(m, x);
    return flip_sign(m, half_turn_sine(m, t), bc_op2(m->b, BC_XOR, past_half_turn(m, t), bits_of(m, x)));
}

bc_ref bc_math_cos(const bc_math *m, bc_ref x) {
    angle t = reduce(m, x);
    t.quadrant = bc_op_int(m->b, BC_ADD, t.quadrant, 1);
    return flip_sign(m, half_turn_sine(m, t), past_half_turn(m, t));
}

bc_ref bc_math_tan(const bc_math *m, bc_ref x) {
    angle t = reduce(m, x);
    bc_ref r = t.r.high, square = mul(m, r, r);
    bc_ref low = mad(m, t.r.low, square, t.r.low); /* times the slope, near enough */
    bc_sum tangent = exact_sum(m, r, mad(m, mul(m, r, square), polynomial(m, &m->c->tan, square), low));

    /* An odd quadrant needs -1 / tangent. One Newton step brings in the low part. */
    bc_ref inverse = divide(m, number(m, -1), tangent.high);
    bc_ref residual = mad(m, inverse, tangent.low, mad(m, inverse, tangent.high, number(m, 1)));
    inverse = mad(m, inverse, residual, inverse);
    return flip_sign(m, pick(m, has_bit(m, t.quadrant, 1), inverse, tangent.high), bits_of(m, x));
}
