/* Scalars of every type to and from one kind of number. */
#include "tools/arrays/internal.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a number must hold any 64-bit integer");

enum { F16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7, HALF_SIGN = 0x8000 };

typedef union any_scalar {
    int8_t i8;
    uint8_t u8;
    int16_t i16;
    uint16_t u16;
    int32_t i32;
    uint32_t u32;
    int64_t i64;
    uint64_t u64;
    float f32;
    double f64;
} any_scalar;

static int half_bias(int fraction_bits) {
    return (1 << (14 - fraction_bits)) - 1;
}

static double half_value(uint16_t bits, int fraction_bits) {
    int bias = half_bias(fraction_bits), one = 1 << fraction_bits;
    int exponent = (bits & ~HALF_SIGN) >> fraction_bits, fraction = bits & (one - 1);
    double size = exponent == 2 * bias + 1 ? (fraction ? NAN : INFINITY)
                  : exponent == 0          ? ldexp(fraction, 1 - bias - fraction_bits)
                                           : ldexp(one + fraction, exponent - bias - fraction_bits);
    return bits & HALF_SIGN ? -size : size;
}

static uint16_t half_bits(double value, int fraction_bits) {
    int bias = half_bias(fraction_bits), infinity = (2 * bias + 1) << fraction_bits;
    int sign = signbit(value) ? HALF_SIGN : 0;
    double size = fabs(value);
    if (isnan(value)) return (uint16_t)(sign | infinity | 1 << (fraction_bits - 1));
    if (size >= ldexp(1, bias + 1)) return (uint16_t)(sign | infinity);
    int exponent = size < ldexp(1, 1 - bias) ? 1 - bias : ilogb(size);
    /* The leading one, and a carry from rounding, add themselves to the exponent's field. */
    int significand = (int)nearbyint(ldexp(size, fraction_bits - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

bool scalar_is_float(kvm_scalar scalar) {
    return scalar == KVM_F16 || scalar == KVM_BF16 || scalar == KVM_F32 || scalar == KVM_F64;
}

#define LOAD(field) (memcpy(&held.field, from, sizeof held.field), held.field)

number scalar_load(kvm_scalar scalar, const void *from) {
    any_scalar held;
    switch (scalar) {
    case KVM_BOOL: return LOAD(u8) != 0;
    case KVM_I8: return LOAD(i8);
    case KVM_U8: return LOAD(u8);
    case KVM_I16: return LOAD(i16);
    case KVM_U16: return LOAD(u16);
    case KVM_I32: return LOAD(i32);
    case KVM_U32: return LOAD(u32);
    case KVM_I64: return LOAD(i64);
    case KVM_U64: return LOAD(u64);
    case KVM_F16: return half_value(LOAD(u16), F16_FRACTION_BITS);
    case KVM_BF16: return half_value(LOAD(u16), BF16_FRACTION_BITS);
    case KVM_F32: return LOAD(f32);
    case KVM_F64: return LOAD(f64);
    case KVM_NO_TYPE: break;
    }
    return 0;
}

#define STORE(field, converted) (held.field = (converted), memcpy(to, &held.field, sizeof held.field), true)
#define STORE_WHOLE(field, type, low, high) \
    (value >= (low) && value <= (high) && (type)value == value && STORE(field, (type)value))

bool scalar_store(kvm_scalar scalar, number value, void *to) {
    any_scalar held;
    switch (scalar) {
    case KVM_BOOL: return STORE_WHOLE(u8, uint8_t, 0, 1);
    case KVM_I8: return STORE_WHOLE(i8, int8_t, INT8_MIN, INT8_MAX);
    case KVM_U8: return STORE_WHOLE(u8, uint8_t, 0, UINT8_MAX);
    case KVM_I16: return STORE_WHOLE(i16, int16_t, INT16_MIN, INT16_MAX);
    case KVM_U16: return STORE_WHOLE(u16, uint16_t, 0, UINT16_MAX);
    case KVM_I32: return STORE_WHOLE(i32, int32_t, INT32_MIN, INT32_MAX);
    case KVM_U32: return STORE_WHOLE(u32, uint32_t, 0, UINT32_MAX);
    case KVM_I64: return STORE_WHOLE(i64, int64_t, INT64_MIN, INT64_MAX);
    case KVM_U64: return STORE_WHOLE(u64, uint64_t, 0, UINT64_MAX);
    case KVM_F16: return STORE(u16, half_bits((double)value, F16_FRACTION_BITS));
    case KVM_BF16: return STORE(u16, half_bits((double)value, BF16_FRACTION_BITS));
    case KVM_F32: return STORE(f32, (float)value);
    case KVM_F64: return STORE(f64, (double)value);
    case KVM_NO_TYPE: break;
    }
    return false;
}
