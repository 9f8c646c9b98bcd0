/* Writes a short-circuit `a && b` or `a || b`, which shaders bring as an `if`, as plain logic where b is
 * cheap. It then needs no mask, and what it proves can drop checks.
 *
 *     if a                   b = lt x, 3
 *         r = lt x, 3        r = and a, b
 *     else              =>
 *         r = a
 *     end
 */
#include "bytecode/passes/passes.h"

enum { LONGEST_ARM = 16 };

static bool can_always_run(const bc_inst *inst) {
    return bc_op_is(inst->op, BC_IS_PURE) && !bc_op_is(inst->op, BC_IS_MATH) && inst->dst_count == 1 &&
           inst->op != BC_DIV && inst->op != BC_REM && inst->op != BC_MOD;
}

/* AND if the condition is `a`, OR if it is its opposite, else NOP. */
static bc_op logic_of(const bc_code *code, const uint32_t *assignments, bc_ref condition, bc_ref a) {
    if (condition == a) return BC_AND;
    if (assignments[condition] >= BC_ASSIGNED_OFTEN || assignments[a] == BC_ASSIGNED_OFTEN) return BC_NOP;
    const bc_inst *from = &code->insts.at[assignments[condition]];
    return from->op == BC_NOT && from->src[0] == a ? BC_OR : BC_NOP;
}

/* The arm's last instruction, if the others only work towards it. */
static bc_inst *find_result(bc_inst *first, bc_inst *end, const uint32_t *assignments) {
    bc_inst *last = NULL;
    for (bc_inst *inst = first; inst < end; inst++) {
        if (inst->op == BC_NOP) continue;
        if (!can_always_run(inst) || (last && assignments[last->dst[0]] == BC_ASSIGNED_OFTEN)) return NULL;
        last = inst;
    }
    return last;
}

/* Matches `if c / ... / r = b / else / r = a / end`. */
static bool flatten(bc_code *code, uint32_t *assignments, bc_inst *branch, bc_inst *end) {
    bc_inst *copy = end - 1, *otherwise = end - 2;
    if (end - branch < 4 || end - branch > LONGEST_ARM || otherwise->op != BC_ELSE || copy->op != BC_COPY)
        return false;
    bc_op logic = logic_of(code, assignments, branch->src[0], copy->src[0]);
    bc_inst *result = logic == BC_NOP ? NULL : find_result(branch + 1, otherwise, assignments);
    if (!result || result->dst[0] != copy->dst[0]) return false;
    result->dst[0] = bc_add_register(code, bc_type_of(code, copy->dst[0]), NULL);
    copy->op = logic;
    copy->src = bc_duplicate(code->arena, (bc_ref[]){copy->src[0], result->dst[0]}, 2, sizeof(bc_ref));
    copy->src_count = 2;
    assignments[result->dst[0]] = (uint32_t)(result - code->insts.at);
    branch->op = otherwise->op = end->op = BC_NOP;
    return true;
}

bool bc_flatten(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    const uint32_t *partners = bc_partners(scratch, code);
    /* With room for the new registers. */
    uint32_t *assignments = BC_NEW(scratch, uint32_t, (size_t)code->values.count + code->insts.count);
    const uint32_t *found = bc_find_assignments(scratch, code);
    for (bc_ref v = 0; v < code->values.count; v++) assignments[v] = found[v];
    bool has_changed = false;
    for (uint32_t i = 0; i < code->insts.count; i++)
        if (code->insts.at[i].op == BC_END && code->insts.at[partners[i]].op == BC_IF)
            has_changed |= flatten(code, assignments, &code->insts.at[partners[i]], &code->insts.at[i]);
    bc_compact(code);
    bc_arena_free(scratch);
    return has_changed;
}
