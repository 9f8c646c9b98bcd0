/* The types that the text leaves unsaid. The assembler infers by these rules, and the disassembler states a
 * type wherever they would give another. The letters are those of the signatures in ops.def. */
#ifndef ASSEMBLER_TYPING_H
#define ASSEMBLER_TYPING_H

#include "assembler/number.h"
#include "bytecode/ops.h"

/* The letters of the operands, or NULL if the instruction has no signature. */
const char *asm_operand_letters(bc_op op);

/* Whether an operand of this letter has the instruction's components. */
bool asm_letter_is_vector(char letter);

/* Whether a result of this letter has the instruction's scalar type. */
static inline bool asm_letter_follows_type(char letter) {
    return letter == 'T' || letter == 'S';
}

/* The type of a letter other than C, in an instruction of type `type` whose mnemonic names `named`. */
kvm_type asm_letter_type(char letter, kvm_type type, kvm_scalar named);

/* The type of literals that nothing else gives one. `kind` is the greatest asm_number_kind among them. */
kvm_scalar asm_default_scalar(bc_op op, asm_number_kind kind);

/* The type of a literal index or shift count. */
kvm_scalar asm_count_scalar(const asm_number *number);

/* What a load gives, and a store takes, of the whole element or of component `part`. */
kvm_type asm_access_type(kvm_type array, uint32_t part);

#endif
