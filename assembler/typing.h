/* The types that the text leaves unsaid. The assembler infers by these rules, and the disassembler states a
 * type wherever they would give another. The letters are those of the signatures in ops.def. */
#ifndef ASSEMBLER_TYPING_H
#define ASSEMBLER_TYPING_H

#include "assembler/number.h"
#include "bytecode/ops.h"

/* A type as the source states it. A module holds a matrix as a vector for each row, and an array of matrices
 * as one whose elements have all their scalars as components. */
typedef struct asm_type {
    uint8_t scalar, rank, access;
    uint8_t rows;    /* 0 unless it is a matrix, or holds them */
    uint8_t columns; /* a vector's components, or 1 */
} asm_type;

asm_type asm_type_from(kvm_type type, unsigned rows);

/* That of an array, or of one row. */
kvm_type asm_module_type(asm_type type);

bc_type_text asm_type_name(asm_type type);

/* The module's name for a row of a matrix: the first has the matrix's own. `name` may be NULL. */
const char *asm_row_name(bc_arena *arena, const char *name, unsigned row);

/* What a load from the array gives. */
asm_type asm_element_of(asm_type array);

static inline unsigned asm_row_count(asm_type type) {
    return type.rows ? type.rows : 1;
}

static inline unsigned asm_scalar_count(asm_type type) {
    return asm_row_count(type) * type.columns;
}

/* Whether two types are equal, leaving access aside. */
static inline bool asm_same_shape(asm_type a, asm_type b) {
    return a.scalar == b.scalar && a.rank == b.rank && a.rows == b.rows && a.columns == b.columns;
}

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

/* The type of T's width that holds a literal under `bits.T`. */
kvm_scalar asm_bits_scalar(const asm_number *number, kvm_scalar named);

/* The type of a literal that is given for a parameter without one. `real` is for a float. */
kvm_scalar asm_argument_scalar(const asm_number *number, kvm_scalar real);

/* What a load gives, and a store takes, of the whole element or of component `component`. */
kvm_type asm_access_type(kvm_type array, uint32_t component);

#endif
