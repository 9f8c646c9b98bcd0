/* Float instructions, on the host's IEEE arithmetic. An f32 NaN comes out as the device's one NaN. */
#include "tests/cuda_standin/machine/arithmetic.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

static const int host_roundings[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

static float f32_input(const instruction *in, uint64_t bits) {
    return as_f32(in->flushes ? f32_flushed(bits) : bits);
}

static uint64_t f32_output(const instruction *in, float value) {
    if (in->saturates) value = value > 0 ? fminf(value, 1) : 0;
    if (isnan(value)) return F32_NAN;
    return in->flushes ? f32_flushed(f32_bits(value)) : f32_bits(value);
}

static double f64_input(const instruction *in, uint64_t bits) {
    return as_f64(in->flushes ? bits & ~low_bits(32) : bits);
}

/* With .ftz, an f64 approximation reads and gives only the upper word. */
static uint64_t f64_output(const instruction *in, double value) {
    return in->flushes ? f64_bits(value) & ~low_bits(32) : f64_bits(value);
}

/* Defines an instruction that rounds an expression of x, y and z once. They are volatile so that the
 * arithmetic stays between the changes of the rounding mode. */
#define ROUNDED(width, real, name, expression)                                         \
    COMPUTATION(width##_##name) {                                                      \
        if (in->rounding != ROUND_NEAREST) fesetround(host_roundings[in->rounding]);   \
        volatile real x = width##_input(in, a), y MAYBE_UNUSED = width##_input(in, b), \
                      z MAYBE_UNUSED = width##_input(in, c);                           \
        volatile real value = expression;                                              \
        if (in->rounding != ROUND_NEAREST) fesetround(FE_TONEAREST);                   \
        return width##_output(in, value);                                              \
    }

// clang-format off
ROUNDED(f32, float, add, x + y)
ROUNDED(f32, float, subtract, x - y)
ROUNDED(f32, float, multiply, x * y)
ROUNDED(f32, float, fused, fmaf(x, y, z))
ROUNDED(f32, float, divide, x / y)
ROUNDED(f32, float, reciprocal, 1 / x)
ROUNDED(f32, float, root, sqrtf(x))
ROUNDED(f64, double, add, x + y)
ROUNDED(f64, double, subtract, x - y)
ROUNDED(f64, double, multiply, x * y)
ROUNDED(f64, double, fused, fma(x, y, z))
ROUNDED(f64, double, divide, x / y)
ROUNDED(f64, double, reciprocal, 1 / x)
ROUNDED(f64, double, root, sqrt(x))

/* An operand of either width, exactly. */
static double input(const instruction *in, uint64_t bits) {
    // clang-format on
    return in->type.bits == 32 ? f32_input(in, bits) : f64_input(in, bits);
}

static uint64_t output(const instruction *in, double value) {
    return in->type.bits == 32 ? f32_output(in, (float)value) : f64_output(in, value);
}

static unsigned float_relation(double x, double y) {
    return x < y ? IS_LESS : x > y ? IS_GREATER : x == y ? IS_EQUAL : IS_UNORDERED;
}

/* A NaN loses to a number, and -0 is below +0. */
static uint64_t extreme(const instruction *in, double x, double y, bool wants_least) {
    if (isnan(x) || isnan(y)) return output(in, in->keeps_nan ? NAN : isnan(x) ? y : x);
    bool is_less = x == y ? signbit(x) != 0 : x < y;
    return output(in, is_less == wants_least ? x : y);
}

/* Truncates, so that an approximation is exact where it can be and otherwise often not the nearest float. */
static uint64_t approximately(const instruction *in, double value) {
    float nearest = (float)value;
    if (in->type.bits == 64 || isinf(nearest)) return output(in, value);
    return f32_output(in, fabsf(nearest) > fabs(value) ? nextafterf(nearest, 0) : nearest);
}

COMPUTATION(float_absolute) {
    return output(in, fabs(input(in, a)));
}

COMPUTATION(float_negate) {
    return output(in, -input(in, a));
}

COMPUTATION(float_minimum) {
    return extreme(in, input(in, a), input(in, b), true);
}

COMPUTATION(float_maximum) {
    return extreme(in, input(in, a), input(in, b), false);
}

/* The sign comes from the first operand, unlike in C. */
COMPUTATION(float_copy_sign) {
    uint64_t magnitude = low_bits(in->type.bits - 1U);
    return (a & ~magnitude) | (b & magnitude);
}

COMPUTATION(float_test) {
    double x = fabs(input(in, a)), least_normal = in->type.bits == 32 ? FLT_MIN : DBL_MIN;
    unsigned found = isnan(x)                    ? CLASS_NAN
                     : isinf(x)                  ? CLASS_INFINITE
                     : x > 0 && x < least_normal ? CLASS_SUBNORMAL
                                                 : CLASS_NORMAL;
    return (in->relations & found) != 0;
}

COMPUTATION(float_compare) {
    return comparison_result(in, float_relation(input(in, a), input(in, b)), c);
}

COMPUTATION(compare_to_value) {
    type from = in->source_type;
    instruction comparison = *in;
    comparison.type = from;
    if (!(is_float(from) ? float_compare : integer_compare)(&comparison, a, b, 0, 0)) return 0;
    return is_float(in->type) ? f32_bits(1) : UINT32_MAX;
}

COMPUTATION(select_by_sign) {
    return (is_float(in->source_type) ? f32_input(in, c) >= 0 : (int32_t)c >= 0) ? a : b;
}

/* It multiplies by a reciprocal, which is zero for the largest divisors. */
COMPUTATION(approximate_quotient) {
    double x = input(in, a), y = input(in, b);
    return approximately(in, fabs(y) > 0x1p126 ? x * copysign(0, y) : x / y);
}

COMPUTATION(approximate_full_quotient) {
    return approximately(in, input(in, a) / input(in, b));
}

COMPUTATION(approximate_reciprocal) {
    return approximately(in, 1 / input(in, a));
}

COMPUTATION(approximate_root) {
    return approximately(in, sqrt(input(in, a)));
}

COMPUTATION(approximate_reciprocal_root) {
    return approximately(in, 1 / sqrt(input(in, a)));
}

COMPUTATION(approximate_sine) {
    return approximately(in, sin(input(in, a)));
}

COMPUTATION(approximate_cosine) {
    return approximately(in, cos(input(in, a)));
}

COMPUTATION(approximate_log2) {
    return approximately(in, log2(input(in, a)));
}

COMPUTATION(approximate_exp2) {
    return approximately(in, exp2(input(in, a)));
}

COMPUTATION(approximate_tanh) {
    return approximately(in, tanh(input(in, a)));
}
