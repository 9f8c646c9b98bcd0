/* Numbers as text, laid out as Python does. The C library supplies correctly rounded digits. */
#include "bytecode/eval.h"
#include "bytecode/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* d.ddd times ten to the `exponent`. */
typedef struct decimal {
    char digits[BC_MAX_FIELD_TEXT];
    int count, exponent;
} decimal;

/* Only digits are copied, since the locale chooses printf's decimal point. */
static const char *take_digits(decimal *d, const char *text) {
    for (d->count = 0; *text && *text != 'e'; text++)
        if (*text >= '0' && *text <= '9') d->digits[d->count++] = *text;
    d->digits[d->count] = '\0';
    return text;
}

static void round_to_digits(decimal *d, double x, int count) {
    char text[BC_MAX_FIELD_TEXT];
    (void)snprintf(text, sizeof text, "%.*e", count - 1, x);
    const char *rest = take_digits(d, text);
    d->exponent = *rest ? (int)strtol(rest + 1, NULL, 10) : 0;
}

static void round_to_places(decimal *d, double x, int places) {
    char text[BC_MAX_FIELD_TEXT];
    (void)snprintf(text, sizeof text, "%.*f", places, x);
    take_digits(d, text);
    d->exponent = d->count - places - 1;
}

static bool reads_back(const decimal *d, kvm_scalar type, double x) {
    char text[48];
    (void)snprintf(text, sizeof text, "%.20se%d", d->digits, d->exponent - d->count + 1);
    return (type == KVM_F32 ? strtof(text, NULL) : strtod(text, NULL)) == x;
}

static bool find_digits(decimal *d, kvm_scalar type, double x, int count) {
    round_to_digits(d, x, count);
    if (reads_back(d, type, x)) return true;
    /* Above a power of two the floats are twice as far apart, so the next decimal up may still read back. */
    int exponent;
    if (frexp(x, &exponent) != 0.5 || d->digits[count - 1] == '9') return false;
    d->digits[count - 1]++;
    return reads_back(d, type, x);
}

static void shortest(decimal *d, kvm_scalar type, double x) {
    int low = 1, high = type == KVM_F32 ? 9 : 17;
    while (low < high) {
        int middle = (low + high) / 2;
        if (find_digits(d, type, x, middle))
            high = middle;
        else
            low = middle + 1;
    }
    find_digits(d, type, x, low);
}

static void drop_trailing_zeros(decimal *d) {
    while (d->count > 1 && d->digits[d->count - 1] == '0') d->count--;
}

static char *put_scientific(char *out, const decimal *d) {
    for (int i = 0; i < d->count; i++) {
        if (i == 1) *out++ = '.';
        *out++ = d->digits[i];
    }
    return out + snprintf(out, 16, "e%+03d", d->exponent);
}

static char *put_fixed(char *out, const decimal *d, int least_places) {
    int places = d->count - 1 - d->exponent;
    if (places < least_places) places = least_places;
    for (int power = d->exponent > 0 ? d->exponent : 0; power >= -places; power--) {
        int i = d->exponent - power;
        if (power == -1) *out++ = '.';
        *out++ = (char)(i >= 0 && i < d->count ? d->digits[i] : '0');
    }
    return out;
}

static char *put_magnitude(char *out, bc_field field, kvm_scalar type, double x) {
    decimal d;
    int precision = field.precision < 0 ? 6 : field.precision;
    if (field.style == 'f') {
        round_to_places(&d, x, precision);
        return put_fixed(out, &d, 0);
    }
    if (field.style == 'e') {
        round_to_digits(&d, x, precision + 1);
        return put_scientific(out, &d);
    }
    int fixed_below = 16, least_places = field.style != 'g';
    if (!field.style && field.precision < 0) {
        shortest(&d, type, x);
    } else {
        if (precision == 0) precision = 1;
        round_to_digits(&d, x, precision);
        fixed_below = precision - least_places;
    }
    drop_trailing_zeros(&d);
    return d.exponent < -4 || d.exponent >= fixed_below ? put_scientific(out, &d)
                                                        : put_fixed(out, &d, least_places);
}

static char *put_float(char *out, bc_field field, kvm_scalar type, double x) {
    if (isnan(x)) return stpcpy(out, "nan");
    if (signbit(x)) *out++ = '-';
    return isinf(x) ? stpcpy(out, "inf") : put_magnitude(out, field, type, fabs(x));
}

static char *put_value(char *out, bc_field field, kvm_scalar type, uint64_t bits) {
    enum { ROOM = 24 };
    if (type == KVM_F32) return put_float(out, field, type, bc_f32(bits));
    if (field.style == 'f' || field.style == 'e' || field.style == 'g' || type == KVM_F64)
        return put_float(out, field, KVM_F64, bc_f64(bc_eval(BC_TO, type, KVM_F64, bits, 0, 0)));
    if (field.style == 'x') return out + snprintf(out, ROOM, "%" PRIx64, bits);
    if (field.style == 'X') return out + snprintf(out, ROOM, "%" PRIX64, bits);
    if (type == KVM_BOOL && !field.style) return stpcpy(out, bits ? "true" : "false");
    if (bc_is_signed(type)) return out + snprintf(out, ROOM, "%" PRId64, bc_sign_extend(type, bits));
    return out + snprintf(out, ROOM, "%" PRIu64, bits);
}

size_t bc_format_field(char out[BC_MAX_FIELD_TEXT], bc_field field, kvm_scalar type, uint64_t bits) {
    size_t length = (size_t)(put_value(out, field, type, bits) - out);
    if (length < field.width) {
        size_t sign = field.zero_pad && out[0] == '-', padding = field.width - length;
        memmove(out + sign + padding, out + sign, length - sign);
        memset(out + sign, field.zero_pad ? '0' : ' ', padding);
        length = field.width;
    }
    out[length] = '\0';
    return length;
}

bc_number_text bc_format_number(kvm_scalar type, uint64_t bits) {
    char text[BC_MAX_FIELD_TEXT];
    bc_number_text number;
    memcpy(number.text, text, bc_format_field(text, (bc_field){.precision = -1}, type, bits) + 1);
    return number;
}
