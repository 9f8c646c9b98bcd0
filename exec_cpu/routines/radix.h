/* The loops of a radix sort, for each type of key. A key's rank is an unsigned number that sorts as it does:
 * -0 has the rank of +0, and every NaN the highest. */
#ifndef EXEC_CPU_ROUTINES_RADIX_H
#define EXEC_CPU_ROUTINES_RADIX_H

#include "bytecode/types.h"

/* Keys, and their values or NULL. */
typedef struct cpu_items {
    char *keys;
    uint32_t *values;
} cpu_items;

typedef struct cpu_ranks {
    uint64_t least, most;
} cpu_ranks;

/* A key's digit is `((rank ^ flip) - base) >> shift & mask`. Only unsigned keys are flipped. */
typedef struct cpu_digit {
    uint64_t base, flip;
    uint32_t shift, mask;
} cpu_digit;

/* Each loop takes the items from `first` to before `end`. */
typedef struct cpu_radix {
    cpu_ranks (*measure)(cpu_items items, size_t first, size_t end);
    /* Sets the count of each digit. */
    void (*count)(cpu_items items, size_t first, size_t end, cpu_digit digit, uint32_t *counts);
    /* Copies each item to the next place of its digit. */
    void (*move)(cpu_items from, size_t first, size_t end, cpu_digit digit, uint32_t *places, cpu_items to);
    /* An insertion sort into the same places of `to`, which may be `from`. */
    void (*insert)(cpu_items from, size_t first, size_t end, cpu_items to);
    /* Finds the first run of several items whose ranks agree but for the bits below `digit`. Returns its
     * start and sets `*run_end`; or returns `end`. */
    size_t (*find_run)(cpu_items items, size_t first, size_t end, cpu_digit digit, size_t *run_end);
} cpu_radix;

const cpu_radix *cpu_radix_for(kvm_scalar type);

/* Loops to `count` and `move` keys whose ranks are less than 2^`width` above the digit's base. Floats of one
 * sign can take those of integers, which are quicker; the digit is then changed to suit. */
const cpu_radix *cpu_radix_within(kvm_scalar type, cpu_digit *digit, unsigned width);

#endif
