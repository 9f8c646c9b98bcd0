/* The checker of code between the passes. The verifier judges what users write; this judges what we make of
 * it, so whatever it finds is a bug in a pass. */
#ifndef BYTECODE_CHECK_H
#define BYTECODE_CHECK_H

#include "bytecode/lower.h"

/* How far lowering has come. Each form keeps the rules of those before it, unless it says otherwise. */
typedef enum bc_form {
    BC_FORM_INLINED,   /* scalars, well nested, and of the right types; a kernel has no calls */
    BC_FORM_UNCHAINED, /* no `else if` */
    BC_FORM_EXPANDED,  /* only basic operations, and those that the target keeps */
    BC_FORM_CHECKED,   /* an access has one unsigned index */
    BC_FORM_LOWERED,   /* all that lower.h says of a kernel */
    BC_FORM_THREADED,  /* for a GPU: the only built-ins are the hardware's, and lengths are inputs */
    BC_FORM_BOUNDED,   /* no STEP_ instructions, so a `for` need no longer be counted */
    BC_FORM_LOCKSTEP,  /* checks are written out, and a warp instruction has one more operand. A path may now
                          leave a register unassigned */
    BC_FORM_GPU        /* all that gpu/gpu.h says */
} bc_form;

/* What a target asks beyond that: gives what is wrong with an instruction, or NULL. */
typedef struct bc_target_rules {
    const char *(*judge)(const void *context, bc_form form, const bc_inst *inst);
    const void *context;
} bc_target_rules;

typedef struct bc_breach {
    const char *what; /* NULL if the code keeps every rule */
    uint32_t inst;
} bc_breach;

/* The first breach. Runs under bc_try. */
bc_breach bc_check(const bc_kernel *kernel, const bc_target *target, bc_target_rules rules, bc_form form);

#endif
