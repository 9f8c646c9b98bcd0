/* The checker's rules for GPU code: its values, and the instructions that a target may lack. */
#include "bytecode/gpu/passes.h"

/* Whether bc_gpu_target.has decides if this may remain. Denied divisions and conversions remain regardless.
 */
static bool is_optional(const bc_gpu_lowering *g, bc_op op, kvm_scalar type) {
    if (op == BC_ATOMIC_MIN || op == BC_ATOMIC_MAX) return true;
    if (bc_op_is(op, BC_IS_ATOMIC)) return bc_is_float(type);
    if (bc_op_is(op, BC_IS_WARP | BC_IS_BLOCK))
        return op != BC_WARP_BALLOT && op != BC_WARP_SHFL && op != BC_WARP_SYNC;
    switch (op) {
    case BC_FMA: return !g->kernel->function->fast;
    case BC_DIV: return false;
    case BC_LOAD:
    case BC_STORE: return bc_is_storage_only(type);
    default: return bc_gpu_is_optional_arithmetic(op, type);
    }
}

static const char *judge_value(const bc_gpu_target *target, const bc_value *value) {
    if (value->kind == BC_TABLE && !target->keeps_tables) return "a table that is no input";
    bool is_hardware =
        value->bits == BC_BID || (value->bits == BC_LID && (value->component == 1 || target->has_3d_ids));
    return value->kind == BC_BUILTIN && !is_hardware ? "a built-in that is not the hardware's" : NULL;
}

const char *bc_gpu_judge(const void *lowering, bc_form form, const bc_inst *inst) {
    const bc_gpu_lowering *g = lowering;
    for (unsigned k = 0; form >= BC_FORM_THREADED && k < inst->src_count; k++) {
        const char *what = judge_value(g->target, &g->code->values.at[inst->src[k]]);
        if (what) return what;
    }
    if (form < BC_FORM_GPU || !inst->src_count) return NULL;
    const bc_value *first = &g->code->values.at[inst->src[0]];
    if (bc_op_is(inst->op, BC_IS_WARP) && !g->native_warps) return "a warp instruction without native warps";
    if (inst->op == BC_WARP_SHFL && first->type.scalar != KVM_U32)
        return "a shuffle of something other than a u32";
    if (bc_op_is(inst->op, BC_IS_ATOMIC) && first->kind == BC_LOCAL_ARRAY)
        return "an atomic on a local array";
    bc_gpu_need need = {.op = inst->op == BC_STORE ? BC_LOAD : inst->op,
                        .type = first->type.scalar,
                        .shared = first->kind == BC_SHARED_ARRAY || first->kind == BC_LOCAL_ARRAY};
    return is_optional(g, inst->op, need.type) && !bc_gpu_has(g, need)
               ? "an instruction that the target lacks"
               : NULL;
}
