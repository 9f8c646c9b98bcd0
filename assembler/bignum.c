/* Schoolbook arithmetic: the numbers are short, and few. */
#include "assembler/bignum.h"

#include <string.h>

static void trim(asm_big *a) {
    while (a->count && !a->limb[a->count - 1]) a->count--;
}

static uint64_t limb_at(const asm_big *a, uint32_t i) {
    return i < a->count ? a->limb[i] : 0;
}

static void copy(asm_big *to, const asm_big *from) {
    asm_big_load(to, from->limb, from->count);
}

void asm_big_set(asm_big *a, uint64_t value) {
    a->limb[0] = (uint32_t)value;
    a->limb[1] = (uint32_t)(value >> 32);
    a->count = 2;
    trim(a);
}

void asm_big_load(asm_big *a, const uint32_t *limbs, uint32_t count) {
    memcpy(a->limb, limbs, count * sizeof *limbs);
    a->count = count;
}

uint64_t asm_big_low(const asm_big *a) {
    return limb_at(a, 1) << 32 | limb_at(a, 0);
}

uint32_t asm_big_bits(const asm_big *a) {
    return a->count ? 32 * a->count - (uint32_t)__builtin_clz(a->limb[a->count - 1]) : 0;
}

int asm_big_compare(const asm_big *a, const asm_big *b) {
    if (a->count != b->count) return a->count < b->count ? -1 : 1;
    for (uint32_t i = a->count; i--;)
        if (a->limb[i] != b->limb[i]) return a->limb[i] < b->limb[i] ? -1 : 1;
    return 0;
}

void asm_big_scale(asm_big *a, uint32_t factor, uint32_t addend) {
    uint64_t carry = addend;
    for (uint32_t i = 0; i < a->count; i++, carry >>= 32) {
        carry += (uint64_t)a->limb[i] * factor;
        a->limb[i] = (uint32_t)carry;
    }
    if (carry) a->limb[a->count++] = (uint32_t)carry;
}

void asm_big_shift_left(asm_big *a, uint32_t bits) {
    if (!a->count) return;
    uint32_t limbs = bits / 32;
    asm_big_scale(a, UINT32_C(1) << bits % 32, 0);
    memmove(a->limb + limbs, a->limb, a->count * sizeof *a->limb);
    memset(a->limb, 0, limbs * sizeof *a->limb);
    a->count += limbs;
}

static void halve(asm_big *a) {
    for (uint32_t i = 0; i < a->count; i++)
        a->limb[i] = (uint32_t)((limb_at(a, i + 1) << 32 | a->limb[i]) >> 1);
    trim(a);
}

void asm_big_add(asm_big *a, const asm_big *b) {
    uint32_t count = (a->count > b->count ? a->count : b->count) + 1;
    uint64_t carry = 0;
    for (uint32_t i = 0; i < count; i++, carry >>= 32) {
        carry += limb_at(a, i) + limb_at(b, i);
        a->limb[i] = (uint32_t)carry;
    }
    a->count = count;
    trim(a);
}

void asm_big_subtract(asm_big *a, const asm_big *b) {
    uint64_t borrow = 0;
    for (uint32_t i = 0; i < a->count; i++) {
        uint64_t difference = a->limb[i] - limb_at(b, i) - borrow;
        a->limb[i] = (uint32_t)difference;
        borrow = difference >> 63;
    }
    trim(a);
}

void asm_big_multiply(asm_big *a, const asm_big *b) {
    asm_big product;
    product.count = a->count + b->count;
    memset(product.limb, 0, product.count * sizeof *product.limb);
    for (uint32_t i = 0; i < a->count; i++) {
        uint64_t carry = 0;
        for (uint32_t k = 0; k < b->count; k++, carry >>= 32) {
            carry += (uint64_t)a->limb[i] * b->limb[k] + product.limb[i + k];
            product.limb[i + k] = (uint32_t)carry;
        }
        product.limb[i + b->count] = (uint32_t)carry;
    }
    trim(&product);
    copy(a, &product);
}

static void divide_by_limb(asm_big *a, uint32_t divisor, asm_big *quotient) {
    uint64_t rest = 0;
    for (uint32_t i = a->count; i--; rest %= divisor) {
        rest = rest << 32 | a->limb[i];
        quotient->limb[i] = (uint32_t)(rest / divisor);
    }
    quotient->count = a->count;
    trim(quotient);
    asm_big_set(a, rest);
}

void asm_big_divide(asm_big *a, const asm_big *divisor, asm_big *quotient) {
    quotient->count = 0;
    if (asm_big_compare(a, divisor) < 0) return;
    if (divisor->count == 1) {
        divide_by_limb(a, divisor->limb[0], quotient);
        return;
    }
    uint32_t shift = asm_big_bits(a) - asm_big_bits(divisor);
    asm_big shifted;
    copy(&shifted, divisor);
    asm_big_shift_left(&shifted, shift);
    for (uint32_t i = 0; i <= shift; i++, halve(&shifted)) {
        bool fits = asm_big_compare(a, &shifted) >= 0;
        if (fits) asm_big_subtract(a, &shifted);
        asm_big_scale(quotient, 2, fits);
    }
}

void asm_big_reduce(asm_big *a, asm_big *b) {
    asm_big first, second, quotient, *divisor = &first, *rest = &second;
    copy(divisor, a);
    copy(rest, b);
    while (rest->count) {
        asm_big_divide(divisor, rest, &quotient);
        asm_big *smaller = divisor;
        divisor = rest;
        rest = smaller;
    }
    asm_big_divide(a, divisor, &quotient);
    copy(a, &quotient);
    asm_big_divide(b, divisor, &quotient);
    copy(b, &quotient);
}
