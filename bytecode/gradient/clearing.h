/* A stencil's last stage often only zeroes the adjoint of what it stored. In a time loop, the gather of the
 * step before adds to those same elements next. If that takes them for zeros, the stage need not run. */
#ifndef BYTECODE_GRADIENT_CLEARING_H
#define BYTECODE_GRADIENT_CLEARING_H

#include "bytecode/gradient/gradient.h"

/* Elements of an array of scalars. */
typedef struct bc_box {
    uint32_t first[KVM_MAX_RANK], count[KVM_MAX_RANK];
} bc_box;

/* Whether all that the last stage does is to zero a box of its only argument, which is a BC_ADJOINT. */
bool bc_ends_with_clearing(const bc_adjoint *adjoint, const bc_adjoint_stages *stages, bc_box *box);

/* Makes the stages zero a box of a parameter's adjoint before they use it, if they can do that in passing. */
bool bc_absorb_clearing(bc_arena *arena, const bc_adjoint *adjoint, bc_adjoint_stages *stages, uint32_t param,
                        const bc_box *box);

#endif
