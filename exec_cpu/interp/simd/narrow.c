/* Loads and stores of 8- and 16-bit scalars, which a register holds widened. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/simd/access.h"

INLINE size_t size_of(kvm_scalar stored) {
    return stored == KVM_U8 || stored == KVM_I8 ? 1 : 2;
}

/* Consecutive numbers of 1, 2 or 4 bytes. */
INLINE vu32 load_zero_extended(const char *in, size_t size) {
    if (size == sizeof(u32)) return load_vector(in);
#if VECTOR_BYTES == 64
    return (vu32)(size == 1 ? _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)in))
                            : _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)in)));
#elif VECTOR_BYTES == 32
    return (vu32)(size == 1 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)in))
                            : _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)in)));
#else
    vu32 v = {0};
    for (size_t lane = 0; lane < LANES32; lane++)
        v[lane] = size == 1 ? (uint8_t)in[lane] : ((const uint16_t *)in)[lane];
    return v;
#endif
}

/* Of lanes whose other bits are 0. */
INLINE vu32 widen(kvm_scalar stored, vu32 bits) {
    u32 sign = stored == KVM_I8 ? 0x80 : stored == KVM_I16 ? 0x8000 : 0;
    if (stored != KVM_F16) return stored == KVM_BF16 ? bits << 16 : (bits ^ sign) - sign;
#if VECTOR_BYTES == 64
    return (vu32)_mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)bits));
#elif VECTOR_BYTES == 32
    return (vu32)_mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128((__m256i)bits), _mm256_extracti128_si256((__m256i)bits, 1)));
#else
    for (unsigned lane = 0; lane < LANES32; lane++) bits[lane] = bc_unpack_f16((uint16_t)bits[lane]);
    return bits;
#endif
}

/* A warp of narrow scalars. */
typedef union packed {
    uint8_t bytes[WARP];
    uint16_t words[WARP];
} packed;

INLINE void narrow(kvm_scalar stored, const u32 *in, packed *out) {
#if defined(__F16C__)
    for (size_t lane = 0; stored == KVM_F16 && lane < WARP; lane += 8)
        _mm_storeu_si128((__m128i *)&out->words[lane],
                         _mm256_cvtps_ph(_mm256_load_ps((const f32 *)in + lane), _MM_FROUND_TO_NEAREST_INT));
    if (stored == KVM_F16) return;
#endif
    for (unsigned lane = 0; lane < WARP; lane++)
        if (stored == KVM_U8 || stored == KVM_I8)
            out->bytes[lane] = (uint8_t)in[lane];
        else
            out->words[lane] = stored == KVM_F16    ? bc_pack_f16(in[lane])
                               : stored == KVM_BF16 ? bc_pack_bf16(in[lane])
                                                    : (uint16_t)in[lane];
}

/* One vector of elements of up to a word, unless they are neither consecutive nor the same. */
INLINE bool load_elements(const access *a, const u32 *indices, size_t element_size, vu32 *elements) {
    const char *first = element_at(a, indices[0], element_size);
    vu32 offsets = load_vector(indices) - indices[0];
    if (__builtin_expect(is_zero(offsets ^ lane_numbers()), 1)) {
        if (a->prefetches) __builtin_prefetch(in_next_batch(a, first, element_size));
        *elements = load_zero_extended(first, element_size);
        return true;
    }
    u32 element = 0;
    memcpy(&element, first, element_size);
    *elements = (vu32){0} + element;
    return is_zero(offsets);
}

INLINE vu32 widen_component(const access *a, kvm_scalar stored, vu32 elements, size_t element_size) {
    u32 bits = 8 * (u32)size_of(stored);
    return widen(stored, element_size == size_of(stored)
                             ? elements
                             : elements >> a->component * bits & ((1u << bits) - 1));
}

INLINE void load_dense(const access *a, size_t count, kvm_scalar stored, size_t element_size) {
    const char *elements = element_at(a, *indices_of(a, 0), element_size);
    vu32 *out = values_of(a, 0, sizeof(u32));
    for (size_t lane = 0; lane < count; lane += WARP, elements += WARP * element_size) {
        prefetch(a, elements, element_size);
        EACH_VECTOR (v, LANES32)
            *out++ = widen_component(a, stored,
                                     load_zero_extended(elements + v * element_size * LANES32, element_size),
                                     element_size);
    }
}

/* Widens elements where they lie. Returns the warps for which it could not. */
INLINE u32 load_in_place(const access *a, u32 warps, size_t dense, kvm_scalar stored, size_t element_size) {
    if (dense) load_dense(a, dense, stored, element_size);
    u32 rest = 0;
    EACH_BIT (warp, dense ? 0 : warps) {
        const u32 *indices = indices_of(a, warp);
        vu32 elements[WARP / LANES32], *out = values_of(a, warp, sizeof(u32));
        bool is_loaded = a->active[warp] == ALL_LANES;
        EACH_VECTOR (v, LANES32)
            is_loaded =
                is_loaded && load_elements(a, indices + (size_t)v * LANES32, element_size, &elements[v]);
        if (is_loaded)
            EACH_VECTOR (v, LANES32) out[v] = widen_component(a, stored, elements[v], element_size);
        rest |= (u32)!is_loaded << warp;
    }
    return rest;
}

INLINE const cpu_step *load(const cpu_step *step, cpu_batch *batch, kvm_scalar stored) {
    const access a = read_access(step, batch);
    size_t size = size_of(stored), dense = count_dense_lanes(step, batch);
    u32 rest = batch->active.live;
    if (!a.is_local && a.components == 1) rest = load_in_place(&a, rest, dense, stored, size);
    if (!a.is_local && a.components * size == sizeof(u32))
        rest = load_in_place(&a, rest, dense, stored, sizeof(u32));
    EACH_BIT (warp, rest) {
        packed lanes = {{0}};
        move_warp(&a, warp, false, size, (char *)&lanes);
        vu32 *out = values_of(&a, warp, sizeof(u32));
        EACH_VECTOR (v, LANES32)
            out[v] = widen(stored, load_zero_extended((const char *)&lanes + v * size * LANES32, size));
    }
    return step + 1;
}

INLINE const cpu_step *store(const cpu_step *step, cpu_batch *batch, kvm_scalar stored) {
    const access a = read_access(step, batch);
    size_t size = size_of(stored), dense = a.components == 1 ? count_dense_lanes(step, batch) : 0;
    packed lanes;
    for (size_t lane = 0; lane < dense; lane += WARP) {
        narrow(stored, (const u32 *)values_of(&a, 0, sizeof(u32)) + lane, &lanes);
        memcpy(element_at(&a, *indices_of(&a, 0), size) + lane * size, &lanes, WARP * size);
    }
    EACH_BIT (warp, dense ? 0 : batch->active.live) {
        narrow(stored, values_of(&a, warp, sizeof(u32)), &lanes);
        move_warp(&a, warp, true, size, (char *)&lanes);
    }
    return step + 1;
}

#define ACCESSES(name, stored)             \
    HANDLER(load_##name) {                 \
        return load(step, batch, stored);  \
    }                                      \
    HANDLER(store_##name) {                \
        return store(step, batch, stored); \
    }

ACCESSES(i8, KVM_I8)
ACCESSES(u8, KVM_U8)
ACCESSES(i16, KVM_I16)
ACCESSES(u16, KVM_U16)
ACCESSES(f16, KVM_F16)
ACCESSES(bf16, KVM_BF16)

cpu_handler *FOR_ISA(cpu_narrow_access)(kvm_scalar stored, bool is_store) {
    switch (stored) {
    case KVM_I8: return is_store ? store_i8 : load_i8;
    case KVM_U8: return is_store ? store_u8 : load_u8;
    case KVM_I16: return is_store ? store_i16 : load_i16;
    case KVM_U16: return is_store ? store_u16 : load_u16;
    case KVM_F16: return is_store ? store_f16 : load_f16;
    default: return is_store ? store_bf16 : load_bf16;
    }
}
