/* Finds the convergent constructs, then searches the flow graph for what is not uniform. */
#include "bytecode/gpu/teams.h"

#include "bytecode/analysis/lanes.h"

typedef struct finder {
    bc_gpu_lowering *g;
    const bc_inst *insts;
    uint32_t count;
    const uint32_t *partners;
    bc_gpu_role *roles;
    bool *in_warp_loop; /* for each instruction: it is, or lies in, a loop that only a warp goes round
                           together */
} finder;

uint32_t bc_gpu_statement_end(const bc_inst *insts, const uint32_t *partners, uint32_t inst) {
    while (insts[inst].op == BC_IF || insts[inst].op == BC_ELSE || insts[inst].op == BC_LOOP)
        inst = partners[inst];
    return inst + 1;
}

static bc_team team_of(const bc_gpu_lowering *g, bc_op op) {
    if (bc_op_is(op, BC_IS_WARP)) return g->native_warps ? BC_TEAM_WARP : BC_TEAM_BLOCK;
    return bc_op_is(op, BC_IS_BLOCK) ? BC_TEAM_BLOCK : BC_TEAM_THREAD;
}

static bool needs_every_thread(const bc_gpu_lowering *g, bc_op op) {
    bool is_barrier =
        op == BC_BARRIER || ((op == BC_BLOCK_ANY || op == BC_BLOCK_ALL) && bc_gpu_has_op(g, op, KVM_BOOL));
    return !is_barrier || !g->target->barriers_ignore_exits;
}

/* Returns the tail. Threads that may pause stay to the end, to save what they share. */
static uint32_t find_convergent(finder *f) {
    bc_gpu_lowering *g = f->g;
    uint32_t open[BC_MAX_LOWERED_NESTING + 1], depth = 0, tail = 0;
    for (uint32_t i = 0; i < f->count; i++) {
        bc_op op = f->insts[i].op;
        if (op == BC_IF || op == BC_LOOP) open[depth++] = i;
        if (op == BC_END && depth) depth--;
        bc_team team = f->roles[i].team = team_of(g, op);
        if (!team) continue;
        for (uint32_t d = depth; d && f->roles[open[d - 1]].team < team; d--)
            f->roles[open[d - 1]].team = team;
        if (g->team < team) g->team = team;
        if (needs_every_thread(g, op))
            tail = bc_gpu_statement_end(f->insts, f->partners, depth ? open[0] : i);
    }
    return g->team && g->pace == BC_GPU_RESUMABLE ? f->count : tail;
}

static bool may_trap(const finder *f, uint32_t i) {
    if (bc_gpu_is_check(f->insts[i].op)) return true;
    /* When the kernel's whole team polls, it leaves together. */
    return bc_gpu_polls(f->g, &f->insts[i]) && (!f->roles[i].team || f->roles[i].team < f->g->team);
}

static void find_escapes(finder *f) {
    uint32_t open[BC_MAX_LOWERED_NESTING + 1], depth = 0, first_trap = BC_NONE;
    for (uint32_t i = 0; i < f->count; i++) {
        const bc_inst *inst = &f->insts[i];
        bc_gpu_role *role = &f->roles[i];
        bool opens = inst->op == BC_IF || inst->op == BC_LOOP;
        role->is_private = (depth && f->roles[open[depth - 1]].is_private) ||
                           (opens && !role->team && !bc_gpu_is_guarded_jump(inst));
        f->in_warp_loop[i] = (depth && f->in_warp_loop[open[depth - 1]]) ||
                             (inst->op == BC_LOOP && role->team == BC_TEAM_WARP);
        if (opens) open[depth++] = i;
        if (inst->op == BC_END && depth) depth--;
        role->escapes = may_trap(f, i) || inst->op == BC_RETURN ||
                        (bc_gpu_is_jump(inst->op) && f->roles[f->partners[i]].team);
        for (uint32_t d = 0; role->escapes && d < depth; d++) {
            f->roles[open[d]].escapes = true;
            if (may_trap(f, i) && f->insts[open[d]].op == BC_LOOP && open[d] < first_trap)
                first_trap = open[d];
        }
        if (may_trap(f, i) && i < first_trap) first_trap = i;
    }
    for (uint32_t i = 0; i < f->count; i++) f->roles[i].after_trap = i > first_trap;
}

static bool is_own(const finder *f, const bc_node *node) {
    if (node->kind == BC_NODE_ENTRY) {
        const bc_value *value = &f->g->code->values.at[node->value];
        return value->kind == BC_BUILTIN && value->bits == BC_LID;
    }
    if (node->inst == BC_NONE) return false;
    bc_op op = f->insts[node->inst].op;
    if (f->roles[node->inst].is_private) return true;
    if (node->kind == BC_NODE_RESULT) return bc_op_is(op, BC_IS_ACCESS | BC_IS_WARP) || op == BC_BLOCK_SCAN;
    return op == BC_RETURN && f->in_warp_loop[node->inst] && f->g->team == BC_TEAM_BLOCK;
}

static const bool *find_varying(bc_arena *arena, finder *f) {
    bc_arena *scratch = bc_arena_child(arena);
    bc_flow *flow = bc_build_flow(scratch, f->g->code);
    bool *marked = BC_NEW(scratch, bool, flow->nodes.count);
    for (uint32_t n = BC_UNASSIGNED_NODE + 1; n < flow->nodes.count; n++)
        marked[n] = is_own(f, &flow->nodes.at[n]);
    /* A warp whose threads have all trapped may leave its loop before the block's other warps do. */
    for (uint32_t m = 1; f->g->team == BC_TEAM_BLOCK && m < flow->members.count; m++) {
        uint32_t merge = flow->members.at[m].merges[0], start = flow->nodes.at[merge].inst;
        marked[merge] |= f->insts[start].op == BC_LOOP && f->roles[start].team == BC_TEAM_WARP;
    }
    const bool *varies = bc_spread_variation(arena, flow, bc_find_live(flow), marked);

    for (uint32_t i = 0; i < f->count; i++) f->roles[i].has_inactive = marked[flow->controls[i]];
    for (uint32_t n = 0; n < flow->nodes.count; n++) {
        uint32_t i = flow->nodes.at[n].inst;
        if (flow->nodes.at[n].kind != BC_NODE_CONTROL || i == BC_NONE || !marked[n]) continue;
        f->roles[i].diverges = true;
        if (f->insts[i].op == BC_BREAK) f->roles[f->partners[i]].reactivates_at_end = true;
        if (f->insts[i].op == BC_CONTINUE) f->roles[f->partners[i]].reactivates_at_next = true;
    }
    bc_arena_free(scratch);
    return varies;
}

bc_gpu_teams bc_gpu_find_teams(bc_arena *arena, bc_gpu_lowering *g) {
    uint32_t count = g->code->insts.count;
    finder f = {.g = g,
                .insts = g->code->insts.at,
                .count = count,
                .partners = bc_partners(arena, g->code),
                .roles = BC_NEW(arena, bc_gpu_role, count),
                .in_warp_loop = BC_NEW(arena, bool, count)};
    bc_gpu_teams teams = {.partners = f.partners, .roles = f.roles, .tail = find_convergent(&f)};
    if (!teams.tail) return teams;
    find_escapes(&f);
    teams.varies = find_varying(arena, &f);
    return teams;
}
