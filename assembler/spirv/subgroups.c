/* Subgroup operations. A subgroup is a warp, so a ballot has one word that counts. */
#include "assembler/spirv/importer.h"

#include <math.h>

enum { OPERAND = 4, QUAD = 4 };

/* The word of the first operand. The older ARB forms have no scope before it. */
static uint32_t first_operand(const spv_importer *im) {
    return OPERAND - (im->inst.op >= SpvOpSubgroupBallotKHR &&
                      im->inst.op <= SpvOpSubgroupReadInvocationKHR &&
                      im->inst.op != SpvOpGroupNonUniformRotateKHR);
}

static bc_ref lane(spv_importer *im) {
    return bc_builtin_value(im->b.code, BC_LANE);
}

static bc_ref active(spv_importer *im) {
    return bc_op1(&im->b, BC_WARP_ACTIVE, BC_NONE);
}

static bc_ref lanes_below(spv_importer *im, bool with_own) {
    return spv_op_int(im, BC_SUB, spv_op2(im, BC_SHL, spv_u32(im, with_own ? 2 : 1), lane(im)), 1);
}

/* Of an empty mask, a lane that does not exist. */
static bc_ref highest(spv_importer *im, bc_ref mask) {
    return spv_op2(im, BC_SUB, spv_u32(im, BC_WARP_SIZE - 1), spv_op1(im, BC_CLZ, mask));
}

static bc_ref word_at(spv_importer *im, uint32_t k) {
    return spv_to(im, KVM_U32, spv_numbers_at(im, k).parts[0]);
}

static void give(spv_importer *im, bc_ref x) {
    spv_value result = spv_numbers_result(im);
    result.parts[0] = spv_fit(im, result.type->scalar, x);
}

static void shuffle(spv_importer *im, bc_op op, bc_ref source) {
    spv_value value = spv_numbers_at(im, first_operand(im)), result = spv_numbers_result(im);
    for (uint32_t k = 0; k < result.type->scalars; k++)
        result.parts[k] = bc_op2(&im->b, op, spv_part(im, value, k), source);
}

static void vote(spv_importer *im, bc_op op) {
    give(im, bc_op1(&im->b, op, spv_scalar_at(im, first_operand(im))));
}

static void all_equal(spv_importer *im) {
    spv_value value = spv_numbers_at(im, first_operand(im));
    bc_ref first = spv_op1(im, BC_CTZ, active(im)), same = BC_NONE;
    for (uint32_t k = 0; k < value.type->scalars; k++) {
        bc_ref equal =
            spv_op2(im, BC_EQ, value.parts[k], bc_op2(&im->b, BC_WARP_SHFL, value.parts[k], first));
        same = k ? spv_op2(im, BC_AND, same, equal) : equal;
    }
    give(im, bc_op1(&im->b, BC_WARP_ALL, same));
}

static void test_bit(spv_importer *im, bc_ref index) {
    bc_ref bit = spv_op_int(im, BC_AND, spv_op2(im, BC_SHR, word_at(im, OPERAND), index), 1);
    bc_ref is_set = spv_op_int(im, BC_NE, bit, 0);
    give(im, spv_op2(im, BC_AND, is_set, spv_op_int(im, BC_LT, index, BC_WARP_SIZE)));
}

static void count_bits(spv_importer *im) {
    SpvGroupOperation how = spv_word(im, OPERAND);
    bc_ref mask = word_at(im, OPERAND + 1);
    if (how != SpvGroupOperationReduce)
        mask = spv_op2(im, BC_AND, mask, lanes_below(im, how == SpvGroupOperationInclusiveScan));
    give(im, spv_op1(im, BC_POPCNT, mask));
}

static bc_ref identity(spv_importer *im, bc_op op, kvm_scalar type, uint32_t width) {
    if (bc_is_float(type))
        return bc_float(&im->b, type,
                        op == BC_MIN   ? INFINITY
                        : op == BC_MAX ? -INFINITY
                                       : (double)(op == BC_MUL));
    uint64_t most = UINT64_MAX >> (64 - width + bc_is_signed(type));
    uint64_t least = bc_is_signed(type) ? ~most : 0;
    return bc_constant(im->b.code, type,
                       op == BC_MIN   ? most
                       : op == BC_MAX ? least
                       : op == BC_AND ? UINT64_MAX
                                      : op == BC_MUL);
}

/* Doubles the span with each step by following `previous`, the nearest lower lane that takes part. */
static bc_ref scan(spv_importer *im, bc_op op, bc_ref x, bc_ref previous, uint32_t size) {
    for (uint32_t span = 1; span < size; span *= 2) {
        bc_ref combined = spv_op2(im, op, bc_op2(&im->b, BC_WARP_SHFL, x, previous), x);
        x = spv_op3(im, BC_SELECT, spv_op_int(im, BC_LT, previous, BC_WARP_SIZE), combined, x);
        if (2 * span < size) previous = bc_op2(&im->b, BC_WARP_SHFL, previous, previous);
    }
    return x;
}

static bc_ref reduce_part(spv_importer *im, bc_op op, bc_ref x, uint32_t width) {
    SpvGroupOperation how = spv_word(im, OPERAND);
    if (how > SpvGroupOperationClusteredReduce) spv_refuse(im, "subgroup partitions are not supported");
    uint32_t size = how == SpvGroupOperationClusteredReduce ? spv_constant_at(im, OPERAND + 2) : BC_WARP_SIZE;
    if (!size || size > BC_WARP_SIZE || size & (size - 1))
        spv_refuse(im, "a cluster's size must be a power of 2, up to the subgroup's size of 32");
    bool is_scan = how == SpvGroupOperationInclusiveScan || how == SpvGroupOperationExclusiveScan;
    if (!is_scan && size == BC_WARP_SIZE && (op == BC_ADD || op == BC_MIN || op == BC_MAX))
        return bc_op1(&im->b, op == BC_ADD ? BC_WARP_ADD : op == BC_MIN ? BC_WARP_MIN : BC_WARP_MAX, x);

    bc_ref members = active(im);
    if (size < BC_WARP_SIZE) {
        bc_ref start = spv_op_int(im, BC_AND, lane(im), -(int64_t)size);
        members = spv_op2(im, BC_AND, members, spv_op2(im, BC_SHL, spv_u32(im, (1U << size) - 1), start));
    }
    bc_ref previous = highest(im, spv_op2(im, BC_AND, members, lanes_below(im, false)));
    x = is_scan && op == BC_ADD ? bc_op1(&im->b, BC_WARP_SCAN, x) : scan(im, op, x, previous, size);
    if (!is_scan) return bc_op2(&im->b, BC_WARP_SHFL, x, highest(im, members));
    if (how == SpvGroupOperationInclusiveScan) return x;
    bc_ref before = bc_op2(&im->b, BC_WARP_SHFL, x, previous),
           first = identity(im, op, bc_scalar_of(im->b.code, x), width);
    return spv_op3(im, BC_SELECT, spv_op_int(im, BC_LT, previous, BC_WARP_SIZE), before, first);
}

static void reduce(spv_importer *im) {
    /* In the order of their opcodes. */
    static const bc_op ops[] = {BC_ADD, BC_ADD, BC_MUL, BC_MUL, BC_MIN, BC_MIN, BC_MIN, BC_MAX,
                                BC_MAX, BC_MAX, BC_AND, BC_OR,  BC_XOR, BC_AND, BC_OR,  BC_XOR};
    SpvOp op = im->inst.op;
    bool is_signed = op == SpvOpGroupNonUniformSMin || op == SpvOpGroupNonUniformSMax;
    spv_value value = spv_numbers_at(im, OPERAND + 1), result = spv_numbers_result(im);
    const spv_type *type = value.type->scalar;
    for (uint32_t k = 0; k < result.type->scalars; k++) {
        bc_ref x = type->kind == SPV_INT ? spv_integer(im, value, k, is_signed) : spv_part(im, value, k);
        result.parts[k] = spv_fit(im, result.type->scalar,
                                  reduce_part(im, ops[op - SpvOpGroupNonUniformIAdd], x, type->width));
    }
}

static void rotate(spv_importer *im) {
    uint32_t size = im->inst.count > OPERAND + 2 ? spv_constant_at(im, OPERAND + 2) : BC_WARP_SIZE;
    bc_ref moved = spv_op_int(im, BC_AND, spv_op2(im, BC_ADD, lane(im), word_at(im, OPERAND + 1)), size - 1);
    shuffle(im, BC_WARP_SHFL, spv_op2(im, BC_OR, moved, spv_op_int(im, BC_AND, lane(im), -(int64_t)size)));
}

static void broadcast_in_quad(spv_importer *im) {
    bc_ref start = spv_op_int(im, BC_AND, lane(im), -QUAD);
    shuffle(im, BC_WARP_SHFL, spv_op2(im, BC_ADD, start, word_at(im, OPERAND + 1)));
}

bool spv_subgroup(spv_importer *im) {
    switch (im->inst.op) {
    case SpvOpGroupNonUniformElect:
        give(im, spv_op2(im, BC_EQ, lane(im), spv_op1(im, BC_CTZ, active(im))));
        break;
    case SpvOpSubgroupAllKHR:
    case SpvOpGroupNonUniformAll: vote(im, BC_WARP_ALL); break;
    case SpvOpSubgroupAnyKHR:
    case SpvOpGroupNonUniformAny: vote(im, BC_WARP_ANY); break;
    case SpvOpSubgroupAllEqualKHR:
    case SpvOpGroupNonUniformAllEqual: all_equal(im); break;
    case SpvOpSubgroupBallotKHR:
    case SpvOpGroupNonUniformBallot: vote(im, BC_WARP_BALLOT); break;
    case SpvOpGroupNonUniformInverseBallot: test_bit(im, lane(im)); break;
    case SpvOpGroupNonUniformBallotBitExtract: test_bit(im, word_at(im, OPERAND + 1)); break;
    case SpvOpGroupNonUniformBallotBitCount: count_bits(im); break;
    case SpvOpGroupNonUniformBallotFindLSB: give(im, spv_op1(im, BC_CTZ, word_at(im, OPERAND))); break;
    case SpvOpGroupNonUniformBallotFindMSB: give(im, highest(im, word_at(im, OPERAND))); break;
    case SpvOpSubgroupFirstInvocationKHR:
    case SpvOpGroupNonUniformBroadcastFirst:
        shuffle(im, BC_WARP_SHFL, spv_op1(im, BC_CTZ, active(im)));
        break;
    case SpvOpSubgroupReadInvocationKHR:
    case SpvOpGroupNonUniformBroadcast:
    case SpvOpGroupNonUniformShuffle: shuffle(im, BC_WARP_SHFL, word_at(im, first_operand(im) + 1)); break;
    case SpvOpGroupNonUniformShuffleXor: shuffle(im, BC_WARP_SHFL_XOR, word_at(im, OPERAND + 1)); break;
    case SpvOpGroupNonUniformShuffleUp: shuffle(im, BC_WARP_SHFL_UP, word_at(im, OPERAND + 1)); break;
    case SpvOpGroupNonUniformShuffleDown: shuffle(im, BC_WARP_SHFL_DOWN, word_at(im, OPERAND + 1)); break;
    case SpvOpGroupNonUniformQuadBroadcast: broadcast_in_quad(im); break;
    case SpvOpGroupNonUniformQuadSwap:
        shuffle(im, BC_WARP_SHFL_XOR, spv_op_int(im, BC_ADD, word_at(im, OPERAND + 1), 1));
        break;
    case SpvOpGroupNonUniformRotateKHR: rotate(im); break;
    default:
        if (im->inst.op < SpvOpGroupNonUniformIAdd || im->inst.op > SpvOpGroupNonUniformLogicalXor)
            return false;
        reduce(im);
    }
    return true;
}
