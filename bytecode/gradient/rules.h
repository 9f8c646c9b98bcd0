/* The derivative of each basic operation and math function on scalars. */
#ifndef BYTECODE_GRADIENT_RULES_H
#define BYTECODE_GRADIENT_RULES_H

#include "bytecode/builder.h"

/* Whether the operation's derivative by that float operand can be other than zero. */
bool bc_has_derivative(bc_op op, unsigned operand);

/* What such a derivative reads: a bit for each operand, and BC_READS_RESULT. */
enum { BC_READS_RESULT = 1 << 3 };
unsigned bc_derivative_reads(bc_op op, unsigned operand);

/* Emits the result's adjoint times that derivative, as a value of the operand's type. It is zero wherever the
 * adjoint is, even if the derivative is infinite or NaN. Only what the derivative reads need have a value. */
bc_ref bc_emit_derivative(bc_builder *b, bc_op op, unsigned operand, kvm_scalar type, const bc_ref *operands,
                          bc_ref result, bc_ref adjoint);

/* Whether the derivative is a factor that could be infinite or NaN. */
bool bc_derivative_scales(bc_op op, unsigned operand);

/* As above, but a zero adjoint times such a factor gives a NaN. */
bc_ref bc_emit_bare_derivative(bc_builder *b, bc_op op, unsigned operand, kvm_scalar type,
                               const bc_ref *operands, bc_ref result, bc_ref adjoint);

#endif
