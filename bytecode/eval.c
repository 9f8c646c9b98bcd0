#include "bytecode/eval.h"

#include "bytecode/op_cases.h"

#include <math.h>

static unsigned width_of(kvm_scalar type) {
    return bc_is_64(type) ? 64 : 32;
}

static uint64_t sign_bit(kvm_scalar type) {
    return UINT64_C(1) << (width_of(type) - 1);
}

static double real(kvm_scalar type, uint64_t bits) {
    return type == KVM_F32 ? bc_f32(bits) : bc_f64(bits);
}

static uint64_t real_bits(kvm_scalar type, double value) {
    return type == KVM_F32 ? bc_f32_bits((float)value) : bc_f64_bits(value);
}

/* An f32 goes through f64: with over twice the digits, rounding twice is harmless for + - * / and sqrt. */
static uint64_t eval_float(bc_op op, kvm_scalar type, uint64_t a, uint64_t b, uint64_t c) {
    double x = real(type, a), y = real(type, b);
    switch (op) {
    case BC_ADD: return real_bits(type, x + y);
    case BC_SUB: return real_bits(type, x - y);
    case BC_MUL: return real_bits(type, x * y);
    case BC_DIV: return real_bits(type, x / y);
    case BC_SQRT: return real_bits(type, sqrt(x));
    case BC_FMA:
        if (type == KVM_F32) return bc_f32_bits(fmaf(bc_f32(a), bc_f32(b), bc_f32(c)));
        return bc_f64_bits(fma(x, y, bc_f64(c)));
    case BC_NEG: return a ^ sign_bit(type);
    case BC_ABS: return a & ~sign_bit(type);
    case BC_COPYSIGN: return (a & ~sign_bit(type)) | (b & sign_bit(type));
    case BC_MIN: return x == y ? a | b : x < y || isnan(y) ? a : b;
    case BC_MAX: return x == y ? a & b : x > y || isnan(y) ? a : b;
    case BC_FLOOR: return real_bits(type, floor(x));
    case BC_CEIL: return real_bits(type, ceil(x));
    case BC_TRUNC: return real_bits(type, trunc(x));
    case BC_ROUND: return real_bits(type, nearbyint(x));
    case BC_ISNAN: return isnan(x) != 0;
    case BC_ISINF: return isinf(x) != 0;
    case BC_EQ: return x == y;
    case BC_NE: return x != y;
    case BC_LT: return x < y;
    case BC_LE: return x <= y;
    case BC_GT: return x > y;
    case BC_GE: return x >= y;
    case BC_CASES_MOVES:
    case BC_CASES_ON_INTEGERS:
    case BC_CASES_STEPS:
    case BC_CASES_NOT_EVALUATED: break;
    }
    return 0;
}

static bool is_negative(kvm_scalar type, uint64_t bits) {
    return bc_is_signed(type) && (bits & sign_bit(type));
}

static bool is_less(kvm_scalar type, uint64_t a, uint64_t b) {
    return bc_is_signed(type) ? bc_sign_extend(type, a) < bc_sign_extend(type, b) : a < b;
}

static uint64_t magnitude(kvm_scalar type, uint64_t bits) {
    return is_negative(type, bits) ? -bits & bc_type_mask(type) : bits;
}

static uint64_t divide(bc_op op, kvm_scalar type, uint64_t a, uint64_t b) {
    uint64_t x = magnitude(type, a), y = magnitude(type, b);
    if (y == 0) return 0;
    bool signs_differ = is_negative(type, a) != is_negative(type, b);
    if (op == BC_DIV) return signs_differ ? -(x / y) : x / y;
    uint64_t remainder = is_negative(type, a) ? -(x % y) : x % y;
    return op == BC_MOD && remainder && signs_differ ? remainder + b : remainder;
}

static uint64_t multiply_high(kvm_scalar type, uint64_t a, uint64_t b) {
    uint64_t high = a * b >> 32;
    if (bc_is_64(type)) {
        uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
        uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
        high = a1 * b1 + (middle >> 32) + ((a0 * b1 + (uint32_t)middle) >> 32);
    }
    return high - (is_negative(type, a) ? b : 0) - (is_negative(type, b) ? a : 0);
}

static uint64_t reverse_bits(uint64_t x) {
    x = (x >> 1 & 0x5555555555555555) | (x & 0x5555555555555555) << 1;
    x = (x >> 2 & 0x3333333333333333) | (x & 0x3333333333333333) << 2;
    x = (x >> 4 & 0x0f0f0f0f0f0f0f0f) | (x & 0x0f0f0f0f0f0f0f0f) << 4;
    return __builtin_bswap64(x);
}

/* The caller cuts the result to its width. */
static uint64_t eval_int(bc_op op, kvm_scalar type, uint64_t a, uint64_t b, uint64_t c) {
    unsigned width = width_of(type), count = b & (width - 1);
    switch (op) {
    case BC_ADD: return a + b;
    case BC_SUB: return a - b;
    case BC_STEP_UP: return ((c - a) & bc_type_mask(type)) < b ? c : a + b;
    case BC_STEP_DOWN: return ((a - c) & bc_type_mask(type)) < b ? c : a - b;
    case BC_MUL: return a * b;
    case BC_DIV:
    case BC_REM:
    case BC_MOD: return divide(op, type, a, b);
    case BC_NEG: return -a;
    case BC_ABS: return magnitude(type, a);
    case BC_MIN: return is_less(type, a, b) ? a : b;
    case BC_MAX: return is_less(type, a, b) ? b : a;
    case BC_AND: return a & b;
    case BC_OR: return a | b;
    case BC_XOR: return a ^ b;
    case BC_NOT: return ~a;
    case BC_SHL: return a << count;
    case BC_SHR: return is_negative(type, a) ? ~((~a & bc_type_mask(type)) >> count) : a >> count;
    case BC_ROTL: return a << count | a >> (-count & (width - 1));
    case BC_MULHI: return multiply_high(type, a, b);
    case BC_CLZ: return a ? __builtin_clzll(a) - (64 - width) : width;
    case BC_CTZ: return a ? (unsigned)__builtin_ctzll(a) : width;
    case BC_POPCNT: return __builtin_popcountll(a);
    case BC_BREV: return reverse_bits(a) >> (64 - width);
    case BC_EQ: return a == b;
    case BC_NE: return a != b;
    case BC_LT: return is_less(type, a, b);
    case BC_LE: return !is_less(type, b, a);
    case BC_GT: return is_less(type, b, a);
    case BC_GE: return !is_less(type, a, b);
    case BC_CASES_MOVES:
    case BC_CASES_ON_FLOATS:
    case BC_CASES_NOT_EVALUATED: break;
    }
    return 0;
}

static uint64_t saturate(kvm_scalar to, double x) {
    double half = (double)sign_bit(to);
    if (isnan(x)) return 0;
    if (!bc_is_signed(to)) return x <= 0 ? 0 : x >= 2 * half ? UINT64_MAX : (uint64_t)x;
    return x <= -half ? sign_bit(to) : x >= half ? sign_bit(to) - 1 : (uint64_t)(int64_t)x;
}

static uint64_t convert(kvm_scalar from, kvm_scalar to, uint64_t a) {
    if (from == to) return a;
    if (bc_is_float(from)) {
        double x = real(from, a);
        return to == KVM_BOOL ? x != 0 : bc_is_float(to) ? real_bits(to, x) : saturate(to, x);
    }
    int64_t extended = bc_sign_extend(from, a);
    if (to == KVM_F32) return bc_f32_bits(from == KVM_U64 ? (float)a : (float)extended);
    if (to == KVM_F64) return bc_f64_bits(from == KVM_U64 ? (double)a : (double)extended);
    return to == KVM_BOOL ? a != 0 : (uint64_t)extended;
}

bool bc_can_eval(bc_op op) {
    switch (op) {
    case BC_CASES_BASIC:
    case BC_CASES_STEPS:
    case BC_CASES_GREATER: return true;
    case BC_CASES_NOT_EVALUATED: break;
    }
    return false;
}

uint64_t bc_eval(bc_op op, kvm_scalar type, kvm_scalar result, uint64_t a, uint64_t b, uint64_t c) {
    switch (op) {
    case BC_COPY:
    case BC_BITS: return a;
    case BC_SELECT: return a ? b : c;
    case BC_TO: return convert(type, result, a) & bc_type_mask(result);
    case BC_PACK_F16: return bc_pack_f16((uint32_t)a);
    case BC_UNPACK_F16: return bc_unpack_f16((uint16_t)a);
    case BC_CASES_ON_NUMBERS:
    case BC_CASES_ON_FLOATS:
    case BC_CASES_ON_INTEGERS:
    case BC_CASES_STEPS:
    case BC_CASES_GREATER:
    case BC_CASES_NOT_EVALUATED: break;
    }
    return bc_is_float(type) ? eval_float(op, type, a, b, c)
                             : eval_int(op, type, a, b, c) & bc_type_mask(result);
}

uint64_t bc_identity(bc_op op, kvm_scalar type) {
    uint64_t ones = bc_type_mask(type), sign = ones / 2 + 1;
    if (bc_is_float(type)) return op == BC_ADD ? sign : ones / 2;
    if (op != BC_MIN && op != BC_MAX) return op == BC_AND ? ones : 0;
    return (op == BC_MIN ? ones : 0) ^ (bc_is_signed(type) ? sign : 0);
}

uint64_t bc_eval_atomic(bc_op op, kvm_scalar type, uint64_t old, uint64_t expected, uint64_t value) {
    if (bc_atomic_operation(op) != BC_NOP) return bc_eval(bc_atomic_operation(op), type, type, old, value, 0);
    return op == BC_ATOMIC_LOAD || (op == BC_ATOMIC_CAS && old != expected) ? old : value;
}

bool bc_check_passes(bc_op op, kvm_scalar type, uint64_t a, uint64_t b) {
    if (op == BC_CHECK_INDEX) return a < b;
    return a != 0 && !(op == BC_CHECK_STEP && is_negative(type, a));
}

uint64_t bc_load_scalar(kvm_scalar stored, const void *memory, uint64_t index) {
    unsigned size = bc_scalar_size(stored);
    uint64_t bits = 0;
    const char *from = (const char *)memory + index * size;
    if (size == 4)
        memcpy(&bits, from, 4);
    else
        memcpy(&bits, from, size);
    switch (stored) {
    case KVM_I8: return (uint32_t)((bits ^ 0x80) - 0x80);
    case KVM_I16: return (uint32_t)((bits ^ 0x8000) - 0x8000);
    case KVM_F16: return bc_unpack_f16((uint16_t)bits);
    case KVM_BF16: return bits << 16;
    default: return bits;
    }
}

void bc_store_scalar(kvm_scalar stored, void *memory, uint64_t index, uint64_t bits) {
    unsigned size = bc_scalar_size(stored);
    char *to = (char *)memory + index * size;
    if (stored == KVM_F16) bits = bc_pack_f16((uint32_t)bits);
    if (stored == KVM_BF16) bits = bc_pack_bf16((uint32_t)bits);
    if (size == 4)
        memcpy(to, &bits, 4);
    else
        memcpy(to, &bits, size);
}

static uint32_t shift_to_nearest_even(uint32_t x, unsigned shift) {
    return (x + (1u << (shift - 1)) - 1 + (x >> shift & 1)) >> shift;
}

uint16_t bc_pack_f16(uint32_t bits) {
    uint32_t sign = bits >> 16 & 0x8000, x = bits & 0x7fffffff, exponent = x >> 23;
    if (x > 0x7f800000) return (uint16_t)(sign | 0x7e00);
    if (exponent >= 127 + 16) return (uint16_t)(sign | 0x7c00);
    if (exponent >= 127 - 14) return (uint16_t)(sign | shift_to_nearest_even(x - ((127u - 15) << 23), 13));
    if (exponent < 127 - 25) return (uint16_t)sign;
    return (uint16_t)(sign | shift_to_nearest_even((x & 0x7fffff) | 0x800000, 126 - exponent));
}

uint32_t bc_unpack_f16(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, x = half & 0x7fff;
    if (x >= 0x7c00) return sign | 0x7f800000 | x << 13;
    if (x >= 0x0400) return sign | ((x << 13) + ((127u - 15) << 23));
    return sign | (uint32_t)bc_f32_bits((float)x * 0x1p-24f);
}

uint16_t bc_pack_bf16(uint32_t bits) {
    if ((bits & 0x7fffffff) > 0x7f800000) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)shift_to_nearest_even(bits, 16);
}
