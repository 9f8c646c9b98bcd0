/* Loads and stores, whose indices have been checked in the active lanes and are garbage in the others.
 * Lanes are gathered one by one only if their addresses are not consecutive, repeated or in a small table. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/simd/simd.h"

INLINE u32 addend_of(const cpu_step *step, const cpu_batch *batch) {
    return *(const u32 *)(batch->frame + step->b.offset);
}

/* Any access at all, lane by lane. */
INLINE const cpu_step *access_each(const cpu_step *step, cpu_batch *batch, bool is_store) {
    const cpu_array *array = cpu_array_of(step, batch);
    char *frame = batch->frame;
    kvm_scalar type = bc_widened(step->stored), index_type = cpu_type_of(batch, step->inst->src[1]);
    bool once = !is_store && !step->dst.varies;
    EACH_BIT (warp, once ? 1 : batch->active.live)
        EACH_BIT (lane, once ? 1 : batch->active.warps[warp]) {
            u64 element = (cpu_read_lane(frame, step->a, index_type, warp, lane) + addend_of(step, batch)) &
                          bc_type_mask(index_type);
            u64 number = cpu_scalar_number(step, array, step->is_local, element, warp, lane);
            if (is_store)
                bc_store_scalar(step->stored, array->data, number,
                                cpu_read_lane(frame, step->dst, type, warp, lane));
            else if (once)
                cpu_write_warp(frame, step->dst, type, 0, bc_load_scalar(step->stored, array->data, number));
            else
                cpu_write_lane(frame, step->dst, type, warp, lane,
                               bc_load_scalar(step->stored, array->data, number));
        }
    return step + 1;
}

INLINE bool is_consecutive(const u32 *indices) {
    vi32 differs = {0};
    EACH_VECTOR (v, LANES32)
        differs |= load_vector(indices + (size_t)v * LANES32) - indices[0] != lane_numbers() + v * LANES32;
    return !bits32(differs);
}

/* A step is a burst of accesses, after which memory would lie idle. So it asks for the next batch's. */
INLINE void prefetch(const cpu_batch *batch, const void *warp_start, size_t element_size) {
    enum { LINE_BYTES = 64 };
    uintptr_t next = (uintptr_t)warp_start + batch->program->layout.lanes * element_size;
    for (size_t at = 0; at < WARP * element_size; at += LINE_BYTES)
        __builtin_prefetch((const void *)(next + at)); /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void move(bool is_store, char *memory, char *lanes, size_t size) {
    memcpy(is_store ? memory : lanes, is_store ? lanes : memory, size);
}

INLINE void move_strided(bool is_store, char *restrict memory, char *restrict lanes, size_t size,
                         size_t components) {
    for (size_t lane = 0; lane < WARP; lane++)
        move(is_store, memory + lane * components * size, lanes + lane * size, size);
}

/* One component of consecutive elements. A constant stride lets the compiler use shuffles. */
INLINE void move_run(const cpu_step *step, const cpu_batch *batch, bool is_store, char *memory, char *lanes,
                     size_t size) {
    if (!step->component) prefetch(batch, memory, size * step->components);
    switch (step->components) {
    case 1: move(is_store, memory, lanes, WARP * size); break;
    case 2: move_strided(is_store, memory, lanes, size, 2); break;
    case 3: move_strided(is_store, memory, lanes, size, 3); break;
    case 4: move_strided(is_store, memory, lanes, size, 4); break;
    default: move_strided(is_store, memory, lanes, size, step->components);
    }
}

/* As in a block whose rows are half a warp, or where each half of a warp takes an item. */
INLINE bool move_halves(bool is_store, char *data, const u32 *indices, u32 addend, char *lanes, size_t size) {
    enum { HALF = WARP / 2 };
    u32 slope = indices[1] - indices[0], differences = 0;
    if (slope > 1 || (is_store && !slope) || indices[HALF - 1] - indices[0] != slope * (HALF - 1))
        return false;
    for (u32 first = 0; first < WARP; first += HALF)
        for (u32 lane = 0; lane < HALF; lane++)
            differences |= (indices[first + lane] - indices[first]) ^ (lane & -slope);
    for (size_t first = 0; !differences && first < WARP; first += HALF) {
        char *memory = data + (u32)(indices[first] + addend) * size, repeated[sizeof(u64)];
        if (slope) move(is_store, memory, lanes + first * size, HALF * size);
        if (slope) continue;
        memcpy(repeated, memory, size);
        for (size_t lane = 0; lane < HALF; lane++) memcpy(lanes + (first + lane) * size, repeated, size);
    }
    return !differences;
}

/* Moves a warp's scalars of `size` bytes, as they are, between an array and `lanes`. */
INLINE void move_warp(const cpu_step *step, cpu_batch *batch, u32 warp, bool is_store, size_t size,
                      char *lanes) {
    const cpu_array *array = cpu_array_of(step, batch);
    const u32 *indices = cpu_lanes(batch->frame, step->a, warp, 4);
    u32 addend = addend_of(step, batch), active = batch->active.warps[warp];
    char *data = array->data + cpu_scalar_number(step, array, step->is_local, 0, warp, 0) * size;
    size_t stride = step->components * size * (step->is_local ? WARP : 1), skew = step->is_local ? size : 0;
    if (active != ALL_LANES)
        EACH_BIT (lane, active)
            move(is_store, data + (u32)(indices[lane] + addend) * stride + lane * skew, lanes + lane * size,
                 size);
    else if (!step->is_local && is_consecutive(indices))
        move_run(step, batch, is_store, data + (u32)(indices[0] + addend) * stride, lanes, size);
    else if (stride != size || !move_halves(is_store, data, indices, addend, lanes, size))
        _Pragma("GCC unroll 4") for (size_t lane = 0; lane < WARP; lane++, data += skew)
            move(is_store, data + (u32)(indices[lane] + addend) * stride, lanes + lane * size, size);
}

INLINE const cpu_step *access_whole(const cpu_step *step, cpu_batch *batch, bool is_store, size_t size) {
    EACH_BIT (warp, batch->active.live)
        move_warp(step, batch, warp, is_store, size, cpu_lanes(batch->frame, step->dst, warp, size));
    return step + 1;
}

/* A warp of narrow scalars. */
typedef union packed {
    uint8_t bytes[WARP];
    uint16_t words[WARP];
} packed;

/* Of the low bits. */
INLINE u32 widened(kvm_scalar stored, u32 bits) {
    return stored == KVM_U8     ? (uint8_t)bits
           : stored == KVM_I8   ? ((uint8_t)bits ^ 0x80u) - 0x80u
           : stored == KVM_U16  ? (uint16_t)bits
           : stored == KVM_I16  ? ((uint16_t)bits ^ 0x8000u) - 0x8000u
           : stored == KVM_BF16 ? bits << 16
                                : bc_unpack_f16((uint16_t)bits);
}

INLINE size_t size_of(kvm_scalar stored) {
    return stored == KVM_U8 || stored == KVM_I8 ? 1 : 2;
}

INLINE vu32 load_zero_extended(const char *in, size_t size) {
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

INLINE void widen(kvm_scalar stored, const char *in, u32 *out) {
#if defined(__F16C__)
    for (size_t lane = 0; stored == KVM_F16 && lane < WARP; lane += 8)
        _mm256_store_ps((f32 *)out + lane, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(in + 2 * lane))));
    if (stored == KVM_F16) return;
#endif
    EACH_VECTOR (v, LANES32) {
        vu32 bits = load_zero_extended(in + (size_t)v * LANES32 * size_of(stored), size_of(stored));
        u32 sign = stored == KVM_I8 ? 0x80 : stored == KVM_I16 ? 0x8000 : 0;
        store_vector(out + (size_t)v * LANES32, stored == KVM_BF16 ? bits << 16 : (bits ^ sign) - sign);
    }
    for (unsigned lane = 0; stored == KVM_F16 && lane < WARP; lane++) out[lane] = widened(stored, out[lane]);
}

/* Widens consecutive elements where they lie, if each is one scalar or one word. */
INLINE bool load_narrow_run(const cpu_step *step, cpu_batch *batch, u32 warp, kvm_scalar stored,
                            u32 *restrict out) {
    const u32 *indices = cpu_lanes(batch->frame, step->a, warp, 4);
    size_t element_size = step->components * size_of(stored);
    bool is_word = element_size == sizeof(u32) && stored != KVM_F16;
    if ((step->components > 1 && !is_word) || step->is_local || batch->active.warps[warp] != ALL_LANES ||
        !is_consecutive(indices))
        return false;
    const char *restrict run =
        cpu_array_of(step, batch)->data + (u32)(indices[0] + addend_of(step, batch)) * element_size;
    if (!step->component) prefetch(batch, run, is_word ? sizeof(u32) : size_of(stored));
    if (!is_word) widen(stored, run, out);
    u32 shift = step->component * 8 * (u32)size_of(stored);
    for (size_t lane = 0; is_word && lane < WARP; lane++) {
        u32 word;
        memcpy(&word, run + lane * sizeof word, sizeof word);
        out[lane] = widened(stored, word >> shift);
    }
    return true;
}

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

INLINE const cpu_step *access_narrow(const cpu_step *step, cpu_batch *batch, bool is_store,
                                     kvm_scalar stored) {
    packed lanes = {{0}};
    EACH_BIT (warp, batch->active.live) {
        u32 *values = cpu_lanes(batch->frame, step->dst, warp, 4);
        if (is_store) narrow(stored, values, &lanes);
        if (!is_store && load_narrow_run(step, batch, warp, stored, values)) continue;
        move_warp(step, batch, warp, is_store, size_of(stored), (char *)&lanes);
        if (!is_store) widen(stored, (const char *)&lanes, values);
    }
    return step + 1;
}

#define ACCESSES(name, access, ...)                     \
    HANDLER(load_##name) {                              \
        return access(step, batch, false, __VA_ARGS__); \
    }                                                   \
    HANDLER(store_##name) {                             \
        return access(step, batch, true, __VA_ARGS__);  \
    }

HANDLER(load_any) {
    return access_each(step, batch, false);
}

HANDLER(store_any) {
    return access_each(step, batch, true);
}

ACCESSES(each_32, access_whole, 4)
ACCESSES(each_64, access_whole, 8)
ACCESSES(i8, access_narrow, KVM_I8)
ACCESSES(u8, access_narrow, KVM_U8)
ACCESSES(i16, access_narrow, KVM_I16)
ACCESSES(u16, access_narrow, KVM_U16)
ACCESSES(f16, access_narrow, KVM_F16)
ACCESSES(bf16, access_narrow, KVM_BF16)

HANDLER(load_uniform_32) {
    char *frame = batch->frame;
    u32 element = *(const u32 *)(frame + step->a.offset) + addend_of(step, batch);
    vu32 value = (vu32){0} +
                 ((const u32 *)cpu_array_of(step, batch)->data)[element * step->components + step->component];
    vu32 *out = (vu32 *)(frame + step->dst.offset);
    EACH_VECTOR (v, LANES32) out[v] = value;
    return step + 1;
}

/* Where a vector's first lane points if its lanes are consecutive. That lane may be inactive, and lie a
 * little before the array. */
INLINE uintptr_t vector_address(const void *data, u32 first_element, size_t size) {
    return (uintptr_t)data + (uintptr_t)((intptr_t)(i32)first_element * (intptr_t)size);
}

INLINE u32 vector_bits(u32 warp_bits, unsigned v) {
    return warp_bits >> v * LANES32 & WHOLE_VECTOR;
}

/* What a vector's active lanes do, and the element of its first lane. */
INLINE cpu_pattern observe(const u32 *indices, u32 bits, u32 *first) {
    u32 lane = (u32)__builtin_ctz(bits);
    vu32 offsets = load_vector(indices) - indices[lane];
    *first = indices[lane] - lane;
    if (!(bits & ~bits32(offsets == lane_numbers() - lane))) return CPU_CONSECUTIVE;
    *first = indices[lane];
    return bits & ~bits32(offsets == 0) ? CPU_SCATTERED : CPU_REPEATED;
}

/* One vector's worth of an access to an array of 32-bit scalars. */
INLINE void access_vector(bool is_store, cpu_pattern pattern, u32 *data, const u32 *indices, u32 addend,
                          u32 *values, u32 bits) {
    u32 first = indices[0];
    if (pattern == CPU_SCATTERED) pattern = observe(indices, bits, &first);
    if (pattern == CPU_RUN) pattern = CPU_CONSECUTIVE;
    first += addend;
    if (pattern == CPU_CONSECUTIVE && bits == WHOLE_VECTOR) {
        if (is_store) store_vector(data + first, load_vector(values));
        if (!is_store) store_vector(values, load_vector(data + first));
    } else if (pattern == CPU_CONSECUTIVE) {
        if (is_store) store_some(vector_address(data, first, 4), bits, values);
        if (!is_store) store_vector(values, load_some(vector_address(data, first, 4), bits));
    } else if (pattern == CPU_REPEATED) {
        if (is_store) data[first] = values[31 - __builtin_clz(bits)];
        if (!is_store) store_vector(values, (vu32){0} + data[first]);
    } else if (!is_store && bits == WHOLE_VECTOR) {
        UNROLLED for (unsigned lane = 0; lane < LANES32; lane++) values[lane] =
            data[(u32)(indices[lane] + addend)];
    } else {
        EACH_BIT (lane, bits) {
            if (is_store) data[(u32)(indices[lane] + addend)] = values[lane];
            if (!is_store) values[lane] = data[(u32)(indices[lane] + addend)];
        }
    }
}

INLINE bool is_one_run(cpu_pattern pattern, const u32 *indices) {
    if (pattern != CPU_SCATTERED) return pattern == CPU_RUN;
    return indices[WARP - 1] - indices[0] == WARP - 1 && is_consecutive(indices);
}

/* `pattern` is what the compiler has proved. */
INLINE const cpu_step *access_vectors(const cpu_step *step, cpu_batch *batch, bool is_store,
                                      cpu_pattern pattern) {
    char *frame = batch->frame;
    cpu_operand a = step->a, dst = step->dst;
    u32 *data = (u32 *)cpu_array_of(step, batch)->data, addend = addend_of(step, batch);
    bool is_private = cpu_array_of(step, batch)->is_private;
    EACH_BIT (warp, batch->active.live) {
        const u32 *indices = cpu_lanes(frame, a, warp, 4);
        u32 *values = cpu_lanes(frame, dst, warp, 4), active = batch->active.warps[warp];
        if (active == ALL_LANES && is_one_run(pattern, indices)) {
            u32 *run = data + (u32)(indices[0] + addend);
            if (!is_private) prefetch(batch, run, sizeof *run);
            EACH_VECTOR (v, LANES32) {
                size_t at = (size_t)v * LANES32;
                store_vector((is_store ? run : values) + at, load_vector((is_store ? values : run) + at));
            }
            continue;
        }
        if (active == ALL_LANES) {
            EACH_VECTOR (v, LANES32)
                access_vector(is_store, pattern, data, indices + (size_t)v * LANES32, addend,
                              values + (size_t)v * LANES32, WHOLE_VECTOR);
            continue;
        }
        for (size_t v = 0; v < WARP / LANES32; v++)
            if (vector_bits(active, v))
                access_vector(is_store, pattern, data, indices + v * LANES32, addend, values + v * LANES32,
                              vector_bits(active, v));
    }
    return step + 1;
}

ACCESSES(scattered, access_vectors, CPU_SCATTERED)
ACCESSES(repeated, access_vectors, CPU_REPEATED)
ACCESSES(consecutive, access_vectors, CPU_CONSECUTIVE)
ACCESSES(run, access_vectors, CPU_RUN)

/* A chain reads inactive lanes too, so all of the batch's must lie in the array. */
const cpu_step *FOR_ISA(cpu_lend)(const cpu_step *step, cpu_batch *batch) {
    const cpu_array *array = cpu_array_of(step, batch);
    u32 first = ramp_start(batch, step->a) + addend_of(step, batch), lanes = batch->program->layout.lanes;
    intptr_t *loan = (intptr_t *)(batch->frame + step->loan);
    if (first + ((u64)lanes + CHAIN_LANES - 1) / CHAIN_LANES * CHAIN_LANES > array->count) {
        *loan = step->dst.offset;
        return load_run(step, batch);
    }
    *loan = (intptr_t)((const u32 *)array->data + first) - (intptr_t)batch->frame;
    return step + 1;
}

/* From a read-only array, which may be short enough for one component of it to fit in a vector. */
HANDLER(load_from_table) {
    const cpu_array *array = cpu_array_of(step, batch);
    if (array->count > LANES32) return (step->components == 1 ? load_scattered : load_each_32)(step, batch);
    char *frame = batch->frame;
    cpu_operand a = step->a, dst = step->dst;
    u32 addend = addend_of(step, batch);
    const u32 *column = (const u32 *)array->data + step->component;
    vu32 table = {0};
    for (size_t element = 0; element < array->count; element++)
        table |= (vu32)(lane_numbers() == (u32)element) & column[element * step->components];
    table = look_up(table, lane_numbers() + addend);
    EACH_BIT (warp, batch->active.live) {
        const vu32 *indices = cpu_lanes(frame, a, warp, 4);
        vu32 *out = cpu_lanes(frame, dst, warp, 4);
        EACH_VECTOR (v, LANES32) out[v] = look_up(table, indices[v]);
    }
    return step + 1;
}

/* Lanes at one index of a local array are a row of it. */
INLINE const cpu_step *access_local_row(const cpu_step *step, cpu_batch *batch, bool is_store) {
    const cpu_array *array = cpu_array_of(step, batch);
    u32 element = *(const u32 *)(batch->frame + step->a.offset) + addend_of(step, batch);
    EACH_BIT (warp, batch->active.live) {
        vu32 *row = (vu32 *)((u32 *)array->data + cpu_scalar_number(step, array, true, element, warp, 0));
        vu32 *values = cpu_lanes(batch->frame, step->dst, warp, 4);
        u32 active = batch->active.warps[warp];
        EACH_VECTOR (v, LANES32) {
            if (is_store) row[v] = blend32(active, v, values[v], row[v]);
            if (!is_store) values[v] = row[v];
        }
    }
    return step + 1;
}

HANDLER(load_local_row) {
    return access_local_row(step, batch, false);
}

HANDLER(store_local_row) {
    return access_local_row(step, batch, true);
}

cpu_handler *FOR_ISA(cpu_access)(const cpu_access *access) {
#define EITHER(name) (access->is_store ? store_##name : load_##name)
    unsigned size = bc_scalar_size(access->array.scalar);
    bool is_flat = access->array.components == 1;
    if (access->is_wide) return EITHER(any);
    if (!access->is_store && !access->value_varies) return size == 4 ? load_uniform_32 : load_any;
    switch (access->array.scalar) {
    case KVM_I8: return EITHER(i8);
    case KVM_U8: return EITHER(u8);
    case KVM_I16: return EITHER(i16);
    case KVM_U16: return EITHER(u16);
    case KVM_F16: return EITHER(f16);
    case KVM_BF16: return EITHER(bf16);
    default: break;
    }
    if (size == 8) return EITHER(each_64);
    if (access->is_local) return access->index_varies ? EITHER(each_32) : EITHER(local_row);
    if (is_flat && (access->pattern == CPU_RUN || access->pattern == CPU_RAMP)) return EITHER(run);
    if (is_flat && access->pattern == CPU_CONSECUTIVE) return EITHER(consecutive);
    if (is_flat &&
        (access->pattern == CPU_REPEATED || access->pattern == CPU_SAME || access->pattern == CPU_UNIFORM))
        return EITHER(repeated);
    if (HAS_LOOK_UP && access->array.access == KVM_IN) return load_from_table;
    return is_flat ? EITHER(scattered) : EITHER(each_32);
}
