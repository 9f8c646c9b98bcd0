/* What the files of this folder share. They are compiled once for each instruction set, with CPU_ISA as its
 * name. Most steps are plain loops over a warp's lanes, which the compiler turns into vectors; only what it
 * cannot derive is written here for each set. */
#ifndef EXEC_CPU_INTERP_SIMD_SIMD_H
#define EXEC_CPU_INTERP_SIMD_SIMD_H

#include "exec_cpu/interp/handlers.h"

#include <string.h>

#define PASTE_NOW(a, b) a##_##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define FOR_ISA(name) PASTE(name, CPU_ISA)

cpu_handler *FOR_ISA(cpu_operation)(bc_op op, kvm_scalar type, kvm_scalar result);
cpu_handler *FOR_ISA(cpu_comparison)(bc_op op, kvm_scalar type);
cpu_handler *FOR_ISA(cpu_masked_copy)(kvm_scalar type);
cpu_handler *FOR_ISA(cpu_access)(const cpu_access *kind);
cpu_handler *FOR_ISA(cpu_narrow_access)(kvm_scalar stored, bool is_store);
cpu_handler *FOR_ISA(cpu_collective)(bc_op op, kvm_scalar type);
cpu_handler FOR_ISA(cpu_check_index), FOR_ISA(cpu_check_run), FOR_ISA(cpu_check_ramp),
    FOR_ISA(cpu_compare_ramp), FOR_ISA(cpu_lend), FOR_ISA(cpu_chain), FOR_ISA(cpu_add_terms);
extern const cpu_masked_flow FOR_ISA(cpu_masked_flow);
extern const cpu_sum_loops FOR_ISA(cpu_sum_loops);

#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#else
#if defined(__SSE2__)
#include <emmintrin.h>
#endif
#define VECTOR_BYTES 16
#endif

typedef uint32_t u32;
typedef int32_t i32;
typedef uint64_t u64;
typedef int64_t i64;
typedef float f32;
typedef double f64;

typedef u32 vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef i32 vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef u64 vu64 __attribute__((vector_size(VECTOR_BYTES)));
typedef i64 vi64 __attribute__((vector_size(VECTOR_BYTES)));
typedef f32 vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef f64 vf64 __attribute__((vector_size(VECTOR_BYTES)));

enum { LANES32 = VECTOR_BYTES / 4, LANES64 = VECTOR_BYTES / 8, WHOLE_VECTOR = (1 << LANES32) - 1 };

#define INLINE static inline __attribute__((always_inline))
#define HANDLER(name) static const cpu_step *name(const cpu_step *step, cpu_batch *batch)

/* A result may be one of its operands, but only lane for lane. */
#if defined(__clang__)
#define INDEPENDENT_LANES _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT_LANES _Pragma("GCC ivdep")
#endif
#ifdef __SANITIZE_ADDRESS__ /* its checks make unrolled code take minutes to compile */
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types */
#define EACH_VECTOR(v, lanes) UNROLLED for (unsigned v = 0; v < WARP / (lanes); v++)

/* For vectors that hold a word for each warp. */
#define EACH_FEW_WARPS(first, live) for (u32 first = 0; (u64)(live) >> first; first += LANES32)

/* dst = an expression of x, y and z, the lanes of a, b and c. */
#define LANEWISE(name, R, T, ...)                                            \
    HANDLER(name) {                                                          \
        char *frame = batch->frame;                                          \
        cpu_operand a = step->a, b = step->b, c = step->c;                   \
        R *results = (R *)cpu_register(frame, step->dst);                    \
        EACH_BIT (warp, cpu_result_warps(step, batch)) {                     \
            const T *xs = cpu_lanes(frame, a, warp, sizeof(T));              \
            const T *ys = cpu_lanes(frame, b, warp, sizeof(T));              \
            const T *zs = cpu_lanes(frame, c, warp, sizeof(T));              \
            R *out = results + (size_t)warp * WARP;                          \
            INDEPENDENT_LANES for (unsigned lane = 0; lane < WARP; lane++) { \
                T x = xs[lane], y = ys[lane], z = zs[lane];                  \
                (void)y, (void)z;                                            \
                out[lane] = (R)(__VA_ARGS__);                                \
            }                                                                \
        }                                                                    \
        return step + 1;                                                     \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE vu32 lane_numbers(void) {
    vu32 numbers = {0};
    UNROLLED for (unsigned lane = 0; lane < LANES32; lane++) numbers[lane] = lane;
    return numbers;
}

INLINE vu32 load_vector(const void *from) {
    vu32 v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store_vector(void *to, vu32 v) {
    memcpy(to, &v, sizeof v);
}

/* What lane 0 of a CPU_RAMP holds, or would if its warp were live. */
INLINE u32 ramp_start(const cpu_batch *batch, cpu_operand ramp) {
    u32 warp = (u32)__builtin_ctz(batch->active.live);
    return *(const u32 *)cpu_lanes(batch->frame, ramp, warp, 4) - warp * WARP;
}

/* The result of a comparison, as a bit for each lane. */
INLINE u32 bits32(vi32 holds) {
#if VECTOR_BYTES == 64
    return _mm512_movepi32_mask((__m512i)holds);
#elif VECTOR_BYTES == 32
    return (u32)_mm256_movemask_ps((__m256)holds);
#elif defined(__SSE2__)
    return (u32)_mm_movemask_ps((__m128)holds);
#else
    vi32 bits = holds & (vi32){1, 2, 4, 8};
    return (u32)(bits[0] | bits[1] | bits[2] | bits[3]);
#endif
}

INLINE u32 nonzero_bits(vu32 v) {
#if VECTOR_BYTES == 64
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v);
#else
    return bits32(v != 0);
#endif
}

INLINE bool is_zero(vu32 v) {
#if VECTOR_BYTES == 32
    return _mm256_testz_si256((__m256i)v, (__m256i)v);
#else
    return !nonzero_bits(v);
#endif
}

INLINE vu32 larger(vu32 x, vu32 y) {
#if VECTOR_BYTES == 64
    return (vu32)_mm512_max_epu32((__m512i)x, (__m512i)y);
#elif VECTOR_BYTES == 32
    return (vu32)_mm256_max_epu32((__m256i)x, (__m256i)y);
#else
    return x ^ ((x ^ y) & (vu32)(x < y));
#endif
}

INLINE u32 bits64(vi64 holds) {
#if VECTOR_BYTES == 64
    return _mm512_movepi64_mask((__m512i)holds);
#elif VECTOR_BYTES == 32
    return (u32)_mm256_movemask_pd((__m256d)holds);
#else
    return (u32)((holds[0] & 1) | (holds[1] & 2));
#endif
}

/* Each lane of vector `v` of a warp takes `yes` if its bit is set, else `no`. */
INLINE vu32 blend32(u32 warp_bits, unsigned v, vu32 yes, vu32 no) {
#if VECTOR_BYTES == 64
    return (vu32)_mm512_mask_blend_epi32((__mmask16)(warp_bits >> v * LANES32), (__m512i)no, (__m512i)yes);
#elif VECTOR_BYTES == 32
    vu32 signs = ((vu32){0} + warp_bits) << (31 - v * LANES32 - lane_numbers());
    return (vu32)_mm256_blendv_ps((__m256)no, (__m256)yes, (__m256)signs);
#else
    vu32 chosen = (vu32)((warp_bits & (vu32){1, 2, 4, 8} << v * LANES32) != 0);
    return (yes & chosen) | (no & ~chosen);
#endif
}

INLINE vu64 blend64(u32 warp_bits, unsigned v, vu64 yes, vu64 no) {
#if VECTOR_BYTES == 64
    return (vu64)_mm512_mask_blend_epi64((__mmask8)(warp_bits >> v * LANES64), (__m512i)no, (__m512i)yes);
#elif VECTOR_BYTES == 32
    vu64 signs = ((vu64){0} + warp_bits) << (63 - v * LANES64 - (vu64){0, 1, 2, 3});
    return (vu64)_mm256_blendv_pd((__m256d)no, (__m256d)yes, (__m256d)signs);
#else
    vu64 chosen = -((vu64){warp_bits, warp_bits >> 1} >> v * LANES64 & 1);
    return (yes & chosen) | (no & ~chosen);
#endif
}

/* These touch memory only in the lanes whose bits are set. The others' addresses may lie outside the array,
 * so the address is a number. */
/* NOLINTBEGIN(performance-no-int-to-ptr) */
INLINE vu32 load_some(uintptr_t from, u32 bits) {
#if VECTOR_BYTES == 64
    return (vu32)_mm512_maskz_loadu_epi32((__mmask16)bits, (const void *)from);
#elif VECTOR_BYTES == 32
    return (vu32)_mm256_maskload_epi32((const int *)from,
                                       (__m256i)(((vu32){0} + bits) << (31 - lane_numbers())));
#else
    vu32 v = {0};
    EACH_BIT (lane, bits) v[lane] = *(const u32 *)(from + lane * sizeof(u32));
    return v;
#endif
}

/* AVX2's masked store is slower than this loop on AMD's processors. */
INLINE void store_some(uintptr_t to, u32 bits, const u32 *lanes) {
#if VECTOR_BYTES == 64
    _mm512_mask_storeu_epi32((void *)to, (__mmask16)bits, (__m512i)load_vector(lanes));
#else
    EACH_BIT (lane, bits) *(u32 *)(to + lane * sizeof(u32)) = lanes[lane];
#endif
}
/* NOLINTEND(performance-no-int-to-ptr) */

/* Whether one instruction does look_up. */
enum { HAS_LOOK_UP = VECTOR_BYTES > 16 };

/* table[index] in each lane; an index past the end gives any of them. */
INLINE vu32 look_up(vu32 table, vu32 index) {
#if VECTOR_BYTES == 64
    return (vu32)_mm512_permutexvar_epi32((__m512i)index, (__m512i)table);
#elif VECTOR_BYTES == 32
    return (vu32)_mm256_permutevar8x32_epi32((__m256i)table, (__m256i)index);
#else
    return (vu32){table[index[0] % 4], table[index[1] % 4], table[index[2] % 4], table[index[3] % 4]};
#endif
}

INLINE u32 warp_bits32(const vi32 *holds) {
#if VECTOR_BYTES == 32
    __m256i low = _mm256_packs_epi32((__m256i)holds[0], (__m256i)holds[1]);
    __m256i high = _mm256_packs_epi32((__m256i)holds[2], (__m256i)holds[3]);
    return (u32)_mm256_movemask_epi8(
        (__m256i)look_up((vu32)_mm256_packs_epi16(low, high), (vu32){0, 4, 1, 5, 2, 6, 3, 7}));
#else
    u32 bits = 0;
    EACH_VECTOR (v, LANES32) bits |= bits32(holds[v]) << v * LANES32;
    return bits;
#endif
}

INLINE u32 warp_bits64(const vi64 *holds) {
    u32 bits = 0;
    EACH_VECTOR (v, LANES64) bits |= bits64(holds[v]) << v * LANES64;
    return bits;
}

#endif
