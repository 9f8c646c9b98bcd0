/* Runs a chain. */
#include "exec_cpu/interp/simd/simd.h"

#include <math.h>

enum { VECTORS = 8 };

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types */
#if VECTOR_BYTES == 64
#define FLOAT_FUNCTIONS(T, suffix, packed)         \
    INLINE v##T sqrt_v##T(v##T x) {                \
        return _mm512_sqrt_##packed(x);            \
    }                                              \
    INLINE v##T fma_v##T(v##T x, v##T y, v##T z) { \
        return _mm512_fmadd_##packed(x, y, z);     \
    }
#elif VECTOR_BYTES == 32
#define FLOAT_FUNCTIONS(T, suffix, packed)         \
    INLINE v##T sqrt_v##T(v##T x) {                \
        return _mm256_sqrt_##packed(x);            \
    }                                              \
    INLINE v##T fma_v##T(v##T x, v##T y, v##T z) { \
        return _mm256_fmadd_##packed(x, y, z);     \
    }
#else
#define FLOAT_FUNCTIONS(T, suffix, packed)                                                     \
    INLINE v##T sqrt_v##T(v##T x) {                                                            \
        T roots[sizeof x / sizeof(T)];                                                         \
        for (unsigned k = 0; k < BC_COUNT(roots); k++) roots[k] = sqrt##suffix(x[k]);          \
        return (v##T)load_vector(roots);                                                       \
    }                                                                                          \
    INLINE v##T fma_v##T(v##T x, v##T y, v##T z) {                                             \
        T sums[sizeof x / sizeof(T)];                                                          \
        for (unsigned k = 0; k < BC_COUNT(sums); k++) sums[k] = fma##suffix(x[k], y[k], z[k]); \
        return (v##T)load_vector(sums);                                                        \
    }
#endif

FLOAT_FUNCTIONS(f32, f, ps)
FLOAT_FUNCTIONS(f64, , pd)

/* What is borrowed lies outside the frame. */
INLINE const char *lanes_at(const char *lanes, intptr_t offset) {
    return (const char *)((intptr_t)lanes + offset); /* NOLINT(performance-no-int-to-ptr) */
}

/* A uniform operand is read once, before a store could seem to change it. */
#define OPERAND_V(T, name) const char *name##s = lanes_at(lanes, link->name);
#define OPERAND_U(T, name) v##T name = *(const v##T *)(frame + link->name);
#define OPERAND_X(T, name)
#define OPERAND_Y(T, name)
#define OPERAND_N(T, name)
#define VECTOR_V(T, name) v##T name = (v##T)load_vector(name##s + v * sizeof(vu32));
#define VECTOR_U(T, name)
#define VECTOR_X(T, name)
#define VECTOR_Y(T, name)
#define VECTOR_N(T, name)

/* Keeps a load or store in line, where doing it costs no jump. */
#define INLINE_PATH(offset) __builtin_expect((offset) != 0, 1)

#define EACH_HELD UNROLLED for (unsigned v = 0; v < VECTORS; v++)

#define COMPUTE(into, T, first, second, ...)                                                                \
    if (INLINE_PATH(link->x)) EACH_HELD held[v] = load_vector(lanes_at(lanes, link->x) + v * sizeof(vu32)); \
    OPERAND_##first(T, y) OPERAND_##second(T, z) EACH_HELD {                                                \
        v##T x = (v##T)held[v];                                                                             \
        VECTOR_##first(T, y) VECTOR_##second(T, z) into[v] = (vu32)(__VA_ARGS__);                           \
    }

#define RUN_VALUE(T, first, second, ...)         \
    COMPUTE(held, T, first, second, __VA_ARGS__) \
    if (INLINE_PATH(link->result)) EACH_HELD((vu32 *)(lanes + link->result))[v] = held[v];

#define RUN_TEST(T, first, second, ...)                                                            \
    vu32 holds[VECTORS];                                                                           \
    COMPUTE(holds, T, first, second, __VA_ARGS__)                                                  \
    enum { EACH = WARP * sizeof(T) / VECTOR_BYTES };                                               \
    UNROLLED for (size_t w = 0; (w + 1) * EACH <= VECTORS; w++)((u32 *)(bits + link->result))[w] = \
        sizeof(T) == 4 ? warp_bits32((const vi32 *)holds + w * EACH)                               \
                       : warp_bits64((const vi64 *)holds + w * EACH);

/* NOLINTEND(bugprone-macro-parentheses) */

/* `dst` is the last link's result. Only a bool gives the step a jump. */
const cpu_step *FOR_ISA(cpu_chain)(const cpu_step *step, cpu_batch *batch) {
    static const void *const labels[] = {
        &&end,
#define LINK(name, ...) &&name,
#include "exec_cpu/interp/links.def"
#undef LINK
    };
    char *frame = batch->frame;
    size_t size = step->lane_size, warps = size == 4 ? VECTORS * LANES32 / WARP : VECTORS * LANES64 / WARP;
    const cpu_link *links = step->links ? step->links : (const cpu_link *)(frame + step->a.offset);
    vu32 held[VECTORS] = {{0}};
    for (uint64_t rest = batch->active.live; rest;) {
        size_t first = (size_t)__builtin_ctzll(rest) & -warps;
        rest &= UINT64_MAX << (first + warps);
        char *lanes = frame + first * WARP * size, *bits = frame + first * sizeof(u32);
        const cpu_link *link = links;
        goto *labels[link->code];
#define LINK(name, op, T, position, y_form, z_form, kind, ...) \
    name : { RUN_##kind(T, y_form, z_form, __VA_ARGS__) }      \
    goto *labels[(++link)->code];
#include "exec_cpu/interp/links.def"
#undef LINK
    end:;
    }
    if (step->jump == 1) return step + 1;
    u32 any = 0;
    EACH_BIT (warp, batch->active.live) any |= *cpu_bits(frame, step->dst, warp) & batch->active.warps[warp];
    return cpu_next_if(step, any);
}
