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

typedef enum bc_input_kind {
    BC_INPUT_SCALAR, /* a component of parameter `index` */
    BC_INPUT_LENGTH, /* of parameter `index`; `component` is the dimension */
    BC_INPUT_THREADS /* `gdim` along the axis in `component` */
} bc_input_kind;

/* A number that a launch gives. */
typedef struct bc_input {
    bc_input_kind kind;
    uint32_t index, component;
} bc_input;

typedef BC_LIST(bc_input) bc_input_list;

static inline uint64_t bc_read_input(bc_input input, const uint32_t threads[3], const bc_argument *args) {
    return input.kind == BC_INPUT_SCALAR   ? args[input.index].bits[input.component]
           : input.kind == BC_INPUT_LENGTH ? args[input.index].shape[input.component]
                                           : threads[input.component];
}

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

typedef struct bc_input_history {
    bc_input input;
    uint64_t bits;
    uint64_t since;             /* the time at which it took that value */
    uint64_t launches, changes; /* with that value; to another */
} bc_input_history;

/* Its fields are private. All zeros never chooses anything. */
typedef struct bc_specialiser {
    bc_patience patience;
    _Atomic unsigned set_count;
    bc_constants sets[BC_MOST_SPECIALISED];

    _Atomic bool is_held; /* by the one thread that may touch the rest */
    uint64_t last_choice;
    uint32_t input_count;
    bc_input_history inputs[BC_MOST_INPUTS];
} bc_specialiser;

/* The inputs that are worth knowing, at most BC_MOST_INPUTS. Runs under bc_try, in the kernel's arena. */
bc_input_list bc_find_inputs(const bc_kernel *general);

/* `s` is all zeros. */
void bc_start_specialiser(bc_specialiser *s, const bc_input *inputs, uint32_t count, bc_patience patience);

/* Both of those. NULL if the kernel has no input worth knowing. */
bc_specialiser *bc_new_specialiser(const bc_kernel *general, bc_patience patience);

/* Constants that hold for this launch, or NULL. There are at most BC_MOST_SPECIALISED sets, whose addresses
 * never change, and so can be part of a variant's key. `time` is what the general variant has taken so far.
 * Threads may call this at once. */
const bc_constants *bc_choose_constants(bc_specialiser *s, const uint32_t threads[3], const bc_argument *args,
                                        uint64_t time);

/* The pass: writes the constants in place of their inputs. */
void bc_specialise(bc_kernel *kernel, const bc_constants *constants);

#endif
