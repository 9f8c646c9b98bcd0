/* Finds the accesses of GPU code whose address follows from an earlier one's, such as x[i + 256] from x[i].
 *
 * An index is computed modulo 2^32, so a driver's compiler must widen each one and add it to the array's
 * address. But both accesses are in bounds, with indices below 2^31. So the difference of the indices, read
 * as signed, is the true distance between the elements. */
#ifndef BYTECODE_GPU_ADDRESSES_H
#define BYTECODE_GPU_ADDRESSES_H

#include "bytecode/code.h"

typedef struct bc_address {
    /* An access to the same array that the thread has always made before this one, and whose own `anchor` is
     * BC_NONE or has a `step`. BC_NONE if there is none. */
    uint32_t anchor;
    bc_ref step;    /* a 32-bit integer that never changes, or BC_NONE, which stands for 1 */
    int32_t factor; /* the element lies factor * step behind the anchor's, a product that wraps as an i32 */
} bc_address;

/* A factor without a step is smaller than this. */
enum { BC_MOST_DISPLACEMENT = 1 << 20 };

/* One for each instruction. Without `steps`, only constant distances are found. */
const bc_address *bc_find_addresses(bc_arena *arena, const bc_code *code, bool steps);

#endif
