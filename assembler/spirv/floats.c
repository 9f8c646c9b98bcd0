/* Float operations whose obvious formula rounds twice, or leaves its range. */
#include "assembler/spirv/importer.h"
#include "bytecode/marks.h"

#include <math.h>

static bc_ref pick(spv_importer *im, bc_ref condition, bc_ref yes, bc_ref no) {
    return spv_op3(im, BC_SELECT, condition, yes, no);
}

static bc_ref is_negative(spv_importer *im, bc_ref x) {
    return spv_op2(im, BC_LT, x, spv_like(im, x, 0));
}

/* Of the two f32 around an inexact value, gives the one whose last bit is set. That is never a tie between
 * two halves, so it rounds to the same half as the value itself. */
static bc_ref round_to_odd(spv_importer *im, bc_ref nearest, bc_ref is_inexact, bc_ref is_too_large) {
    bc_ref bits = spv_op2(im, BC_SUB, spv_bits(im, KVM_U32, nearest), spv_to(im, KVM_U32, is_too_large));
    return pick(im, is_inexact, spv_bits(im, KVM_F32, spv_op_int(im, BC_OR, bits, 1)), nearest);
}

bc_ref spv_narrow_for_half(spv_importer *im, bc_ref x) {
    bc_ref nearest = spv_to(im, KVM_F32, x), back = spv_to(im, KVM_F64, nearest);
    bc_ref size = spv_op1(im, BC_ABS, x);
    return round_to_odd(im, nearest, spv_op2(im, BC_NE, back, x),
                        spv_op2(im, BC_LT, size, spv_op1(im, BC_ABS, back)));
}

/* The product of two halves is exact, and Knuth's two-sum gives what the addition loses. */
bc_ref spv_fma_of_halves(spv_importer *im, bc_ref x, bc_ref y, bc_ref z) {
    bc_ref product = spv_op2(im, BC_MUL, x, y), sum = spv_op2(im, BC_ADD, product, z);
    bc_ref from_z = spv_op2(im, BC_SUB, sum, product);
    bc_ref lost = spv_op2(im, BC_SUB, product, spv_op2(im, BC_SUB, sum, from_z));
    lost = spv_op2(im, BC_ADD, lost, spv_op2(im, BC_SUB, z, from_z));
    bc_ref is_inexact = spv_op2(im, BC_LT, spv_like(im, lost, 0), spv_op1(im, BC_ABS, lost));
    bc_ref lowers = is_negative(im, lost);
    return round_to_odd(im, sum, is_inexact, spv_op2(im, BC_NE, lowers, is_negative(im, sum)));
}

bc_ref spv_turn_by(spv_importer *im, bc_ref x, bc_ref other) {
    bc_ref sign = spv_op2(im, BC_COPYSIGN, spv_like(im, x, 1), other);
    return pick(im, is_negative(im, sign), spv_op1(im, BC_NEG, x), x);
}

/* Adding 0 makes a zero positive. */
bc_ref spv_sign_zero(spv_importer *im, bc_ref x, bc_ref other) {
    return spv_turn_by(im, spv_op2(im, BC_ADD, spv_turn_by(im, x, other), spv_like(im, x, 0)), other);
}

/* Rounds `x`, which is below the positive `limit`, to the type, but never up to the limit. */
static bc_ref keep_below(spv_importer *im, const spv_type *type, bc_ref x, bc_ref limit) {
    if (!bc_is_constant(im->b.code, limit)) limit = spv_op1(im, BC_STOP_GRADIENT, limit);
    bc_ref below = spv_decode(im, type, spv_op_int(im, BC_SUB, spv_encode(im, type, limit), 1));
    x = spv_fit(im, type, x);
    bc_ref lowered = spv_op2(im, BC_SUB, x, spv_op2(im, BC_SUB, limit, below)); /* with x's derivative */
    return pick(im, spv_op2(im, BC_EQ, x, limit), spv_op2(im, BC_MIN, lowered, below), x);
}

bc_ref spv_fract(spv_importer *im, const spv_type *type, bc_ref x) {
    return keep_below(im, type, spv_op2(im, BC_SUB, x, spv_op1(im, BC_FLOOR, x)), spv_like(im, x, 1));
}

/* Of two magnitudes, exactly. What a rounded quotient leaves is exact in an fma, so each trip takes a
 * significand's worth of bits off, and most need one trip. The divisor is scaled while the quotient
 * overflows. */
static bc_ref exact_remainder(spv_importer *im, bc_ref x, bc_ref y, bc_ref undefined) {
    bc_ref is_finite = spv_op2(im, BC_LT, x, spv_like(im, x, INFINITY));
    bc_ref is_defined = spv_op2(im, BC_AND, is_finite, spv_op2(im, BC_LT, spv_like(im, y, 0), y));
    bc_ref left = bc_variable(&im->b, pick(im, is_defined, x, undefined));
    bc_ref divisor = bc_variable(&im->b, y);
    bc_loop(&im->b);
    bc_break(&im->b, spv_op1(im, BC_NOT, spv_op2(im, BC_LE, y, spv_op1(im, BC_ABS, left))));
    bc_ref quotient = spv_op1(im, BC_TRUNC, spv_op2(im, BC_DIV, left, divisor));
    bc_ref overflows = spv_op1(im, BC_ISINF, quotient);
    bc_ref rest = spv_op3(im, BC_FMA, spv_op1(im, BC_NEG, quotient), divisor, left);
    bc_assign(&im->b, left, pick(im, overflows, left, rest));
    bc_assign(&im->b, divisor, pick(im, overflows, spv_op2(im, BC_MUL, divisor, spv_like(im, y, 0x1p32)), y));
    bc_end(&im->b);
    return pick(im, is_negative(im, left), spv_op2(im, BC_ADD, left, y), left);
}

bc_ref spv_float_remainder(spv_importer *im, const spv_type *type, bc_ref x, bc_ref y, bool is_floored) {
    bc_ref undefined = spv_op3(im, BC_UNDEFINED_REMAINDER, x, y, spv_like(im, x, NAN));
    bc_ref size = spv_op1(im, BC_ABS, y), rest = exact_remainder(im, spv_turn_by(im, x, x), size, undefined);
    if (!is_floored) return spv_turn_by(im, rest, x);
    bc_ref x_is_negative = is_negative(im, x),
           signs_differ = spv_op2(im, BC_NE, x_is_negative, is_negative(im, y));
    bc_ref wraps = spv_op2(im, BC_AND, signs_differ, spv_op2(im, BC_LT, spv_like(im, rest, 0), rest));
    bc_ref wrapped = spv_turn_by(im, keep_below(im, type, spv_op2(im, BC_SUB, size, rest), size), y);
    return pick(im, wraps, wrapped, spv_sign_zero(im, spv_turn_by(im, rest, x), y));
}
