#ifndef EXEC_CPU_INTERP_SERIES_H
#define EXEC_CPU_INTERP_SERIES_H

#include <stdint.h>

/* Batches that follow each other along x or y, and have the same active lanes. Native code runs them in one
 * call, and keeps `first_gid` at the one that it has come to. */
typedef struct cpu_series {
    uint32_t first_gid[3]; /* of a batch's first block */
    uint32_t steps[2];     /* what each batch adds to its x and y */
    uint32_t count;
} cpu_series;

#endif
