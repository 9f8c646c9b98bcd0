/* Writes `(x + 1) + row` as `x + (row + 1)`, where only x varies. The inner sum is then done once, and an
 * access does the outer one for nothing. */
#include "bytecode/builder.h"
#include "exec_cpu/interp/compiler.h"

typedef struct reassociator {
    const bc_inst **inner; /* for each instruction: the sum that it takes apart, or NULL */
    bool *is_dropped;
    uint32_t next;
} reassociator;

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    reassociator *r = context;
    uint32_t i = r->next++;
    const bc_inst *inner = r->inner[i];
    if (!inner) return r->is_dropped[i];
    bc_ref offset = bc_op2(b, inner->op, inst->src[inst->src[0] == inner->dst[0]], inner->src[1]);
    bc_emit(b, BC_ADD, inst->dst[0], inner->src[0], offset, BC_NONE);
    return true;
}

bool cpu_reassociate(bc_arena *scratch, bc_code *code, const bool *varies) {
    uint32_t count = code->insts.count;
    const uint32_t *assignments = bc_find_assignments(scratch, code), *uses = bc_count_uses(scratch, code);
    const bc_inst *insts = bc_duplicate(scratch, code->insts.at, count, sizeof *insts);
    typedef const bc_inst *inst_pointer;
    reassociator r = {BC_NEW(scratch, inst_pointer, count), BC_NEW(scratch, bool, count), 0};
    bool any = false;
    for (uint32_t i = 0, straight_from = 0; i < count; i++) {
        const bc_inst *inst = &insts[i];
        if (bc_op_is(inst->op, BC_IS_FLOW | BC_IS_BLOCK)) straight_from = i;
        if (inst->op != BC_ADD || bc_scalar_of(code, inst->dst[0]) != KVM_U32) continue;
        bc_ref term = inst->src[varies[inst->src[1]]];
        uint32_t at = assignments[term];
        if (varies[inst->src[0]] == varies[inst->src[1]] || at >= i || at < straight_from || uses[term] > 1)
            continue;
        const bc_inst *inner = &insts[at];
        if ((inner->op != BC_ADD && inner->op != BC_SUB) || r.inner[at] ||
            !bc_is_constant(code, inner->src[1]) || assignments[inner->src[0]] == BC_ASSIGNED_OFTEN)
            continue;
        r.inner[i] = inner;
        r.is_dropped[at] = any = true;
    }
    if (any) bc_rewrite(code, rewrite, &r);
    return any;
}
