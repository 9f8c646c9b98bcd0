#include "exec_cpu/routines/radix.h"

#include "bytecode/eval.h"

#include <string.h>

/* So that `type` is a constant in every loop. */
#define INLINE static inline __attribute__((always_inline))

INLINE bool is_wide(kvm_scalar type) {
    return type == KVM_I64 || type == KVM_U64 || type == KVM_F64;
}

INLINE uint64_t key_at(kvm_scalar type, cpu_items items, size_t i) {
    return is_wide(type) ? ((const uint64_t *)items.keys)[i] : ((const uint32_t *)items.keys)[i];
}

INLINE void set_key(kvm_scalar type, cpu_items items, size_t i, uint64_t key) {
    if (is_wide(type))
        ((uint64_t *)items.keys)[i] = key;
    else
        ((uint32_t *)items.keys)[i] = (uint32_t)key;
}

INLINE uint64_t infinity_of(kvm_scalar type) {
    return is_wide(type) ? UINT64_C(0x7ff) << 52 : UINT64_C(0xff) << 23;
}

/* Signs are random, so there is no branch on one. */
INLINE uint64_t rank_of(kvm_scalar type, uint64_t key) {
    unsigned top = is_wide(type) ? 63 : 31;
    uint64_t sign = UINT64_C(1) << top;
    if (type == KVM_U32 || type == KVM_U64) return key;
    if (type == KVM_I32 || type == KVM_I64) return key ^ sign;
    uint64_t size = key & (sign - 1), negative = -(key >> top);
    uint64_t infinity = infinity_of(type);
    return __builtin_expect(size > infinity, 0) ? sign + infinity + 1 : sign + (size ^ negative) - negative;
}

INLINE uint32_t digit_of(kvm_scalar type, uint64_t key, cpu_digit digit) {
    if (type == KVM_U32 || type == KVM_U64) key ^= digit.flip;
    return (rank_of(type, key) - digit.base) >> digit.shift & digit.mask;
}

INLINE cpu_ranks measure(kvm_scalar type, cpu_items items, size_t first, size_t end) {
    cpu_ranks ranks = {UINT64_MAX, 0};
    for (size_t i = first; i < end; i++) {
        uint64_t rank = rank_of(type, key_at(type, items, i));
        if (__builtin_expect(rank < ranks.least, 0)) ranks.least = rank;
        if (__builtin_expect(rank > ranks.most, 0)) ranks.most = rank;
    }
    return ranks;
}

INLINE void count(kvm_scalar type, cpu_items items, size_t first, size_t end, cpu_digit digit,
                  uint32_t *counts) {
    memset(counts, 0, (digit.mask + 1) * sizeof *counts);
    for (size_t i = first; i < end; i++) counts[digit_of(type, key_at(type, items, i), digit)]++;
}

INLINE void move(kvm_scalar type, cpu_items from, size_t first, size_t end, cpu_digit digit, uint32_t *places,
                 cpu_items to) {
    for (size_t i = first; i < end; i++) {
        uint64_t key = key_at(type, from, i);
        uint32_t place = places[digit_of(type, key, digit)]++;
        set_key(type, to, place, key);
        if (from.values) to.values[place] = from.values[i];
    }
}

INLINE void insert(kvm_scalar type, cpu_items from, size_t first, size_t end, cpu_items to) {
    for (size_t i = first; i < end; i++) {
        uint64_t key = key_at(type, from, i), rank = rank_of(type, key);
        uint32_t value = from.values ? from.values[i] : 0;
        size_t place = i;
        for (; place > first && rank < rank_of(type, key_at(type, to, place - 1)); place--) {
            set_key(type, to, place, key_at(type, to, place - 1));
            if (from.values) to.values[place] = to.values[place - 1];
        }
        set_key(type, to, place, key);
        if (from.values) to.values[place] = value;
    }
}

INLINE size_t find_run(kvm_scalar type, cpu_items items, size_t first, size_t end, cpu_digit digit,
                       size_t *run_end) {
    size_t start = first, i = first;
    for (uint64_t last = 0; i < end; i++) {
        uint64_t high = (rank_of(type, key_at(type, items, i)) - digit.base) >> digit.shift;
        if (high == last) continue;
        if (i - start > 1) break;
        start = i;
        last = high;
    }
    *run_end = i;
    return i - start > 1 ? start : end;
}

#define RADIX(T)                                                                                          \
    static cpu_ranks measure_##T(cpu_items items, size_t first, size_t end) {                             \
        return measure(KVM_##T, items, first, end);                                                       \
    }                                                                                                     \
    static void count_##T(cpu_items items, size_t first, size_t end, cpu_digit digit, uint32_t *counts) { \
        count(KVM_##T, items, first, end, digit, counts);                                                 \
    }                                                                                                     \
    static void move_##T(cpu_items from, size_t first, size_t end, cpu_digit digit, uint32_t *places,     \
                         cpu_items to) {                                                                  \
        move(KVM_##T, from, first, end, digit, places, to);                                               \
    }                                                                                                     \
    static void insert_##T(cpu_items from, size_t first, size_t end, cpu_items to) {                      \
        insert(KVM_##T, from, first, end, to);                                                            \
    }                                                                                                     \
    static size_t find_run_##T(cpu_items items, size_t first, size_t end, cpu_digit digit,                \
                               size_t *run_end) {                                                         \
        return find_run(KVM_##T, items, first, end, digit, run_end);                                      \
    }                                                                                                     \
    static const cpu_radix radix_##T = {measure_##T, count_##T, move_##T, insert_##T, find_run_##T};

RADIX(I32)
RADIX(U32)
RADIX(I64)
RADIX(U64)
RADIX(F32)
RADIX(F64)

const cpu_radix *cpu_radix_for(kvm_scalar type) {
    static const cpu_radix *const table[] = {
        [KVM_I32] = &radix_I32, [KVM_U32] = &radix_U32, [KVM_I64] = &radix_I64,
        [KVM_U64] = &radix_U64, [KVM_F32] = &radix_F32, [KVM_F64] = &radix_F64};
    return table[type];
}

const cpu_radix *cpu_radix_within(kvm_scalar type, cpu_digit *digit, unsigned width) {
    if (!bc_is_float(type) || width == 64) return cpu_radix_for(type);
    uint64_t zero = rank_of(type, 0), span = (UINT64_C(1) << width) - 1, last = zero + infinity_of(type);
    if (digit->base > zero && digit->base <= last && span <= last - digit->base) {
        digit->base -= zero;
    } else if (digit->base < zero && span < zero - digit->base) {
        digit->base--; /* a negative float's rank is its bits, negated */
        digit->flip = bc_type_mask(type);
    } else {
        return cpu_radix_for(type);
    }
    return cpu_radix_for(is_wide(type) ? KVM_U64 : KVM_U32);
}
