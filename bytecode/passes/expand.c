/* Instructions that are defined by others, written out so that no executor has to know them. */
#include "bytecode/math/math.h"
#include "bytecode/passes/passes.h"

typedef struct expansion {
    const bc_target *target;
    bool fast;
} expansion;

static bool is_kept(const expansion *e, bc_op op, kvm_scalar type) {
    return e->target->keeps && e->target->keeps(op, type, e->fast);
}

static bc_ref join_words(bc_builder *b, bc_ref low, bc_ref high) {
    bc_ref shifted = bc_op_int(b, BC_SHL, bc_to(b, KVM_U64, high), 32);
    return bc_op2(b, BC_OR, shifted, bc_to(b, KVM_U64, low));
}

static bc_ref xor_shifted(bc_builder *b, bc_ref x, bc_op shift, int count) {
    return bc_op2(b, BC_XOR, x, bc_op_int(b, shift, x, count));
}

static bc_ref with_u64(bc_builder *b, bc_op op, bc_ref x, uint64_t y) {
    return bc_op2(b, op, x, bc_constant(b->code, KVM_U64, y));
}

/* SplitMix64 */
static bc_ref seed_state(bc_builder *b, bc_ref seed, bc_ref stream) {
    bc_ref z = with_u64(b, BC_ADD, join_words(b, stream, seed), 0x9e3779b97f4a7c15);
    z = with_u64(b, BC_MUL, xor_shifted(b, z, BC_SHR, 30), 0xbf58476d1ce4e5b9);
    z = with_u64(b, BC_MUL, xor_shifted(b, z, BC_SHR, 27), 0x94d049bb133111eb);
    return with_u64(b, BC_MAX, xor_shifted(b, z, BC_SHR, 31), 1);
}

/* xoroshiro64** */
static void draw(bc_builder *b, const expansion *e, bc_ref number, bc_ref next_state, bc_ref state) {
    if (is_kept(e, BC_RAND_U32, KVM_U64)) {
        bc_ref operands[] = {number, next_state, state};
        bc_emit_copy(
            b, &(bc_inst){
                   .op = BC_RAND_U32, .dst_count = 2, .src_count = 1, .dst = operands, .src = operands + 2});
        return;
    }
    bc_ref low = bc_to(b, KVM_U32, state), high = bc_to(b, KVM_U32, bc_op_int(b, BC_SHR, state, 32));
    bc_ref scrambled = bc_op_int(b, BC_ROTL, bc_op_int(b, BC_MUL, low, 0x9e3779bb), 5);
    bc_assign(b, number, bc_op_int(b, BC_MUL, scrambled, 5));
    high = bc_op2(b, BC_XOR, high, low);
    low = bc_op_int(b, BC_ROTL, low, 26);
    low = bc_op2(b, BC_XOR, low, xor_shifted(b, high, BC_SHL, 9));
    bc_assign(b, next_state, join_words(b, low, bc_op_int(b, BC_ROTL, high, 13)));
}

static bc_ref draw_float(bc_builder *b, const expansion *e, const bc_inst *inst) {
    bc_ref number = bc_temporary(b, KVM_U32);
    draw(b, e, number, inst->dst[1], inst->src[0]);
    bc_ref top_bits = bc_bits(b, KVM_I32, bc_op_int(b, BC_SHR, number, 8));
    return bc_op_float(b, BC_MUL, bc_to(b, KVM_F32, top_bits), 0x1p-24);
}

static bc_ref shuffle(bc_builder *b, const bc_inst *inst) {
    bc_op combine = inst->op == BC_WARP_SHFL_UP ? BC_SUB : inst->op == BC_WARP_SHFL_DOWN ? BC_ADD : BC_XOR;
    /* A huge distance must not wrap round into the warp. */
    bc_ref distance = bc_op_int(b, BC_MIN, inst->src[1], BC_WARP_SIZE);
    return bc_op2(b, BC_WARP_SHFL, inst->src[0],
                  bc_op2(b, combine, bc_builtin_value(b->code, BC_LANE), distance));
}

/* The first result, or BC_NONE if the instruction stays. */
static bc_ref expand(bc_builder *b, const expansion *e, const bc_inst *inst) {
    bc_ref x = inst->src_count > 0 ? inst->src[0] : BC_NONE, y = inst->src_count > 1 ? inst->src[1] : BC_NONE;
    if (bc_op_is(inst->op, BC_IS_MATH)) {
        kvm_scalar type = bc_scalar_of(b->code, x);
        if (is_kept(e, inst->op, type)) return BC_NONE;
        return (is_kept(e, BC_EXP, type) ? bc_emit_math_with_exp : bc_emit_math)(b, inst->op, x, y);
    }
    switch (inst->op) {
    case BC_RAND_SEED: return seed_state(b, x, y);
    case BC_RAND_F32: return draw_float(b, e, inst);
    case BC_WARP_SHFL_UP:
    case BC_WARP_SHFL_DOWN:
    case BC_WARP_SHFL_XOR: return shuffle(b, inst);
    case BC_WARP_UNIQUE:
        x = bc_op1(b, BC_WARP_MATCH, x);
        return bc_op2(b, BC_EQ, x, bc_op1(b, BC_WARP_ACTIVE, BC_NONE));
    default: return BC_NONE;
    }
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    const expansion *e = context;
    bc_op op = inst->op;
    if (op == BC_SHL || op == BC_SHR || op == BC_ROTL) {
        bc_emit(b, op, inst->dst[0], inst->src[0],
                bc_to(b, bc_scalar_of(b->code, inst->src[0]), inst->src[1]), BC_NONE);
    } else if (op == BC_GT || op == BC_GE) {
        bc_emit(b, op, inst->dst[0], inst->src[0], inst->src[1], BC_NONE); /* which turns it round */
    } else if (op == BC_STOP_GRADIENT) {
        bc_emit(b, BC_COPY, inst->dst[0], inst->src[0], BC_NONE, BC_NONE)->aux = 1; /* for the tape to see */
    } else if (op == BC_RAND_U32) {
        draw(b, e, inst->dst[0], inst->dst[1], inst->src[0]);
    } else {
        bc_ref result = expand(b, e, inst);
        if (result == BC_NONE) return false;
        bc_assign(b, inst->dst[0], result);
    }
    return true;
}

void bc_expand(bc_code *code, const bc_target *target, bool fast) {
    bc_rewrite(code, rewrite, &(expansion){target, fast});
}
