/* What the passes write and the host's side reads: the private parts of an interface, and the layout of the
 * status and of printed lines. */
#ifndef BYTECODE_GPU_RECORDS_H
#define BYTECODE_GPU_RECORDS_H

#include "bytecode/analysis/trips.h"
#include "bytecode/gpu/dispatch.h"

#define BC_GPU_ITEMS(type, interface, span) \
    ((const type *)((const char *)(interface) + (interface)->span.offset))

/* A record is the number of its site, from 1, then the thread's gid, then the site's values: two words for
 * one of 64 bits, else one. */
enum { BC_GPU_RECORD_SITE, BC_GPU_RECORD_GID, BC_GPU_RECORD_VALUES = 4 };

enum {
    BC_GPU_STATUS_HALTED, /* a ticket, or 0 */
    BC_GPU_STATUS_CAUSE,  /* a bc_gpu_outcome, where nothing else shows it */
    BC_GPU_STATUS_TRAP    /* a record, whose site is 0 until a thread claims it */
};

/* Records follow the header. One whose site is 0 ends them early. */
enum { BC_GPU_LINES_TAKEN, BC_GPU_LINES_DROPPED_LOW, BC_GPU_LINES_DROPPED_HIGH };

/* The file goes by its path, since a cached interface may serve a module that numbers its files otherwise. */
typedef struct bc_gpu_place {
    uint32_t line, column;
    uint32_t path; /* where it begins in `site_data` */
} bc_gpu_place;

/* A check or a PRINT. */
typedef struct bc_gpu_site {
    uint16_t op, value_count;
    uint32_t aux;
    bc_gpu_place at, call;
    uint32_t types, text; /* where in `site_data` a kvm_scalar byte for each value, and the text, begin */
} bc_gpu_site;

/* No message shows the first operand of these, so their records leave it out. */
static inline unsigned bc_gpu_first_recorded(bc_op op) {
    return op == BC_CHECK_INDEX || op == BC_ASSERT;
}

/* Beside the pure opcodes, a term may be one of these. */
enum { BC_GPU_TERM_UNKNOWN = BC_OP_LIMIT, BC_GPU_TERM_CONSTANT, BC_GPU_TERM_INPUT };

/* A node of an expression over a launch's arguments. */
typedef struct bc_gpu_term {
    uint16_t op;
    uint8_t result, operand_count;
    uint32_t operands[3]; /* terms */
    bc_gpu_input input;
    uint64_t bits; /* a constant's, or the most that an unknown can be */
} bc_gpu_term;

/* A loop that leaves when its counter passes a test, and else updates it. In the order of the code. */
typedef struct bc_gpu_loop {
    uint32_t depth;              /* among loops, from 0 */
    uint32_t fixed_iterations;   /* if not 0, it needs no counter */
    uint32_t weight;             /* of an iteration, without the loops in it; at least 1 */
    bc_counting counting;        /* all zeros if it has no counter */
    uint32_t start, bound, step; /* terms */
} bc_gpu_loop;

/* Beyond its trips, a loop makes the iteration that finds the test true, and the one in which a team learns
 * that all of its threads have left. */
enum { BC_GPU_LAST_ITERATIONS = 2 };

/* The most times that a loop's body can begin, each time it is entered. `launch` may be NULL. */
uint64_t bc_gpu_count_iterations(const bc_gpu_loop *loop, const bc_gpu_term *terms,
                                 const bc_gpu_launch *launch);

/* The most iterations of loops[*next] and the loops in it, in all; if `weighs`, each counts as its weight.
 * Steps
 * `*next` past them. */
uint64_t bc_gpu_count_nest(const bc_gpu_loop *loops, uint32_t count, uint32_t *next, const bc_gpu_term *terms,
                           const bc_gpu_launch *launch, bool weighs);

static inline uint64_t bc_gpu_add_iterations(uint64_t a, uint64_t b) {
    return a + b < a ? BC_ENDLESS : a + b;
}

/* The value of an input that is the same for a whole launch. False for any other. */
bool bc_gpu_launch_value(const bc_gpu_input *input, const bc_gpu_launch *launch, uint64_t *bits);

#endif
