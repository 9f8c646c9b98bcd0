#include "bytecode/gradient/clearing.h"

#include "bytecode/gradient/plan.h"

bool bc_ends_with_clearing(const bc_adjoint *adjoint, const bc_adjoint_stages *stages, bc_box *box) {
    const ad_stage_plan *plan = &adjoint->plan->stages.at[adjoint->plan->stages.count - 1];
    if (!plan->only_clears || plan->bindings.count != 1) return false;
    const bc_adjoint_stage *stage = &stages->list.at[stages->list.count - 1];
    uint32_t param = plan->bindings.at[0].array;
    *box = (bc_box){{0}, {0}};
    for (unsigned d = 0; d < adjoint->plan->kernel->params.at[param].type.rank; d++) {
        box->first[d] = plan->cleared.offsets[d];
        box->count[d] = stage->threads[plan->cleared.axes[d]];
    }
    return true;
}

static bool covers(const bc_adjoint_stage *stage, const ad_swept *swept, unsigned rank, const bc_box *box) {
    for (unsigned d = 0; d < rank; d++)
        if ((uint64_t)box->first[d] + box->count[d] > stage->threads[swept->axes[d]]) return false;
    return true;
}

static uint32_t number_for(ad_binding binding, uint32_t param, const bc_box *box) {
    if (binding.role == AD_STALE_ARRAY) return param + 1;
    return (binding.role == AD_STALE_FIRST ? box->first : box->count)[binding.part];
}

bool bc_absorb_clearing(bc_arena *arena, const bc_adjoint *adjoint, bc_adjoint_stages *stages, uint32_t param,
                        const bc_box *box) {
    const ad_stage_plan *plan = adjoint->plan->stages.at;
    bc_adjoint_stage *stage = stages->list.at;
    unsigned rank = adjoint->plan->kernel->params.at[param].type.rank;
    BC_EACH (const ad_swept, swept, plan->absorbs) {
        if (swept->array != param || !covers(stage, swept, rank, box)) continue;
        bc_adjoint_arg *args = bc_duplicate(arena, stage->args, plan->bindings.count, sizeof *args);
        for (uint32_t p = 0; p < plan->bindings.count; p++)
            if (ad_is_stale(plan->bindings.at[p].role))
                args[p].index = number_for(plan->bindings.at[p], param, box);
        stage->args = args;
        return true;
    }
    return false;
}
