/* What the verifier's parts share. */
#ifndef BYTECODE_VERIFY_CHECKER_H
#define BYTECODE_VERIFY_CHECKER_H

#include "bytecode/verify/verify.h"

/* An instruction of some function's written code. `function` is BC_NONE if there is none. */
typedef struct bc_site {
    uint32_t function, inst;
} bc_site;

/* What the verifier knows of a function when it checks the callers. */
typedef struct bc_summary {
    bool bad_signature;   /* calls of it cannot be checked */
    bool bad_flow;        /* its paths cannot be followed */
    bc_site needs_thread; /* where it, or a func that it calls, does what only a kernel may */
    bc_site needs_host;
    uint64_t own_shared_bytes, own_local_bytes;
    BC_LIST(uint32_t) array_owners; /* its callees that have arrays, or call such a func */
    uint32_t listed_by, visited_by; /* a function's number, plus one */
    const uint32_t *block;          /* of the kernels that run it; NULL if there is none */
    bool blocks_differ;
    struct bc_uniformity *uniformity;
} bc_summary;

typedef struct bc_checker {
    bc_module *module;
    bc_arena *scratch;
    bc_faults *faults;
    uint32_t error_count;
    bool saw_faulty; /* the front end has reported something */
    bc_summary *summaries;
    uint64_t owners_visited;
    bc_site at;
} bc_checker;

static inline bc_function *bc_checked_function(const bc_checker *c) {
    return &c->module->functions.at[c->at.function];
}

/* Reports an error at c->at, and returns false. A hint or note belongs to the latest error. */
bool bc_reject(bc_checker *c, bc_ref value, const char *format, ...) BC_PRINTF(3, 4);
bool bc_advise(bc_checker *c, const char *format, ...) BC_PRINTF(2, 3);
void bc_note(bc_checker *c, bc_site site, bc_ref value, const char *format, ...) BC_PRINTF(4, 5);

/* A value of the checked function as a message names it: "'pos.x'", "the literal 1.5". */
const char *bc_mention(const bc_checker *c, bc_ref value);

/* Names, parameters and block sizes. */
void bc_check_declarations(bc_checker *c);

/* These check the function at c->at. */
void bc_check_adjoint(bc_checker *c);
void bc_check_types(bc_checker *c);
void bc_check_structure(bc_checker *c);

/* Returns the functions with callees before their callers, having refused recursion. */
uint32_t *bc_order_by_calls(bc_checker *c);

/* Tells each func the block size of the kernels that call it. `order` is from the above. */
void bc_find_block_sizes(bc_checker *c, const uint32_t *order);

/* These come after the function's callees. */
void bc_check_context_and_limits(bc_checker *c);
void bc_check_paths(bc_checker *c);

#endif
