/* What a function, with all that it calls, does with its arrays. This decides which are exact sums.
 *
 * A **sum** is a float array parameter that a kernel touches only by `atomic.add` without its old value.
 * Each of its scalars ends the launch as the exact total of its earlier value and its terms, rounded once.
 * The code is judged as it was written, so the answer never depends on the optimiser or the device. */
#ifndef BYTECODE_ANALYSIS_ARRAY_USES_H
#define BYTECODE_ANALYSIS_ARRAY_USES_H

#include "bytecode/module.h"

typedef struct bc_array_use {
    bool has_terms;        /* an `atomic.add` whose old value is not taken */
    bool has_atomics;      /* of any kind */
    bool depends_on_order; /* an atomic whose result does, were the elements floats */
    bool swaps_floats;     /* an `atomic.cas` of a float's bits, as a shader adds to a block of words */
    bool is_read;
    const bc_inst *other; /* the first access that is no term, or NULL */
    bc_loc first_atomic;
} bc_array_use;

/* An array of floats that has terms, or other atomics whose order shows. */
typedef struct bc_float_atomics {
    const char *array;
    uint32_t param;     /* BC_NONE for a shared array */
    const char *reason; /* why the order shows; NULL for a sum */
    bc_loc loc;         /* of that reason; of a sum's first term */
} bc_float_atomics;

typedef struct bc_array_uses {
    const bc_array_use *params;
    uint64_t sums;            /* of a kernel: a bit for each parameter */
    bool has_atomics;         /* on a parameter */
    bool takes_shared_values; /* the old values of shared atomics, which may differ between runs */
    /* A kernel's parameters in order, and then the first BC_MAX_LISTED_SHARED shared arrays. */
    BC_LIST(bc_float_atomics) float_atomics;
} bc_array_uses;

enum { BC_MAX_LISTED_SHARED = 64 };

/* Sets the `array_uses` of a well-formed function, whose callees have theirs. */
void bc_find_array_uses(const bc_module *module, bc_function *function);

static inline bool bc_is_sum(const bc_function *kernel, uint32_t param) {
    return kernel->array_uses->sums >> param & 1;
}

/* Whether a second run of the kernel would repeat its terms, and change nothing else. */
bool bc_can_repeat(const bc_function *kernel);

#endif
