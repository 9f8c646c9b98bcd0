/* A valid shader defines a value wherever it is used, but the flags that stand for its jumps hide that from
 * the verifier. So such a register starts as zero. */
#include "assembler/spirv/importer.h"

/* For each value. */
static bool *find_unassigned(bc_arena *arena, const bc_code *code) {
    const bc_flow *flow = bc_build_flow(arena, code);
    const bool *unassigned = bc_find_unassigned(flow);
    bool *is_assigned = BC_NEW(arena, bool, code->values.count),
         *needs_zero = BC_NEW(arena, bool, code->values.count);
    BC_EACH (const bc_ref, param, code->params) is_assigned[*param] = true;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (unsigned k = 0; k < inst->src_count; k++) {
            bc_ref ref = inst->src[k];
            if (!bc_is_register(code, ref) || code->values.at[ref].component) continue;
            needs_zero[ref] |= !is_assigned[ref] || unassigned[bc_operand_node(flow, i, k)];
        }
        for (unsigned k = 0; k < inst->dst_count; k++) is_assigned[inst->dst[k]] = true;
    }
    return needs_zero;
}

static bool start_with_zeros(bc_builder *b, const bc_inst *inst, void *context) {
    (void)inst;
    const bool **needs_zero = context;
    for (bc_ref ref = 0, count = *needs_zero ? b->code->values.count : 0; ref < count; ref++)
        if ((*needs_zero)[ref]) bc_assign(b, ref, bc_constant(b->code, bc_scalar_of(b->code, ref), 0));
    *needs_zero = NULL;
    return false;
}

void spv_zero_unassigned(spv_importer *im) {
    bc_arena *arena = bc_arena_child(im->scratch);
    const bool *needs_zero = find_unassigned(arena, im->b.code);
    bc_rewrite(im->b.code, start_with_zeros, (void *)&needs_zero);
    bc_arena_free(arena);
}
