/* What loads and stores of every size share. Their indices have been checked in the active lanes, and are
 * garbage in the others. */
#ifndef EXEC_CPU_INTERP_SIMD_ACCESS_H
#define EXEC_CPU_INTERP_SIMD_ACCESS_H

#include "exec_cpu/interp/simd/simd.h"

/* What a step needs for each warp. It is read once, since to the compiler any store might change the step. */
typedef struct access {
    char *frame, *data;
    cpu_operand indices, values;
    const u32 *active;
    u64 count;
    u32 addend, lanes, components, component;
    bool is_local, is_run, prefetches;
} access;

INLINE u32 addend_of(const cpu_step *step, const cpu_batch *batch) {
    return *(const u32 *)(batch->frame + step->b.offset);
}

INLINE access read_access(const cpu_step *step, const cpu_batch *batch) {
    const cpu_array *array = cpu_array_of(step, batch);
    return (access){.frame = batch->frame,
                    .data = array->data,
                    .indices = step->a,
                    .values = step->dst,
                    .active = batch->active.warps,
                    .count = array->count,
                    .addend = addend_of(step, batch),
                    .lanes = batch->program->layout.lanes,
                    .components = step->components,
                    .component = step->component,
                    .is_local = step->is_local,
                    .is_run = step->pattern == CPU_RUN || step->pattern == CPU_RAMP,
                    .prefetches = step->prefetches};
}

INLINE const u32 *indices_of(const access *a, u32 warp) {
    return cpu_lanes(a->frame, a->indices, warp, sizeof(u32));
}

INLINE void *values_of(const access *a, u32 warp, size_t size) {
    return cpu_lanes(a->frame, a->values, warp, size);
}

INLINE char *element_at(const access *a, u32 index, size_t element_size) {
    return a->data + (u32)(index + a->addend) * element_size;
}

INLINE bool is_consecutive(const u32 *indices) {
    vu32 differences = {0};
    EACH_VECTOR (v, LANES32)
        differences |=
            (load_vector(indices + (size_t)v * LANES32) - indices[0]) ^ (lane_numbers() + v * LANES32);
    return is_zero(differences);
}

/* How many lanes there are, if the active ones are the batch's first warps and name one run of elements. That
 * is usual, and needs no test for each warp. Else 0. */
INLINE size_t count_dense_lanes(const cpu_step *step, const cpu_batch *batch) {
    u32 live = batch->active.live, partial = 0;
    if (live & (live + 1) || step->is_local || !step->a.varies || !step->dst.varies) return 0;
    size_t count = (size_t)__builtin_popcount(live) * WARP;
    const u32 *indices = (const u32 *)(batch->frame + step->a.offset);
    if (indices[count - 1] - indices[0] != count - 1) return 0;
    EACH_FEW_WARPS (first, live) partial |= nonzero_bits(~load_vector(batch->active.warps + first)) << first;
    if (partial & live) return 0;
    vu32 expected = lane_numbers() + indices[0], differences = {0};
    for (size_t at = 0; step->pattern != CPU_RAMP && at < count; at += WARP)
        EACH_VECTOR (v, LANES32) {
            differences |= load_vector(indices + at + (size_t)v * LANES32) ^ expected;
            expected += LANES32;
        }
    return is_zero(differences) ? count : 0;
}

/* A step is a burst of accesses, after which memory would lie idle. So it prefetches the next batch's. */
INLINE const void *in_next_batch(const access *a, const void *address, size_t element_size) {
    uintptr_t next = (uintptr_t)address + a->lanes * element_size;
    return (const void *)next; /* NOLINT(performance-no-int-to-ptr) */
}

INLINE void prefetch(const access *a, const char *warp_start, size_t element_size) {
    enum { LINE_BYTES = 64 };
    for (size_t at = 0; a->prefetches && at < WARP * element_size; at += LINE_BYTES)
        __builtin_prefetch(in_next_batch(a, warp_start + at, element_size));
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
INLINE void move_run(const access *a, bool is_store, char *memory, char *lanes, size_t size) {
    if (a->components == 1) {
        prefetch(a, memory, size);
        move(is_store, memory, lanes, WARP * size);
        return;
    }
    if (!a->component) prefetch(a, memory, size * a->components);
    switch (a->components) {
    case 2: move_strided(is_store, memory, lanes, size, 2); break;
    case 3: move_strided(is_store, memory, lanes, size, 3); break;
    case 4: move_strided(is_store, memory, lanes, size, 4); break;
    default: move_strided(is_store, memory, lanes, size, a->components);
    }
}

/* A dense access to an array of scalars. */
INLINE void move_dense(const access *a, bool is_store, size_t count, size_t size) {
    char *memory = element_at(a, *indices_of(a, 0), size), *lanes = values_of(a, 0, size);
    for (size_t at = 0; at < count * size; at += WARP * size) {
        prefetch(a, memory + at, size);
        UNROLLED for (size_t part = 0; part < WARP * size; part += VECTOR_BYTES) store_vector(
            (is_store ? memory : lanes) + at + part, load_vector((is_store ? lanes : memory) + at + part));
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
INLINE void move_warp(const access *a, u32 warp, bool is_store, size_t size, char *lanes) {
    const u32 *indices = indices_of(a, warp);
    u32 addend = a->addend, active = a->active[warp];
    size_t stride = a->components * size;
    char *data = a->data + a->component * size;
    if (active == ALL_LANES && !a->is_local && (a->is_run || is_consecutive(indices))) {
        move_run(a, is_store, data + (u32)(indices[0] + addend) * stride, lanes, size);
        return;
    }
    size_t skew = a->is_local ? size : 0; /* see cpu_scalar_number */
    if (a->is_local) {
        stride *= WARP;
        data = a->data + warp * a->count * stride + a->component * size * WARP;
    }
    if (active != ALL_LANES)
        EACH_BIT (lane, active)
            move(is_store, data + (u32)(indices[lane] + addend) * stride + lane * skew, lanes + lane * size,
                 size);
    else if (stride != size || !move_halves(is_store, data, indices, addend, lanes, size))
        _Pragma("GCC unroll 4") for (size_t lane = 0; lane < WARP; lane++, data += skew)
            move(is_store, data + (u32)(indices[lane] + addend) * stride, lanes + lane * size, size);
}

#endif
