#include "bytecode/gradient/rules.h"

#include "bytecode/eval.h"

#include <math.h>

enum { X = 1 << 0, Y = 1 << 1, RESULT = BC_READS_RESULT, NOTHING = 1 << 4 };

/* For each operand, what its derivative reads; 0 if it has none. */
static const uint8_t reads[BC_OP_LIMIT][3] = {
    [BC_COPY] = {NOTHING},
    [BC_TO] = {NOTHING},
    [BC_SELECT] = {0, X, X},
    [BC_ADD] = {NOTHING, NOTHING},
    [BC_SUB] = {NOTHING, NOTHING},
    [BC_NEG] = {NOTHING},
    [BC_MUL] = {Y, X},
    [BC_DIV] = {Y, Y | RESULT},
    [BC_FMA] = {Y, X, NOTHING},
    [BC_ABS] = {X},
    [BC_MIN] = {X | RESULT, X | RESULT},
    [BC_MAX] = {X | RESULT, X | RESULT},
    [BC_COPYSIGN] = {X | RESULT},
    [BC_SQRT] = {RESULT},
    [BC_RSQRT] = {RESULT},
    [BC_EXP] = {RESULT},
    [BC_EXP2] = {RESULT},
    [BC_LOG] = {X},
    [BC_LOG2] = {X},
    [BC_POW] = {X | Y, X | RESULT},
    [BC_SIN] = {X},
    [BC_COS] = {X},
    [BC_TAN] = {RESULT},
    [BC_ASIN] = {X},
    [BC_ACOS] = {X},
    [BC_ATAN] = {X},
    [BC_ATAN2] = {X | Y, X | Y},
    [BC_TANH] = {RESULT},
    [BC_ERF] = {X},
};

bool bc_has_derivative(bc_op op, unsigned operand) {
    return operand < 3 && reads[op][operand];
}

unsigned bc_derivative_reads(bc_op op, unsigned operand) {
    return reads[op][operand] & (NOTHING - 1);
}

static bc_ref number_like(bc_builder *b, bc_ref like, double value) {
    return bc_float(b, bc_scalar_of(b->code, like), value);
}

static bc_ref only_if(bc_builder *b, bc_ref condition, bc_ref x) {
    return bc_op3(b, BC_SELECT, condition, x, number_like(b, x, 0));
}

static bc_ref unless(bc_builder *b, bc_ref condition, bc_ref x) {
    return bc_op3(b, BC_SELECT, condition, number_like(b, x, 0), x);
}

static bc_ref unless_zero(bc_builder *b, bc_ref tested, bc_ref x) {
    return unless(b, bc_op_float(b, BC_EQ, tested, 0), x);
}

static bool is_ordinary_constant(const bc_code *code, bc_ref x) {
    uint64_t bits = code->values.at[x].bits;
    return bc_is_constant(code, x) &&
           isnormal(bc_scalar_of(code, x) == KVM_F32 ? (double)bc_f32(bits) : bc_f64(bits));
}

/* An operand that the derivative does not read may be BC_NONE. */
static bool is_one(bc_builder *b, bc_ref x) {
    return x != BC_NONE && x == number_like(b, x, 1);
}

static bc_ref square(bc_builder *b, bc_ref x) {
    return bc_op2(b, BC_MUL, x, x);
}

/* Factored, to stay accurate near 1. */
static bc_ref one_less_square(bc_builder *b, bc_ref x) {
    bc_ref below = bc_op2(b, BC_SUB, number_like(b, x, 1), x);
    return bc_op2(b, BC_MUL, below, bc_op_float(b, BC_ADD, x, 1));
}

static bc_ref of_pow(bc_builder *b, unsigned operand, bc_ref x, bc_ref y, bc_ref result) {
    if (operand) return unless_zero(b, x, bc_op2(b, BC_MUL, result, bc_op1(b, BC_LOG, x)));
    return unless_zero(b, y, bc_op2(b, BC_MUL, y, bc_op2(b, BC_POW, x, bc_op_float(b, BC_SUB, y, 1))));
}

/* Scaled, so that no square overflows. It is 0 at the origin. */
static bc_ref of_atan2(bc_builder *b, unsigned operand, bc_ref y, bc_ref x) {
    bc_ref rise = bc_op1(b, BC_ABS, y), size = bc_op2(b, BC_MAX, rise, bc_op1(b, BC_ABS, x));
    y = bc_op2(b, BC_DIV, y, size);
    x = bc_op2(b, BC_DIV, x, size);
    bc_ref first = square(b, x), length = bc_op2(b, BC_ADD, first, square(b, y));
    bc_ref across = operand ? bc_op1(b, BC_NEG, y) : x;
    return unless_zero(b, size, bc_op2(b, BC_DIV, bc_op2(b, BC_DIV, across, length), size));
}

static bc_ref of_math(bc_builder *b, bc_op op, unsigned operand, const bc_ref *operands, bc_ref r, bc_ref g) {
    bc_ref x = operands[0];
    switch (op) {
    case BC_RSQRT:
        return bc_op2(b, BC_MUL, g, bc_op2(b, BC_MUL, bc_op_float(b, BC_MUL, square(b, r), -0.5), r));
    case BC_EXP: return bc_op2(b, BC_MUL, g, r);
    case BC_EXP2: return bc_op2(b, BC_MUL, g, bc_op_float(b, BC_MUL, r, M_LN2));
    case BC_LOG: return bc_op2(b, BC_DIV, g, x);
    case BC_LOG2: return bc_op2(b, BC_DIV, g, bc_op_float(b, BC_MUL, x, M_LN2));
    case BC_POW: return bc_op2(b, BC_MUL, g, of_pow(b, operand, x, operands[1], r));
    case BC_SIN: return bc_op2(b, BC_MUL, g, bc_op1(b, BC_COS, x));
    case BC_COS: return bc_op2(b, BC_MUL, g, bc_op1(b, BC_NEG, bc_op1(b, BC_SIN, x)));
    case BC_TAN: return bc_op2(b, BC_MUL, g, bc_op_float(b, BC_ADD, square(b, r), 1));
    case BC_ASIN: return bc_op2(b, BC_DIV, g, bc_op1(b, BC_SQRT, one_less_square(b, x)));
    case BC_ACOS: return bc_op2(b, BC_DIV, g, bc_op1(b, BC_NEG, bc_op1(b, BC_SQRT, one_less_square(b, x))));
    case BC_ATAN: return bc_op2(b, BC_DIV, g, bc_op_float(b, BC_ADD, square(b, x), 1));
    case BC_ATAN2: return bc_op2(b, BC_MUL, g, of_atan2(b, operand, x, operands[1]));
    case BC_TANH: return bc_op2(b, BC_MUL, g, one_less_square(b, r));
    default: /* erf */
        return bc_op2(b, BC_MUL, g,
                      bc_op_float(b, BC_MUL, bc_op1(b, BC_EXP, bc_op1(b, BC_NEG, square(b, x))), M_2_SQRTPI));
    }
}

/* Of a function that keeps or flips the sign of `x`. */
static bc_ref of_sign_change(bc_builder *b, bc_ref x, bc_ref keeps_sign, bc_ref g) {
    return unless_zero(b, x, bc_op3(b, BC_SELECT, keeps_sign, g, bc_op1(b, BC_NEG, g)));
}

bc_ref bc_emit_bare_derivative(bc_builder *b, bc_op op, unsigned operand, kvm_scalar type,
                               const bc_ref *operands, bc_ref result, bc_ref adjoint) {
    bc_ref x = operands[0], g = adjoint;
    switch (op) {
    case BC_COPY:
    case BC_ADD: return g;
    case BC_TO: return bc_to(b, type, g);
    case BC_SELECT: return (operand == 1 ? only_if : unless)(b, x, g);
    case BC_SUB: return operand ? bc_op1(b, BC_NEG, g) : g;
    case BC_NEG: return bc_op1(b, BC_NEG, g);
    case BC_MUL:
    case BC_FMA: return operand == 2 ? g : bc_op2(b, BC_MUL, g, operands[!operand]);
    case BC_DIV:
        if (!operand) return bc_op2(b, BC_DIV, g, operands[1]);
        x = is_one(b, x) ? bc_op2(b, BC_MUL, g, result) : bc_op2(b, BC_DIV, g, operands[1]);
        return bc_op1(b, BC_NEG, bc_op2(b, BC_MUL, x, result));
    case BC_ABS: return of_sign_change(b, x, bc_op_float(b, BC_GT, x, 0), g);
    case BC_COPYSIGN: return of_sign_change(b, x, bc_op2(b, BC_EQ, x, result), g);
    case BC_MIN:
    case BC_MAX: return (operand ? unless : only_if)(b, bc_op2(b, BC_EQ, x, result), g);
    case BC_SQRT: return bc_op2(b, BC_DIV, g, bc_op2(b, BC_ADD, result, result));
    default: return of_math(b, op, operand, operands, result, g);
    }
}

bool bc_derivative_scales(bc_op op, unsigned operand) {
    return op == BC_MUL || op == BC_DIV || op == BC_SQRT || (op == BC_FMA && operand < 2) ||
           bc_op_is(op, BC_IS_MATH);
}

bc_ref bc_emit_derivative(bc_builder *b, bc_op op, unsigned operand, kvm_scalar type, const bc_ref *operands,
                          bc_ref result, bc_ref adjoint) {
    bc_ref term = bc_emit_bare_derivative(b, op, operand, type, operands, result, adjoint);
    bool is_harmless = op == BC_DIV && !operand && is_ordinary_constant(b->code, operands[1]);
    return bc_derivative_scales(op, operand) && !is_harmless ? unless_zero(b, adjoint, term) : term;
}
