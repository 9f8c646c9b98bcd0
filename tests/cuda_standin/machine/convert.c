/* cvt. Every source value fits a long double exactly, so each conversion rounds once. */
#include "tests/cuda_standin/machine/arithmetic.h"

#include <float.h>
#include <math.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold every 64-bit integer");

typedef struct float_format {
    int fraction_bits, bias;
} float_format;

static float_format format_of(type t) {
    if (t.kind == TYPE_BFLOAT) return (float_format){7, 127};
    return t.bits == 16   ? (float_format){10, 15}
           : t.bits == 32 ? (float_format){23, 127}
                          : (float_format){52, 1023};
}

static double half_value(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                      : ldexp(fraction, -24);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static long double source_value(const instruction *in, uint64_t bits) {
    type t = in->source_type;
    if (t.kind == TYPE_SIGNED) return (int64_t)bits;
    if (t.kind == TYPE_UNSIGNED) return bits;
    if (t.kind == TYPE_BFLOAT) return as_f32(bits << 16);
    if (t.bits == 32) return as_f32(in->flushes ? f32_flushed(bits) : bits);
    return t.bits == 16 ? half_value(bits) : as_f64(bits);
}

static long double integral(long double value, rounding direction) {
    switch (direction) {
    case ROUND_ZERO: return truncl(value);
    case ROUND_DOWN: return floorl(value);
    case ROUND_UP: return ceill(value);
    default: return rintl(value);
    }
}

/* Counts the value in units of its last place. Adding that to the exponent's field carries correctly. */
static uint64_t encode_float(long double value, type t, rounding direction) {
    float_format f = format_of(t);
    uint64_t sign = (uint64_t)(signbit(value) != 0) << (t.bits - 1);
    uint64_t infinity = (uint64_t)(2 * f.bias + 1) << f.fraction_bits;
    if (isinf(value)) return sign | infinity;
    int exponent = value == 0 || ilogbl(value) < 1 - f.bias ? 1 - f.bias : ilogbl(value);
    if (exponent > f.bias) {
        bool rounds_away = direction == ROUND_NEAREST || direction == (sign ? ROUND_DOWN : ROUND_UP);
        return sign | (rounds_away ? infinity : infinity - 1);
    }
    uint64_t units = (uint64_t)fabsl(integral(ldexpl(value, f.fraction_bits - exponent), direction));
    return sign | (((uint64_t)(exponent + f.bias - 1) << f.fraction_bits) + units);
}

static uint64_t to_float(const instruction *in, long double value) {
    type t = in->type;
    if (in->saturates) value = value > 0 ? fminl(value, 1) : 0;
    if (isnan(value) && t.bits < 64) return low_bits(t.bits - 1U);
    bool host_rounds = in->rounding == ROUND_NEAREST || in->to_integral;
    if (t.bits == 64 && (host_rounds || isnan(value))) return f64_bits((double)value);
    uint64_t bits =
        t.bits == 32 && host_rounds ? f32_bits((float)value) : encode_float(value, t, in->rounding);
    return t.bits == 32 && in->flushes ? f32_flushed(bits) : bits;
}

static uint64_t to_saturated_integer(const instruction *in, long double value) {
    type t = in->type;
    if (isnan(value)) return t.bits == 64 || in->source_type.bits == 64 ? UINT64_C(1) << (t.bits - 1) : 0;
    uint64_t most = low_bits(t.bits - (t.kind == TYPE_SIGNED));
    int64_t least = t.kind == TYPE_SIGNED ? -(int64_t)most - 1 : 0;
    if (value >= most) return most;
    if (value <= least) return (uint64_t)least;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

COMPUTATION(convert) {
    a = extend(in->source_type, a);
    if (!is_float(in->type) && !is_float(in->source_type) && !in->saturates) return extend(in->type, a);
    long double value = source_value(in, a);
    if (in->to_integral) value = integral(value, in->rounding);
    return is_float(in->type) ? to_float(in, value) : extend(in->type, to_saturated_integer(in, value));
}
