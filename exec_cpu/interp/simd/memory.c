/* Loads and stores, whose indices have been checked in the active lanes and are garbage in the others.
 * Lanes are gathered one by one only if their addresses are not consecutive, repeated or in a small table. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/simd/simd.h"

INLINE u64 read_scalar(kvm_scalar stored, const char *data, u64 number) {
    switch (stored) {
    case KVM_U32: return ((const u32 *)data)[number];
    case KVM_U64: return ((const u64 *)data)[number];
    case KVM_U8: return ((const uint8_t *)data)[number];
    default: return bc_load_scalar(stored, data, number);
    }
}

INLINE void write_scalar(kvm_scalar stored, char *data, u64 number, u64 bits) {
    switch (stored) {
    case KVM_U32: ((u32 *)data)[number] = (u32)bits; break;
    case KVM_U64: ((u64 *)data)[number] = bits; break;
    case KVM_U8: ((uint8_t *)data)[number] = (uint8_t)bits; break;
    default: bc_store_scalar(stored, data, number, bits);
    }
}

INLINE u32 addend_of(const cpu_step *step, const cpu_batch *batch) {
    return *(const u32 *)(batch->frame + step->b.offset);
}

/* Any access at all. With constant arguments it becomes the loop for that case. */
INLINE const cpu_step *access_each(const cpu_step *next, cpu_batch *batch, bool is_store, kvm_scalar stored,
                                   bool is_local, bool is_wide) {
    const cpu_step step = *next++;
    const cpu_array array = *cpu_array_of(&step, batch);
    char *frame = batch->frame;
    kvm_scalar type = stored == KVM_U64 || stored == KVM_I64 || stored == KVM_F64 ? KVM_U64 : KVM_U32;
    u32 addend = addend_of(&step, batch);
    if (!is_store && !step.dst.varies) {
        u64 element = is_wide ? cpu_read_lane(frame, step.a, KVM_U64, 0, 0)
                              : (u32)cpu_read_lane(frame, step.a, KVM_U32, 0, 0) + addend;
        cpu_write_warp(
            frame, step.dst, type, 0,
            read_scalar(stored, array.data, cpu_scalar_number(&step, &array, false, element, 0, 0)));
        return next;
    }
    EACH_BIT (warp, batch->active.live) {
        const void *indices = cpu_lanes(frame, step.a, warp, is_wide ? 8 : 4);
        EACH_BIT (lane, batch->active.warps[warp]) {
            u64 element =
                is_wide ? ((const u64 *)indices)[lane] : (u32)(((const u32 *)indices)[lane] + addend);
            u64 number = cpu_scalar_number(&step, &array, is_local, element, warp, lane);
            if (is_store)
                write_scalar(stored, array.data, number, cpu_read_lane(frame, step.dst, type, warp, lane));
            else
                cpu_write_lane(frame, step.dst, type, warp, lane, read_scalar(stored, array.data, number));
        }
    }
    return next;
}

#define ACCESSES(name, ...)                                  \
    HANDLER(load_##name) {                                   \
        return access_each(step, batch, false, __VA_ARGS__); \
    }                                                        \
    HANDLER(store_##name) {                                  \
        return access_each(step, batch, true, __VA_ARGS__);  \
    }

ACCESSES(any, step->stored, step->is_local, false)
ACCESSES(any_wide, step->stored, step->is_local, true)
ACCESSES(each_8, KVM_U8, false, false)
ACCESSES(each_32, KVM_U32, false, false)
ACCESSES(each_64, KVM_U64, false, false)
ACCESSES(wide_32, KVM_U32, false, true)
ACCESSES(local_32, KVM_U32, true, false)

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

/* `pattern` is what the compiler has proved. */
INLINE const cpu_step *access_vectors(const cpu_step *step, cpu_batch *batch, bool is_store,
                                      cpu_pattern pattern) {
    char *frame = batch->frame;
    cpu_operand a = step->a, dst = step->dst;
    u32 *data = (u32 *)cpu_array_of(step, batch)->data, addend = addend_of(step, batch);
    EACH_BIT (warp, batch->active.live) {
        const u32 *indices = cpu_lanes(frame, a, warp, 4);
        u32 *values = cpu_lanes(frame, dst, warp, 4), active = batch->active.warps[warp];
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

#define PATTERNED(name, pattern)                            \
    HANDLER(load_##name) {                                  \
        return access_vectors(step, batch, false, pattern); \
    }                                                       \
    HANDLER(store_##name) {                                 \
        return access_vectors(step, batch, true, pattern);  \
    }

PATTERNED(scattered, CPU_SCATTERED)
PATTERNED(repeated, CPU_REPEATED)
PATTERNED(consecutive, CPU_CONSECUTIVE)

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

/* 64-bit scalars whose indices are known to be consecutive. */
INLINE const cpu_step *access_consecutive_64(const cpu_step *step, cpu_batch *batch, bool is_store) {
    u64 *data = (u64 *)cpu_array_of(step, batch)->data;
    u32 addend = addend_of(step, batch);
    EACH_BIT (warp, batch->active.live) {
        const u32 *indices = cpu_lanes(batch->frame, step->a, warp, 4);
        u64 *values = cpu_lanes(batch->frame, step->dst, warp, 8);
        for (size_t v = 0; v < WARP / LANES32; v++, indices += LANES32, values += LANES32) {
            u32 bits = vector_bits(batch->active.warps[warp], v), first = indices[0] + addend;
            if (bits == WHOLE_VECTOR)
                memcpy(is_store ? data + first : values, is_store ? values : data + first,
                       LANES32 * sizeof *values);
            else
                EACH_BIT (lane, bits)
                    *(is_store ? &data[first + lane] : &values[lane]) =
                        is_store ? values[lane] : data[first + lane];
        }
    }
    return step + 1;
}

HANDLER(load_consecutive_64) {
    return access_consecutive_64(step, batch, false);
}

HANDLER(store_consecutive_64) {
    return access_consecutive_64(step, batch, true);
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
    if (access->is_wide) return size == 4 && !access->is_local ? EITHER(wide_32) : EITHER(any_wide);
    if (access->is_local)
        return size != 4 ? EITHER(any) : access->index_varies ? EITHER(local_32) : EITHER(local_row);
    if (size == 8)
        return is_flat && access->pattern == CPU_CONSECUTIVE ? EITHER(consecutive_64) : EITHER(each_64);
    if (size != 4) return access->array.scalar == KVM_U8 ? EITHER(each_8) : EITHER(any);
    if (!access->is_store && !access->value_varies) return load_uniform_32;
    if (is_flat && access->pattern == CPU_CONSECUTIVE) return EITHER(consecutive);
    if (is_flat && access->pattern == CPU_REPEATED) return EITHER(repeated);
    if (HAS_LOOK_UP && access->array.access == KVM_IN) return load_from_table;
    return is_flat ? EITHER(scattered) : EITHER(each_32);
}
