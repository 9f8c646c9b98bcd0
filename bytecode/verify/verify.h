/* The verifier: types, structure, calls, limits, definite assignment and uniformity. */
#ifndef BYTECODE_VERIFY_VERIFY_H
#define BYTECODE_VERIFY_VERIFY_H

#include "bytecode/module.h"

typedef struct bc_fault {
    kvm_severity severity;
    uint32_t function; /* BC_NONE for the module as a whole */
    uint32_t inst;     /* in the function's written code; BC_NONE for its first line or its end */
    bc_ref value;      /* the operand or result at fault, or one of its components; or BC_NONE */
    bc_loc loc;
    const char *message;
    const char *hint; /* empty if there is none */
} bc_fault;

typedef BC_LIST(bc_fault) bc_faults;

/* Checking stops after this many faults. */
enum { BC_MAX_FAULTS = 100 };

/* Returns true, with each function's `scalar` and `facts` set, if the module may run. Else appends to
 * `faults` (in the module's arena) each error, followed by its notes. Runs under bc_try.
 *
 * A front end that has reported errors of its own may still call this to find more. It marks what it could
 * not make sense of with FAULTY instructions and values of KVM_NO_TYPE, which draw no further fault. */
bool bc_verify(bc_module *module, bc_faults *faults);

#endif
