/* How often a counted loop goes round, given what is known of its start, bound and step. The compiler asks
 * with constants, and a GPU launch with its own arguments. */
#ifndef BYTECODE_ANALYSIS_TRIPS_H
#define BYTECODE_ANALYSIS_TRIPS_H

#include "bytecode/analysis/range.h"

/* The loop leaves once `test` holds between its counter and its bound. Each trip sets the counter to
 * `update` of itself and the step. It has no pointers, since caches hold it. */
typedef struct bc_counting {
    uint16_t test, update; /* LT, LE or EQ; and any operation on two integers, or a STEP_ one */
    uint8_t test_type, update_type;
    bool counter_is_first; /* of the test's operands */
    bool updates_first;    /* the test sees the counter after the trip's update */
} bc_counting;

#define BC_ENDLESS UINT64_MAX

/* The most times that the test can fail in a row, or BC_ENDLESS. If all three are exact, so is this. */
uint64_t bc_count_trips(bc_counting counting, bc_range start, bc_range bound, bc_range step);

#endif
