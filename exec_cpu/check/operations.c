/* The commonest operations, a warp at a time. They only save time: bc_eval gives the same. */
#include "exec_cpu/check/program.h"

#include <math.h>

#define U32(bits) ((uint32_t)(bits))
#define I32(bits) ((int32_t)(uint32_t)(bits))

/* ROW(opcode, name, the operands' types, the result's types, the result from `x`, `y` and `z`) */
/* clang-format off */
#define OPERATIONS(ROW) \
    ROW(COPY,   copy,    ANY,    ANY,    x) \
    ROW(BITS,   bits,    ANY,    ANY,    x) \
    ROW(SELECT, select,  ANY,    ANY,    (y & -x) | (z & (x - 1))) \
    ROW(TO,     widen,   U32,    INT,    x) \
    ROW(TO,     narrow,  INT,    INT32,  U32(x)) \
    ROW(TO,     extend,  I32,    INT64,  (x ^ 0x80000000) - 0x80000000) \
    ROW(TO,     to_f32,  I32,    F32,    bc_f32_bits((float)I32(x))) \
    ROW(AND,    and,     ANY,    ANY,    x & y) \
    ROW(OR,     or,      ANY,    ANY,    x | y) \
    ROW(XOR,    xor,     ANY,    ANY,    x ^ y) \
    ROW(NOT,    not,     BOOL,   ANY,    x ^ 1) \
    ROW(ADD,    add32,   INT32,  ANY,    U32(x + y)) \
    ROW(SUB,    sub32,   INT32,  ANY,    U32(x - y)) \
    ROW(MUL,    mul32,   INT32,  ANY,    U32(x * y)) \
    ROW(SHL,    shl32,   INT32,  ANY,    U32(x << y % 32)) \
    ROW(SHR,    shr32,   U32,    ANY,    x >> y % 32) \
    ROW(ROTL,   rotl32,  INT32,  ANY,    U32(x << y % 32 | x >> -y % 32)) \
    ROW(MULHI,  mulhi32, U32,    ANY,    x * y >> 32) \
    ROW(EQ,     eq32,    INT32,  ANY,    ((x ^ y) - 1) >> 63) \
    ROW(NE,     ne32,    INT32,  ANY,    -(x ^ y) >> 63) \
    ROW(LT,     lt_u32,  U32,    ANY,    (x - y) >> 63) \
    ROW(LE,     le_u32,  U32,    ANY,    (x - y - 1) >> 63) \
    ROW(LT,     lt_i32,  I32,    ANY,    ((x ^ 0x80000000) - (y ^ 0x80000000)) >> 63) \
    ROW(LE,     le_i32,  I32,    ANY,    ((x ^ 0x80000000) - (y ^ 0x80000000) - 1) >> 63) \
    ROW(ADD,    add64,   INT64,  ANY,    x + y) \
    ROW(MUL,    mul64,   INT64,  ANY,    x * y) \
    ROW(SHL,    shl64,   INT64,  ANY,    x << y % 64) \
    ROW(SHR,    shr64,   U64,    ANY,    x >> y % 64) \
    ROW(ADD,    add_f32, F32,    ANY,    bc_f32_bits(bc_f32(x) + bc_f32(y))) \
    ROW(SUB,    sub_f32, F32,    ANY,    bc_f32_bits(bc_f32(x) - bc_f32(y))) \
    ROW(MUL,    mul_f32, F32,    ANY,    bc_f32_bits(bc_f32(x) * bc_f32(y))) \
    ROW(DIV,    div_f32, F32,    ANY,    bc_f32_bits(bc_f32(x) / bc_f32(y))) \
    ROW(FMA,    fma_f32, F32,    ANY,    bc_f32_bits(fmaf(bc_f32(x), bc_f32(y), bc_f32(z)))) \
    ROW(SQRT,   sqrt_f32, F32,   ANY,    bc_f32_bits(sqrtf(bc_f32(x)))) \
    ROW(LT,     lt_f32,  F32,    ANY,    bc_f32(x) < bc_f32(y)) \
    ROW(LE,     le_f32,  F32,    ANY,    bc_f32(x) <= bc_f32(y)) \
    ROW(ADD,    add_f64, F64,    ANY,    bc_f64_bits(bc_f64(x) + bc_f64(y))) \
    ROW(SUB,    sub_f64, F64,    ANY,    bc_f64_bits(bc_f64(x) - bc_f64(y))) \
    ROW(MUL,    mul_f64, F64,    ANY,    bc_f64_bits(bc_f64(x) * bc_f64(y)))
/* clang-format on */

enum {
    TYPES_ANY = BC_TYPES_ANY,
    TYPES_BOOL = BC_TYPES_BOOL,
    TYPES_INT = BC_TYPES_INT,
    TYPES_U32 = BC_TYPES_U32,
    TYPES_I32 = 1 << KVM_I32,
    TYPES_U64 = 1 << KVM_U64,
    TYPES_INT32 = TYPES_I32 | TYPES_U32,
    TYPES_INT64 = TYPES_INT & ~TYPES_INT32,
    TYPES_F32 = BC_TYPES_F32,
    TYPES_F64 = 1 << KVM_F64
};

#define DEFINE(op, name, types, results, value)                                                       \
    static void warp_##name(uint64_t *out, const uint64_t *a, const uint64_t *b, const uint64_t *c) { \
        for (unsigned lane = 0; lane < CHK_WARP; lane++) {                                            \
            uint64_t x = a[lane], y = b[lane], z = c[lane];                                           \
            (void)y, (void)z;                                                                         \
            out[lane] = (value);                                                                      \
        }                                                                                             \
    }
OPERATIONS(DEFINE)

#define LIST(op, name, types, results, value) {BC_##op, TYPES_##types, TYPES_##results, warp_##name},
static const struct {
    bc_op op;
    unsigned types, results;
    chk_warp_operation *operation;
} operations[] = {OPERATIONS(LIST)};

chk_warp_operation *chk_find_operation(bc_op op, kvm_scalar type, kvm_scalar result) {
    for (size_t i = 0; i < BC_COUNT(operations); i++)
        if (operations[i].op == op && operations[i].types >> type & 1 && operations[i].results >> result & 1)
            return operations[i].operation;
    return NULL;
}
