/* Which instructions the disassembler writes as part of a later one. This undoes what the assembler spreads
 * over several: a condition, the offset of an index, `else if` and `while`. */
#ifndef ASSEMBLER_FOLDING_H
#define ASSEMBLER_FOLDING_H

#include "bytecode/module.h"

typedef struct asm_folding {
    const bc_code *code;
    uint32_t *uses; /* each value's reads and writes, those of its components too */
    bool *is_folded;
} asm_folding;

/* A `while` is a folded LOOP, condition and NOT, and then a BREAK that is not folded. */
void asm_fold(bc_arena *arena, const bc_function *function, asm_folding *f);

/* The folded instruction that makes one of `inst`'s operands, or NULL. */
const bc_inst *asm_maker_of(const asm_folding *folding, const bc_inst *inst, bc_ref operand);

/* Whether the last operand is a condition. */
bool asm_has_condition(const bc_function *function, const bc_inst *inst);

#endif
