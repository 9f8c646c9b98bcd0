/* Checks what holds along every path through a function: registers are assigned before they are read,
 * results are returned, and the whole block reaches each barrier. */
#include "bytecode/passes/passes.h"
#include "bytecode/verify/uniformity.h"

static void check_assignments(bc_checker *c, const bc_flow *flow) {
    const bc_code *code = flow->code;
    const bool *unassigned = bc_find_unassigned(flow);
    bool *reported = BC_NEW(flow->arena, bool, code->values.count);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (unsigned k = 0; k < inst->src_count; k++) {
            bc_ref whole = bc_whole(code, inst->src[k]);
            if (!unassigned[bc_operand_node(flow, i, k)] || reported[whole]) continue;
            reported[whole] = true;
            c->at.inst = inst->origin;
            bc_reject(c, inst->src[k], "%s is read here, but some path leaves it unassigned",
                      bc_mention(c, whole));
            bc_advise(c, "give it a value before the if or loop that assigns it");
        }
    }
}

void bc_check_paths(bc_checker *c) {
    bc_function *function = bc_checked_function(c);
    bc_scalarize(c->module, function);
    bc_arena *scratch = bc_arena_child(c->scratch);
    bc_flow *flow = bc_build_flow(scratch, &function->scalar);
    check_assignments(c, flow);
    const bc_code *written = &function->code;
    bool ends_in_fault = written->insts.count && written->insts.at[written->insts.count - 1].op == BC_FAULTY;
    if (flow->reaches_end && function->results.count && !ends_in_fault) {
        c->at.inst = written->insts.count;
        bc_reject(c, BC_NONE, "'%s' can reach its end without returning its result%s", function->name,
                  function->results.count == 1 ? "" : "s");
        bc_advise(c, "add a 'return' before this line");
    }
    if (function->kind != KVM_HOST) bc_check_uniformity(c, flow);
    bc_arena_free(scratch);
}
