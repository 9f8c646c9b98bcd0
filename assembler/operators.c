/* Reading operators, and folding them on exact numbers. */
#include "assembler/operators.h"

#include "assembler/diagnostics.h"

#include <string.h>

enum { MAX_WORK_LOG2 = 26 };

const asm_operator_info asm_operators[ASM_OPERATOR_LIMIT] = {
    [ASM_OR] = {"or", ASM_DISJUNCTION, BC_OR},
    [ASM_AND] = {"and", ASM_CONJUNCTION, BC_AND},
    [ASM_LT] = {"<", ASM_RELATION, BC_LT},
    [ASM_LE] = {"<=", ASM_RELATION, BC_LE},
    [ASM_GT] = {">", ASM_RELATION, BC_GT},
    [ASM_GE] = {">=", ASM_RELATION, BC_GE},
    [ASM_EQ] = {"==", ASM_RELATION, BC_EQ},
    [ASM_NE] = {"!=", ASM_RELATION, BC_NE},
    [ASM_BIT_OR] = {"|", ASM_UNION, BC_OR},
    [ASM_BIT_XOR] = {"^", ASM_DIFFERENCE, BC_XOR},
    [ASM_BIT_AND] = {"&", ASM_INTERSECTION, BC_AND},
    [ASM_SHL] = {"<<", ASM_SHIFT, BC_SHL},
    [ASM_SHR] = {">>", ASM_SHIFT, BC_SHR},
    [ASM_ADD] = {"+", ASM_SUM, BC_ADD},
    [ASM_SUB] = {"-", ASM_SUM, BC_SUB},
    [ASM_MUL] = {"*", ASM_PRODUCT, BC_MUL},
    [ASM_DIV] = {"/", ASM_PRODUCT, BC_DIV},
    [ASM_FLOOR_DIV] = {"//", ASM_PRODUCT, BC_DIV},
    [ASM_MOD] = {"%", ASM_PRODUCT, BC_MOD},
    [ASM_MATMUL] = {"@", ASM_PRODUCT, BC_DOT},
    [ASM_POW] = {"**", ASM_POWER, BC_POW},
    [ASM_NOT] = {"not", ASM_NEGATION, BC_NOT},
    [ASM_PLUS] = {"+", ASM_SIGN, BC_COPY},
    [ASM_MINUS] = {"-", ASM_SIGN, BC_NEG},
    [ASM_INVERT] = {"~", ASM_SIGN, BC_NOT},
};

static bool starts_with(const asm_lexer *lexer, const char *text) {
    size_t length = strlen(text);
    return length <= lexer->size - lexer->token.span.offset && !memcmp(lexer->token.text, text, length);
}

asm_operator asm_peek_operator(const asm_lexer *lexer) {
    asm_token token = lexer->token;
    if (token.kind == ASM_WORD && *token.text != '%')
        return asm_token_is(token, "or") ? ASM_OR : asm_token_is(token, "and") ? ASM_AND : ASM_NO_OPERATOR;
    if (asm_ends_statement(token) || token.kind == ',' || token.kind == ASM_ARROW) return ASM_NO_OPERATOR;
    /* These come from other languages, and get a hint as unexpected tokens. */
    if (starts_with(lexer, "&&") || starts_with(lexer, "||") || starts_with(lexer, "/*"))
        return ASM_NO_OPERATOR;
    asm_operator found = ASM_NO_OPERATOR;
    for (asm_operator op = ASM_LT; op < ASM_NOT; op++)
        if (starts_with(lexer, asm_operators[op].text) && (!found || asm_operators[op].text[1])) found = op;
    return found;
}

void asm_skip_operator(asm_lexer *lexer, asm_operator op) {
    lexer->token.span.length = (uint32_t)strlen(asm_operators[op].text);
    asm_advance(lexer);
}

/* ---- Exact numbers ---- */

static asm_number integer(uint64_t magnitude, bool negative) {
    return (asm_number){.kind = ASM_INTEGER, .negative = negative && magnitude, .digits = magnitude};
}

static bool is_finite(const asm_number *number) {
    return number->kind == ASM_INTEGER || number->kind == ASM_FLOAT;
}

static bool is_zero(const asm_number *number) {
    return is_finite(number) && !number->ratio && !number->digits;
}

/* One operation on two long fractions takes milliseconds, so a small source could take hours. */
static asm_number_fault apply(asm_context *as, asm_number *left, char op, const asm_number *right,
                              asm_span span) {
    const uint64_t limit = UINT64_C(1) << MAX_WORK_LOG2;
    uint64_t words = asm_number_words(left) + asm_number_words(right);
    if (as->exact_work > limit) asm_give_up(as);
    as->exact_work += words * words;
    if (as->exact_work > limit)
        asm_fail(as, span, "round a long constant by stating its type: const X: f64 = ...",
                 "the arithmetic on long exact numbers is past the limit of 2^%d steps", MAX_WORK_LOG2);
    return asm_number_apply(as->arena, left, op, right);
}

static asm_number combine(asm_context *as, asm_number left, char op, asm_number right, asm_span span) {
    asm_check_number(as, apply(as, &left, op, &right, span), KVM_NO_TYPE, span);
    return left;
}

/* The quotient of two finite numbers, rounded towards zero, as an integer. */
static asm_number truncated_quotient(asm_context *as, asm_number a, asm_number b, asm_span span) {
    a.kind = b.kind = ASM_INTEGER;
    asm_number quotient = combine(as, a, '/', b, span);
    quotient.is_truncated = false;
    return quotient;
}

static asm_number floor_divide(asm_context *as, asm_number a, asm_number b, bool gives_remainder,
                               asm_span span) {
    asm_number quotient = truncated_quotient(as, a, b, span);
    asm_number remainder = combine(as, a, '-', combine(as, quotient, '*', b, span), span);
    if (!is_zero(&remainder) && remainder.negative != b.negative) {
        quotient = combine(as, quotient, '-', integer(1, false), span);
        remainder = combine(as, remainder, '+', b, span);
    }
    asm_number result = gives_remainder ? remainder : quotient;
    if (remainder.kind != ASM_FLOAT) return result;
    result.kind = ASM_FLOAT;
    result.negative = gives_remainder ? b.negative : a.negative != b.negative;
    return result;
}

bool asm_is_whole(asm_context *as, const asm_number *number, int64_t *value) {
    if (!is_finite(number)) return false;
    asm_number rest = *number, whole = integer(asm_number_convert(number, KVM_I64), false);
    *value = (int64_t)whole.digits;
    whole = integer(*value < 0 ? 0 - whole.digits : whole.digits, *value < 0);
    return !asm_number_apply(as->arena, &rest, '-', &whole) && is_zero(&rest);
}

static asm_number_fault power(asm_context *as, asm_number *base, int64_t exponent, asm_span span) {
    asm_number result = integer(1, false), square = *base;
    asm_number_fault fault = ASM_NUMBER_OK;
    result.kind = base->kind;
    for (uint64_t left = exponent < 0 ? 0 - (uint64_t)exponent : (uint64_t)exponent; left && !fault;
         left /= 2) {
        if (left % 2) fault = apply(as, &result, '*', &square, span);
        asm_number factor = square;
        if (left > 1 && !fault) fault = apply(as, &square, '*', &factor, span);
    }
    *base = exponent < 0 ? (asm_number){.kind = ASM_FLOAT, .digits = 1} : result;
    return exponent < 0 && !fault ? apply(as, base, '/', &result, span) : fault;
}

static bool fold_power(asm_context *as, asm_number *left, const asm_number *right, asm_span span) {
    int64_t exponent;
    if (!asm_is_whole(as, right, &exponent)) return false;
    asm_number result = *left;
    if (right->kind == ASM_FLOAT) result.kind = ASM_FLOAT;
    asm_number_fault fault = power(as, &result, exponent, span);
    if (fault == ASM_TOO_LONG && result.kind == ASM_FLOAT) return false;
    asm_check_number(as, fault, KVM_NO_TYPE, span);
    *left = result;
    return true;
}

static bool fold_shift(asm_context *as, asm_number *left, asm_operator op, const asm_number *right,
                       asm_span span) {
    int64_t count;
    if (right->negative) asm_fail(as, span, NULL, "'%s' shifts by a negative count", asm_text_of(as, span));
    if (!asm_is_whole(as, right, &count)) return false;
    asm_number factor = integer(2, false);
    asm_check_number(as, power(as, &factor, count, span), KVM_NO_TYPE, span);
    *left =
        op == ASM_SHL ? combine(as, *left, '*', factor, span) : floor_divide(as, *left, factor, false, span);
    return true;
}

/* In two's complement, where the sign stands for all the bits above 64. */
static bool fold_bits(asm_number *left, asm_operator op, const asm_number *right) {
    if (left->ratio || right->ratio) return false;
    uint64_t a = left->negative ? 0 - left->digits : left->digits;
    uint64_t b = right->negative ? 0 - right->digits : right->digits;
    uint64_t bits = op == ASM_BIT_AND ? a & b : op == ASM_BIT_OR ? a | b : a ^ b;
    bool negative = op == ASM_BIT_AND  ? left->negative && right->negative
                    : op == ASM_BIT_OR ? left->negative || right->negative
                                       : left->negative != right->negative;
    if (negative && !bits) return false;
    *left = integer(negative ? 0 - bits : bits, negative);
    return true;
}

static asm_number compare(asm_context *as, asm_number a, asm_operator op, asm_number b, asm_span span) {
    asm_number difference = combine(as, a, '-', b, span);
    bool holds = is_zero(&difference)  ? op == ASM_EQ || op == ASM_LE || op == ASM_GE
                 : difference.negative ? op == ASM_NE || op == ASM_LE || op == ASM_LT
                                       : op == ASM_NE || op == ASM_GE || op == ASM_GT;
    return (asm_number){.kind = ASM_BOOL, .digits = holds};
}

bool asm_fold_exact(asm_context *as, asm_number *left, asm_operator op, const asm_number *right,
                    asm_span span) {
    bool are_integers = left->kind == ASM_INTEGER && right->kind == ASM_INTEGER;
    asm_precedence precedence = asm_operators[op].precedence;
    if (precedence == ASM_SUM || op == ASM_MUL || op == ASM_DIV) {
        *left = combine(as, *left, *asm_operators[op].text, *right, span);
        return true;
    }
    if (!is_finite(left) || !is_finite(right)) return false;
    if (op == ASM_POW) return fold_power(as, left, right, span);
    if (precedence == ASM_SHIFT) return are_integers && fold_shift(as, left, op, right, span);
    if (precedence >= ASM_UNION && precedence <= ASM_INTERSECTION)
        return are_integers && fold_bits(left, op, right);
    if (precedence == ASM_RELATION)
        *left = compare(as, *left, op, *right, span);
    else if ((op == ASM_FLOOR_DIV || op == ASM_MOD) && (are_integers || !is_zero(right)))
        *left = floor_divide(as, *left, *right, op == ASM_MOD, span);
    else
        return false;
    return true;
}
