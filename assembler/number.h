/* The exact value of a literal or a constant, which is rounded once, to the type of each use. */
#ifndef ASSEMBLER_NUMBER_H
#define ASSEMBLER_NUMBER_H

#include "bytecode/support/arena.h"
#include "bytecode/types.h"

typedef enum asm_number_kind { ASM_BOOL, ASM_INTEGER, ASM_FLOAT, ASM_INF, ASM_NAN } asm_number_kind;

typedef struct asm_number {
    uint8_t kind;                  /* an asm_number_kind */
    uint8_t type;                  /* the kvm_scalar that was stated for it, if any */
    bool negative;                 /* never for the integer 0 */
    bool is_binary;                /* a short number is digits times a power of 2, or else of 10 */
    bool is_truncated;             /* an integer that rests on a division which left a remainder */
    int16_t exponent;              /* of that power; 0 for an integer */
    uint64_t digits;               /* also a NaN's payload, or 0 for the usual one */
    const struct asm_ratio *ratio; /* any other number */
} asm_number;

typedef enum asm_number_fault {
    ASM_NUMBER_OK,
    ASM_MALFORMED,
    ASM_TOO_LONG, /* cannot be held exactly */
    ASM_ZERO_DIVISOR,
    ASM_NO_NUMBER,
    ASM_NO_BOOL,
    ASM_NO_INTEGER,
    ASM_TRUNCATED, /* 1 / 2 where a float is needed */
    ASM_OUT_OF_RANGE
} asm_number_fault;

static inline bool asm_number_is_float(const asm_number *number) {
    return number->kind >= ASM_FLOAT;
}

/* Whether this is `true`, `false`, `inf` or `nan`. */
bool asm_is_word_literal(const char *text, size_t length);

/* Reads a literal, which may have a sign. */
asm_number_fault asm_number_parse(bc_arena *arena, const char *text, size_t length, asm_number *number);

asm_number_fault asm_number_negate(asm_number *number);

/* `left` becomes `left op right`, where `op` is one of + - * /. */
asm_number_fault asm_number_apply(bc_arena *arena, asm_number *left, char op, const asm_number *right);

/* About how many 32-bit words the number takes as a fraction. Arithmetic costs the square of that. */
uint32_t asm_number_words(const asm_number *number);

/* The bits of a scalar of any type, storage types too. */
asm_number_fault asm_number_bits(const asm_number *number, kvm_scalar type, uint64_t *bits);

/* Rounds the number to a register type, and states that type for it. */
asm_number_fault asm_number_give_type(asm_number *number, kvm_scalar type);

/* What `to.T` makes of the number, for a register type. */
uint64_t asm_number_convert(const asm_number *number, kvm_scalar type);

/* What is wrong, to follow the number's text: "does not fit u8, which holds 0 to 255". */
const char *asm_number_complaint(bc_arena *arena, asm_number_fault fault, kvm_scalar type);

/* Between the bits of a scalar of any type, not widened, and memory. */
void asm_store_bits(void *memory, kvm_scalar type, uint64_t bits);
uint64_t asm_load_bits(const void *memory, kvm_scalar type);

/* Appends a literal that gives exactly these bits of `type`. */
void asm_append_literal(bc_arena *arena, bc_buffer *out, kvm_scalar type, uint64_t bits);

#endif
