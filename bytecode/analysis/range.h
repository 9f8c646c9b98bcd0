/* Upper bounds on integers and bools, read as unsigned. A signed value whose bound is below its sign bit is
 * thereby known not to be negative. */
#ifndef BYTECODE_ANALYSIS_RANGE_H
#define BYTECODE_ANALYSIS_RANGE_H

#include "bytecode/module.h"

typedef struct bc_range {
    uint64_t most;
    bool exact; /* a constant */
} bc_range;

/* Whether signed and unsigned instructions agree on a value of this type and range. */
bool bc_reads_as_unsigned(kvm_scalar type, bc_range range);

/* Whether a STEP_ instruction can be a plain ADD or SUB, since no counter short of the bound would wrap. */
bool bc_step_cannot_wrap(bc_op op, kvm_scalar type, bc_range step, bc_range bound);

/* The bound of a value that no instruction assigns. */
uint64_t bc_bound_of_input(const bc_function *kernel, const bc_value *value);

/* The bound of a pure operation's result; `type` is its first operand's. */
uint64_t bc_bound_of_op(bc_op op, kvm_scalar type, kvm_scalar result, const bc_range *operands);

/* The bound of a lowered instruction's first result, given a range for each of up to three operands.
 * Nothing is known of another lane's value, which may have failed a check that this lane's passed. */
uint64_t bc_bound_of_result(const bc_code *code, const bc_inst *inst, const bc_range *operands);

#endif
