/* Specialising a hot kernel on what its launches repeat: integer and bool arguments, lengths, and the number
 * of threads. As constants these fold into addresses, turn divisions into multiplications, and decide
 * branches and trip counts. Floats gain little, and are left alone.
 *
 * An executor keeps a bc_specialiser for each general variant, and shows it each launch. Where that gives
 * constants, the executor may use a variant that is lowered with them (bc_pipeline.constants). The results
 * and the traps are the same. */
#ifndef BYTECODE_SPECIALISE_H
#define BYTECODE_SPECIALISE_H

#include "bytecode/lower.h"

enum { BC_MOST_SPECIALISED = 4, BC_MOST_INPUTS = 32 };

/* A value that a launch gives. `part` is a component, a dimension or an axis. */
typedef struct bc_input {
    enum { BC_INPUT_SCALAR, BC_INPUT_LENGTH, BC_INPUT_THREADS } kind;
    uint32_t param, part;
} bc_input;

typedef struct bc_constants {
    uint32_t count;
    struct bc_known {
        bc_input input;
        uint64_t bits;
    } at[BC_MOST_INPUTS];
} bc_constants;

/* When a kernel is hot. Time is in any unit, and counts only launches of the general variant. */
typedef struct bc_patience {
    uint64_t time;     /* worth a translation; a value must have held for half of it */
    uint32_t launches; /* and for this many launches */
} bc_patience;

typedef struct bc_specialiser bc_specialiser;

/* Runs under bc_try, in the kernel's arena. NULL if the kernel has no input worth knowing. */
bc_specialiser *bc_new_specialiser(const bc_kernel *general, bc_patience patience);

/* Constants that hold for this launch, or NULL. There are at most BC_MOST_SPECIALISED sets, whose addresses
 * never change, and so can be part of a variant's key. `time` is what the general variant has taken so far.
 * Threads may call this at once. */
const bc_constants *bc_choose_constants(bc_specialiser *s, const uint32_t threads[3], const bc_argument *args,
                                        uint64_t time);

/* The pass: writes the constants in place of their inputs. */
void bc_specialise(bc_kernel *kernel, const bc_constants *constants);

#endif
