/* How each 32-bit integer runs across the lanes of a batch. An index that is level, or that rises by one,
 * lets both CPU tiers use a broadcast or a vector access in place of a gather, and check only its ends.
 *
 *     gid.x                 run 512, slope 1        in a block of 256
 *     lid.y                 run 16, slope 0         in a block of 16 by 16
 *     lid.y * n + lid.x     run 16, slope 1
 *     2 * gid.x - n         run 512, slope 2
 */
#ifndef BYTECODE_ANALYSIS_STRIDES_H
#define BYTECODE_ANALYSIS_STRIDES_H

#include "bytecode/analysis/lanes.h"

/* In each aligned run of so many lanes, a lane holds `slope` more than the one before it, modulo 2^32.
 * Shorter runs divide longer ones. A value of another type is either uniform or scattered. */
typedef struct bc_stride {
    uint32_t run, slope;
} bc_stride;

#define BC_UNIFORM ((bc_stride){UINT32_MAX, 0})
#define BC_SCATTERED ((bc_stride){1, 0})

/* Of a built-in, from its value in each of `count` lanes. `present` has a bit for each lane that holds a
 * thread. The runs to try come longest first, and end with 0. */
bc_stride bc_measure_stride(const uint32_t *values, const uint32_t *present, uint32_t count,
                            const uint32_t *runs);

/* Of a pure instruction's result, if every lane of a run computes it, active or not. */
bc_stride bc_stride_of_result(const bc_code *code, const bc_inst *inst, const bc_stride *strides);

/* What a tier makes of any instruction: that answer or a weaker one, or what it knows by itself. */
typedef bc_stride bc_stride_rule(const void *tier, const bc_inst *inst, const bc_stride *strides);

/* `strides` comes with those of the values that nothing assigns, and zeros for the rest, which this fills in.
 */
void bc_find_strides(const bc_code *code, const bc_lanes *lanes, const uint32_t *assignments,
                     bc_stride_rule *rule, const void *tier, bc_stride *strides);

#endif
