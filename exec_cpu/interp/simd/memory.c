/* Loads and stores. Lanes are gathered one by one only if their addresses are not consecutive, repeated or in
 * a small table. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/simd/access.h"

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

INLINE const cpu_step *access_whole(const cpu_step *step, cpu_batch *batch, bool is_store, size_t size) {
    const access a = read_access(step, batch);
    size_t dense = a.components == 1 ? count_dense_lanes(step, batch) : 0;
    if (dense) move_dense(&a, is_store, dense, size);
    EACH_BIT (warp, dense ? 0 : batch->active.live)
        move_warp(&a, warp, is_store, size, values_of(&a, warp, size));
    return step + 1;
}

#define ACCESSES(name, how, ...)                     \
    HANDLER(load_##name) {                           \
        return how(step, batch, false, __VA_ARGS__); \
    }                                                \
    HANDLER(store_##name) {                          \
        return how(step, batch, true, __VA_ARGS__);  \
    }

HANDLER(load_any) {
    return access_each(step, batch, false);
}

HANDLER(store_any) {
    return access_each(step, batch, true);
}

ACCESSES(each_32, access_whole, 4)
ACCESSES(each_64, access_whole, 8)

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
    const access a = read_access(step, batch);
    u32 *data = (u32 *)a.data, addend = a.addend;
    size_t dense = pattern == CPU_REPEATED ? 0 : count_dense_lanes(step, batch);
    if (dense) move_dense(&a, is_store, dense, sizeof(u32));
    EACH_BIT (warp, dense ? 0 : batch->active.live) {
        const u32 *indices = indices_of(&a, warp);
        u32 *values = values_of(&a, warp, sizeof(u32)), active = a.active[warp];
        if (active == ALL_LANES && is_one_run(pattern, indices)) {
            u32 *run = data + (u32)(indices[0] + addend);
            prefetch(&a, (const char *)run, sizeof *run);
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

cpu_handler *FOR_ISA(cpu_access)(const cpu_access *kind) {
#define EITHER(name) (kind->is_store ? store_##name : load_##name)
    unsigned size = bc_scalar_size(kind->array.scalar);
    bool is_flat = kind->array.components == 1;
    if (kind->is_wide) return EITHER(any);
    if (!kind->is_store && !kind->value_varies) return size == 4 ? load_uniform_32 : load_any;
    if (size < 4) return FOR_ISA(cpu_narrow_access)(kind->array.scalar, kind->is_store);
    if (size == 8) return EITHER(each_64);
    if (kind->is_local) return kind->index_varies ? EITHER(each_32) : EITHER(local_row);
    if (is_flat && (kind->pattern == CPU_RUN || kind->pattern == CPU_RAMP)) return EITHER(run);
    if (is_flat && kind->pattern == CPU_CONSECUTIVE) return EITHER(consecutive);
    if (is_flat &&
        (kind->pattern == CPU_REPEATED || kind->pattern == CPU_SAME || kind->pattern == CPU_UNIFORM))
        return EITHER(repeated);
    if (HAS_LOOK_UP && kind->array.access == KVM_IN) return load_from_table;
    return is_flat ? EITHER(scattered) : EITHER(each_32);
}
