/* Integer, logic and bit instructions. */
#include "tests/cuda_standin/machine/arithmetic.h"

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

static int64_t as_signed(const instruction *in, uint64_t value) {
    return (int64_t)extend(in->type, value);
}

static uint64_t clamp_to_s32(int64_t value) {
    return (uint64_t)(value < INT32_MIN ? INT32_MIN : value > INT32_MAX ? INT32_MAX : value);
}

static bool is_less(const instruction *in, uint64_t a, uint64_t b) {
    return integer_relation(in->type, a, b) == IS_LESS;
}

static unsigned bit_length(uint64_t value) {
    return value ? 64U - (unsigned)__builtin_clzll(value) : 0;
}

static uint64_t funnel_count(const instruction *in, uint64_t count) {
    return in->saturates && count >= 32 ? 32 : count & 31;
}

COMPUTATION(integer_add) {
    return a + b;
}

COMPUTATION(integer_subtract) {
    return a - b;
}

COMPUTATION(integer_add_saturated) {
    return clamp_to_s32(as_signed(in, a) + as_signed(in, b));
}

COMPUTATION(integer_subtract_saturated) {
    return clamp_to_s32(as_signed(in, a) - as_signed(in, b));
}

COMPUTATION(integer_multiply_low) {
    return a * b + c;
}

COMPUTATION(integer_multiply_high) {
    uint128 product = in->type.kind == TYPE_SIGNED ? (uint128)((int128)as_signed(in, a) * as_signed(in, b))
                                                   : (uint128)a * b;
    return (uint64_t)(product >> in->type.bits) + c;
}

COMPUTATION(integer_multiply_wide) {
    return extend(in->type, a) * extend(in->type, b) + c;
}

COMPUTATION(integer_multiply_24) {
    type low = {in->type.kind, 24};
    return extend(low, a) * extend(low, b) + c;
}

COMPUTATION(integer_dot_bytes) {
    for (unsigned shift = 0; shift < 32; shift += 8) c += (a >> shift & 0xff) * (b >> shift & 0xff);
    return c;
}

COMPUTATION(integer_add_distance) {
    return c + (is_less(in, a, b) ? b - a : a - b);
}

COMPUTATION(integer_divide) {
    if (in->type.kind != TYPE_SIGNED) return a / b;
    return as_signed(in, b) == -1 ? 0 - a : (uint64_t)(as_signed(in, a) / as_signed(in, b));
}

/* The manual leaves negative operands to the machine; nvcc relies on C's rule. */
COMPUTATION(integer_remainder) {
    return a - integer_divide(in, a, b, 0, 0) * b;
}

COMPUTATION(integer_absolute) {
    return as_signed(in, a) < 0 ? 0 - a : a;
}

COMPUTATION(integer_negate) {
    return 0 - a;
}

COMPUTATION(integer_minimum) {
    return is_less(in, a, b) ? a : b;
}

COMPUTATION(integer_maximum) {
    return is_less(in, a, b) ? b : a;
}

COMPUTATION(integer_count_up) {
    return a >= b ? 0 : a + 1;
}

COMPUTATION(integer_count_down) {
    return a == 0 || a > b ? b : a - 1;
}

COMPUTATION(integer_compare) {
    return comparison_result(in, integer_relation(in->type, a, b), c);
}

COMPUTATION(bits_copy) {
    return a;
}

COMPUTATION(bits_and) {
    return a & b;
}

COMPUTATION(bits_or) {
    return a | b;
}

COMPUTATION(bits_xor) {
    return a ^ b;
}

COMPUTATION(bits_not) {
    return ~a;
}

COMPUTATION(bits_are_zero) {
    return a == 0;
}

COMPUTATION(bits_look_up) {
    uint64_t value = 0;
    for (unsigned row = 0; row < 8; row++)
        if (d >> row & 1) value |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return value;
}

/* Counts clamp to the width; they do not wrap. */
COMPUTATION(bits_shift_left) {
    return b < 64 ? a << b : 0;
}

COMPUTATION(bits_shift_right) {
    if (in->type.kind == TYPE_SIGNED) return (uint64_t)(as_signed(in, a) >> (b < 63 ? b : 63));
    return b < 64 ? a >> b : 0;
}

COMPUTATION(bits_funnel_left) {
    return (b << 32 | a) << funnel_count(in, c) >> 32;
}

COMPUTATION(bits_funnel_right) {
    return (b << 32 | a) >> funnel_count(in, c);
}

COMPUTATION(bits_count) {
    return (uint64_t)__builtin_popcountll(a);
}

COMPUTATION(bits_leading_zeros) {
    return in->type.bits - bit_length(a);
}

COMPUTATION(bits_find) {
    bool is_negative = in->type.kind == TYPE_SIGNED && as_signed(in, a) < 0;
    return (uint32_t)(bit_length(is_negative ? ~extend(in->type, a) : a) - 1);
}

COMPUTATION(bits_find_shift) {
    uint64_t place = bits_find(in, a, 0, 0, 0);
    return place == UINT32_MAX ? place : in->type.bits - 1U - place;
}

COMPUTATION(bits_find_nth) {
    int64_t wanted = (int32_t)c, step = wanted < 0 ? -1 : 1;
    if (wanted == 0) return b < 32 && a >> b & 1 ? b : UINT32_MAX;
    for (int64_t place = (int64_t)b; place >= 0 && place < 32; place += step) {
        if (a >> place & 1) wanted -= step;
        if (wanted == 0) return (uint64_t)place;
    }
    return UINT32_MAX;
}

COMPUTATION(bits_reverse) {
    uint64_t reversed = 0;
    for (unsigned i = 0; i < in->type.bits; i++) reversed = reversed << 1 | (a >> i & 1);
    return reversed;
}

COMPUTATION(bits_extract) {
    unsigned start = b & 0xff, length = c & 0xff;
    if (length == 0) return 0;
    type field = {in->type.kind, (uint8_t)(length < 64 ? length : 64)};
    return extend(field, bits_shift_right(in, a, start, 0, 0));
}

COMPUTATION(bits_insert) {
    unsigned start = c & 0xff, length = d & 0xff;
    if (start >= 64) return b;
    uint64_t field = low_bits(length) << start;
    return (b & ~field) | (a << start & field);
}

COMPUTATION(bits_permute) {
    uint64_t bytes = b << 32 | a, value = 0;
    for (unsigned i = 0; i < 4; i++) {
        uint64_t selector = c >> 4 * i, byte = bytes >> 8 * (selector & 7) & 0xff;
        value |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return value;
}

COMPUTATION(bits_exchange) {
    return b;
}

COMPUTATION(bits_compare_and_swap) {
    return a == b ? c : a;
}

COMPUTATION(address_to_generic) {
    return a + GENERIC_WINDOW;
}

COMPUTATION(address_from_generic) {
    return a - GENERIC_WINDOW;
}
