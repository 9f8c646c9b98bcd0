/* Runs the code that bytecode/math emits, and measures its error against MPFR.
 * KVM_TEST_MATH_SCALE=N takes N times as many random samples. */
#include "bytecode/eval.h"
#include "bytecode/math/math.h"
#include "tests/unit/harness.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <mpfr.h>

enum { SAMPLES = 6000, GUARD_BITS = 24 };

typedef struct function {
    bc_op op;
    double bound;     /* in ulp, as docs/math.md states it */
    double low, high; /* where it is most used */
    int (*unary)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);
    int (*binary)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);
} function;

/* MPFR gives rsqrt(-0) as +inf, where IEEE 754 and C23 keep the sign. */
static int signed_rsqrt(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding) {
    mpfr_rec_sqrt(result, x, rounding);
    return mpfr_copysign(result, result, x, rounding);
}

static const function functions[] = {
    {BC_RSQRT, 1.5, 0, 8, signed_rsqrt, NULL},  {BC_EXP, 1.5, -110, 110, mpfr_exp, NULL},
    {BC_EXP2, 1.5, -160, 160, mpfr_exp2, NULL}, {BC_LOG, 1.5, 0, 4, mpfr_log, NULL},
    {BC_LOG2, 1.5, 0, 4, mpfr_log2, NULL},      {BC_POW, 1.5, -10, 10, NULL, mpfr_pow},
    {BC_SIN, 1.5, -10, 10, mpfr_sin, NULL},     {BC_COS, 1.5, -10, 10, mpfr_cos, NULL},
    {BC_TAN, 1.5, -10, 10, mpfr_tan, NULL},     {BC_ASIN, 1.5, -1, 1, mpfr_asin, NULL},
    {BC_ACOS, 1.5, -1, 1, mpfr_acos, NULL},     {BC_ATAN, 1.5, -4, 4, mpfr_atan, NULL},
    {BC_ATAN2, 2, -4, 4, NULL, mpfr_atan2},     {BC_TANH, 1.5, -20, 20, mpfr_tanh, NULL},
    {BC_ERF, 1.5, -7, 7, mpfr_erf, NULL},
};

/* One function at one width. */
typedef struct subject {
    const function *function;
    kvm_scalar type;
    int precision, min_exponent, max_exponent; /* as in float.h */
    bc_code code;
    bc_ref x, y, result;
    uint64_t *values;
    uint64_t random;
    double worst, worst_x, worst_y;
} subject;

static void emit(void *context) {
    subject *s = context;
    bc_builder b = {.code = &s->code};
    s->x = bc_temporary(&b, s->type);
    s->y = bc_temporary(&b, s->type);
    s->result = bc_emit_math(&b, s->function->op, s->x, s->function->binary ? s->y : BC_NONE);
    s->values = BC_NEW(s->code.arena, uint64_t, s->code.values.count);
    for (bc_ref ref = 0; ref < s->code.values.count; ref++) s->values[ref] = s->code.values.at[ref].bits;
}

static subject open_subject(bc_op op, bool wide) {
    subject s = {.function = functions, .random = op};
    while (s.function->op != op) s.function++;
    s.type = wide ? KVM_F64 : KVM_F32;
    s.precision = wide ? DBL_MANT_DIG : FLT_MANT_DIG;
    s.min_exponent = wide ? DBL_MIN_EXP : FLT_MIN_EXP;
    s.max_exponent = wide ? DBL_MAX_EXP : FLT_MAX_EXP;
    s.code.arena = bc_arena_new(&bc_libc_allocator);
    ck_assert_ptr_nonnull(s.code.arena);
    ck_assert_int_eq(bc_try(s.code.arena, emit, &s), KVM_OK);
    return s;
}

static subject open_numbered_subject(int number) {
    return open_subject(functions[number / 2].op, number % 2);
}

static void close_subject(subject *s) {
    bc_arena_free(s->code.arena);
    mpfr_free_cache();
}

static uint64_t to_bits(const subject *s, double x) {
    return s->type == KVM_F32 ? bc_f32_bits((float)x) : bc_f64_bits(x);
}

static double from_bits(const subject *s, uint64_t bits) {
    return s->type == KVM_F32 ? bc_f32(bits) : bc_f64(bits);
}

static double narrow(const subject *s, double x) {
    return from_bits(s, to_bits(s, x));
}

static double least_normal(const subject *s) {
    return ldexp(1, s->min_exponent - 1);
}

static bool is_subnormal(const subject *s, double x) {
    return x != 0 && fabs(x) < least_normal(s);
}

/* The float that lies `steps` further from zero. */
static double neighbour(const subject *s, double x, int64_t steps) {
    return from_bits(s, to_bits(s, x) + (uint64_t)steps);
}

/* SplitMix64. */
static uint64_t random_bits(subject *s) {
    uint64_t z = s->random += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static double random_between(subject *s, double low, double high) {
    return low + (high - low) * ldexp((double)random_bits(s), -64);
}

/* Of either sign, with an exponent in [low, high). */
static double random_magnitude(subject *s, int low, int high) {
    double x = ldexp(random_between(s, 1, 2), low + (int)(random_bits(s) % (unsigned)(high - low)));
    return random_bits(s) & 1 ? -x : x;
}

static long sample_count(void) {
    const char *scale = getenv("KVM_TEST_MATH_SCALE");
    long factor = scale ? strtol(scale, NULL, 10) : 1;
    ck_assert_msg(factor > 0, "KVM_TEST_MATH_SCALE must be a positive integer");
    return SAMPLES * factor;
}

/* What devices may differ in. Each NaN gets a random sign and payload; subnormals become zero on request. */
static uint64_t perturb(subject *s, uint64_t bits, bool flush) {
    double x = from_bits(s, bits);
    if (isnan(x)) return (random_bits(s) & bc_type_mask(s->type)) | to_bits(s, NAN);
    return flush && is_subnormal(s, x) ? to_bits(s, copysign(0, x)) : bits;
}

static void step(subject *s, const bc_inst *inst, bool flush) {
    uint64_t in[3] = {0};
    for (unsigned k = 0; k < inst->src_count; k++) in[k] = s->values[inst->src[k]];
    kvm_scalar type = bc_scalar_of(&s->code, inst->src[inst->op == BC_SELECT ? 2 : 0]);
    kvm_scalar result = bc_scalar_of(&s->code, inst->dst[0]);
    uint64_t bits = bc_eval(inst->op, type, result, in[0], in[1], in[2]);
    s->values[inst->dst[0]] = result == s->type ? perturb(s, bits, flush) : bits;
}

static double run(subject *s, double x, double y, bool flush) {
    s->values[s->x] = perturb(s, to_bits(s, x), flush);
    s->values[s->y] = perturb(s, to_bits(s, y), flush);
    bool skipping = false;
    BC_EACH (bc_inst, inst, s->code.insts) {
        if (bc_op_is(inst->op, BC_IS_FLOW))
            skipping = inst->op == BC_IF && !s->values[inst->src[0]];
        else if (!skipping)
            step(s, inst, flush);
    }
    return from_bits(s, s->values[s->result]);
}

/* Infinity stands for everything from the first power of two that overflows. */
static void saturate(const subject *s, mpfr_t x) {
    if (mpfr_inf_p(x) || (mpfr_regular_p(x) && mpfr_get_exp(x) > s->max_exponent))
        mpfr_set_si_2exp(x, mpfr_sgn(x), s->max_exponent, MPFR_RNDN);
}

/* NaNs, signs, and exact zeros and infinities must match. */
static double ulp_error(const subject *s, double got, const mpfr_t exact) {
    if (mpfr_nan_p(exact) || isnan(got)) return mpfr_nan_p(exact) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !mpfr_signbit(exact)) return INFINITY;
    if (!mpfr_regular_p(exact)) return got == mpfr_get_d(exact, MPFR_RNDN) ? 0 : INFINITY;

    MPFR_DECL_INIT(expected, 128);
    MPFR_DECL_INIT(error, 128);
    mpfr_set(expected, exact, MPFR_RNDN);
    mpfr_set_d(error, got, MPFR_RNDN);
    saturate(s, expected);
    saturate(s, error);
    double exponent = fmin(fmax((double)mpfr_get_exp(expected), s->min_exponent), s->max_exponent);
    mpfr_sub(error, error, expected, MPFR_RNDN);
    mpfr_mul_2si(error, error, s->precision - (long)exponent, MPFR_RNDN);
    return fabs(mpfr_get_d(error, MPFR_RNDN));
}

static void record(subject *s, double x, double y, double error) {
    if (error <= s->worst) return;
    s->worst = error;
    s->worst_x = x;
    s->worst_y = y;
}

static void measure(subject *s, double x, double y) {
    x = narrow(s, x);
    y = s->function->binary ? narrow(s, y) : 0;
    mpfr_t big_x, big_y, exact;
    mpfr_inits2(s->precision + GUARD_BITS, big_x, big_y, exact, (mpfr_ptr)NULL);
    mpfr_set_d(big_x, x, MPFR_RNDN);
    mpfr_set_d(big_y, y, MPFR_RNDN);
    if (s->function->binary)
        s->function->binary(exact, big_x, big_y, MPFR_RNDN);
    else
        s->function->unary(exact, big_x, MPFR_RNDN);

    double got = run(s, x, y, false);
    record(s, x, y, ulp_error(s, got, exact));
    if (!is_subnormal(s, x) && !is_subnormal(s, y) && !is_subnormal(s, got))
        record(s, x, y, ulp_error(s, run(s, x, y, true), exact));
    mpfr_clears(big_x, big_y, exact, (mpfr_ptr)NULL);
}

static void measure_special_cases(subject *s) {
    double least = least_normal(s), odd = ldexp(1, s->precision) - 1;
    const double values[] = {0,
                             neighbour(s, 0, 1),
                             neighbour(s, least, -1),
                             least,
                             0.5,
                             neighbour(s, 1, -1),
                             1,
                             neighbour(s, 1, 1),
                             1.5,
                             2,
                             3,
                             odd / 2,
                             odd,
                             odd + 1,
                             neighbour(s, INFINITY, -1),
                             INFINITY,
                             NAN};
    for (size_t i = 0; i < 2 * BC_COUNT(values); i++)
        for (size_t j = 0; j < 2 * BC_COUNT(values); j++)
            measure(s, i % 2 ? -values[i / 2] : values[i / 2], j % 2 ? -values[j / 2] : values[j / 2]);
}

static void measure_at_random(subject *s, long count) {
    double low = s->function->low, high = s->function->high;
    int least = s->min_exponent - s->precision;
    for (long i = 0; i < count; i++) {
        double y = random_magnitude(s, least, s->max_exponent);
        measure(s, random_magnitude(s, least, s->max_exponent), y);
        y = random_magnitude(s, -s->precision, s->precision);
        measure(s, random_magnitude(s, -s->precision, s->precision), y);
        y = random_between(s, low, high);
        measure(s, random_between(s, low, high), y);
        y = random_between(s, -2, 2);
        measure(s, random_between(s, -2, 2), y);
    }
}

/* Where a method or a result's exponent changes, and where results overflow or vanish. */
static void measure_near_edges(subject *s, long count) {
    double top = s->max_exponent, normal = s->min_exponent - 1, bottom = normal - s->precision;
    const double edges[] = {
        0.25,      M_LN2 / 2, 0.5,         M_PI / 6,       tan(0.5),       0.6875,
        M_SQRT1_2, M_PI_4,    1,           M_SQRT2,        M_PI_2,         3 * M_PI_4,
        M_PI,      4,         6,           0x1p16,         0x1p40,         top,
        normal,    bottom,    top * M_LN2, normal * M_LN2, bottom * M_LN2, least_normal(s)};
    for (size_t k = 0; k < BC_COUNT(edges); k++) {
        for (int steps = -8; steps <= 8; steps++) measure(s, neighbour(s, edges[k], steps), 1);
        for (long i = 0; i < count / 16; i++) {
            double y = random_magnitude(s, 0, 1),
                   x = edges[k] * (1 + random_magnitude(s, -s->precision / 2, -3));
            measure(s, s->function->op == BC_ATAN2 ? x * y : x, y);
        }
    }
}

/* The floats closest to multiples of pi/2: for each exponent e, the denominators of the convergents of
 * 2^e * 2/pi. They include 6381956970095103 * 2^797, the hardest f64. */
static void measure_hardest_reductions(subject *s) {
    mpfr_t two_over_pi, rest, whole;
    mpfr_inits2(s->max_exponent + 4 * s->precision, two_over_pi, rest, whole, (mpfr_ptr)NULL);
    mpfr_const_pi(two_over_pi, MPFR_RNDN);
    mpfr_ui_div(two_over_pi, 2, two_over_pi, MPFR_RNDN);
    for (int e = 1 - s->precision; e <= s->max_exponent - s->precision; e++) {
        mpfr_mul_2si(rest, two_over_pi, e, MPFR_RNDN);
        double previous = 0, denominator = 1;
        while (denominator < ldexp(1, s->precision)) {
            if (denominator > ldexp(1, s->precision - 8)) measure(s, ldexp(denominator, e), 0);
            mpfr_frac(rest, rest, MPFR_RNDN);
            mpfr_ui_div(rest, 1, rest, MPFR_RNDN);
            mpfr_floor(whole, rest);
            double next = mpfr_get_d(whole, MPFR_RNDN) * denominator + previous;
            previous = denominator;
            denominator = next;
        }
    }
    mpfr_clears(two_over_pi, rest, whole, (mpfr_ptr)NULL);
}

/* Powers that span the whole range of results, which magnify the logarithm's error the most. */
static void measure_large_powers(subject *s, long count) {
    int least = s->min_exponent - s->precision;
    for (long i = 0; i < count; i++) {
        const double bases[] = {random_between(s, 0.5, 2), 1 + random_magnitude(s, -s->precision, -1),
                                fabs(random_magnitude(s, least, s->max_exponent))};
        for (size_t k = 0; k < BC_COUNT(bases); k++) {
            double x = narrow(s, bases[k]), y = random_between(s, least - 2, s->max_exponent + 2) / log2(x);
            measure(s, x, y);
            measure(s, -x, round(y));
        }
    }
}

START_TEST(error_is_within_the_documented_bound)
{
    subject s = open_numbered_subject(_i);
    bc_op op = s.function->op;
    long count = sample_count();
    measure_special_cases(&s);
    measure_at_random(&s, count);
    measure_near_edges(&s, count);
    if (op == BC_SIN || op == BC_COS || op == BC_TAN) measure_hardest_reductions(&s);
    if (op == BC_POW) measure_large_powers(&s, count);

    printf("%-5s %s: %.3f ulp at (%a, %a)\n", bc_ops[op].mnemonic, bc_scalar_name(s.type), s.worst, s.worst_x,
           s.worst_y);
    fflush(stdout);
    ck_assert_double_le(s.worst, s.function->bound);
    close_subject(&s);
}
END_TEST

static void expect_exactly(subject *s, double x, double y, double expected) {
    double got = run(s, x, y, false);
    ck_assert_msg(got == expected, "%s(%a, %a) is %a, not %a", bc_ops[s->function->op].mnemonic, x, y, got,
                  expected);
}

START_TEST(powers_of_two_are_exact)
{
    subject power = open_subject(BC_EXP2, _i), logarithm = open_subject(BC_LOG2, _i);
    subject general = open_subject(BC_POW, _i);
    for (int n = power.min_exponent - power.precision; n < power.max_exponent; n++) {
        expect_exactly(&power, n, 0, ldexp(1, n));
        expect_exactly(&logarithm, ldexp(1, n), 0, n);
        expect_exactly(&general, 2, n, ldexp(1, n));
    }
    close_subject(&power);
    close_subject(&logarithm);
    close_subject(&general);
}
END_TEST

START_TEST(powers_of_integers_are_exact)
{
    subject s = open_subject(BC_POW, _i);
    for (int base = -1000; base <= 1000; base++) {
        if (abs(base) < 2) continue;
        double power = 1;
        for (int n = 0; fabs(power) < ldexp(1, s.precision); n++) {
            expect_exactly(&s, base, n, power);
            if (n == 2) expect_exactly(&s, power, 0.5, abs(base));
            power *= base;
        }
    }
    close_subject(&s);
}
END_TEST

START_TEST(values_at_zero_and_infinity_are_correctly_rounded)
{
    static const struct {
        bc_op op;
        double x, y, expected;
    } cases[] = {
        {BC_EXP, 0, 0, 1},
        {BC_COS, 0, 0, 1},
        {BC_RSQRT, 4, 0, 0.5},
        {BC_POW, NAN, 0, 1},
        {BC_POW, 1, NAN, 1},
        {BC_POW, -1, INFINITY, 1},
        {BC_TANH, INFINITY, 0, 1},
        {BC_ERF, -INFINITY, 0, -1},
        {BC_EXP, 1000, 0, INFINITY},
        {BC_EXP, -1000, 0, 0},
        {BC_POW, 10, 400, INFINITY},
        {BC_POW, 10, -400, 0},
        {BC_ASIN, 1, 0, M_PI_2},
        {BC_ACOS, 0, 0, M_PI_2},
        {BC_ACOS, -1, 0, M_PI},
        {BC_ATAN, 1, 0, M_PI_4},
        {BC_ATAN, INFINITY, 0, M_PI_2},
        {BC_ATAN2, 0, -0.0, M_PI},
        {BC_ATAN2, 1, 0, M_PI_2},
        {BC_ATAN2, INFINITY, INFINITY, M_PI_4},
        {BC_ATAN2, -INFINITY, -INFINITY, -2.35619449019234492885},
    };
    for (size_t k = 0; k < BC_COUNT(cases); k++) {
        subject s = open_subject(cases[k].op, _i);
        expect_exactly(&s, cases[k].x, cases[k].y, narrow(&s, cases[k].expected));
        close_subject(&s);
    }
}
END_TEST

/* Only basic operations, under unnested ifs, and nothing wider than the function's own type. */
START_TEST(code_suits_every_device)
{
    subject s = open_numbered_subject(_i);
    bool inside = false;
    BC_EACH (bc_inst, inst, s.code.insts) {
        if (bc_op_is(inst->op, BC_IS_FLOW)) {
            ck_assert_int_eq(inst->op, inside ? BC_END : BC_IF);
            inside = !inside;
            continue;
        }
        ck_assert(bc_can_eval(inst->op));
        kvm_scalar type = bc_scalar_of(&s.code, inst->src[inst->src_count - 1]);
        for (unsigned k = inst->op == BC_SELECT; k < inst->src_count; k++)
            ck_assert_int_eq(bc_scalar_of(&s.code, inst->src[k]), type);
        if (inst->op == BC_DIV) ck_assert(bc_is_float(type));
    }
    ck_assert(!inside);
    BC_EACH (bc_value, value, s.code.values) ck_assert(s.type == KVM_F64 || !bc_is_64(value->type.scalar));
    close_subject(&s);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("math");
    TCase *tests = tcase_create("math");
    int subjects = 2 * (int)BC_COUNT(functions);
    tcase_add_loop_test(tests, error_is_within_the_documented_bound, 0, subjects);
    tcase_add_loop_test(tests, code_suits_every_device, 0, subjects);
    tcase_add_loop_test(tests, powers_of_two_are_exact, 0, 2);
    tcase_add_loop_test(tests, powers_of_integers_are_exact, 0, 2);
    tcase_add_loop_test(tests, values_at_zero_and_infinity_are_correctly_rounded, 0, 2);
    suite_add_tcase(suite, tests);
    return run_suite(suite);
}
