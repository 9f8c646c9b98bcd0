/* Writing scalar code as C expressions, for the passes and the math functions.
 * A function that returns a bc_ref appends one instruction whose result is a new temporary. */
#ifndef BYTECODE_BUILDER_H
#define BYTECODE_BUILDER_H

#include "bytecode/code.h"

typedef struct bc_builder {
    bc_code *code;
    bc_loc loc;      /* stamped on each instruction */
    uint32_t origin; /* likewise */
} bc_builder;

/* The operands end at the first BC_NONE; a `dst` of BC_NONE means no result. GT and GE become LT and LE. */
bc_inst *bc_emit(bc_builder *b, bc_op op, bc_ref dst, bc_ref x, bc_ref y, bc_ref z);

/* Appends a copy of an instruction, with the builder's place. */
bc_inst *bc_emit_copy(bc_builder *b, const bc_inst *inst);

bc_ref bc_temporary(bc_builder *b, kvm_scalar type);

/* The result's type follows from the opcode's signature. */
bc_ref bc_op1(bc_builder *b, bc_op op, bc_ref x);
bc_ref bc_op2(bc_builder *b, bc_op op, bc_ref x, bc_ref y);
bc_ref bc_op3(bc_builder *b, bc_op op, bc_ref x, bc_ref y, bc_ref z);

/* `y` becomes a constant of x's type. */
bc_ref bc_op_int(bc_builder *b, bc_op op, bc_ref x, int64_t y);
bc_ref bc_op_float(bc_builder *b, bc_op op, bc_ref x, double y);

/* These give `x` itself if it has the type already. */
bc_ref bc_to(bc_builder *b, kvm_scalar type, bc_ref x);
bc_ref bc_bits(bc_builder *b, kvm_scalar type, bc_ref x);

bc_ref bc_int(bc_builder *b, kvm_scalar type, int64_t value);
bc_ref bc_float(bc_builder *b, kvm_scalar type, double value);

/* A register that starts as `initial`, for bc_assign to change. */
bc_ref bc_variable(bc_builder *b, bc_ref initial);
void bc_assign(bc_builder *b, bc_ref variable, bc_ref value);

void bc_if(bc_builder *b, bc_ref condition);
void bc_else(bc_builder *b);
void bc_loop(bc_builder *b);
void bc_break(bc_builder *b, bc_ref condition); /* BC_NONE: always */
void bc_end(bc_builder *b);

/* Rewrites code in one sweep. `rewrite` sees each instruction with the builder at its place, and either
 * emits what replaces it and returns true, or returns false to keep it (after anything that it emitted).
 * Throws KVM_ERROR_UNSUPPORTED past BC_MAX_LOWERED_INSTS. */
void bc_rewrite(bc_code *code, bool (*rewrite)(bc_builder *b, const bc_inst *inst, void *context),
                void *context);

#endif
