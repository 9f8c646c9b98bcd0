/* The backward code of warp and block instructions. The same threads are active in it as were in the launch.
 */
#include "bytecode/gradient/stage.h"

static bc_ref only_if(ad_stage *s, bc_ref condition, bc_ref x) {
    return bc_op3(&s->b, BC_SELECT, condition, x, ad_zero(s, bc_scalar_of(s->b.code, x)));
}

/* The sum of the adjoints of the active lanes whose `named` compares to this lane by `test`. */
static bc_ref collect(ad_stage *s, bc_ref adjoint, bc_op test, bc_ref named) {
    bc_builder *b = &s->b;
    bc_ref sum = bc_variable(b, ad_zero(s, bc_scalar_of(b->code, adjoint)));
    bc_ref waiting = bc_op1(b, BC_WARP_ACTIVE, BC_NONE);
    bc_loop(b);
    bc_break(b, bc_op_int(b, BC_EQ, waiting, 0));
    bc_ref other = bc_op1(b, BC_CTZ, waiting);
    bc_ref counts = bc_op2(b, test, bc_op2(b, BC_WARP_SHFL, named, other), ad_builtin(s, BC_LANE, 0));
    bc_emit(b, BC_ADD, sum, sum, only_if(s, counts, bc_op2(b, BC_WARP_SHFL, adjoint, other)), BC_NONE);
    bc_emit(b, BC_AND, waiting, waiting, bc_op_int(b, BC_SUB, waiting, 1), BC_NONE);
    bc_end(b);
    return sum;
}

/* Shuffling the lanes' numbers shows which lane each one really read. */
static bc_ref reverse_shuffle(ad_stage *s, const ad_node *node, bc_ref adjoint) {
    bc_builder *b = &s->b;
    bc_ref lane = ad_builtin(s, BC_LANE, 0), operand = ad_value(s, node->src[1]);
    bc_ref source = bc_op2(b, node->op, lane, operand);
    if (node->src[1]->facts.variance == AD_VARYING) return collect(s, adjoint, BC_EQ, source);
    bc_ref read_itself = bc_op2(b, BC_EQ, source, lane), own = only_if(s, read_itself, adjoint), others;
    if (node->op == BC_WARP_SHFL) {
        others = bc_op1(b, BC_WARP_ADD, only_if(s, bc_op1(b, BC_NOT, read_itself), adjoint));
        return bc_op2(b, BC_ADD, own, only_if(s, bc_op2(b, BC_EQ, operand, lane), others));
    }
    bc_op inverse = node->op == BC_WARP_SHFL_UP     ? BC_WARP_SHFL_DOWN
                    : node->op == BC_WARP_SHFL_DOWN ? BC_WARP_SHFL_UP
                                                    : BC_WARP_SHFL_XOR;
    bc_ref has_reader = bc_op2(b, BC_NE, bc_op2(b, inverse, lane, operand), lane);
    others = only_if(s, has_reader, bc_op2(b, inverse, adjoint, operand));
    return bc_op2(b, BC_ADD, own, others);
}

/* The threads that tie share the adjoint. */
static bc_ref reverse_extreme(ad_stage *s, const ad_node *node, bc_op add, bc_ref adjoint) {
    bc_builder *b = &s->b;
    bc_ref wins = bc_op2(b, BC_EQ, ad_value(s, node->src[0]), node->emitted.value);
    bc_ref ties = bc_to(b, node->type, bc_op1(b, add, bc_to(b, KVM_U32, wins)));
    return only_if(s, wins, bc_op2(b, BC_DIV, bc_op1(b, add, adjoint), ties));
}

/* Gives each thread the value of the one that is as far from the block's other end. */
static bc_ref mirror(ad_stage *s, bc_ref shared, bc_ref value) {
    bc_ref thread = ad_thread_in_block(s);
    ad_store(s, ad_cell(shared, thread), value);
    ad_emit_effect(s, BC_BARRIER);
    bc_ref opposite = bc_op2(&s->b, BC_SUB, ad_u32(s, bc_block_threads(s->tree->kernel) - 1), thread);
    value = ad_load(s, ad_cell(shared, opposite));
    ad_emit_effect(s, BC_BARRIER);
    return value;
}

static bc_ref reverse_block_scan(ad_stage *s, kvm_scalar type, bc_ref adjoint) {
    bc_ref *shared = &s->mirrors[type == KVM_F64];
    if (!*shared) *shared = ad_declare(s, BC_SHARED, type, bc_block_threads(s->tree->kernel));
    return mirror(s, *shared, bc_op1(&s->b, BC_BLOCK_SCAN, mirror(s, *shared, adjoint)));
}

bc_ref ad_reverse_collective(ad_stage *s, const ad_node *node, bc_ref adjoint) {
    bc_builder *b = &s->b;
    switch (node->op) {
    case BC_WARP_ADD:
    case BC_BLOCK_ADD: return bc_op1(b, node->op, adjoint);
    case BC_WARP_MIN:
    case BC_WARP_MAX: return reverse_extreme(s, node, BC_WARP_ADD, adjoint);
    case BC_BLOCK_MIN:
    case BC_BLOCK_MAX: return reverse_extreme(s, node, BC_BLOCK_ADD, adjoint);
    case BC_WARP_SCAN: return collect(s, adjoint, BC_GE, ad_builtin(s, BC_LANE, 0));
    case BC_BLOCK_SCAN: return reverse_block_scan(s, node->type, adjoint);
    case BC_BLOCK_FIRST: {
        bc_ref is_first = bc_op_int(b, BC_EQ, ad_thread_in_block(s), 0);
        return only_if(s, is_first, bc_op1(b, BC_BLOCK_ADD, adjoint));
    }
    default: return reverse_shuffle(s, node, adjoint);
    }
}
