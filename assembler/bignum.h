/* Natural numbers of bounded size, for exact literals. Nothing here allocates. */
#ifndef ASSEMBLER_BIGNUM_H
#define ASSEMBLER_BIGNUM_H

#include <stdbool.h>
#include <stdint.h>

/* A number that is kept has at most ASM_MAX_BITS. There is room for the product of two, and a little more. */
enum { ASM_MAX_BITS = 8192, ASM_LIMBS = 2 * ASM_MAX_BITS / 32 + 8 };

typedef struct asm_big {
    uint32_t count; /* the last limb is never zero */
    uint32_t limb[ASM_LIMBS];
} asm_big;

void asm_big_set(asm_big *a, uint64_t value);
void asm_big_load(asm_big *a, const uint32_t *limbs, uint32_t count);
uint64_t asm_big_low(const asm_big *a);
uint32_t asm_big_bits(const asm_big *a);
int asm_big_compare(const asm_big *a, const asm_big *b);

/* a = a * factor + addend */
void asm_big_scale(asm_big *a, uint32_t factor, uint32_t addend);
void asm_big_shift_left(asm_big *a, uint32_t bits);
void asm_big_add(asm_big *a, const asm_big *b);
void asm_big_subtract(asm_big *a, const asm_big *b); /* b <= a */
void asm_big_multiply(asm_big *a, const asm_big *b);

/* Leaves the remainder in `a`. The divisor is not zero. */
void asm_big_divide(asm_big *a, const asm_big *divisor, asm_big *quotient);

/* Divides both by their greatest common divisor. `b` is not zero. */
void asm_big_reduce(asm_big *a, asm_big *b);

#endif
