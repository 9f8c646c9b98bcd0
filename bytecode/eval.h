/* What each basic operation means, on one scalar. The constant folder, the host interpreter and the CPU
 * executor's scalar paths all use this; every other implementation is tested against it.
 * Values are bits as code.h describes. The caller keeps the default float environment. */
#ifndef BYTECODE_EVAL_H
#define BYTECODE_EVAL_H

#include "bytecode/ops.h"
#include "bytecode/types.h"

#include <string.h>

static inline float bc_f32(uint64_t bits) {
    uint32_t low = (uint32_t)bits;
    float value;
    memcpy(&value, &low, sizeof value);
    return value;
}

static inline double bc_f64(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t bc_f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline uint64_t bc_f64_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The bits that a register type has. */
static inline uint64_t bc_type_mask(kvm_scalar type) {
    return type == KVM_BOOL ? 1 : bc_is_64(type) ? UINT64_MAX : UINT32_MAX;
}

static inline int64_t bc_sign_extend(kvm_scalar type, uint64_t bits) {
    return type == KVM_I32 ? (int32_t)(uint32_t)bits : (int64_t)bits;
}

/* Whether bc_eval knows `op`: the pure instructions of lowered code, but for LEN and RAND_U32. */
bool bc_can_eval(bc_op op);

/* `type` is the last operand's type for SELECT, else the first's; `result` is the result's.
 * A zero integer divisor gives 0, since a check has trapped before it. */
uint64_t bc_eval(bc_op op, kvm_scalar type, kvm_scalar result, uint64_t a, uint64_t b, uint64_t c);

/* The operation by which an atomic combines memory with its operand; NOP for any other instruction. */
static inline bc_op bc_atomic_operation(bc_op op) {
    switch (op) {
    case BC_ATOMIC_ADD: return BC_ADD;
    case BC_ATOMIC_MIN: return BC_MIN;
    case BC_ATOMIC_MAX: return BC_MAX;
    case BC_ATOMIC_AND: return BC_AND;
    case BC_ATOMIC_OR: return BC_OR;
    case BC_ATOMIC_XOR: return BC_XOR;
    default: return BC_NOP;
    }
}

/* The operand that makes such an operation change nothing. For floats that is -0, or a NaN. */
uint64_t bc_identity(bc_op op, kvm_scalar type);

/* What an atomic leaves in memory. `value` is its last operand; only ATOMIC_CAS reads `expected`. */
uint64_t bc_eval_atomic(bc_op op, kvm_scalar type, uint64_t old, uint64_t expected, uint64_t value);

/* Whether ASSERT or a CHECK_ instruction passes, given its first two operands and the first one's type. */
bool bc_check_passes(bc_op op, kvm_scalar type, uint64_t a, uint64_t b);

/* Scalar `index` of packed memory, widened to or narrowed from its register type. */
uint64_t bc_load_scalar(kvm_scalar stored, const void *memory, uint64_t index);
void bc_store_scalar(kvm_scalar stored, void *memory, uint64_t index, uint64_t bits);

/* Between the bits of an f32 and those of a 16-bit float, to nearest even. */
uint16_t bc_pack_f16(uint32_t bits);
uint32_t bc_unpack_f16(uint16_t half);
uint16_t bc_pack_bf16(uint32_t bits);

#endif
