/* All that a kernel's code knows about a sum, in either tier: a list to append its terms to. */
#ifndef EXEC_CPU_SUMS_TERMS_H
#define EXEC_CPU_SUMS_TERMS_H

#include "bytecode/limits.h"

#include <kvmrt/types.h>
#include <stdbool.h>
#include <stdint.h>

/* Code appends up to a warp of elements, and drains the list once it has CPU_DRAIN_AT terms. */
enum { CPU_DRAIN_AT = 512, CPU_MOST_TERMS = CPU_DRAIN_AT + BC_WARP_SIZE * KVM_MAX_COMPONENTS };

/* A **cell** is one scalar of the array, numbered from its start. */
typedef struct cpu_terms {
    _Alignas(64) double values[CPU_MOST_TERMS];
    uint32_t cells[CPU_MOST_TERMS];
    uint32_t count;
    uint32_t whole_count; /* of the terms that came with all of their element's others, in order */
} cpu_terms;

/* These two give false if memory ran out. The launch's error is then filled in, and `count` is not 0. */
bool cpu_drain_terms(cpu_terms *terms);
/* For a cell whose number may not fit the list. */
bool cpu_add_wide_term(cpu_terms *terms, uint64_t cell, double value);

#endif
