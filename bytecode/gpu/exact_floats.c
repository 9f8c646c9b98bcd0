/* Correctly rounded division, square root and fused multiply-add, for devices that do not promise them.
 *
 * Significands are integers as wide as the float. A quotient or root is built a few digits at a time from an
 * f32 estimate, which need be right to only 20 bits; its exact remainder, which is small enough to survive
 * wrapping, then decides the last digit. No step meets a subnormal, so flushing changes nothing. */
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

#include <math.h>

typedef struct format {
    bc_builder *b;
    kvm_scalar type, word, signed_word;
    int width, digits, bias; /* `digits` counts the hidden one */
    uint64_t sign, infinity;
    bool is_flat; /* rare cases take selects, not branches */
} format;

/* A finite float that is not 0 is digits * 2^(exponent - bias), where `digits` reads as 1.xxx. */
typedef struct number {
    bc_ref sign, size; /* the bits of each */
    bc_ref digits;     /* a word */
    bc_ref exponent;   /* an i32 */
} number;

/* Two words. */
typedef struct wide {
    bc_ref high, low;
} wide;

static format format_of(bc_builder *b, kvm_scalar type, bool is_flat) {
    if (type == KVM_F32)
        return (format){b, type, KVM_U32, KVM_I32, 32, 24, 127, 0x80000000, 0x7f800000, is_flat};
    return (format){b, type, KVM_U64, KVM_I64, 64, 53, 1023, 0x8000000000000000, 0x7ff0000000000000, is_flat};
}

/* These three put `value` in place of `usual` in a rare case. What stands between them is harmless in any. */
static bc_ref begin_rare(const format *f, bc_ref condition) {
    if (!f->is_flat) bc_if(f->b, condition);
    return condition;
}

static bc_ref if_rare(const format *f, bc_ref condition, bc_ref value, bc_ref usual) {
    if (f->is_flat) return bc_select(f->b, condition, value, usual);
    bc_assign(f->b, usual, value);
    return usual;
}

static void end_rare(const format *f) {
    if (!f->is_flat) bc_end(f->b);
}

static bc_ref word(const format *f, uint64_t bits) {
    return bc_constant(f->b->code, f->word, bits);
}

static bc_ref with(const format *f, bc_op op, bc_ref x, uint64_t bits) {
    return bc_op2(f->b, op, x, bc_like(f->b, x, bits));
}

static bc_ref shifted(const format *f, bc_ref x, int left) {
    return left < 0 ? with(f, BC_SHR, x, (uint64_t)-left) : with(f, BC_SHL, x, (uint64_t)left);
}

static bc_ref either(const format *f, bc_ref x, bc_ref y) {
    return bc_op2(f->b, BC_OR, x, y);
}

/* 1 if x is not 0. */
static bc_ref sticky(const format *f, bc_ref x) {
    return with(f, BC_MIN, x, 1);
}

static bc_ref is_negative(const format *f, bc_ref x) {
    return with(f, BC_LT, bc_bits(f->b, f->signed_word, x), 0);
}

static bc_ref is_zero(const format *f, number x) {
    return with(f, BC_EQ, x.size, 0);
}

static bc_ref is_unbounded(const format *f, number x) {
    return bc_op2(f->b, BC_LE, word(f, f->infinity), x.size);
}

static bc_ref is_special(const format *f, number x) {
    return bc_op2(f->b, BC_LE, word(f, f->infinity - 1), with(f, BC_SUB, x.size, 1));
}

static bc_ref quiet_nan(const format *f) {
    return word(f, f->infinity | UINT64_C(1) << (f->digits - 2));
}

static number unpack(const format *f, bc_ref x) {
    bc_builder *b = f->b;
    bc_ref bits = bc_bits(b, f->word, x);
    number n = {.sign = with(f, BC_AND, bits, f->sign), .size = with(f, BC_AND, bits, f->sign - 1)};
    uint64_t one = UINT64_C(1) << (f->digits - 1);
    n.exponent = bc_to(b, KVM_I32, shifted(f, n.size, 1 - f->digits));
    n.digits = with(f, BC_OR, with(f, BC_AND, bits, one - 1), one);
    bc_ref is_subnormal = begin_rare(f, with(f, BC_LT, with(f, BC_SUB, n.size, 1), one - 1));
    bc_ref zeros = with(f, BC_SUB, bc_op1(b, BC_CLZ, n.size), (uint64_t)(f->width - f->digits));
    n.digits = if_rare(f, is_subnormal, bc_op2(b, BC_SHL, n.size, zeros), n.digits);
    bc_ref exponent = bc_op2(b, BC_SUB, bc_int(b, KVM_I32, 1), bc_to(b, KVM_I32, zeros));
    n.exponent = if_rare(f, is_subnormal, exponent, n.exponent);
    end_rare(f);
    return n;
}

/* x >> count, with its last bit set if any was lost. */
static bc_ref shift_sticky(const format *f, bc_ref x, bc_ref count) {
    bc_ref kept = bc_op2(f->b, BC_SHR, x, count);
    return either(f, kept, sticky(f, bc_op2(f->b, BC_XOR, x, bc_op2(f->b, BC_SHL, kept, count))));
}

/* The bits of the nearest float. `digits` has its leading one below the word's top bit, and a sticky last. */
static bc_ref round_and_pack(const format *f, bc_ref digits, bc_ref exponent) {
    bc_builder *b = f->b;
    int spare = f->width - 1 - f->digits;
    bc_ref field = bc_op_int(b, BC_SUB, exponent, 1), rounded = bc_variable(b, digits);
    bc_ref is_subnormal = begin_rare(f, bc_op_int(b, BC_LT, field, 0));
    bc_ref count = bc_to(b, f->word, bc_op_int(b, BC_MIN, bc_op1(b, BC_NEG, field), f->width - 1));
    rounded = if_rare(f, is_subnormal, shift_sticky(f, digits, count), rounded);
    end_rare(f);
    field = bc_op_int(b, BC_MIN, bc_op_int(b, BC_MAX, field, 0), (int64_t)2 * f->bias);
    bc_ref bias =
        with(f, BC_ADD, with(f, BC_AND, shifted(f, rounded, -spare), 1), (UINT64_C(1) << (spare - 1)) - 1);
    bc_ref fraction = shifted(f, bc_op2(b, BC_ADD, rounded, bias), -spare);
    return with(f, BC_MIN, bc_op2(b, BC_ADD, shifted(f, bc_to(b, f->word, field), f->digits - 1), fraction),
                f->infinity);
}

/* The device's own conversion will do, even if it rounds twice. */
static bc_ref roughly(const format *f, bc_ref x) {
    bc_ref integer = bc_bits(f->b, f->signed_word, x), estimate = bc_temporary(f->b, KVM_F32);
    bc_emit(f->b, BC_TO, estimate, integer, BC_NONE, BC_NONE)->aux = BC_GPU_FITS;
    return estimate;
}

/* floor(x * 2^scale), which is small. */
static bc_ref digits_of(const format *f, bc_ref x, int scale) {
    bc_ref whole = bc_op1(f->b, BC_FLOOR, bc_op_float(f->b, BC_MUL, x, ldexp(1, scale)));
    bc_ref digits = bc_temporary(f->b, KVM_I32);
    bc_emit(f->b, BC_TO, digits, whole, BC_NONE, BC_NONE)->aux = BC_GPU_FITS;
    return bc_to(f->b, f->word, digits);
}

static bc_ref reciprocal(const format *f, bc_ref x) {
    return bc_op2(f->b, BC_DIV, bc_float(f->b, KVM_F32, 1), x);
}

static int next_step(int done, int wanted, int most) {
    return wanted - done < most ? wanted - done : most;
}

static bc_ref special_quotient(const format *f, number x, number y) {
    bc_builder *b = f->b;
    bc_ref larger = bc_op2(b, BC_MAX, x.size, y.size),
           has_nan = bc_op2(b, BC_LT, word(f, f->infinity), larger);
    bc_ref plain = bc_select(b, bc_op2(b, BC_LT, x.size, y.size), word(f, 0), word(f, f->infinity));
    return bc_select(b, either(f, has_nan, bc_op2(b, BC_EQ, x.size, y.size)), quiet_nan(f), plain);
}

/* After each step the remainder lies between -1 and 2 divisors. */
static bc_ref divide(const format *f, bc_ref dividend, bc_ref divisor) {
    enum { STEP = 18 };
    bc_builder *b = f->b;
    number x = unpack(f, dividend), y = unpack(f, divisor);
    bc_ref is_less = bc_op2(b, BC_LT, x.digits, y.digits),
           exponent = bc_op2(b, BC_SUB, x.exponent, y.exponent);
    exponent = bc_op2(b, BC_ADD, exponent,
                      bc_select(b, is_less, bc_int(b, KVM_I32, f->bias - 1), bc_int(b, KVM_I32, f->bias)));
    bc_ref rest = bc_select(b, is_less, shifted(f, x.digits, 1), x.digits), quotient = word(f, 0);
    bc_ref inverse = reciprocal(f, roughly(f, y.digits));
    for (int done = 0, step; done < f->digits; done += step) {
        step = next_step(done, f->digits, STEP);
        bc_ref digits = digits_of(f, bc_op2(b, BC_MUL, roughly(f, rest), inverse), step);
        quotient = bc_op2(b, BC_ADD, shifted(f, quotient, step), digits);
        rest = shifted(f, rest, step);
        rest = bc_op2(b, BC_SUB, rest, bc_op2(b, BC_MUL, digits, y.digits));
    }
    bc_ref too_large = is_negative(f, rest);
    quotient = bc_op2(b, BC_SUB, quotient, bc_to(b, f->word, too_large));
    rest = bc_select(b, too_large, bc_op2(b, BC_ADD, rest, y.digits), rest);
    bc_ref too_small = bc_op2(b, BC_LE, y.digits, rest);
    quotient = bc_op2(b, BC_ADD, quotient, bc_to(b, f->word, too_small));
    bc_ref inexact = sticky(f, bc_select(b, too_small, bc_op2(b, BC_SUB, rest, y.digits), rest));
    bc_ref size =
        round_and_pack(f, either(f, shifted(f, quotient, f->width - 2 - f->digits), inexact), exponent);
    bc_ref special = is_special(f, x);
    special = begin_rare(f, either(f, special, is_special(f, y)));
    size = if_rare(f, special, special_quotient(f, x, y), size);
    end_rare(f);
    return bc_bits(b, f->type, either(f, size, bc_op2(b, BC_XOR, x.sign, y.sign)));
}

static bc_ref is_moderate(const format *f, bc_ref x, int most_exponent) {
    bc_ref size = with(f, BC_AND, bc_bits(f->b, f->word, x), f->sign - 1);
    size = with(f, BC_SUB, size, (uint64_t)(f->bias - most_exponent) << (f->digits - 1));
    return with(f, BC_LT, size, (uint64_t)(2 * most_exponent) << (f->digits - 1));
}

static bc_ref fused(const format *f, bc_ref x, bc_ref y, bc_ref z) {
    return bc_op3(f->b, BC_FMA, x, y, z);
}

/* With a true FMA and exponents far from the ends. One Newton step leaves the nearest float or the one beside
 * it; for both the remainder is exact, and the smaller decides, since a quotient is never a tie. */
static bc_ref divide_with_fma(const format *f, bc_ref x, bc_ref y) {
    bc_builder *b = f->b;
    bc_ref one = bc_float(b, f->type, 1), minus_y = bc_op1(b, BC_NEG, y), inverse = bc_op2(b, BC_DIV, one, y);
    if (f->type == KVM_F64) inverse = fused(f, fused(f, minus_y, inverse, one), inverse, inverse);
    bc_ref near = bc_op2(b, BC_MUL, x, inverse);
    near = fused(f, fused(f, minus_y, near, x), inverse, near);
    bc_ref rest = fused(f, minus_y, near, x), rest_bits = bc_bits(b, f->word, rest);
    bc_ref is_beyond = is_negative(f, bc_op2(b, BC_XOR, rest_bits, bc_bits(b, f->word, x)));
    bc_ref step = bc_select(b, is_beyond, word(f, UINT64_MAX), word(f, 1));
    bc_ref beside = bc_bits(b, f->type, bc_op2(b, BC_ADD, bc_bits(b, f->word, near), step));
    bc_ref other_rest = bc_op1(b, BC_ABS, fused(f, minus_y, beside, x));
    return bc_select(b, bc_op2(b, BC_LT, other_rest, bc_op1(b, BC_ABS, rest)), beside, near);
}

static bc_ref divide_mostly_with_fma(const format *f, bc_ref x, bc_ref y) {
    enum { MOST_EXPONENT = 60 };
    bc_builder *b = f->b;
    bc_ref quotient = bc_temporary(b, f->type), usable = is_moderate(f, x, MOST_EXPONENT);
    bc_if(b, bc_op2(b, BC_AND, usable, is_moderate(f, y, MOST_EXPONENT)));
    bc_assign(b, quotient, divide_with_fma(f, x, y));
    bc_else(b);
    bc_assign(b, quotient, divide(f, x, y));
    bc_end(b);
    return quotient;
}

/* square * 4^done - root^2, where `square` reads as 1.xxx to 3.xxx, and `root` has `done` digits after its
 * point. */
static bc_ref root_remainder(const format *f, bc_ref square, bc_ref root, int done) {
    bc_ref scaled = shifted(f, square, 2 * done - (f->digits - 1));
    return bc_op2(f->b, BC_SUB, scaled, bc_op2(f->b, BC_MUL, root, root));
}

/* After each step the root is within one of the truncated one. It is never a tie, so needs no sticky bit. */
static bc_ref square_root(const format *f, bc_ref operand) {
    enum { FIRST_STEP = 18, STEP = 12 };
    bc_builder *b = f->b;
    number x = unpack(f, operand);
    bc_ref exponent = bc_op_int(b, BC_ADD, x.exponent, f->bias);
    bc_ref square = bc_op2(b, BC_SHL, x.digits, bc_to(b, f->word, bc_op_int(b, BC_AND, exponent, 1)));
    bc_ref estimate = bc_op1(b, BC_SQRT, bc_op_float(b, BC_MUL, roughly(f, square), ldexp(1, 1 - f->digits)));
    bc_ref inverse = reciprocal(f, estimate), root = digits_of(f, estimate, FIRST_STEP);
    for (int done = FIRST_STEP, step; done < f->digits; done += step) {
        step = next_step(done, f->digits, STEP);
        bc_ref error = bc_op2(b, BC_MUL, roughly(f, root_remainder(f, square, root, done)), inverse);
        root = shifted(f, root, step);
        root = bc_op2(b, BC_ADD, root, digits_of(f, error, step - done - 1));
    }
    bc_ref rest = root_remainder(f, square, root, f->digits), too_large = is_negative(f, rest);
    bc_ref too_small = is_negative(f, bc_op2(b, BC_SUB, shifted(f, root, 1), rest));
    root = bc_op2(b, BC_ADD, root,
                  bc_select(b, too_large, word(f, 0), bc_select(b, too_small, word(f, 2), word(f, 1))));
    bc_ref field = bc_to(b, f->word, bc_op_int(b, BC_SUB, bc_op_int(b, BC_SHR, exponent, 1), 1));
    field = shifted(f, field, f->digits - 1);
    bc_ref bits = bc_op2(b, BC_ADD, field, shifted(f, root, -1)), own = bc_bits(b, f->word, operand);
    bits = bc_select(b, is_special(f, x), own, bits);
    return bc_bits(b, f->type, bc_select(b, bc_op2(b, BC_LT, word(f, f->sign), own), quiet_nan(f), bits));
}

static wide select_wide(const format *f, bc_ref condition, wide x, wide y) {
    bc_ref high = bc_select(f->b, condition, x.high, y.high);
    return (wide){high, bc_select(f->b, condition, x.low, y.low)};
}

static wide negated_if(const format *f, bc_ref condition, wide x) {
    bc_ref high = bc_op1(f->b, BC_NEG, x.high);
    high = bc_op2(f->b, BC_SUB, high, sticky(f, x.low));
    return select_wide(f, condition, (wide){high, bc_op1(f->b, BC_NEG, x.low)}, x);
}

static wide add_wide(const format *f, wide x, wide y) {
    bc_ref low = bc_op2(f->b, BC_ADD, x.low, y.low),
           carry = bc_to(f->b, f->word, bc_op2(f->b, BC_LT, low, x.low));
    return (wide){bc_op2(f->b, BC_ADD, bc_op2(f->b, BC_ADD, x.high, y.high), carry), low};
}

/* The bits that x << count, or x >> count, pushes out, at the other end of a word. The count may be 0. */
static bc_ref spilled(const format *f, bc_op back, bc_ref x, bc_ref count) {
    bc_ref once = with(f, back, x, 1);
    return bc_op2(f->b, back, once, bc_op1(f->b, BC_NOT, count));
}

static wide shift_wide_sticky(const format *f, wide x, bc_ref distance) {
    bc_builder *b = f->b;
    bc_ref count = bc_to(b, f->word, bc_op_int(b, BC_MIN, distance, 2 * f->width - 1));
    wide by_word = {word(f, 0), either(f, x.high, sticky(f, x.low))};
    x = select_wide(f, with(f, BC_LT, count, (uint64_t)f->width), x, by_word);
    bc_ref low = shift_sticky(f, x.low, count);
    low = either(f, low, spilled(f, BC_SHL, x.high, count));
    return (wide){bc_op2(b, BC_SHR, x.high, count), low};
}

/* `x` is not 0, and has a sticky last bit; `exponent` is that of the fourth bit from its top. */
static bc_ref round_wide(const format *f, wide x, bc_ref exponent) {
    bc_builder *b = f->b;
    bc_ref is_small = with(f, BC_EQ, x.high, 0);
    x = select_wide(f, is_small, (wide){x.low, word(f, 0)}, x);
    exponent = bc_op2(b, BC_ADD, exponent,
                      bc_select(b, is_small, bc_int(b, KVM_I32, 3 - f->width), bc_int(b, KVM_I32, 3)));
    bc_ref zeros = bc_op1(b, BC_CLZ, x.high), digits = bc_op2(b, BC_SHL, x.high, zeros);
    digits = either(f, digits, spilled(f, BC_SHR, x.low, zeros));
    digits = either(f, digits, sticky(f, bc_op2(b, BC_SHL, x.low, zeros)));
    digits = shift_sticky(f, digits, word(f, 1));
    return round_and_pack(f, digits, bc_op2(b, BC_SUB, exponent, bc_to(b, KVM_I32, zeros)));
}

/* The product and the addend lie in two words with a leading one near the fourth bit from the top. Both end
 * in many zeros, so aligning them loses bits only where little can cancel. */
static bc_ref add_to_product(const format *f, number x, number y, number z) {
    bc_builder *b = f->b;
    int spare = f->width - f->digits;
    bc_ref left = shifted(f, x.digits, spare), right = shifted(f, y.digits, spare - 2),
           no_addend = is_zero(f, z);
    wide product = {bc_op2(b, BC_MULHI, left, right), BC_NONE};
    product.low = bc_op2(b, BC_MUL, left, right);
    wide addend = {bc_select(b, no_addend, word(f, 0), shifted(f, z.digits, spare - 3)), word(f, 0)};
    bc_ref exponent = bc_op_int(b, BC_SUB, bc_op2(b, BC_ADD, x.exponent, y.exponent), f->bias);
    bc_ref lead = bc_select(b, no_addend, bc_int(b, KVM_I32, 0), bc_op2(b, BC_SUB, z.exponent, exponent));
    bc_ref addend_leads = bc_op2(b, BC_LT, bc_int(b, KVM_I32, 0), lead),
           sign = bc_op2(b, BC_XOR, x.sign, y.sign);
    wide lesser = select_wide(f, addend_leads, product, addend);
    lesser = shift_wide_sticky(f, lesser, bc_op1(b, BC_ABS, lead));
    lesser = negated_if(f, bc_op2(b, BC_NE, sign, z.sign), lesser);
    wide sum = add_wide(f, select_wide(f, addend_leads, addend, product), lesser);
    sign = bc_select(b, addend_leads, z.sign, sign);
    sign = bc_op2(b, BC_XOR, sign, with(f, BC_AND, sum.high, f->sign));
    sum = negated_if(f, is_negative(f, sum.high), sum);
    bc_ref bits = either(f, sign, round_wide(f, sum, bc_select(b, addend_leads, z.exponent, exponent)));
    return bc_select(b, with(f, BC_EQ, either(f, sum.high, sum.low), 0), word(f, 0), bits);
}

static bc_ref fuse_in_integers(const format *f, const bc_ref *operands) {
    bc_builder *b = f->b;
    number x = unpack(f, operands[0]), y = unpack(f, operands[1]), z = unpack(f, operands[2]);
    bc_ref sum = bc_bits(b, f->type, add_to_product(f, x, y, z));
    sum = bc_select(b, is_unbounded(f, z), operands[2], sum);
    /* A product with 0, infinity or NaN is exact. */
    bc_ref plain = bc_op2(b, BC_ADD, bc_op2(b, BC_MUL, operands[0], operands[1]), operands[2]),
           special = is_special(f, x);
    return bc_select(b, either(f, special, is_special(f, y)), plain, sum);
}

/* The product is exact in f64, and a sum that is rounded to odd there rounds rightly to f32 (Boldo and
 * Melquiond, "Emulation of FMA and correctly rounded sums", 2008). */
static bc_ref fuse_in_f64(bc_builder *b, const bc_ref *operands) {
    const format f = format_of(b, KVM_F64, false);
    bc_ref x = bc_to(b, KVM_F64, operands[0]), y = bc_to(b, KVM_F64, operands[1]),
           z = bc_to(b, KVM_F64, operands[2]);
    bc_ref product = bc_op2(b, BC_MUL, x, y), sum = bc_op2(b, BC_ADD, product, z),
           taken = bc_op2(b, BC_SUB, sum, product);
    bc_ref error = bc_op2(b, BC_SUB, product, bc_op2(b, BC_SUB, sum, taken));
    error = bc_op2(b, BC_ADD, error, bc_op2(b, BC_SUB, z, taken));
    bc_ref bits = bc_bits(b, KVM_U64, sum);
    bc_ref is_beyond = shifted(&f, bc_op2(b, BC_XOR, bits, bc_bits(b, KVM_U64, error)), 1 - f.width);
    bc_ref odd = bc_bits(b, KVM_F64, with(&f, BC_OR, bc_op2(b, BC_SUB, bits, is_beyond), 1));
    bc_ref is_inexact = bc_op2(b, BC_LT, bc_like(b, error, 0), bc_op1(b, BC_ABS, error));
    return bc_to(b, KVM_F32, bc_select(b, is_inexact, odd, sum));
}

bool bc_gpu_fuses_in_integers(const bc_gpu_lowering *g, kvm_scalar type) {
    return !bc_gpu_has_op(g, BC_FMA, type) && (type == KVM_F64 || !g->target->has_f64);
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    const bc_gpu_lowering *g = context;
    if (inst->op != BC_DIV && inst->op != BC_SQRT && inst->op != BC_FMA) return false;
    kvm_scalar type = bc_scalar_of(b->code, inst->dst[0]);
    if (!bc_is_float(type) || bc_gpu_has_op(g, inst->op, type)) return false;
    const format f = format_of(b, type, g->target->never_skips_arms);
    bc_ref result;
    if (inst->op == BC_SQRT)
        result = square_root(&f, inst->src[0]);
    else if (inst->op == BC_DIV)
        result = (bc_gpu_has_op(g, BC_FMA, type) ? divide_mostly_with_fma : divide)(&f, inst->src[0],
                                                                                    inst->src[1]);
    else
        result =
            bc_gpu_fuses_in_integers(g, type) ? fuse_in_integers(&f, inst->src) : fuse_in_f64(b, inst->src);
    bc_assign(b, inst->dst[0], result);
    return true;
}

void bc_gpu_make_floats_exact(bc_gpu_lowering *g) {
    if (!g->kernel->function->fast) bc_rewrite(g->code, rewrite, g);
}
