/* The math functions, written once over the basic operations so that every device gives the same bits. */
#ifndef BYTECODE_MATH_MATH_H
#define BYTECODE_MATH_MATH_H

#include "bytecode/builder.h"

/* Emits the code of a BC_IS_MATH opcode, and returns its result. `y` is BC_NONE but for POW and ATAN2.
 * The code of an f32 function uses no 64-bit type. */
bc_ref bc_emit_math(bc_builder *b, bc_op op, bc_ref x, bc_ref y);

/* The same for a `fast` kernel on a device that has its own BC_EXP, which TANH and ERF then use. */
bc_ref bc_emit_math_with_exp(bc_builder *b, bc_op op, bc_ref x, bc_ref y);

#endif
