/* The step that lists a sum's terms, and the inner loops of the accumulator. */
#include "bytecode/eval.h"
#include "exec_cpu/interp/simd/simd.h"
#include "exec_cpu/sums/two_sum.h"

INLINE void append(cpu_terms *terms, const cpu_step *step, const u32 *restrict indices,
                   const void *restrict values, u32 active, bool is_f64) {
    u32 *restrict cells = terms->cells + terms->count, components = step->components,
                  component = step->component;
    f64 *restrict out = terms->values + terms->count;
    terms->count += (u32)__builtin_popcount(active);
    if (active == ALL_LANES) {
        for (unsigned lane = 0; lane < WARP; lane++) cells[lane] = indices[lane] * components + component;
        for (unsigned lane = 0; lane < WARP; lane++)
            out[lane] = is_f64 ? ((const f64 *)values)[lane] : (f64)((const f32 *)values)[lane];
        return;
    }
    EACH_BIT (lane, active) {
        *cells++ = indices[lane] * components + component;
        *out++ = is_f64 ? ((const f64 *)values)[lane] : (f64)((const f32 *)values)[lane];
    }
}

const cpu_step *FOR_ISA(cpu_add_terms)(const cpu_step *step, cpu_batch *batch) {
    cpu_terms *terms = (cpu_terms *)cpu_array_of(step, batch)->data;
    EACH_BIT (warp, batch->active.live) {
        const u32 *indices = cpu_lanes(batch->frame, step->a, warp, sizeof(u32));
        u32 active = batch->active.warps[warp];
        if (step->stored == KVM_F64)
            append(terms, step, indices, cpu_lanes(batch->frame, step->operands[2], warp, sizeof(f64)),
                   active, true);
        else
            append(terms, step, indices, cpu_lanes(batch->frame, step->operands[2], warp, sizeof(f32)),
                   active, false);
        if (terms->count >= CPU_DRAIN_AT && !cpu_drain_terms(terms)) {
            batch->status = KVM_ERROR_MEMORY;
            return NULL;
        }
    }
    return step + 1;
}

/* `errors` comes with the values that the terms were added to. Most lists round nowhere, which is cheaper to
 * see than by how much. */
INLINE bool find_errors(f64 *restrict errors, const f64 *restrict values, u32 count) {
    u64 differences = 0;
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++) {
        f64 sum = errors[i] + values[i];
        differences |= (bc_f64_bits(sum - errors[i]) ^ bc_f64_bits(values[i])) |
                       (bc_f64_bits(sum - values[i]) ^ bc_f64_bits(errors[i]));
    }
    if (!(differences << 1)) return false; /* only the sign of a zero differs */
    for (size_t i = 0; i < count; i++) errors[i] = cpu_error_of(errors[i], values[i]);
    return true;
}

/* Cells may repeat, so the additions are scalar. They only keep the old values, from which the errors follow
 * in vectors. */
static bool scatter_f32(f64 *restrict plane, const u32 *restrict cells, const f64 *restrict values, u32 count,
                        f64 *restrict errors) {
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        f64 *cell = plane + cells[i];
        errors[i] = *cell;
        *cell = errors[i] + values[i];
    }
    return find_errors(errors, values, count);
}

typedef f64 pair __attribute__((vector_size(16), aligned(8)));

INLINE void add_element(f64 *restrict cell, const f64 *restrict value, f64 *restrict old, unsigned components,
                        bool may_mask) {
    (void)may_mask;
#ifdef __AVX512VL__
    if (components == 4 || may_mask) {
        __mmask8 own = (__mmask8)((1u << components) - 1);
        __m256d before = _mm256_maskz_loadu_pd(own, cell);
        _mm256_storeu_pd(old, before);
        _mm256_mask_storeu_pd(cell, own, _mm256_add_pd(before, _mm256_loadu_pd(value)));
        return;
    }
#endif
    for (unsigned k = 0; k + 1 < components; k += 2) {
        pair before = *(pair *)(old + k) = *(const pair *)(cell + k);
        *(pair *)(cell + k) = before + *(const pair *)(value + k);
    }
    if (components == 3) cell[2] = (old[2] = cell[2]) + value[2];
}

/* A list of threes is never quite full, so there is a fourth value to read and to write. */
INLINE void add_elements(f64 *restrict plane, const cpu_terms *restrict terms, unsigned components,
                         bool may_mask, f64 *restrict olds) {
    const size_t count = terms->count / components;
#pragma GCC unroll 8
    for (size_t n = 0; n < count; n++) {
        size_t i = n * components;
        add_element(plane + terms->cells[i], terms->values + i, olds + i, components, may_mask);
    }
}

/* Judged by a list's first threes. Behind a masked store, a load of the same element or of a neighbour has to
 * wait: terms in order took 7.6 ns so, against 2.5. */
static bool lie_apart(const cpu_terms *terms) {
    enum { SAMPLE = 16 * 3 };
    u32 neighbours = 0;
    for (u32 i = 3; i < SAMPLE && i < terms->count; i += 3)
        neighbours += terms->cells[i] - terms->cells[i - 3] + 3 <= 6;
    return neighbours < 2;
}

#if VECTOR_BYTES == 32
/* Without masks, the cell behind an element is written too, with its own value. The additions wait for
 * memory, so the test for rounding is free here. Returns whether any may have rounded. */
static bool add_threes(f64 *restrict plane, const cpu_terms *restrict terms, f64 *restrict olds) {
    __m256d differences = _mm256_setzero_pd();
    const size_t count = terms->count / 3;
#pragma GCC unroll 4
    for (size_t n = 0; n < count; n++) {
        f64 *cell = plane + terms->cells[3 * n];
        __m256d before = _mm256_loadu_pd(cell), value = _mm256_loadu_pd(terms->values + 3 * n);
        __m256d sum = before + value;
        _mm256_storeu_pd(olds + 3 * n, before);
        _mm256_storeu_pd(cell, _mm256_blend_pd(sum, before, 8));
        differences = _mm256_or_pd(differences, _mm256_or_pd(_mm256_xor_pd(sum - before, value),
                                                             _mm256_xor_pd(sum - value, before)));
    }
    return !_mm256_testz_si256(_mm256_castpd_si256(differences),
                               _mm256_set_epi64x(0, INT64_MAX, INT64_MAX, INT64_MAX));
}
#endif

static bool scatter_elements(f64 *plane, const cpu_terms *terms, unsigned components, f64 *errors) {
#if VECTOR_BYTES == 32
    if (components == 3 && lie_apart(terms))
        return add_threes(plane, terms, errors) && find_errors(errors, terms->values, terms->count);
#endif
    if (components == 2)
        add_elements(plane, terms, 2, false, errors);
    else if (components == 4)
        add_elements(plane, terms, 4, false, errors);
    else if (VECTOR_BYTES == 64 && lie_apart(terms))
        add_elements(plane, terms, 3, true, errors);
    else
        add_elements(plane, terms, 3, false, errors);
    return find_errors(errors, terms->values, terms->count);
}

static bool scatter_f64(f64 *restrict plane, const u32 *restrict cells, const f64 *restrict values, u32 count,
                        f64 *restrict errors) {
    for (size_t i = 0; i < count; i++)
        errors[i] = cpu_add_to_cell(plane + 2 * (size_t)cells[i], values[i], true);
    i64 any = 0;
    for (size_t i = 0; i < count; i++) any |= cpu_matters(errors[i]);
    return any;
}

/* A bin's terms lie so close that thousands add up without rounding. Bins repeat through the range of f64. */
static void choose_bins(u32 *restrict cells, const cpu_terms *restrict terms, u32 count, u32 plane_cells,
                        bool is_f64) {
    unsigned shift = DBL_MANT_DIG - 1 + (is_f64 ? 5 : 4);
    for (size_t i = 0; i < count; i++)
        cells[i] = terms->cells[i] + (u32)(bc_f64_bits(terms->values[i]) >> shift) % CPU_BINS * plane_cells;
}

/* Most errors are zero, so they are passed over a warp at a time. */
static u32 log_errors(cpu_record *restrict log, const u32 *cells, const f64 *errors, u32 count) {
    u32 logged = 0;
    for (size_t first = 0; first < count; first += WARP) {
        size_t end = first + WARP < count ? first + WARP : count;
        i64 any = 0;
        for (size_t i = first; i < end; i++) any |= cpu_matters(errors[i]);
        for (size_t i = first; any && i < end; i++) {
            log[logged] = (cpu_record){cells[i], errors[i]};
            logged += cpu_matters(errors[i]);
        }
    }
    return logged;
}

/* Adds the upper half of `count` values to the lower. Returns whether that rounded. */
INLINE i64 halve(f64 *restrict out, const f64 *restrict values, size_t count) {
    i64 any = 0;
    for (size_t i = 0; i < count / 2; i++) {
        out[i] = values[i] + values[i + count / 2];
        any |= cpu_matters(cpu_error_of(values[i], values[i + count / 2]));
    }
    return any;
}

static bool total_warp(const u32 *cells, const f64 *values, f64 *total) {
    u32 differences = 0;
    for (size_t i = 0; i < WARP; i++) differences |= cells[i] ^ cells[0];
    f64 a[WARP / 2], b[WARP / 4];
    return !differences && !halve(a, values, WARP) && !halve(b, a, WARP / 2) && !halve(a, b, WARP / 4) &&
           !halve(b, a, WARP / 8) && !halve(total, b, WARP / 16);
}

/* Additions to one cell of a plane would each wait for the one before. */
static u32 fold(cpu_terms *terms) {
    u32 *cells = terms->cells, kept = 0;
    for (u32 first = 0; first < terms->count; first += WARP) {
        u32 count = terms->count - first < WARP ? terms->count - first : WARP;
        f64 total;
        if (count == WARP && cells[first] == cells[first + WARP - 1] &&
            total_warp(cells + first, terms->values + first, &total)) {
            terms->values[first] = total;
            count = 1;
        }
        for (u32 i = 0; kept != first && i < count; i++) {
            cells[kept + i] = cells[first + i];
            terms->values[kept + i] = terms->values[first + i];
        }
        kept += count;
    }
    return kept;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a type */
#define MERGE(name, T)                                                                               \
    static bool name(f64 *restrict plane, const T *restrict part, u32 count, f64 *restrict errors) { \
        i64 any = 0;                                                                                 \
        for (size_t i = 0; i < count; i++) {                                                         \
            errors[i] = cpu_error_of(plane[i], (f64)part[i]);                                        \
            plane[i] += (f64)part[i];                                                                \
            any |= cpu_matters(errors[i]);                                                           \
        }                                                                                            \
        return any;                                                                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
MERGE(merge, f64)
MERGE(merge_any_singles, f32)

/* Most arrays are cleared before a sum, and a zero changes at most the sign of another. */
static bool merge_singles(f64 *restrict plane, const f32 *restrict part, u32 count, f64 *restrict errors) {
    u32 any = 0;
    for (size_t i = 0; i < count; i++) any |= (u32)bc_f32_bits(part[i]);
    if (any) return merge_any_singles(plane, part, count, errors);
    for (size_t i = 0; i < count; i++) plane[i] += 0.0;
    return false;
}

static void round_plane(f32 *restrict array, const f64 *restrict plane, size_t count) {
    for (size_t i = 0; i < count; i++) {
        f32 rounded = (f32)plane[i];
        array[i] = isnan(array[i]) ? array[i] : rounded;
    }
}

const cpu_sum_loops FOR_ISA(cpu_sum_loops) = {{scatter_f32, scatter_f64},
                                              choose_bins,
                                              log_errors,
                                              scatter_elements,
                                              fold,
                                              merge,
                                              merge_singles,
                                              round_plane};
