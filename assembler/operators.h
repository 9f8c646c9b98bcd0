/* The operators of expressions and constants, and what they make of exact numbers. */
#ifndef ASSEMBLER_OPERATORS_H
#define ASSEMBLER_OPERATORS_H

#include "assembler/context.h"

typedef enum asm_operator {
    ASM_NO_OPERATOR,
    ASM_OR,
    ASM_AND,
    ASM_LT,
    ASM_LE,
    ASM_GT,
    ASM_GE,
    ASM_EQ,
    ASM_NE,
    ASM_BIT_OR,
    ASM_BIT_XOR,
    ASM_BIT_AND,
    ASM_SHL,
    ASM_SHR,
    ASM_ADD,
    ASM_SUB,
    ASM_MUL,
    ASM_DIV,
    ASM_FLOOR_DIV,
    ASM_MOD,
    ASM_MATMUL,
    ASM_POW,
    ASM_NOT, /* the first of those that stand before one operand */
    ASM_PLUS,
    ASM_MINUS,
    ASM_INVERT,
    ASM_OPERATOR_LIMIT
} asm_operator;

/* Python's, from the loosest. */
typedef enum asm_precedence {
    ASM_NO_PRECEDENCE,
    ASM_DISJUNCTION,
    ASM_CONJUNCTION,
    ASM_NEGATION,
    ASM_RELATION,
    ASM_UNION,
    ASM_DIFFERENCE,
    ASM_INTERSECTION,
    ASM_SHIFT,
    ASM_SUM,
    ASM_PRODUCT,
    ASM_SIGN,
    ASM_POWER
} asm_precedence;

typedef struct asm_operator_info {
    const char *text;
    asm_precedence precedence;
    bc_op op; /* the instruction that does it, or most of it */
} asm_operator_info;

extern const asm_operator_info asm_operators[ASM_OPERATOR_LIMIT];

/* The binary operator that is next, if any. */
asm_operator asm_peek_operator(const asm_lexer *lexer);

/* Moves past it, also where it is only the start of a token, as in `i%2`. */
void asm_skip_operator(asm_lexer *lexer, asm_operator op);

/* `left` becomes `left op right`, where `/` between integers truncates. Returns false, and changes nothing,
 * if the result has no exact value. Fails on an integer division by zero, or past a limit. */
bool asm_fold_exact(asm_context *as, asm_number *left, asm_operator op, const asm_number *right,
                    asm_span span);

/* Whether the number is whole, though it may be a float, and fits an i64. */
bool asm_is_whole(asm_context *as, const asm_number *number, int64_t *value);

#endif
