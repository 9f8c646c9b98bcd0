/* Float additions that lose nothing: each returns what it rounded away. */
#ifndef EXEC_CPU_SUMS_TWO_SUM_H
#define EXEC_CPU_SUMS_TWO_SUM_H

#include <float.h>
#include <math.h>
#include <stdbool.h>

/* a + b - (a + b rounded), exactly (Knuth's TwoSum); NaN if the sum is not finite. */
static inline double cpu_error_of(double a, double b) {
    double sum = a + b, b_part = sum - a;
    return (a - (sum - b_part)) + (b - b_part);
}

/* Neither zero nor NaN. */
static inline bool cpu_matters(double error) {
    return fabs(error) > 0;
}

/* Adds to a cell of a plane, and returns the part that the cell cannot hold. For an f64 array the cell is a
 * high and a low part, and takes no term so large that 2^63 of them could overflow. */
static inline double cpu_add_to_cell(double *cell, double term, bool is_f64) {
    if (is_f64 && fabs(term) >= 0x1p960 && fabs(term) <= DBL_MAX) return term;
    double error = cpu_error_of(cell[0], term);
    cell[0] += term;
    if (!is_f64) return error;
    double rest = cpu_error_of(cell[1], error);
    cell[1] += error;
    return rest;
}

#endif
