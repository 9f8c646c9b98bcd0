/* Instructions on integers and bools. Where SPIR-V leaves one undefined, it is refused. */
#include "tests/vulkan_standin/machine/machine.h"

#include <spirv/unified1/GLSL.std.450.h>

typedef struct operands {
    uint64_t x, y;
    int64_t signed_x, signed_y;
    uint32_t bits;
} operands;

static uint64_t divide(SpvOp op, operands in) {
    if (!in.y) refuse("a division by zero");
    if (op != SpvOpSDiv) return op == SpvOpUDiv ? in.x / in.y : in.x % in.y;
    if (in.signed_y == -1 && in.x == UINT64_C(1) << (in.bits - 1)) refuse("a division that overflows");
    return (uint64_t)(in.signed_x / in.signed_y);
}

static uint64_t shift(SpvOp op, operands in) {
    if (in.y >= in.bits) refuse("a shift by the width or more");
    if (op == SpvOpShiftRightArithmetic) return (uint64_t)(in.signed_x >> in.y);
    return op == SpvOpShiftLeftLogical ? in.x << in.y : in.x >> in.y;
}

/* Vulkan has these for 32 bits only. */
static uint64_t word_of(operands in) {
    if (in.bits != 32) refuse("an instruction for words, on %u bits", in.bits);
    return in.x;
}

static uint64_t reverse(uint64_t word) {
    uint64_t reversed = 0;
    for (unsigned k = 0; k < 32; k++) reversed |= (word >> k & 1) << (31 - k);
    return reversed;
}

static bool compute_extended(uint32_t number, operands in, uint64_t *result) {
    switch (number) {
    case GLSLstd450SAbs: *result = in.signed_x < 0 ? -in.x : in.x; break;
    case GLSLstd450SMin: *result = in.signed_x < in.signed_y ? in.x : in.y; break;
    case GLSLstd450SMax: *result = in.signed_x > in.signed_y ? in.x : in.y; break;
    case GLSLstd450UMin: *result = in.x < in.y ? in.x : in.y; break;
    case GLSLstd450UMax: *result = in.x > in.y ? in.x : in.y; break;
    case GLSLstd450FindUMsb:
        *result = word_of(in) ? 63u - (unsigned)__builtin_clzll(in.x) : UINT32_MAX;
        break;
    case GLSLstd450FindILsb: *result = word_of(in) ? (unsigned)__builtin_ctzll(in.x) : UINT32_MAX; break;
    default: return false;
    }
    return true;
}

bool compute_integer(const module *m, const uint64_t *values, const uint32_t *inst, uint64_t *result) {
    const uint32_t *ids = operands_of(inst);
    SpvOp op = opcode_of(inst);
    operands in = {.x = values[ids[0]], .bits = m->ids[ids[0]].bits};
    if (ids + 1 < inst + length_of(inst)) in.y = values[ids[1]];
    in.signed_x = sign_extend(in.x, in.bits);
    in.signed_y = sign_extend(in.y, in.bits);
    switch (op) {
    case SpvOpExtInst: return compute_extended(inst[4], in, result);
    case SpvOpBitcast:
    case SpvOpCopyObject:
    case SpvOpConvertUToPtr:
    case SpvOpUConvert: *result = in.x; break;
    case SpvOpSConvert: *result = (uint64_t)in.signed_x; break;
    case SpvOpCompositeConstruct: *result = in.x | in.y << 32; break;
    case SpvOpSelect: *result = in.x & 1 ? in.y : values[ids[2]]; break;
    case SpvOpIAdd: *result = in.x + in.y; break;
    case SpvOpISub: *result = in.x - in.y; break;
    case SpvOpIMul: *result = in.x * in.y; break;
    case SpvOpUMulExtended: *result = word_of(in) * in.y; break;
    case SpvOpSMulExtended: *result = (uint64_t)(sign_extend(word_of(in), 32) * in.signed_y); break;
    case SpvOpSNegate: *result = -in.x; break;
    case SpvOpUDiv:
    case SpvOpUMod:
    case SpvOpSDiv: *result = divide(op, in); break;
    case SpvOpShiftLeftLogical:
    case SpvOpShiftRightLogical:
    case SpvOpShiftRightArithmetic: *result = shift(op, in); break;
    case SpvOpLogicalNot:
    case SpvOpNot: *result = ~in.x; break;
    case SpvOpLogicalAnd:
    case SpvOpBitwiseAnd: *result = in.x & in.y; break;
    case SpvOpLogicalOr:
    case SpvOpBitwiseOr: *result = in.x | in.y; break;
    case SpvOpLogicalNotEqual:
    case SpvOpBitwiseXor: *result = in.x ^ in.y; break;
    case SpvOpBitCount: *result = (uint64_t)__builtin_popcountll(word_of(in)); break;
    case SpvOpBitReverse: *result = reverse(word_of(in)); break;
    case SpvOpLogicalEqual: *result = ~(in.x ^ in.y); break;
    case SpvOpIEqual: *result = in.x == in.y; break;
    case SpvOpINotEqual: *result = in.x != in.y; break;
    case SpvOpULessThan: *result = in.x < in.y; break;
    case SpvOpULessThanEqual: *result = in.x <= in.y; break;
    case SpvOpUGreaterThanEqual: *result = in.x >= in.y; break;
    case SpvOpSLessThan: *result = in.signed_x < in.signed_y; break;
    case SpvOpSLessThanEqual: *result = in.signed_x <= in.signed_y; break;
    default: return false;
    }
    return true;
}
