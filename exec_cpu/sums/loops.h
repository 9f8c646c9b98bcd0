/* The accumulator's inner loops, which interp/simd/sums.c compiles for each instruction set. */
#ifndef EXEC_CPU_SUMS_LOOPS_H
#define EXEC_CPU_SUMS_LOOPS_H

#include "exec_cpu/sums/terms.h"

#include <stddef.h>

enum { CPU_BINS = 16 };

typedef struct cpu_record {
    uint64_t cell;
    double value;
} cpu_record;

/* One that takes `errors` writes there what each addition rounded away, and returns false only if none of it
 * matters. */
typedef struct cpu_sum_loops {
    /* Adds terms to their cells of a plane: for an f32 array, and for an f64 one. */
    bool (*scatter[2])(double *plane, const uint32_t *cells, const double *values, uint32_t count,
                       double *errors);
    /* Numbers each term's cell as if the bins, of `plane_cells` each, were one plane. */
    void (*choose_bins)(uint32_t *cells, const cpu_terms *terms, uint32_t count, uint32_t plane_cells,
                        bool is_f64);
    /* Writes a record for each error that matters, with room for `count`. Returns how many there are. */
    uint32_t (*log_errors)(cpu_record *log, const uint32_t *cells, const double *errors, uint32_t count);

    /* The rest are for f32 arrays. */

    /* As `scatter`, for whole elements of 2 to 4 components. It may take three cells as four, so a spare
     * double must follow the plane. */
    bool (*scatter_elements)(double *plane, const cpu_terms *terms, unsigned components, double *errors);

    /* Makes one term of each warp's worth that has a single cell and an exact total. Returns the new count.
     */
    uint32_t (*fold)(cpu_terms *terms);
    bool (*merge)(double *plane, const double *part, uint32_t count, double *errors);
    bool (*merge_singles)(double *plane, const float *part, uint32_t count, double *errors);
    /* A NaN in the array keeps its bits. */
    void (*round)(float *array, const double *plane, size_t count);
} cpu_sum_loops;

#endif
