/* The CPU's accumulator for exact sums. A term may pass through four stores, and none of them rounds:
 *
 *   the list        where the kernel's code appends it (terms.h). Each worker has its own
 *   a plane         a double for each cell. What an addition rounds away goes on as a term of its own.
 *                   A worker gets one once it has had many terms beside the array's size, if that is small
 *                   enough. If it then rounds often, it gets **bins**: a plane for each range of exponents
 *   a bucket        a range of cells that all workers share. They log terms, and hand them over in bulk.
 *                   A bucket keeps them as records until it has many, and then in a plane
 *   a long integer  made for one cell, when a bucket's plane has to round
 *
 * After the kernel, each bucket is finished: the planes, the records and the array's earlier values are added
 * up and rounded once. Nothing the size of a large array is made or visited until terms have paid for it. */
#ifndef EXEC_CPU_SUMS_ACCUMULATOR_H
#define EXEC_CPU_SUMS_ACCUMULATOR_H

#include "exec_cpu/interp/handlers.h"
#include "exec_cpu/sums/long_integer.h"
#include "exec_cpu/sums/terms.h"
#include "exec_cpu/sums/two_sum.h"

/* A plane is made once there is a term for every so many of its cells. */
enum { CPU_CELLS_PER_TERM = 8 };
/* The bytes of a plane that the L2 cache will hold. */
enum { CPU_SMALL_PLANE = 1 << 20 };

/* ---- slabs.c: memory that lasts for the launch ---- */

typedef struct cpu_slabs {
    const kvm_services *services;
    kvm_error *error; /* of the call that is using them */
    struct cpu_slab *last;
    char *free, *end;
    size_t total;
} cpu_slabs;

/* Aligned to 8 bytes, and from 1 KiB on to a cache line. It holds anything. NULL, with the error filled in,
 * if memory has run out. */
void *cpu_carve(cpu_slabs *slabs, size_t size);
/* For what only saves time. It takes `size` from `*budget`, which is atomic, and leaves the error alone. */
void *cpu_carve_if_possible(cpu_slabs *slabs, size_t size, uint64_t *budget);
/* `slabs` may lie in its own memory. */
void cpu_return_slabs(const cpu_slabs *slabs);

/* ---- buckets.c ---- */

typedef struct cpu_chunk {
    struct cpu_chunk *next;
    uint32_t count, capacity;
    cpu_record records[];
} cpu_chunk;

enum { CPU_LONGS_PER_GROUP = 16 };
typedef struct cpu_long_group {
    cpu_limb *longs[CPU_LONGS_PER_GROUP];
} cpu_long_group;

typedef struct cpu_bucket {
    cpu_chunk *chunks;
    double *plane;           /* once it has one, it has no records */
    cpu_long_group **groups; /* NULL, as each group and each long integer is, until it is needed */
    uint32_t record_count;
    bool is_locked; /* atomic */
} cpu_bucket;

typedef struct cpu_own_plane {
    struct cpu_own_plane *next;
    double *cells;
} cpu_own_plane;

/* The bytes that a launch's workers may still take for themselves. They can do without, so these must never
 * be the memory that a bucket then lacks. */
typedef struct cpu_budgets {
    uint64_t planes, logs;
} cpu_budgets;

typedef struct cpu_sum {
    const cpu_isa *isa;
    char *array;
    uint64_t cells;
    uint64_t terms_before_plane; /* for each worker */
    unsigned components;
    bool is_f64;
    unsigned shift; /* a bucket has 2^shift cells, but for the last */
    uint32_t bucket_count;
    cpu_bucket *buckets;
    /* Atomic: */
    cpu_own_plane *own_planes; /* of the workers that have one */
    cpu_budgets *budgets;
} cpu_sum;

static inline size_t cpu_bucket_cells(const cpu_sum *sum, const cpu_bucket *bucket) {
    uint64_t left = sum->cells - ((uint64_t)(bucket - sum->buckets) << sum->shift), full = UINT64_C(1)
                                                                                           << sum->shift;
    return (size_t)(left < full ? left : full);
}

/* A cell's number in its bucket. */
static inline size_t cpu_in_bucket(const cpu_sum *sum, uint64_t cell) {
    return (size_t)(cell & ((UINT64_C(1) << sum->shift) - 1));
}

static inline size_t cpu_plane_size(const cpu_sum *sum, size_t cells) {
    return (cells << sum->is_f64) * sizeof(double);
}

/* Fills `size` bytes with -0.0, the one value that adds nothing. Accepts NULL. */
double *cpu_clear_plane(void *memory, size_t size);

/* All that follows gives false if memory has run out. */

/* Adds to the long integer of one of a bucket's cells. */
bool cpu_spill(cpu_slabs *slabs, const cpu_sum *sum, cpu_bucket *bucket, size_t cell, double term);

static inline bool cpu_add_in_bucket(cpu_slabs *slabs, const cpu_sum *sum, cpu_bucket *bucket, size_t cell,
                                     double term) {
    double error = cpu_add_to_cell(bucket->plane + (cell << sum->is_f64), term, sum->is_f64);
    return !cpu_matters(error) || cpu_spill(slabs, sum, bucket, cell, error);
}

/* Adds a bucket's records to the plane that it has been given. */
bool cpu_add_records(cpu_slabs *slabs, const cpu_sum *sum, cpu_bucket *bucket);

/* Gives records to their buckets, from any thread. Neighbours in one bucket take its lock once. */
bool cpu_deposit(cpu_slabs *slabs, const cpu_sum *sum, const cpu_record *records, size_t count);

/* ---- collect.c ---- */

/* What one worker has of one sum. All zeros but for the first two pointers to begin with. */
typedef struct cpu_collector {
    cpu_terms terms; /* first, so that the list leads here */
    cpu_sum *sum;
    cpu_slabs *slabs;
    uint64_t term_count, error_count;
    bool has_asked_for_plane, has_asked_for_bins;
    double *plane;
    double *bins; /* CPU_BINS planes, which take its place */
    cpu_record *log, *sorted;
    uint32_t log_count, log_capacity;
    uint32_t *bucket_ends; /* in `sorted` */
    double *finishing_plane;
} cpu_collector;

/* Empties the log into the buckets. */
bool cpu_flush_log(cpu_collector *collector);

/* ---- finish.c ---- */

/* Writes a bucket's cells of the array, once every list and log is empty. */
bool cpu_finish_bucket(cpu_collector *collector, cpu_bucket *bucket);

#endif
