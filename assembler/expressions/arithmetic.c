/* What the operators do, with Python's meanings for `//`, `%` and `**`. */
#include "assembler/expressions/expressions.h"
#include "bytecode/eval.h"
#include "bytecode/marks.h"

#include <math.h>

enum { MAX_MULTIPLIED_POWER = 16 };

asm_operand asm_unary(asm_body *body, asm_operator op, asm_operand operand, asm_preference preference) {
    bool is_weak =
        asm_unify(body, &operand, 1, preference, op == ASM_INVERT ? BC_TYPES_LOGIC : BC_TYPES_NUMBER);
    if (op != ASM_PLUS) operand = asm_op1(body, asm_operators[op].op, operand);
    operand.is_weak = is_weak;
    return operand;
}

/* ---- Division ---- */

static void prepare_true_division(asm_body *body, asm_operand pair[2]) {
    if (asm_is_float(body, &pair[0]) || asm_is_float(body, &pair[1])) return;
    if (body->is_python) {
        for (unsigned k = 0; k < 2; k++) pair[k] = asm_cast(body, pair[k], KVM_F32);
        return;
    }
    asm_context *as = body->as;
    const char *a = asm_text_of(as, pair[0].span), *b = asm_text_of(as, pair[1].span);
    asm_fail(as, body->part.span,
             bc_sprintf(as->arena, "write '//' to round down, or 'f32(%s) / %s' to keep the fraction", a, b),
             "'/' divides floats, but '%s' and '%s' are both integers", a, b);
}

static asm_operand is_negative(asm_body *body, asm_operand x) {
    return asm_op2(body, BC_LT, x, asm_integer(body, 0));
}

static asm_operand floor_divide_integers(asm_body *body, asm_operand a, asm_operand b) {
    const bc_value divisor = body->code->values.at[b.value];
    if (!bc_is_signed(divisor.type.scalar)) return asm_op2(body, BC_DIV, a, b);
    int64_t constant = divisor.kind == BC_CONSTANT ? bc_sign_extend(divisor.type.scalar, divisor.bits) : 0;
    if (constant > 0 && !(constant & (constant - 1)))
        return asm_op2(body, BC_SHR, a, asm_integer(body, __builtin_ctzll(divisor.bits)));
    asm_operand quotient = asm_op2(body, BC_DIV, a, b);
    asm_operand remainder = asm_op2(body, BC_SUB, a, asm_op2(body, BC_MUL, quotient, b));
    if (constant <= 0) {
        asm_operand choice[] = {is_negative(body, b), asm_op1(body, BC_NEG, remainder), remainder};
        remainder = asm_apply(body, BC_SELECT, choice, KVM_NO_TYPE);
    }
    asm_operand rounded_up = is_negative(body, remainder);
    return asm_op2(body, BC_SUB, quotient, asm_promote(body, rounded_up, divisor.type.scalar));
}

/* `rest` less as many whole `step`s as it holds. Exact while the quotient fits the significand. */
static asm_operand reduce(asm_body *body, asm_operand rest, asm_operand step) {
    asm_operand count = asm_op1(body, BC_NEG, asm_op1(body, BC_TRUNC, asm_op2(body, BC_DIV, rest, step)));
    asm_operand left = asm_apply(body, BC_FMA, (asm_operand[]){count, step, rest}, KVM_NO_TYPE);
    asm_operand went_too_far = is_negative(body, left);
    left = asm_select(body, went_too_far, asm_op2(body, BC_ADD, left, step), left);
    return asm_select(body, asm_op2(body, BC_LT, rest, step), rest, left);
}

static void open_loop(asm_body *body, int trips) {
    asm_operand counter = asm_new_value(body, (asm_type){.scalar = KVM_I32, .columns = 1}, NULL);
    asm_operand bounds[] = {asm_integer(body, 0), asm_integer(body, trips), asm_integer(body, 1)};
    asm_type_literals_alike(body, BC_FOR, bounds, "TTT", KVM_I32);
    asm_emit(body, BC_FOR, &counter, 1, bounds, 3);
}

static asm_operand variable(asm_body *body, asm_operand initial) {
    asm_operand made = asm_new_value(body, asm_type_of(body, &initial), NULL);
    asm_copy(body, made, initial);
    return made;
}

/* `rest`, or a NaN for an infinite dividend or a divisor of 0. */
static asm_operand unless_undefined(asm_body *body, asm_operand a, asm_operand b, asm_operand rest) {
    asm_operand is_infinite = asm_op1(body, BC_ISINF, a),
                is_zero = asm_op2(body, BC_EQ, b, asm_integer(body, 0));
    asm_operand is_undefined = asm_op2(body, BC_OR, is_infinite, is_zero);
    kvm_scalar type = bc_scalar_of(body->code, a.value);
    uint64_t bits = bc_is_64(type) ? bc_f64_bits(NAN) : bc_f32_bits(NAN);
    asm_operand operands[] = {a, b, asm_implied(body, bc_constant(body->code, type, bits))};
    return asm_select(body, is_undefined, asm_apply(body, BC_UNDEFINED_REMAINDER, operands, KVM_NO_TYPE),
                      rest);
}

/* In place of `abs` and `copysign`, whose derivative at 0 is 0, while a remainder's is 1 there too. */
static asm_operand negated_if(asm_body *body, asm_operand condition, asm_operand x) {
    return asm_select(body, condition, asm_op1(body, BC_NEG, x), x);
}

/* C's fmod of two scalars, which is exact, but for the sign of a zero. A huge quotient is taken off in
 * digits, from the highest. */
static asm_operand truncated_remainder(asm_body *body, asm_operand a, asm_operand b) {
    bool is_wide = bc_is_64(bc_scalar_of(body->code, a.value));
    int digit_bits = is_wide ? 50 : 21, digits = is_wide ? 42 : 14; /* together, the range of the type */
    asm_operand radix = asm_integer(body, INT64_C(1) << digit_bits);
    asm_operand is_turned = is_negative(body, a);
    asm_operand rest = variable(body, negated_if(body, is_turned, a)), divisor = asm_op1(body, BC_ABS, b);
    asm_operand is_huge = asm_op2(body, BC_GE, rest, asm_op2(body, BC_MUL, divisor, radix));
    asm_flow(body, BC_IF, &is_huge);
    asm_operand step = variable(body, divisor);
    open_loop(body, digits);
    asm_operand larger = asm_op2(body, BC_MUL, step, radix), is_past = asm_op2(body, BC_GT, larger, rest);
    asm_flow(body, BC_BREAK, &is_past);
    asm_copy(body, step, larger);
    asm_flow(body, BC_END, NULL);
    open_loop(body, digits);
    asm_operand is_last = asm_op2(body, BC_LE, step, divisor);
    asm_flow(body, BC_BREAK, &is_last);
    asm_copy(body, rest, reduce(body, rest, step));
    asm_copy(body, step, asm_op2(body, BC_DIV, step, radix));
    asm_flow(body, BC_END, NULL);
    asm_copy(body, rest, unless_undefined(body, a, b, rest));
    asm_flow(body, BC_END, NULL);
    return negated_if(body, is_turned, reduce(body, rest, divisor));
}

/* As CPython and NumPy do it: the quotient comes from the exact remainder, so that the two agree. */
static asm_operand divide_floats(asm_body *body, asm_operand a, asm_operand b, bool gives_remainder) {
    asm_operand zero = asm_integer(body, 0), remainder = truncated_remainder(body, a, b);
    asm_operand has_sign_of_a = is_negative(body, remainder),
                is_inexact = asm_op2(body, BC_NE, remainder, zero);
    asm_operand wraps = asm_op2(body, BC_NE, has_sign_of_a, is_negative(body, b));
    wraps = asm_op2(body, BC_AND, wraps, is_inexact);
    if (gives_remainder) {
        asm_operand is_turned = is_negative(body, b);
        remainder = asm_select(body, wraps, asm_op2(body, BC_ADD, remainder, b), remainder);
        /* Adding 0 makes a zero positive. */
        return negated_if(body, is_turned,
                          asm_op2(body, BC_ADD, negated_if(body, is_turned, remainder), zero));
    }
    asm_operand one = asm_integer(body, 1), ratio = asm_op2(body, BC_DIV, a, b);
    asm_operand near = asm_op2(body, BC_DIV, asm_op2(body, BC_SUB, a, remainder), b);
    near = asm_select(body, wraps, asm_op2(body, BC_SUB, near, one), near);
    asm_operand whole = asm_op1(body, BC_FLOOR, near), fraction = asm_op2(body, BC_SUB, near, whole);
    asm_operand rounds_up = asm_op2(body, BC_GT, asm_op2(body, BC_ADD, fraction, fraction), one);
    whole = asm_op2(body, BC_COPYSIGN, asm_select(body, rounds_up, asm_op2(body, BC_ADD, whole, one), whole),
                    ratio);
    return asm_select(body, asm_op2(body, BC_EQ, b, zero), ratio, whole);
}

static asm_operand floor_divide(asm_body *body, asm_operand pair[2], bool gives_remainder) {
    if (!asm_is_float(body, pair))
        return gives_remainder ? asm_op2(body, BC_MOD, pair[0], pair[1])
                               : floor_divide_integers(body, pair[0], pair[1]);
    asm_type shape = asm_common_shape(body, pair, 2);
    asm_operand scalars[BC_MAX_ELEMENT_SCALARS];
    for (unsigned k = 0; k < asm_scalar_count(shape); k++)
        scalars[k] = divide_floats(body, asm_scalar_at(body, pair[0], k), asm_scalar_at(body, pair[1], k),
                                   gives_remainder);
    return asm_gather(body, scalars, shape.rows, shape.columns);
}

/* ---- Powers ---- */

/* By squaring, from the exponent's highest bit. */
static asm_operand multiply_out(asm_body *body, asm_operand base, int64_t exponent) {
    uint64_t count = exponent < 0 ? 0 - (uint64_t)exponent : (uint64_t)exponent;
    asm_operand result = base;
    if (!count) {
        result = asm_new_value(body, asm_type_of(body, &base), NULL);
        asm_copy(body, result, asm_integer(body, 1));
        return result;
    }
    for (int bit = 62 - __builtin_clzll(count); bit >= 0; bit--) {
        result = asm_op2(body, BC_MUL, result, result);
        if (count >> bit & 1) result = asm_op2(body, BC_MUL, result, base);
    }
    return exponent < 0 ? asm_op2(body, BC_DIV, asm_integer(body, 1), result) : result;
}

/* The same for an exponent that is known only as the program runs, from its lowest bit. */
static asm_operand integer_power(asm_body *body, asm_operand base, asm_operand exponent) {
    asm_operand zero = asm_integer(body, 0), one = asm_integer(body, 1);
    if (asm_type_of(body, &exponent).columns > 1)
        asm_fail(body->as, exponent.span, "take one component at a time",
                 "an integer's exponent must be a scalar");
    if (bc_is_signed(asm_type_of(body, &exponent).scalar)) {
        asm_operand operands[] = {asm_op2(body, BC_GE, exponent, zero), exponent};
        asm_emit(body, BC_ASSERT, NULL, 0, operands, 2)->text =
            "an integer to the power {} is no integer: write float(a) ** b";
    }
    asm_operand result = multiply_out(body, base, 0), square = variable(body, base),
                rest = variable(body, exponent);
    open_loop(body, 64);
    asm_operand is_done = asm_op2(body, BC_EQ, rest, zero);
    asm_flow(body, BC_BREAK, &is_done);
    asm_operand is_odd = asm_op2(body, BC_NE, asm_op2(body, BC_AND, rest, one), zero);
    asm_copy(body, result, asm_select(body, is_odd, asm_op2(body, BC_MUL, result, square), result));
    asm_copy(body, square, asm_op2(body, BC_MUL, square, square));
    asm_copy(body, rest, asm_op2(body, BC_SHR, rest, one));
    asm_flow(body, BC_END, NULL);
    return result;
}

static asm_operand power(asm_body *body, asm_operand pair[2], asm_preference preference, bool *is_weak) {
    int64_t exponent = 0;
    bool is_whole = pair[1].value == BC_NONE && asm_is_whole(body->as, &pair[1].number, &exponent);
    bool gives_integer = !asm_is_float(body, &pair[0]) && !asm_is_float(body, &pair[1]) && exponent >= 0;
    if (gives_integer && !is_whole && body->is_python) {
        *is_weak = asm_unify(body, pair, 2, preference, BC_TYPES_INT);
        return integer_power(body, pair[0], pair[1]);
    }
    if (gives_integer && !is_whole)
        asm_fail(body->as, body->part.span, "write 'f32(a) ** b', or '1 << b' for a power of 2",
                 "a power of an integer needs a constant exponent, but '%s' is not one",
                 asm_text_of(body->as, pair[1].span));
    *is_weak = asm_unify(body, pair, gives_integer ? 1 : 2, preference,
                         gives_integer ? BC_TYPES_INT : BC_TYPES_FLOAT);
    if (gives_integer || (is_whole && exponent >= -MAX_MULTIPLIED_POWER && exponent <= MAX_MULTIPLIED_POWER))
        return multiply_out(body, pair[0], exponent);
    return asm_op2(body, BC_POW, pair[0], pair[1]);
}

/* ---- All operators ---- */

/* `i + STEP` is sound for an unsigned `i` and a negative STEP. */
static asm_operator without_negative_offset(const asm_body *body, asm_operator op, asm_operand pair[2]) {
    kvm_scalar type = asm_type_of(body, &pair[0]).scalar;
    asm_number *offset = &pair[1].number;
    if (asm_operators[op].precedence != ASM_SUM || !bc_is_int(type) || bc_is_signed(type) ||
        !asm_is_exact(&pair[1]) || offset->kind != ASM_INTEGER || !offset->negative)
        return op;
    offset->negative = false;
    return op == ASM_ADD ? ASM_SUB : ASM_ADD;
}

/* In `n < 1e9` the literal becomes an integer, since an f32 would round `n`. */
static void compare_as_integer(asm_body *body, const asm_operand *other, asm_operand *literal) {
    kvm_scalar type = asm_type_of(body, other).scalar;
    int64_t value;
    uint64_t bits;
    if (!asm_is_exact(literal) || literal->number.kind != ASM_FLOAT || !bc_is_int(type) ||
        !asm_is_whole(body->as, &literal->number, &value))
        return;
    asm_number whole = asm_integer(body, value).number;
    if (!asm_number_bits(&whole, type, &bits)) literal->number = whole;
}

asm_operand asm_binary(asm_body *body, asm_operator op, asm_operand left, asm_operand right,
                       asm_preference preference) {
    asm_operand pair[] = {left, right}, result;
    bool is_weak;
    op = without_negative_offset(body, op, pair);
    const asm_operator_info *info = &asm_operators[op];
    if (op == ASM_DIV) prepare_true_division(body, pair);
    for (unsigned k = 0; k < 2 && info->precedence == ASM_RELATION; k++)
        compare_as_integer(body, &pair[1 - k], &pair[k]);
    if (op == ASM_POW) {
        result = power(body, pair, preference, &is_weak);
    } else {
        is_weak = asm_unify(body, pair, info->precedence == ASM_SHIFT ? 1 : 2, preference,
                            op == ASM_MOD ? BC_TYPES_NUMBER : bc_ops[info->op].types);
        result = op == ASM_MATMUL                       ? asm_matrix_product(body, pair[0], pair[1])
                 : op == ASM_FLOOR_DIV || op == ASM_MOD ? floor_divide(body, pair, op == ASM_MOD)
                                                        : asm_op2(body, info->op, pair[0], pair[1]);
    }
    result.is_weak = is_weak && info->precedence != ASM_RELATION;
    return result;
}
