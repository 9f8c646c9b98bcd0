/* All that a kernel's code knows about a sum, in either tier: a list to append its terms to. */
#ifndef EXEC_CPU_SUMS_TERMS_H
#define EXEC_CPU_SUMS_TERMS_H

#include "bytecode/limits.h"

#include <stdbool.h>
#include <stdint.h>

/* Code appends up to a warp of terms, and drains the list once it has CPU_DRAIN_AT. */
enum { CPU_DRAIN_AT = 256, CPU_MOST_TERMS = CPU_DRAIN_AT + BC_WARP_SIZE };

/* A **cell** is one scalar of the array, numbered from its start. */
typedef struct cpu_terms {
    double values[CPU_MOST_TERMS];
    uint32_t cells[CPU_MOST_TERMS];
    uint32_t count;
} cpu_terms;

/* These two give false if memory ran out. The launch's error is then filled in, and `count` is not 0. */
bool cpu_drain_terms(cpu_terms *terms);
/* For a cell whose number may not fit the list. */
bool cpu_add_wide_term(cpu_terms *terms, uint64_t cell, double value);

#endif
