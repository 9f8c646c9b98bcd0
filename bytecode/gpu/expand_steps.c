/* Once the loops' bounds are recorded, nothing needs to know a STEP_ instruction any more.
 *
 *     i = step.up i, step, bound   =>   i = add i, min(bound - i, step), the `min` being unsigned
 */
#include "bytecode/gpu/passes.h"

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    (void)context;
    if (!bc_is_step(inst->op)) return false;
    bool down = inst->op == BC_STEP_DOWN;
    bc_ref counter = inst->src[0], bound = inst->src[2];
    kvm_scalar type = bc_scalar_of(b->code, counter), as_unsigned = bc_unsigned(type);
    bc_ref left = bc_bits(b, as_unsigned, bc_op2(b, BC_SUB, down ? counter : bound, down ? bound : counter));
    bc_ref step = bc_op2(b, BC_MIN, left, bc_bits(b, as_unsigned, inst->src[1]));
    bc_emit(b, down ? BC_SUB : BC_ADD, inst->dst[0], counter, bc_bits(b, type, step), BC_NONE);
    return true;
}

void bc_gpu_expand_steps(bc_code *code) {
    if (bc_contains(code, BC_STEP_UP) || bc_contains(code, BC_STEP_DOWN)) bc_rewrite(code, rewrite, NULL);
}
