/* Two operations as one step, which saves storing and loading the first result. Floats still round twice. */
#include "exec_cpu/interp/simd/simd.h"

#define DO_ADD(x, y) ((x) + (y))
#define DO_SUB(x, y) ((x) - (y))
#define DO_REVERSED_SUB(x, y) ((y) - (x))
#define DO_MUL(x, y) ((x) * (y))
#define DO_AND(x, y) ((x) & (y))
#define DO_OR(x, y) ((x) | (y))
#define DO_XOR(x, y) ((x) ^ (y))
#define DO_SHL(x, y) ((x) << (y) % 32)
#define DO_SHR(x, y) ((x) >> (y) % 32)

/* clang-format off */
#define FLOAT_SECONDS(PAIR, T, first) \
    PAIR(T, first, ADD) PAIR(T, first, SUB) PAIR(T, first, REVERSED_SUB) PAIR(T, first, MUL)
#define FLOAT_PAIRS(PAIR, T) FLOAT_SECONDS(PAIR, T, ADD) FLOAT_SECONDS(PAIR, T, SUB) FLOAT_SECONDS(PAIR, T, MUL)

#define INTEGER_SECONDS(PAIR, first) \
    PAIR(u32, first, ADD) PAIR(u32, first, MUL) PAIR(u32, first, AND) PAIR(u32, first, OR) PAIR(u32, first, XOR)
#define PAIRS(PAIR) \
    FLOAT_PAIRS(PAIR, f32) FLOAT_PAIRS(PAIR, f64) \
    INTEGER_SECONDS(PAIR, ADD) INTEGER_SECONDS(PAIR, SUB) INTEGER_SECONDS(PAIR, MUL) INTEGER_SECONDS(PAIR, AND) \
    INTEGER_SECONDS(PAIR, OR) INTEGER_SECONDS(PAIR, XOR) INTEGER_SECONDS(PAIR, SHL) INTEGER_SECONDS(PAIR, SHR)
/* clang-format on */

#define DEFINE_PAIR(T, first, second) LANEWISE(first##_##second##_##T, T, T, DO_##second(DO_##first(x, y), z))
PAIRS(DEFINE_PAIR)

enum { TYPE_u32 = KVM_U32, TYPE_f32 = KVM_F32, TYPE_f64 = KVM_F64, BC_REVERSED_SUB = BC_OP_LIMIT };

cpu_handler *FOR_ISA(cpu_fused)(bc_op first, bc_op second, bool reversed, kvm_scalar type) {
#define LIST_PAIR(T, first, second) {TYPE_##T, BC_##first, BC_##second, first##_##second##_##T},
    static const struct {
        uint16_t type, first, second;
        cpu_handler *handler;
    } pairs[] = {PAIRS(LIST_PAIR)};
    unsigned wanted = reversed && second == BC_SUB ? (unsigned)BC_REVERSED_SUB : (unsigned)second;
    if (type == KVM_I32 && first != BC_SHR) type = KVM_U32;
    for (size_t k = 0; k < BC_COUNT(pairs); k++)
        if (pairs[k].type == type && pairs[k].first == first && pairs[k].second == wanted)
            return pairs[k].handler;
    return NULL;
}
