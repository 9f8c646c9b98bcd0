/* Brings all the parts of a bucket's cells together in one plane, and rounds them into the array. */
#include "exec_cpu/sums/accumulator.h"

enum { STRETCH = 256 };

typedef struct finisher {
    cpu_slabs *slabs;
    const cpu_sum *sum;
    cpu_bucket *bucket;
    size_t cells;
    /* The bucket's part of the array, as whichever it is. */
    float *singles;
    double *doubles;
} finisher;

/* NOLINTBEGIN(bugprone-macro-parentheses): `r` is declared */
#define EACH_RECORD(r, bucket)                                                  \
    for (const cpu_chunk *chunk = (bucket)->chunks; chunk; chunk = chunk->next) \
        for (const cpu_record *r = chunk->records; r < chunk->records + chunk->count; r++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool add(const finisher *f, size_t cell, double term) {
    return cpu_add_in_bucket(f->slabs, f->sum, f->bucket, cell, term);
}

/* Leaves the rounded total of each cell that has a long integer in the plane. */
static void round_longs(const finisher *f) {
    bool is_f64 = f->sum->is_f64;
    for (size_t first = 0; f->bucket->groups && first < f->cells; first += CPU_LONGS_PER_GROUP) {
        const cpu_long_group *group = f->bucket->groups[first / CPU_LONGS_PER_GROUP];
        for (size_t k = 0; group && k < CPU_LONGS_PER_GROUP; k++) {
            cpu_limb *number = group->longs[k];
            if (!number) continue;
            double *cell = f->bucket->plane + ((first + k) << is_f64);
            if (!isfinite(cell[0])) continue;
            cpu_long_add(number, cell[0], is_f64);
            if (is_f64) cpu_long_add(number, cell[1], is_f64);
            cell[is_f64] = 0;
            cell[0] = cpu_long_round(number, is_f64);
        }
    }
}

/* A NaN that was there keeps its bits. Adding a low part of zero could change the sign of a zero. */
static void write_cell(const finisher *f, size_t i) {
    const double *cell = f->bucket->plane + (i << f->sum->is_f64);
    if (!f->sum->is_f64) {
        if (!isnan(f->singles[i])) f->singles[i] = (float)cell[0];
    } else if (!isnan(f->doubles[i])) {
        f->doubles[i] = isfinite(cell[0]) && cell[1] != 0 ? cell[0] + cell[1] : cell[0];
    }
}

/* Touches only the cells that have records, in the array and in the plane. */
static bool finish_records(const finisher *f) {
    const cpu_sum *sum = f->sum;
    double *plane = f->bucket->plane;
    EACH_RECORD(r, f->bucket) __builtin_prefetch(sum->array + (r->cell << (2 + sum->is_f64)), 1);
    EACH_RECORD(r, f->bucket) {
        size_t i = cpu_in_bucket(sum, r->cell);
        plane[(i << sum->is_f64) + sum->is_f64] = -0.0;
        plane[i << sum->is_f64] = sum->is_f64 ? -0.0 : (double)f->singles[i];
    }
    /* An f64 may be too large for the plane, so it is added like a term: once, since it leaves -0.0 behind.
     */
    EACH_RECORD(r, f->bucket) {
        size_t i = cpu_in_bucket(sum, r->cell);
        if (!sum->is_f64) break;
        if (!add(f, i, f->doubles[i])) return false;
        f->doubles[i] = -0.0;
    }
    if (!cpu_add_records(f->slabs, sum, f->bucket)) return false;
    round_longs(f);
    EACH_RECORD(r, f->bucket) write_cell(f, cpu_in_bucket(sum, r->cell));
    return true;
}

/* For an f32 array: adds either a plane or the array's own values. */
static bool merge_singles(const finisher *f, const double *part) {
    const cpu_sum_loops *loops = f->sum->isa->sums;
    for (size_t first = 0; first < f->cells; first += STRETCH) {
        double errors[STRETCH], *into = f->bucket->plane + first;
        uint32_t count = f->cells - first < STRETCH ? (uint32_t)(f->cells - first) : STRETCH;
        bool has_errors = part ? loops->merge(into, part + first, count, errors)
                               : loops->merge_singles(into, f->singles + first, count, errors);
        for (uint32_t i = 0; has_errors && i < count; i++)
            if (cpu_matters(errors[i]) && !cpu_spill(f->slabs, f->sum, f->bucket, first + i, errors[i]))
                return false;
    }
    return true;
}

static bool merge_doubles(const finisher *f, const double *part) {
    for (size_t i = 0; i < f->cells; i++) {
        if (!add(f, i, part ? part[2 * i] : f->doubles[i])) return false;
        if (part && cpu_matters(part[2 * i + 1]) && !add(f, i, part[2 * i + 1])) return false;
    }
    return true;
}

static bool finish_planes(const finisher *f, const cpu_own_plane *others, size_t offset) {
    bool (*merge)(const finisher *, const double *) = f->sum->is_f64 ? merge_doubles : merge_singles;
    for (; others; others = others->next)
        if (!merge(f, others->cells + offset)) return false;
    if (!merge(f, NULL) || !cpu_add_records(f->slabs, f->sum, f->bucket)) return false;
    round_longs(f);
    if (f->sum->is_f64)
        for (size_t i = 0; i < f->cells; i++) write_cell(f, i);
    else
        f->sum->isa->sums->round(f->singles, f->bucket->plane, f->cells);
    return true;
}

bool cpu_finish_bucket(cpu_collector *c, cpu_bucket *bucket) {
    const cpu_sum *sum = c->sum;
    const cpu_own_plane *own = sum->own_planes;
    if (!own && !bucket->plane && !bucket->chunks) return true;
    size_t first = (size_t)(bucket - sum->buckets) << sum->shift, offset = first << sum->is_f64;
    char *start = sum->array + (first << (2 + sum->is_f64));
    finisher f = {c->slabs, sum, bucket, cpu_bucket_cells(sum, bucket), (float *)start, (double *)start};
    if (bucket->plane) return finish_planes(&f, own, offset);
    if (own) {
        bucket->plane = own->cells + offset;
        return finish_planes(&f, own->next, offset);
    }
    if (!c->finishing_plane)
        c->finishing_plane = cpu_carve(c->slabs, cpu_plane_size(sum, cpu_bucket_cells(sum, sum->buckets)));
    bucket->plane = c->finishing_plane;
    return bucket->plane && finish_records(&f);
}
