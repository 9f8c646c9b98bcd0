/* A chain is one step for a run of arithmetic in which each instruction reads the result before it.
 * It takes eight vectors of lanes at a time through every link,
 * with the latest result in machine registers, the accumulator. That saves most loads and stores, which are
 * what limits single steps, and lets a division overlap with the work around it.
 *
 * A link can borrow an operand: where the batch loads consecutive elements of a read-only array, the load
 * copies nothing, and points the link at them. Such a chain's links are kept in the frame. */
#ifndef EXEC_CPU_INTERP_CHAIN_H
#define EXEC_CPU_INTERP_CHAIN_H

#include <stdint.h>

/* The most lanes that a chain takes at a time; a varying register has a multiple. */
enum { CHAIN_LANES = 128 };

typedef enum cpu_link_code {
    CPU_LINK_END,
#define LINK(name, ...) CPU_LINK_##name,
#include "exec_cpu/interp/links.def"
#undef LINK
} cpu_link_code;

/* Offsets from the frame. No register is at 0. */
typedef struct cpu_link {
    uint32_t code;
    uint32_t result; /* where to store it, or 0 */
    intptr_t x;      /* what to load into the accumulator first, or 0 */
    intptr_t y, z;
} cpu_link;

#endif
