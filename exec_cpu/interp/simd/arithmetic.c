/* Steps whose result is a number, computed lane by lane. Each is defined for any bits at all, since inactive
 * lanes hold garbage. */
#include "exec_cpu/interp/simd/simd.h"

#include <math.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types */
#define INTEGER_STEPS(U, I, WIDTH)                                                       \
    LANEWISE(copy_##U, U, U, x)                                                          \
    LANEWISE(add_##U, U, U, x + y)                                                       \
    LANEWISE(sub_##U, U, U, x - y)                                                       \
    LANEWISE(step_up_##U, U, U, x + (z - x < y ? z - x : y))                             \
    LANEWISE(step_down_##U, U, U, x - (x - z < y ? x - z : y))                           \
    LANEWISE(mul_##U, U, U, (x) * (y))                                                   \
    LANEWISE(neg_##U, U, U, -x)                                                          \
    LANEWISE(abs_##I, U, U, (I)x < 0 ? -x : x)                                           \
    LANEWISE(min_##U, U, U, x < y ? x : y)                                               \
    LANEWISE(max_##U, U, U, x < y ? y : x)                                               \
    LANEWISE(min_##I, I, I, x < y ? x : y)                                               \
    LANEWISE(max_##I, I, I, x < y ? y : x)                                               \
    LANEWISE(and_##U, U, U, (x) & (y))                                                   \
    LANEWISE(or_##U, U, U, x | y)                                                        \
    LANEWISE(xor_##U, U, U, x ^ y)                                                       \
    LANEWISE(not_##U, U, U, ~x)                                                          \
    LANEWISE(shl_##U, U, U, x << y % WIDTH)                                              \
    LANEWISE(shr_##U, U, U, x >> y % WIDTH)                                              \
    LANEWISE(shr_##I, U, U, (I)x >> y % WIDTH)                                           \
    LANEWISE(rotl_##U, U, U, x << y % WIDTH | x >> 1 >> (~y % WIDTH))                    \
    LANEWISE(clz_##U, U, U, x ? __builtin_clzll(x) - (64 - WIDTH) : WIDTH)               \
    LANEWISE(ctz_##U, U, U, x ? __builtin_ctzll(x) : WIDTH)                              \
    LANEWISE(popcnt_##U, U, U, __builtin_popcountll(x))                                  \
    HANDLER(select_##U) {                                                                \
        char *frame = batch->frame;                                                      \
        cpu_operand dst = step->dst, a = step->a, b = step->b, c = step->c;              \
        EACH_BIT (warp, cpu_result_warps(step, batch)) {                                 \
            u32 bits = *cpu_bits(frame, a, warp);                                        \
            const v##U *yes = cpu_lanes(frame, b, warp, sizeof(U));                      \
            const v##U *no = cpu_lanes(frame, c, warp, sizeof(U));                       \
            v##U *out = cpu_lanes(frame, dst, warp, sizeof(U));                          \
            EACH_VECTOR (v, LANES##WIDTH) out[v] = blend##WIDTH(bits, v, yes[v], no[v]); \
        }                                                                                \
        return step + 1;                                                                 \
    }                                                                                    \
    HANDLER(masked_copy_##U) {                                                           \
        char *frame = batch->frame;                                                      \
        cpu_operand dst = step->dst, a = step->a;                                        \
        EACH_BIT (warp, batch->active.live) {                                            \
            u32 bits = batch->active.warps[warp];                                        \
            const v##U *in = cpu_lanes(frame, a, warp, sizeof(U));                       \
            v##U *out = cpu_lanes(frame, dst, warp, sizeof(U));                          \
            EACH_VECTOR (v, LANES##WIDTH) out[v] = blend##WIDTH(bits, v, in[v], out[v]); \
        }                                                                                \
        return step + 1;                                                                 \
    }

/* A NaN operand is ignored; operands that compare equal differ at most in their sign bits. */
#define FLOAT_STEPS(F, U, suffix)                                                                          \
    INLINE F F##_from(U bits) {                                                                            \
        F value;                                                                                           \
        memcpy(&value, &bits, sizeof value);                                                               \
        return value;                                                                                      \
    }                                                                                                      \
    LANEWISE(add_##F, F, F, x + y)                                                                         \
    LANEWISE(sub_##F, F, F, x - y)                                                                         \
    LANEWISE(mul_##F, F, F, (x) * (y))                                                                     \
    LANEWISE(div_##F, F, F, x / y)                                                                         \
    LANEWISE(neg_##F, F, F, -x)                                                                            \
    LANEWISE(abs_##F, F, F, fabs##suffix(x))                                                               \
    LANEWISE(fma_##F, F, F, fma##suffix(x, y, z))                                                          \
    LANEWISE(sqrt_##F, F, F, sqrt##suffix(x))                                                              \
    LANEWISE(floor_##F, F, F, floor##suffix(x))                                                            \
    LANEWISE(ceil_##F, F, F, ceil##suffix(x))                                                              \
    LANEWISE(trunc_##F, F, F, trunc##suffix(x))                                                            \
    LANEWISE(round_##F, F, F, nearbyint##suffix(x))                                                        \
    LANEWISE(copysign_##F, F, F, copysign##suffix(x, y))                                                   \
    LANEWISE(min_##F, U, U,                                                                                \
             F##_from(x) == F##_from(y)                        ? x | y                                     \
             : F##_from(x) < F##_from(y) || isnan(F##_from(y)) ? x                                         \
                                                               : y)                                        \
    LANEWISE(max_##F, U, U,                                                                                \
             F##_from(x) == F##_from(y)                        ? (x) & (y)                                 \
             : F##_from(x) > F##_from(y) || isnan(F##_from(y)) ? x                                         \
                                                               : y)                                        \
    LANEWISE(i32_to_##F, F, i32, x)                                                                        \
    LANEWISE(u32_to_##F, F, u32, x)                                                                        \
    LANEWISE(i64_to_##F, F, i64, x)                                                                        \
    LANEWISE(u64_to_##F, F, u64, x)                                                                        \
    LANEWISE(F##_to_i32, i32, F,                                                                           \
             x >= (F)0x1p31 ? INT32_MAX                                                                    \
                            : (i32)(x > (F)-0x1p31 ? (x < (F)0x1p31 ? x : 0)                               \
                                    : x < 0        ? (F)-0x1p31                                            \
                                                   : 0))                                                          \
    LANEWISE(F##_to_u32, u32, F, x >= (F)0x1p32 ? UINT32_MAX : (u32)(x > 0 ? (x < (F)0x1p32 ? x : 0) : 0)) \
    LANEWISE(F##_to_i64, i64, F,                                                                           \
             x >= (F)0x1p63   ? INT64_MAX                                                                  \
             : x > (F)-0x1p63 ? (i64)x                                                                     \
             : x < 0          ? INT64_MIN                                                                  \
                              : 0)                                                                                  \
    LANEWISE(F##_to_u64, u64, F, x >= (F)0x1p64 ? UINT64_MAX : x > 0 ? (u64)x : 0)
/* NOLINTEND(bugprone-macro-parentheses) */

INTEGER_STEPS(u32, i32, 32)
INTEGER_STEPS(u64, i64, 64)
FLOAT_STEPS(f32, u32, f)
FLOAT_STEPS(f64, u64, )

LANEWISE(f32_to_f64, f64, f32, x)
LANEWISE(f64_to_f32, f32, f64, x)
LANEWISE(i32_to_64, i64, i32, x)
LANEWISE(u32_to_64, u64, u32, x)
LANEWISE(u64_to_32, u32, u64, x)

/* Vectors divide only floats, and an f64 quotient of 32-bit integers truncates to the right one. */
INLINE u32 quotient_u32(u32 x, u32 y) {
    return (u32)((f64)x / (f64)(y + (y == 0)));
}

INLINE u32 quotient_i32(i32 x, i32 y) {
    u32 quotient = (u32)(i32)((f64)x / (f64)((u32)y + 1 <= 1 ? 1 : y));
    return y == -1 ? -quotient : quotient;
}

INLINE u32 modulo_i32(i32 x, i32 y) {
    u32 remainder = (u32)x - quotient_i32(x, y) * (u32)y;
    return remainder + (remainder != 0 && ((i32)remainder ^ y) < 0 ? (u32)y : 0);
}

LANEWISE(div_u64, u64, u64, x / (y + (y == 0)))
LANEWISE(rem_u64, u64, u64, x % (y + (y == 0)))
LANEWISE(div_u32, u32, u32, quotient_u32(x, y))
LANEWISE(rem_u32, u32, u32, x - quotient_u32(x, y) * y)
LANEWISE(div_i32, u32, i32, quotient_i32(x, y))
LANEWISE(rem_i32, u32, i32, (u32)x - quotient_i32(x, y) * (u32)y)
LANEWISE(mod_i32, u32, i32, modulo_i32(x, y))
LANEWISE(mulhi_i32, i32, i32, (i64)x *y >> 32)

/* The products of the even lanes, which compilers do not find in the plain expression. */
INLINE vu64 multiply_even(vu64 x, vu64 y) {
#if VECTOR_BYTES == 64
    return (vu64)_mm512_mul_epu32((__m512i)x, (__m512i)y);
#elif VECTOR_BYTES == 32
    return (vu64)_mm256_mul_epu32((__m256i)x, (__m256i)y);
#else
    return (x & UINT32_MAX) * (y & UINT32_MAX);
#endif
}

HANDLER(mulhi_u32) {
    char *frame = batch->frame;
    cpu_operand dst = step->dst, a = step->a, b = step->b;
    EACH_BIT (warp, cpu_result_warps(step, batch)) {
        const vu64 *x = cpu_lanes(frame, a, warp, 4), *y = cpu_lanes(frame, b, warp, 4);
        vu64 *out = cpu_lanes(frame, dst, warp, 4);
        EACH_VECTOR (v, LANES32)
            out[v] =
                multiply_even(x[v], y[v]) >> 32 | (multiply_even(x[v] >> 32, y[v] >> 32) & ~(u64)UINT32_MAX);
    }
    return step + 1;
}

INLINE vu32 rotate(vu32 x, unsigned count) {
    return x << count | x >> (32 - count);
}

/* The words of two vectors of u64, apart and together again. Shuffles that stay within 16 bytes are the
 * cheap ones, so the lanes are out of order in between. */
#if VECTOR_BYTES == 64
#define LOW_WORDS 0, 2, 16, 18, 4, 6, 20, 22, 8, 10, 24, 26, 12, 14, 28, 30
#define HIGH_WORDS 1, 3, 17, 19, 5, 7, 21, 23, 9, 11, 25, 27, 13, 15, 29, 31
#define FIRST_PAIRS 0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29
#define SECOND_PAIRS 2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31
#define IN_ORDER 0, 2, 4, 6, 1, 3, 5, 7
#elif VECTOR_BYTES == 32
#define LOW_WORDS 0, 2, 8, 10, 4, 6, 12, 14
#define HIGH_WORDS 1, 3, 9, 11, 5, 7, 13, 15
#define FIRST_PAIRS 0, 8, 1, 9, 4, 12, 5, 13
#define SECOND_PAIRS 2, 10, 3, 11, 6, 14, 7, 15
#define IN_ORDER 0, 2, 1, 3
#else
#define LOW_WORDS 0, 2, 4, 6
#define HIGH_WORDS 1, 3, 5, 7
#define FIRST_PAIRS 0, 4, 1, 5
#define SECOND_PAIRS 2, 6, 3, 7
#define IN_ORDER 0, 1
#endif

/* dst, b = rand.u32 a: one step in place of the sixteen that it expands to. */
HANDLER(random_u32) {
    char *frame = batch->frame;
    cpu_operand dst = step->dst, a = step->a, b = step->b;
    EACH_BIT (warp, cpu_result_warps(step, batch)) {
        const vf32 *state = cpu_lanes(frame, a, warp, 8);
        vu32 *next = cpu_lanes(frame, b, warp, 8);
        vu64 *out = cpu_lanes(frame, dst, warp, 4);
        EACH_VECTOR (v, LANES32) {
            size_t pair = (size_t)2 * v;
            vu32 low = (vu32)__builtin_shufflevector(state[pair], state[pair + 1], LOW_WORDS);
            vu32 high = (vu32)__builtin_shufflevector(state[pair], state[pair + 1], HIGH_WORDS) ^ low;
            vu64 number = (vu64)(rotate(low * 0x9e3779bb, 5) * 5);
            out[v] = __builtin_shufflevector(number, number, IN_ORDER);
            low = rotate(low, 26) ^ high ^ high << 9;
            high = rotate(high, 13);
            next[pair] = __builtin_shufflevector(low, high, FIRST_PAIRS);
            next[pair + 1] = __builtin_shufflevector(low, high, SECOND_PAIRS);
        }
    }
    return step + 1;
}

#if VECTOR_BYTES > 16
/* The processor's estimate and one step of Newton's, which fails only at 0 and infinity. Native code does the
 * same. */
HANDLER(rsqrt_f32) {
    EACH_BIT (warp, cpu_result_warps(step, batch)) {
        const vf32 *xs = cpu_lanes(batch->frame, step->a, warp, 4);
        vf32 *out = cpu_lanes(batch->frame, step->dst, warp, 4);
        EACH_VECTOR (v, LANES32) {
#if VECTOR_BYTES == 64
            vf32 y = _mm512_rsqrt14_ps(xs[v]), half = y * 0.5f;
            vf32 better = _mm512_fmadd_ps(half, _mm512_fnmadd_ps(xs[v] * y, y, (vf32){0} + 1), y);
#else
            vf32 y = _mm256_rsqrt_ps(xs[v]), half = y * 0.5f;
            vf32 better = _mm256_fmadd_ps(half, _mm256_fnmadd_ps(xs[v] * y, y, (vf32){0} + 1), y);
#endif
            vu32 is_number = (vu32)(better == better); /* NOLINT(misc-redundant-expression) */
            out[v] = (vf32)(((vu32)better & is_number) | ((vu32)y & ~is_number));
        }
    }
    return step + 1;
}
#endif

HANDLER(bool_to_32) {
    vu32 one = (vu32){0} + (cpu_type_of(batch, step->inst->dst[0]) == KVM_F32 ? 0x3f800000u : 1u);
    EACH_BIT (warp, cpu_result_warps(step, batch)) {
        u32 bits = *cpu_bits(batch->frame, step->a, warp);
        vu32 *out = cpu_lanes(batch->frame, step->dst, warp, 4);
        EACH_VECTOR (v, LANES32) out[v] = blend32(bits, v, one, (vu32){0});
    }
    return step + 1;
}

HANDLER(masked_copy_bool) {
    EACH_BIT (warp, batch->active.live) {
        u32 *out = cpu_bits(batch->frame, step->dst, warp);
        *out ^= (*out ^ *cpu_bits(batch->frame, step->a, warp)) & batch->active.warps[warp];
    }
    return step + 1;
}

cpu_handler *FOR_ISA(cpu_masked_copy)(kvm_scalar type) {
    return type == KVM_BOOL ? masked_copy_bool : bc_is_64(type) ? masked_copy_u64 : masked_copy_u32;
}

/* Rows are indexed by the operand's type. */
typedef cpu_handler *const by_type[KVM_F64 + 1];
#define WRAPPING(name) [KVM_I32] = name##_u32, name##_u32, name##_u64, name##_u64
#define SIGNED(name) [KVM_I32] = name##_i32, name##_u32, name##_i64, name##_u64
#define FLOATS(name) [KVM_F32] = name##_f32, name##_f64
#define AS_BITS(name) WRAPPING(name), name##_u32, name##_u64

static by_type operations[BC_RAND_U32 + 1] = {
    [BC_COPY] = {AS_BITS(copy)},
    [BC_BITS] = {AS_BITS(copy)},
    [BC_SELECT] = {AS_BITS(select)},
    [BC_ADD] = {WRAPPING(add), FLOATS(add)},
    [BC_SUB] = {WRAPPING(sub), FLOATS(sub)},
    [BC_MUL] = {WRAPPING(mul), FLOATS(mul)},
    [BC_DIV] = {[KVM_I32] = div_i32, div_u32, NULL, div_u64, FLOATS(div)},
    [BC_REM] = {[KVM_I32] = rem_i32, rem_u32, NULL, rem_u64},
    [BC_MOD] = {[KVM_I32] = mod_i32, rem_u32, NULL, rem_u64},
    [BC_NEG] = {WRAPPING(neg), FLOATS(neg)},
    [BC_ABS] = {[KVM_I32] = abs_i32, copy_u32, abs_i64, copy_u64, FLOATS(abs)},
    [BC_MIN] = {SIGNED(min), FLOATS(min)},
    [BC_MAX] = {SIGNED(max), FLOATS(max)},
    [BC_FMA] = {FLOATS(fma)},
    [BC_SQRT] = {FLOATS(sqrt)},
#if VECTOR_BYTES > 16
    [BC_RSQRT] = {[KVM_F32] = rsqrt_f32},
#endif
    [BC_FLOOR] = {FLOATS(floor)},
    [BC_CEIL] = {FLOATS(ceil)},
    [BC_TRUNC] = {FLOATS(trunc)},
    [BC_ROUND] = {FLOATS(round)},
    [BC_COPYSIGN] = {FLOATS(copysign)},
    [BC_AND] = {WRAPPING(and)},
    [BC_OR] = {WRAPPING(or)},
    [BC_XOR] = {WRAPPING(xor)},
    [BC_NOT] = {WRAPPING(not )},
    [BC_SHL] = {WRAPPING(shl)},
    [BC_SHR] = {SIGNED(shr)},
    [BC_ROTL] = {WRAPPING(rotl)},
    [BC_MULHI] = {[KVM_I32] = mulhi_i32, mulhi_u32},
    [BC_CLZ] = {WRAPPING(clz)},
    [BC_CTZ] = {WRAPPING(ctz)},
    [BC_POPCNT] = {WRAPPING(popcnt)},
    [BC_RAND_U32] = {[KVM_U64] = random_u32},
};

static by_type steps_up = {WRAPPING(step_up)}, steps_down = {WRAPPING(step_down)};

static by_type conversions_to[KVM_F64 + 1] = {
    [KVM_I32] = {[KVM_BOOL] = bool_to_32, copy_u32, copy_u32, u64_to_32, u64_to_32, f32_to_i32, f64_to_i32},
    [KVM_U32] = {[KVM_BOOL] = bool_to_32, copy_u32, copy_u32, u64_to_32, u64_to_32, f32_to_u32, f64_to_u32},
    [KVM_I64] = {[KVM_I32] = i32_to_64, u32_to_64, copy_u64, copy_u64, f32_to_i64, f64_to_i64},
    [KVM_U64] = {[KVM_I32] = i32_to_64, u32_to_64, copy_u64, copy_u64, f32_to_u64, f64_to_u64},
    [KVM_F32] =
        {[KVM_BOOL] = bool_to_32, i32_to_f32, u32_to_f32, i64_to_f32, u64_to_f32, copy_u32, f64_to_f32},
    [KVM_F64] = {[KVM_I32] = i32_to_f64, u32_to_f64, i64_to_f64, u64_to_f64, f32_to_f64, copy_u64},
};

cpu_handler *FOR_ISA(cpu_operation)(bc_op op, kvm_scalar type, kvm_scalar result) {
    if (result == KVM_BOOL) return FOR_ISA(cpu_comparison)(op, type);
    if (op == BC_TO) return conversions_to[result][type];
    if (bc_is_step(op)) return (op == BC_STEP_UP ? steps_up : steps_down)[type];
    return op < BC_COUNT(operations) ? operations[op][type] : NULL;
}
