/* Exact numbers as fractions. All rounding is done on integers, so that neither the locale nor the float
 * environment can change a module. */
#include "assembler/number.h"

#include "assembler/bignum.h"
#include "bytecode/eval.h"
#include "bytecode/report.h"

#include <inttypes.h>

/* The limbs of the numerator, then those of the denominator. */
typedef struct asm_ratio {
    uint32_t top_count, bottom_count;
    uint32_t limbs[];
} asm_ratio;

typedef struct fraction {
    asm_big top, bottom;
} fraction;

typedef struct float_format {
    int fraction_bits, exponent_bits;
} float_format;

static const float_format formats[BC_SCALAR_LIMIT] = {
    [KVM_F16] = {10, 5}, [KVM_BF16] = {7, 8}, [KVM_F32] = {23, 8}, [KVM_F64] = {52, 11}};

static bool is_float_type(kvm_scalar type) {
    return formats[type].fraction_bits != 0;
}

static uint64_t low_bits(unsigned count) {
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static uint64_t infinity_bits(float_format format) {
    return low_bits(format.exponent_bits) << format.fraction_bits;
}

static uint64_t sign_bit(float_format format) {
    return UINT64_C(1) << (format.exponent_bits + format.fraction_bits);
}

static uint64_t quiet_bit(float_format format) {
    return (low_bits(format.fraction_bits) + 1) / 2;
}

static int lowest_exponent(float_format format) {
    return 1 - (int)low_bits(format.exponent_bits - 1);
}

static bool is_zero(const asm_number *number) {
    return number->kind <= ASM_FLOAT && !number->ratio && !number->digits;
}

static bool is_too_long(const fraction *f) {
    return asm_big_bits(&f->top) > ASM_MAX_BITS || asm_big_bits(&f->bottom) > ASM_MAX_BITS;
}

/* Multiplies by a power of 2 or 10, and stops once the result is too long. */
static void scale_by_power(fraction *f, bool is_binary, int64_t exponent) {
    asm_big *side = exponent < 0 ? &f->bottom : &f->top;
    uint32_t base = is_binary ? 2 : 10;
    for (int64_t left = exponent < 0 ? -exponent : exponent; left && f->top.count && !is_too_long(f);) {
        uint32_t factor = 1;
        for (; left && factor <= UINT32_MAX / 10; left--) factor *= base;
        asm_big_scale(side, factor, 0);
    }
}

static void unpack(const asm_number *number, fraction *f) {
    const asm_ratio *ratio = number->ratio;
    if (ratio) {
        asm_big_load(&f->top, ratio->limbs, ratio->top_count);
        asm_big_load(&f->bottom, ratio->limbs + ratio->top_count, ratio->bottom_count);
        return;
    }
    asm_big_set(&f->top, number->digits);
    asm_big_set(&f->bottom, 1);
    scale_by_power(f, number->is_binary, number->exponent);
}

/* Sets the number's magnitude. Zero, and an integer that fits, always take the short form. */
static asm_number_fault pack(bc_arena *arena, const fraction *f, asm_number *number) {
    if (is_too_long(f)) return ASM_TOO_LONG;
    number->exponent = 0;
    number->digits = asm_big_low(&f->top);
    number->ratio = NULL;
    if (!f->top.count || (f->top.count <= 2 && asm_big_bits(&f->bottom) == 1)) return ASM_NUMBER_OK;
    size_t top_size = f->top.count * sizeof(uint32_t), bottom_size = f->bottom.count * sizeof(uint32_t);
    asm_ratio *ratio = bc_alloc(arena, 1, sizeof *ratio + top_size + bottom_size);
    ratio->top_count = f->top.count;
    ratio->bottom_count = f->bottom.count;
    memcpy(ratio->limbs, f->top.limb, top_size);
    memcpy(ratio->limbs + f->top.count, f->bottom.limb, bottom_size);
    number->ratio = ratio;
    return ASM_NUMBER_OK;
}

/* ---- Reading ---- */

typedef struct reader {
    const char *at, *end;
} reader;

static bool skip_text(reader *r, const char *text) {
    size_t length = strlen(text);
    if ((size_t)(r->end - r->at) < length || memcmp(r->at, text, length) != 0) return false;
    r->at += length;
    return true;
}

/* Returns whether the sign was a minus. */
static bool skip_sign(reader *r) {
    return !skip_text(r, "+") && skip_text(r, "-");
}

/* Returns -1 if no digit is next. */
static int read_digit(reader *r, int base) {
    int c = r->at < r->end ? *r->at : 0, letter = c | 0x20;
    int digit = c >= '0' && c <= '9' ? c - '0' : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : base;
    if (digit >= base) return -1;
    r->at++;
    return digit;
}

static int64_t read_digits(reader *r, int base, asm_big *value) {
    int64_t count = 0;
    for (int digit; (digit = read_digit(r, base)) >= 0; count++)
        if (asm_big_bits(value) <= ASM_MAX_BITS) asm_big_scale(value, (uint32_t)base, (uint32_t)digit);
    return count;
}

static bool read_exponent(reader *r, int64_t *exponent) {
    bool negative = skip_sign(r);
    const char *start = r->at;
    for (int digit; (digit = read_digit(r, 10)) >= 0;)
        if (*exponent < INT32_MAX) *exponent = *exponent * 10 + digit;
    if (negative) *exponent = -*exponent;
    return r->at > start;
}

static asm_number_fault read_finite(bc_arena *arena, reader *r, asm_number *number) {
    bool hex = skip_text(r, "0x") || skip_text(r, "0X");
    fraction f;
    asm_big_set(&f.top, 0);
    asm_big_set(&f.bottom, 1);
    int64_t whole = read_digits(r, hex ? 16 : 10, &f.top), exponent = 0;
    bool has_point = skip_text(r, ".");
    int64_t places = has_point ? read_digits(r, hex ? 16 : 10, &f.top) : 0;
    bool has_exponent = skip_text(r, hex ? "p" : "e") || skip_text(r, hex ? "P" : "E");
    if (!(whole + places) || (has_exponent && !read_exponent(r, &exponent)) || r->at != r->end)
        return ASM_MALFORMED;
    number->kind = has_point || has_exponent ? ASM_FLOAT : ASM_INTEGER;
    exponent -= hex ? 4 * places : places;
    bool is_short = f.top.count && f.top.count <= 2;
    number->digits = asm_big_low(&f.top);
    scale_by_power(&f, hex, exponent);
    if (!is_short || is_too_long(&f)) return pack(arena, &f, number);
    number->is_binary = hex;
    number->exponent = (int16_t)exponent;
    return ASM_NUMBER_OK;
}

static bool read_word(reader r, asm_number *number) {
    static const struct {
        const char *text;
        asm_number value;
    } words[] = {{"true", {.kind = ASM_BOOL, .digits = 1}},
                 {"false", {.kind = ASM_BOOL}},
                 {"inf", {.kind = ASM_INF}},
                 {"nan", {.kind = ASM_NAN}}};
    for (size_t i = 0; i < BC_COUNT(words); i++) {
        reader rest = r;
        if (!skip_text(&rest, words[i].text) || rest.at != rest.end) continue;
        *number = words[i].value;
        return true;
    }
    return false;
}

static asm_number_fault read_magnitude(bc_arena *arena, reader r, asm_number *number) {
    if (read_word(r, number)) return ASM_NUMBER_OK;
    bool is_payload = skip_text(&r, "nan:");
    asm_number_fault fault = read_finite(arena, &r, number);
    if (fault || !is_payload) return fault;
    if (number->kind != ASM_INTEGER || number->ratio || !number->digits) return ASM_MALFORMED;
    number->kind = ASM_NAN;
    return ASM_NUMBER_OK;
}

bool asm_is_word_literal(const char *text, size_t length) {
    asm_number ignored;
    return read_word((reader){text, text + length}, &ignored);
}

asm_number_fault asm_number_parse(bc_arena *arena, const char *text, size_t length, asm_number *number) {
    reader r = {text, text + length};
    bool negative = skip_sign(&r);
    *number = (asm_number){0};
    asm_number_fault fault = read_magnitude(arena, r, number);
    return fault || !negative ? fault : asm_number_negate(number);
}

/* ---- Arithmetic ---- */

uint32_t asm_number_words(const asm_number *number) {
    if (number->ratio) return number->ratio->top_count + number->ratio->bottom_count;
    return (uint32_t)(number->exponent < 0 ? -number->exponent : number->exponent) /
           (number->is_binary ? 32 : 9);
}

asm_number_fault asm_number_negate(asm_number *number) {
    if (number->kind == ASM_BOOL) return ASM_NO_NUMBER;
    number->negative = !number->negative && !(number->kind == ASM_INTEGER && is_zero(number));
    return ASM_NUMBER_OK;
}

/* IEEE 754's answer where an operand is not finite, or a divisor is zero. `op` is no minus. */
static asm_number special_result(const asm_number *a, char op, const asm_number *b) {
    const asm_number nan = {.kind = ASM_NAN};
    bool signs_differ = a->negative != b->negative, both_infinite = a->kind == b->kind && a->kind == ASM_INF;
    if (a->kind == ASM_NAN || b->kind == ASM_NAN) return nan;
    if (op == '+') return both_infinite && signs_differ ? nan : a->kind == ASM_INF ? *a : *b;
    if (op == '*' ? is_zero(a) || is_zero(b) : both_infinite || (is_zero(a) && is_zero(b))) return nan;
    return (asm_number){.kind = op == '/' && b->kind == ASM_INF ? ASM_FLOAT : ASM_INF,
                        .negative = signs_differ};
}

/* Returns whether the sum is negative. */
static bool add_fractions(fraction *a, bool a_negative, fraction *b, bool b_negative) {
    asm_big_multiply(&a->top, &b->bottom);
    asm_big_multiply(&b->top, &a->bottom);
    asm_big_multiply(&a->bottom, &b->bottom);
    if (a_negative == b_negative) {
        asm_big_add(&a->top, &b->top);
        return a_negative;
    }
    if (asm_big_compare(&a->top, &b->top) >= 0) {
        asm_big_subtract(&a->top, &b->top);
        return a_negative && a->top.count;
    }
    asm_big_subtract(&b->top, &a->top);
    asm_big_load(&a->top, b->top.limb, b->top.count);
    return b_negative;
}

/* Returns whether there was a remainder. */
static bool truncate_fraction(fraction *f) {
    asm_big whole;
    asm_big_divide(&f->top, &f->bottom, &whole);
    bool has_remainder = f->top.count;
    asm_big_load(&f->top, whole.limb, whole.count);
    asm_big_set(&f->bottom, 1);
    return has_remainder;
}

static asm_number_fault finite_result(bc_arena *arena, asm_number *a, char op, const asm_number *b) {
    fraction x, y;
    unpack(a, &x);
    unpack(b, &y);
    if (op == '+') {
        a->negative = add_fractions(&x, a->negative, &y, b->negative);
    } else {
        asm_big_multiply(&x.top, op == '*' ? &y.top : &y.bottom);
        asm_big_multiply(&x.bottom, op == '*' ? &y.bottom : &y.top);
        a->negative = a->negative != b->negative;
    }
    if (b->kind == ASM_FLOAT) a->kind = ASM_FLOAT;
    if (a->kind == ASM_FLOAT) {
        asm_big_reduce(&x.top, &x.bottom);
    } else {
        if (truncate_fraction(&x) || b->is_truncated) a->is_truncated = true;
        a->negative = a->negative && x.top.count;
    }
    return pack(arena, &x, a);
}

asm_number_fault asm_number_apply(bc_arena *arena, asm_number *left, char op, const asm_number *right) {
    asm_number other = *right;
    if (left->kind == ASM_BOOL || other.kind == ASM_BOOL) return ASM_NO_NUMBER;
    if ((left->is_truncated || other.is_truncated) && left->kind != other.kind) return ASM_TRUNCATED;
    if (op == '-') {
        other.negative = !other.negative;
        op = '+';
    }
    bool by_zero = op == '/' && is_zero(&other);
    if (by_zero && left->kind == ASM_INTEGER && other.kind == ASM_INTEGER) return ASM_ZERO_DIVISOR;
    asm_number_fault fault = ASM_NUMBER_OK;
    if (by_zero || left->kind > ASM_FLOAT || other.kind > ASM_FLOAT)
        *left = special_result(left, op, &other);
    else
        fault = finite_result(arena, left, op, &other);
    left->type = KVM_NO_TYPE;
    return fault;
}

/* ---- Rounding ---- */

static void scale_by_two(fraction *f, int exponent) {
    asm_big_shift_left(exponent < 0 ? &f->bottom : &f->top, (uint32_t)(exponent < 0 ? -exponent : exponent));
}

/* floor(log2(number)), for a finite number that is not zero. */
static int binary_exponent(const asm_number *number) {
    fraction f;
    unpack(number, &f);
    int estimate = (int)asm_big_bits(&f.top) - (int)asm_big_bits(&f.bottom);
    scale_by_two(&f, -estimate);
    return estimate - (asm_big_compare(&f.top, &f.bottom) < 0);
}

/* To nearest even, without the sign. Too large a number gives infinity. */
static uint64_t round_magnitude(const asm_number *number, float_format format) {
    if (is_zero(number)) return 0;
    int lowest = lowest_exponent(format), exponent = binary_exponent(number);
    if (exponent > 1 - lowest) return infinity_bits(format);
    if (exponent < lowest) exponent = lowest;
    fraction f;
    asm_big quotient;
    unpack(number, &f);
    scale_by_two(&f, format.fraction_bits - exponent);
    asm_big_divide(&f.top, &f.bottom, &quotient);
    asm_big_shift_left(&f.top, 1);
    int past_half = asm_big_compare(&f.top, &f.bottom);
    uint64_t significand = asm_big_low(&quotient);
    significand += past_half > 0 || (past_half == 0 && (significand & 1));
    /* The leading one, and a carry out of it, add themselves to the exponent. */
    return ((uint64_t)(exponent - lowest) << format.fraction_bits) + significand;
}

static asm_number_fault float_bits(const asm_number *number, float_format format, uint64_t *bits) {
    uint64_t infinity = infinity_bits(format), magnitude = infinity;
    bool fits = true;
    if (number->kind == ASM_NAN) {
        fits = number->digits <= low_bits(format.fraction_bits);
        magnitude |= number->digits && fits ? number->digits : quiet_bit(format);
    } else if (number->kind != ASM_INF) {
        magnitude = round_magnitude(number, format);
        fits = magnitude < infinity;
    }
    *bits = magnitude | (number->negative ? sign_bit(format) : 0);
    return fits ? ASM_NUMBER_OK : ASM_OUT_OF_RANGE;
}

/* The greatest magnitude that an integer type holds on one side of zero. */
static uint64_t integer_limit(kvm_scalar type, bool negative) {
    unsigned width = 8 * bc_scalar_size(type);
    if (bc_is_signed(bc_widened(type))) return low_bits(width - 1) + negative;
    return negative ? 0 : low_bits(width);
}

static uint64_t wrapped(uint64_t magnitude, bool negative, kvm_scalar type) {
    return (negative ? 0 - magnitude : magnitude) & low_bits(8 * bc_scalar_size(type));
}

asm_number_fault asm_number_bits(const asm_number *number, kvm_scalar type, uint64_t *bits) {
    *bits = number->digits;
    if (type == KVM_BOOL) return number->kind == ASM_BOOL ? ASM_NUMBER_OK : ASM_NO_BOOL;
    if (number->kind == ASM_BOOL) return ASM_NO_NUMBER;
    if (is_float_type(type))
        return number->is_truncated ? ASM_TRUNCATED : float_bits(number, formats[type], bits);
    if (number->kind != ASM_INTEGER) return ASM_NO_INTEGER;
    if (number->ratio || number->digits > integer_limit(type, number->negative)) return ASM_OUT_OF_RANGE;
    *bits = wrapped(number->digits, number->negative, type);
    return ASM_NUMBER_OK;
}

asm_number_fault asm_number_give_type(asm_number *number, kvm_scalar type) {
    uint64_t bits;
    asm_number_fault fault = asm_number_bits(number, type, &bits);
    if (fault) return fault;
    number->type = (uint8_t)type;
    number->is_truncated = false;
    if (!is_float_type(type) || number->kind > ASM_FLOAT) return ASM_NUMBER_OK;
    float_format format = formats[type];
    uint64_t magnitude = bits & ~sign_bit(format), steps = magnitude >> format.fraction_bits;
    steps -= steps > 0;
    *number = (asm_number){.kind = ASM_FLOAT,
                           .type = (uint8_t)type,
                           .negative = number->negative,
                           .is_binary = true,
                           .exponent = (int16_t)((int)steps + lowest_exponent(format) - format.fraction_bits),
                           .digits = magnitude - (steps << format.fraction_bits)};
    return ASM_NUMBER_OK;
}

uint64_t asm_number_convert(const asm_number *number, kvm_scalar type) {
    if (type == KVM_BOOL) return !is_zero(number);
    if (is_float_type(type)) {
        uint64_t bits;
        (void)float_bits(number, formats[type], &bits); /* overflow gives infinity, as at run time */
        return bits;
    }
    if (number->kind == ASM_NAN) return 0;
    fraction f;
    unpack(number, &f);
    truncate_fraction(&f);
    uint64_t magnitude = asm_big_low(&f.top), limit = integer_limit(type, number->negative);
    if (asm_number_is_float(number) && (number->kind == ASM_INF || f.top.count > 2 || magnitude > limit))
        magnitude = limit;
    return wrapped(magnitude, number->negative, type);
}

/* ---- Writing ---- */

const char *asm_number_complaint(bc_arena *arena, asm_number_fault fault, kvm_scalar type) {
    const char *name = bc_scalar_name(type);
    switch (fault) {
    case ASM_NUMBER_OK:
    case ASM_MALFORMED: return "is not a number";
    case ASM_TOO_LONG:
        return bc_sprintf(arena, "cannot be held exactly within the limit of %d bits", ASM_MAX_BITS);
    case ASM_ZERO_DIVISOR: return "divides an integer by zero";
    case ASM_NO_NUMBER:
        return type ? bc_sprintf(arena, "is a bool, but %s is needed", name) : "does arithmetic on a bool";
    case ASM_NO_BOOL: return "is a number, but true or false is needed";
    case ASM_NO_INTEGER: return bc_sprintf(arena, "is not an integer, but %s is needed", name);
    case ASM_TRUNCATED: return "uses as a float a division of integers that dropped its remainder";
    case ASM_OUT_OF_RANGE: break;
    }
    if (is_float_type(type)) return bc_sprintf(arena, "does not fit %s", name);
    uint64_t lowest = integer_limit(type, true);
    return bc_sprintf(arena, "does not fit %s, which holds %s%" PRIu64 " to %" PRIu64, name,
                      lowest ? "-" : "", lowest, integer_limit(type, false));
}

typedef union scalar_bits {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
} scalar_bits;

void asm_store_bits(void *memory, kvm_scalar type, uint64_t bits) {
    unsigned size = bc_scalar_size(type);
    scalar_bits scalar = {.u64 = bits};
    if (size == 1) scalar.u8 = (uint8_t)bits;
    if (size == 2) scalar.u16 = (uint16_t)bits;
    if (size == 4) scalar.u32 = (uint32_t)bits;
    memcpy(memory, &scalar, size);
}

uint64_t asm_load_bits(const void *memory, kvm_scalar type) {
    unsigned size = bc_scalar_size(type);
    scalar_bits scalar = {.u64 = 0};
    memcpy(&scalar, memory, size);
    return size == 1 ? scalar.u8 : size == 2 ? scalar.u16 : size == 4 ? scalar.u32 : scalar.u64;
}

void asm_append_literal(bc_arena *arena, bc_buffer *out, kvm_scalar type, uint64_t bits) {
    float_format format = formats[type];
    if (is_float_type(type) && (bits & ~sign_bit(format)) > infinity_bits(format)) {
        uint64_t payload = bits & low_bits(format.fraction_bits);
        bc_appendf(arena, out, "%snan", bits & sign_bit(format) ? "-" : "");
        if (payload != quiet_bit(format)) bc_appendf(arena, out, ":0x%" PRIx64, payload);
        return;
    }
    if (bc_is_storage_only(type)) {
        scalar_bits memory;
        asm_store_bits(&memory, type, bits);
        bits = bc_load_scalar(type, &memory, 0);
    }
    bc_appendf(arena, out, "%s", bc_format_number(bc_widened(type), bits).text);
}
