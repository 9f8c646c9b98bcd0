/* Host code for a tape: lowered code that also reports how its floats depend on each other.
 *
 * Each float register gets a u32 beside it, the number of its **node** on the tape; 0 is a constant. The code
 * reports through **hooks**, which are calls of numbers that no function has. Nodes cross calls, launches and
 * accesses in a list that the interpreter keeps, with one place for each operand.
 *
 *     y = mul a, b        =>        y = mul a, b
 *                                   y' = call LINK(a', b, b', a)
 */
#ifndef BYTECODE_GRADIENT_HOST_H
#define BYTECODE_GRADIENT_HOST_H

#include "bytecode/lower.h"

typedef enum bc_hook {
    BC_HOOK_PUT = 1 << 30, /* node...: fills the list, for the next call, return, launch, fill or store */
    BC_HOOK_GET,           /* node... = the list, as the last call, return or load left it */
    BC_HOOK_LINK,          /* node = (node, partial derivative)... */
    BC_HOOK_EXTREME, /* node = (node, whether it equals the result) for an element that was just loaded, and
                        for the value of an `atomic.min` or `max` on it. The store follows */
    BC_HOOK_REFUSE, /* node = node: no gradient may pass. Its text is the cause, a line break, and the way out
                     */
    /* These follow the instruction that they report. */
    BC_HOOK_LOAD,  /* array, index, component */
    BC_HOOK_STORE, /* array, index, component, value */
    BC_HOOK_ALLOC, /* array */
    BC_HOOK_FILL,  /* array, value... */
    BC_HOOK_COPY   /* destination, source */
} bc_hook;

static inline bool bc_is_hook(const bc_inst *call) {
    return call->aux >= BC_HOOK_PUT;
}

/* As bc_lower_host, for a `wide` target. The code computes the same values, and has no atomics. */
bc_code *bc_lower_traced_host(bc_arena *arena, const bc_module *module, uint32_t function,
                              const bc_target *target, kvm_error *error);

#endif
