/* What a worker does with its own terms: it adds them to its plane, or else logs them for the buckets. */
#include "exec_cpu/sums/accumulator.h"

#include <string.h>

enum {
    FIRST_LOG = CPU_MOST_TERMS,
    LOG_GROWTH = 5,
    LONGEST_LOG = FIRST_LOG * LOG_GROWTH * LOG_GROWTH, /* with its sorted copy, it stays in the L2 cache */
    ROUNDING_SHARE = 8, /* a plane that rounds one addition in so many is worth replacing by bins */
    LARGEST_OWN_PLANES = 64 << 20
};

/* A counting sort. False if there is no memory for it. */
static bool sort_log(cpu_collector *c) {
    const cpu_sum *sum = c->sum;
    size_t ends_size = ((size_t)sum->bucket_count + 1) * sizeof *c->bucket_ends;
    if (!c->bucket_ends) c->bucket_ends = cpu_carve_if_possible(c->slabs, ends_size, &sum->budgets->logs);
    if (c->bucket_ends && !c->sorted)
        c->sorted = cpu_carve_if_possible(c->slabs, c->log_capacity * sizeof *c->sorted, &sum->budgets->logs);
    if (!c->bucket_ends || !c->sorted) return false;
    uint32_t *ends = memset(c->bucket_ends, 0, ends_size);
    const cpu_record *log = c->log, *log_end = log + c->log_count;
    cpu_record *sorted = c->sorted;
    unsigned shift = sum->shift;
    for (const cpu_record *r = log; r < log_end; r++) ends[(r->cell >> shift) + 1]++;
    for (uint32_t b = 0; b < sum->bucket_count; b++) ends[b + 1] += ends[b];
    for (const cpu_record *r = log; r < log_end; r++) sorted[ends[r->cell >> shift]++] = *r;
    return true;
}

bool cpu_flush_log(cpu_collector *c) {
    bool sorts = c->log_count > c->sum->bucket_count && c->sum->bucket_count > 1 && sort_log(c);
    uint32_t count = c->log_count;
    c->log_count = 0;
    return cpu_deposit(c->slabs, c->sum, sorts ? c->sorted : c->log, count);
}

/* For up to CPU_MOST_TERMS records. */
static bool make_room(cpu_collector *c, uint32_t count) {
    if (c->log_count + count <= c->log_capacity) return true;
    if (c->log_capacity == LONGEST_LOG) return cpu_flush_log(c);
    uint32_t capacity = c->log ? c->log_capacity * LOG_GROWTH : FIRST_LOG;
    size_t size = capacity * sizeof *c->log;
    cpu_record *log =
        c->log ? cpu_carve_if_possible(c->slabs, size, &c->sum->budgets->logs) : cpu_carve(c->slabs, size);
    if (!log) return c->log && cpu_flush_log(c);
    if (c->log) memcpy(log, c->log, c->log_count * sizeof *log);
    c->log = log;
    c->sorted = NULL;
    c->log_capacity = capacity;
    return true;
}

bool cpu_add_wide_term(cpu_terms *terms, uint64_t cell, double value) {
    cpu_collector *c = (cpu_collector *)terms;
    terms->count = !make_room(c, 1);
    if (terms->count) return false;
    c->log[c->log_count++] = (cpu_record){cell, value};
    c->term_count++;
    return true;
}

/* `count` planes in a row, or NULL. They only save time, so a worker that cannot have them goes on without.
 */
static double *new_planes(cpu_collector *c, size_t count) {
    cpu_sum *sum = c->sum;
    size_t cells = (size_t)sum->cells, size = cpu_plane_size(sum, cells * count);
    if (size > LARGEST_OWN_PLANES) return NULL;
    size += sizeof(double); /* for `scatter_elements` */
    cpu_own_plane *listed = cpu_carve_if_possible(c->slabs, count * sizeof *listed, &sum->budgets->logs);
    double *planes =
        listed ? cpu_clear_plane(cpu_carve_if_possible(c->slabs, size, &sum->budgets->planes), size) : NULL;
    for (size_t k = 0; planes && k < count; k++) {
        listed[k].cells = planes + (k * cells << sum->is_f64);
        listed[k].next = __atomic_exchange_n(&sum->own_planes, &listed[k], __ATOMIC_RELAXED);
    }
    return planes;
}

static void ask_for_plane(cpu_collector *c) {
    const cpu_sum *sum = c->sum;
    c->has_asked_for_plane = true;
    c->plane = new_planes(c, 1);
    if (!c->plane) return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < c->log_count; i++) {
        cpu_record r = c->log[i];
        r.value = cpu_add_to_cell(c->plane + (r.cell << sum->is_f64), r.value, sum->is_f64);
        if (cpu_matters(r.value)) c->log[kept++] = r;
    }
    c->log_count = kept;
}

static void note_errors(cpu_collector *c, uint32_t count) {
    c->error_count += count;
    if (c->has_asked_for_bins || c->error_count < c->term_count / ROUNDING_SHARE ||
        c->error_count < c->sum->cells * CPU_BINS / CPU_CELLS_PER_TERM + CPU_MOST_TERMS)
        return;
    c->has_asked_for_bins = true;
    c->bins = new_planes(c, CPU_BINS);
}

static void prefetch(const double *plane, const uint32_t *cells, size_t count, bool is_f64) {
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) __builtin_prefetch(plane + ((size_t)cells[i] << is_f64));
}

static bool add_to_plane(cpu_collector *c, uint32_t count, bool is_whole) {
    const cpu_sum *sum = c->sum;
    const cpu_sum_loops *loops = sum->isa->sums;
    _Alignas(64) double errors[CPU_MOST_TERMS];
    uint32_t binned[CPU_MOST_TERMS];
    if (c->bins) loops->choose_bins(binned, &c->terms, count, (uint32_t)sum->cells, sum->is_f64);
    double *plane = c->bins ? c->bins : c->plane;
    const uint32_t *cells = c->bins ? binned : c->terms.cells;
    if (cpu_plane_size(sum, (size_t)sum->cells * (c->bins ? CPU_BINS : 1)) > CPU_SMALL_PLANE)
        prefetch(plane, cells, count, sum->is_f64);
    bool has_errors = is_whole && !c->bins
                          ? loops->scatter_elements(plane, &c->terms, sum->components, errors)
                          : loops->scatter[sum->is_f64](plane, cells, c->terms.values, count, errors);
    if (!has_errors) return true;
    if (!make_room(c, count)) return false;
    uint32_t logged = loops->log_errors(c->log + c->log_count, c->terms.cells, errors, count);
    c->log_count += logged;
    note_errors(c, logged);
    return true;
}

static bool add_to_log(cpu_collector *c, uint32_t count) {
    if (!make_room(c, count)) return false;
    cpu_record *next = c->log + c->log_count;
    for (uint32_t i = 0; i < count; i++) next[i] = (cpu_record){c->terms.cells[i], c->terms.values[i]};
    c->log_count += count;
    return true;
}

bool cpu_drain_terms(cpu_terms *terms) {
    cpu_collector *c = (cpu_collector *)terms;
    if (!terms->count) return true;
    bool is_whole = terms->whole_count == terms->count;
    uint32_t count = c->sum->is_f64 || is_whole ? terms->count : c->sum->isa->sums->fold(terms);
    c->term_count += count;
    if (!c->has_asked_for_plane && c->term_count > c->sum->terms_before_plane) ask_for_plane(c);
    if (!(c->plane ? add_to_plane(c, count, is_whole) : add_to_log(c, count))) return false;
    terms->count = terms->whole_count = 0;
    return true;
}
