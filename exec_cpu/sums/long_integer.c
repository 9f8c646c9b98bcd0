#include "exec_cpu/sums/long_integer.h"

void cpu_long_carry(cpu_limb *number, bool is_f64) {
    for (int i = 0; i + 1 < cpu_count_limbs(is_f64); i++) {
        number[i + 1] += number[i] >> 32;
        number[i] &= UINT32_MAX;
    }
}

double cpu_long_round(cpu_limb *number, bool is_f64) {
    int count = cpu_count_limbs(is_f64), top = count - 1;
    cpu_long_carry(number, is_f64);
    bool is_negative = number[top] < 0;
    if (is_negative) {
        for (int i = 0; i < count; i++) number[i] = -number[i];
        cpu_long_carry(number, is_f64);
    }

    /* The highest 64 bits, the last of which also says whether any below them is set. */
    while (top > 2 && !number[top]) top--;
    uint64_t digits = (uint64_t)number[top - 1] << 32 | (uint64_t)number[top - 2], below = 0;
    int dropped = number[top] ? 64 - __builtin_clzll((uint64_t)number[top]) : 0;
    if (dropped) {
        below = digits << (64 - dropped);
        digits = (uint64_t)number[top] << (64 - dropped) | digits >> dropped;
    }
    for (int i = 0; i < top - 2; i++) below |= (uint64_t)number[i];
    digits |= below != 0;

    /* The conversion rounds. A subnormal result has too few digits for that, so scaling never rounds again.
     */
    double size = ldexp(is_f64 ? (double)digits : (double)(float)digits,
                        32 * (top - 2) + dropped + cpu_lowest_exponent(is_f64));
    return is_negative ? -size : size;
}
