/* asin, acos, atan and atan2. Each is zero, one or two right angles, plus an odd series. */
#include "bytecode/math/emit.h"

/* right_angles * pi/2 + u + u z P(z), but for the first two terms' leading parts. */
static bc_ref small_terms(const bc_math *m, bc_ref right_angles, bc_ref u, bc_ref z, const bc_polynomial *p) {
    bc_ref low = mul(m, right_angles, number(m, m->c->half_pi[1]));
    return mad(m, mul(m, u, z), polynomial(m, p, z), low);
}

static bc_ref turned_series(const bc_math *m, bc_ref right_angles, bc_ref u, bc_ref z,
                            const bc_polynomial *p) {
    bc_ref low = small_terms(m, right_angles, u, z, p);
    return add(m, mad(m, right_angles, number(m, m->c->half_pi[0]), u), low);
}

static bc_ref one_if(const bc_math *m, bc_ref condition) {
    return pick(m, condition, number(m, 1), number(m, 0));
}

/* Past a = 1/2 the series runs on acos(a) = 2 asin(sqrt(z)), for z = (1 - a) / 2. */
typedef struct half_angle {
    bc_ref applies, z, root;
} half_angle;

static half_angle halve(const bc_math *m, bc_ref a) {
    bc_ref applies = compare(m, a, BC_GT, 0.5);
    bc_ref z = pick(m, applies, mad(m, a, number(m, -0.5), number(m, 0.5)), mul(m, a, a));
    return (half_angle){applies, z, bc_op1(m->b, BC_SQRT, z)};
}

bc_ref bc_math_asin(const bc_math *m, bc_ref x) {
    bc_ref a = magnitude(m, x);
    half_angle h = halve(m, a);
    bc_ref u = pick(m, h.applies, mul(m, h.root, number(m, -2)), a);
    bc_ref right_angles = one_if(m, h.applies);
    bc_ref low = small_terms(m, right_angles, u, h.z, &m->c->asin);

    /* Most of pi/2 comes last: pi/2 + u would round too coarsely for a result just below 1. */
    const double most = 1.25;
    bc_ref rest = add(m, mad(m, right_angles, number(m, m->c->half_pi[0] - most), u), low);
    return with_sign_of(m, mad(m, right_angles, number(m, most), rest), x);
}

bc_ref bc_math_acos(const bc_math *m, bc_ref x) {
    half_angle h = halve(m, magnitude(m, x));
    bc_ref u = pick(m, h.applies, with_sign_of(m, add(m, h.root, h.root), x), negate(m, x));
    bc_ref at_end = pick(m, compare(m, x, BC_LT, 0), number(m, 2), number(m, 0));
    return turned_series(m, pick(m, h.applies, at_end, number(m, 1)), u, h.z, &m->c->asin);
}

bc_ref bc_math_atan(const bc_math *m, bc_ref x) {
    bc_ref a = magnitude(m, x);
    bc_ref steep = compare(m, a, BC_GT, 1);
    bc_ref u = pick(m, steep, divide(m, number(m, -1), a), a);
    return with_sign_of(m, turned_series(m, one_if(m, steep), u, mul(m, u, u), &m->c->atan), x);
}

bc_ref bc_math_atan2(const bc_math *m, bc_ref y, bc_ref x) {
    bc_builder *b = m->b;
    bc_ref rise = magnitude(m, y), run = magnitude(m, x);
    bc_ref steep = bc_op2(b, BC_GT, rise, run);
    bc_ref slope = divide(m, pick(m, steep, run, rise), pick(m, steep, rise, run));
    /* C takes 0 / 0 as 0, and infinity / infinity as 1. */
    slope = pick(m, bc_op2(b, BC_EQ, rise, run), one_if(m, compare(m, run, BC_GT, 0)), slope);

    bc_ref leftward = bc_op_int(b, BC_LT, bc_bits(b, m->signed_type, x), 0);
    bc_ref right_angles = pick(m, steep, number(m, 1), pick(m, leftward, number(m, 2), number(m, 0)));
    bc_ref u = pick(m, bc_op2(b, BC_XOR, steep, leftward), negate(m, slope), slope);
    return with_sign_of(m, turned_series(m, right_angles, u, mul(m, u, u), &m->c->atan), y);
}
