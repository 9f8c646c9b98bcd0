/* Cuts a kernel at its barriers into phases: the places that a group can pass between without meeting one.
 *
 *     load a tile        A
 *     loop               A
 *         barrier
 *         multiply       B
 *         barrier
 *         load a tile    A
 *     end                A
 */
#include "exec_cpu/native/compiler/generator.h"

static bool is_barrier(const bc_inst *inst) {
    return bc_op_is(inst->op, BC_IS_BLOCK);
}

bool gen_holds_barrier(const generator *g, uint32_t start) {
    for (uint32_t i = start + 1, end = gen_end_of(g, start); i < end; i++)
        if (is_barrier(&g->code.insts.at[i])) return true;
    return false;
}

/* A set of places is named by its first. */
static uint32_t find(uint32_t *parents, uint32_t place) {
    while (parents[place] != place) place = parents[place] = parents[parents[place]];
    return place;
}

static void unite(uint32_t *parents, uint32_t a, uint32_t b) {
    a = find(parents, a);
    b = find(parents, b);
    parents[a > b ? a : b] = a > b ? b : a;
}

/* Place `i` is just before instruction `i`. */
static uint32_t *join_places(const generator *g) {
    uint32_t count = g->code.insts.count, *parents = BC_NEW(g->arena, uint32_t, count + 1);
    for (uint32_t i = 0; i <= count; i++) parents[i] = i;
    /* A group with no lane left jumps to the end of a diverging construct, past any barrier in it. */
    for (uint32_t i = 0, diverges_until = 0; i < count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        uint32_t partner = g->partners[i];
        if ((inst->op == BC_IF || inst->op == BC_LOOP) && g->general.lanes.diverges[i] && i >= diverges_until)
            diverges_until = gen_end_of(g, i);
        if ((!is_barrier(inst) && inst->op != BC_ELSE) || i < diverges_until) unite(parents, i, i + 1);
        if (inst->op == BC_IF || inst->op == BC_ELSE) unite(parents, i, partner + 1);
        if (inst->op == BC_END && g->code.insts.at[partner].op == BC_LOOP) unite(parents, i, partner);
        if (inst->op == BC_BREAK || inst->op == BC_CONTINUE) unite(parents, i, partner);
    }
    return parents;
}

/* How far into the batch an instruction outside any `if` makes a difference. */
static uint32_t reach_of(const generator *g, uint32_t i) {
    const bc_inst *inst = &g->code.insts.at[i];
    if (inst->op == BC_IF && g->partners[i] == gen_end_of(g, i) && !gen_holds_barrier(g, i))
        return gen_reach_of(g, inst->src[0]);
    bool is_unseen = bc_op_is(inst->op, BC_IS_PURE) && inst->dst_count == 1 && !gen_is_saved(g, inst->dst[0]);
    return is_unseen || inst->op == BC_BARRIER ? 0 : g->request->lanes;
}

/* In a tree of barriers, most phases are one `if` that only the first few lanes enter. */
static void find_working_lanes(generator *g) {
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        const bc_inst *inst = &g->code.insts.at[i];
        gen_phase *phase = gen_phase_at(g, i);
        uint32_t reach = g->request->collective ? reach_of(g, i) : g->request->lanes;
        if (reach > phase->lanes) phase->lanes = (reach + g->width - 1) / g->width * g->width;
        if (is_barrier(inst) && inst->dst_count) gen_phase_at(g, i + 1)->lanes = g->request->lanes;
        if (inst->op == BC_IF && reach < g->request->lanes) i = g->partners[i];
    }
}

void gen_find_phases(generator *g) {
    uint32_t count = g->code.insts.count, *parents = join_places(g);
    g->phase_numbers = BC_NEW(g->arena, uint32_t, count + 1);
    for (uint32_t i = 0; i <= count; i++) {
        uint32_t first = find(parents, i);
        g->phase_numbers[i] = first == i ? g->phases.count : g->phase_numbers[first];
        if (first == i) BC_PUSH(g->arena, g->phases, (gen_phase){.lanes = g->width});
        gen_phase_at(g, i)->takes_turns |= i < count && g->parked[i];
    }
    find_working_lanes(g);
}
