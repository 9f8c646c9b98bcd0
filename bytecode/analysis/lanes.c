#include "bytecode/analysis/lanes.h"

enum { DIVERGES_AT_END = 1, DIVERGES_AT_NEXT = 2 };

/* Lanes that load one address at one instant agree, whatever memory it is, unless each has its own. */
static bool gives_own_result(const bc_code *code, const bc_inst *inst) {
    if (inst->op == BC_LOAD) return code->values.at[inst->src[0]].kind == BC_LOCAL_ARRAY;
    return bc_op_is(inst->op, BC_IS_WARP | BC_IS_ATOMIC) || inst->op == BC_BLOCK_SCAN;
}

/* A register has one home, so its nodes vary together. So do an instruction's results. */
static void tie(bc_flow *flow, uint32_t *hub, uint32_t node) {
    if (*hub) {
        bc_add_edge(flow, *hub, node);
        bc_add_edge(flow, node, *hub);
    }
    *hub = node;
}

bool *bc_spread_variation(bc_arena *arena, bc_flow *flow, const bool *live, bool *marked) {
    uint32_t values = flow->code->values.count, *hubs = BC_NEW(flow->arena, uint32_t, values);
    for (uint32_t n = 0; n < flow->nodes.count; n++) {
        bc_node node = flow->nodes.at[n];
        uint32_t first_result = node.kind == BC_NODE_RESULT ? bc_result_node(flow, node.inst, 0) : n;
        if (n != first_result) tie(flow, &first_result, n);
        if (node.value != BC_NONE && (live[n] || node.kind == BC_NODE_RESULT))
            tie(flow, &hubs[node.value], n);
    }
    bc_mark_dependents(flow, marked);
    bool *varies = BC_NEW(arena, bool, values);
    for (bc_ref value = 0; value < values; value++) varies[value] = marked[hubs[value]];
    return varies;
}

/* For each IF and LOOP, which of its merges lanes may reach at different times. */
static uint8_t *find_divergences(bc_arena *arena, const bc_flow *flow, const bool *varies) {
    const bc_code *code = flow->code;
    uint8_t *divergences = BC_NEW(arena, uint8_t, code->insts.count);
    bool apart[BC_MAX_LOWERED_NESTING + 1] = {false}; /* since the trip began */
    for (uint32_t i = 0, depth = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        bool condition_varies = inst->src_count && varies[inst->src[0]];
        if (inst->op == BC_IF && condition_varies) divergences[i] = DIVERGES_AT_END | DIVERGES_AT_NEXT;
        if (inst->op == BC_IF || inst->op == BC_LOOP) {
            apart[depth + 1] = inst->op == BC_IF && (apart[depth] || condition_varies);
            depth++;
        }
        if (inst->op == BC_END && depth) depth--;
        if ((inst->op == BC_BREAK || inst->op == BC_CONTINUE) && (apart[depth] || condition_varies))
            divergences[flow->partners[i]] |=
                inst->op == BC_BREAK ? DIVERGES_AT_END : DIVERGES_AT_END | DIVERGES_AT_NEXT;
    }
    return divergences;
}

/* For each member, whether lanes that wait in its construct, or one around it, still need the register. */
static bool *find_awaited(const bc_flow *flow, const bool *live, const uint8_t *divergences) {
    bool *awaited = BC_NEW(flow->arena, bool, flow->members.count);
    for (uint32_t m = 1; m < flow->members.count; m++) {
        const bc_member *member = &flow->members.at[m];
        uint8_t diverges = divergences[flow->nodes.at[member->merges[0]].inst];
        awaited[m] = awaited[member->outer] || ((diverges & DIVERGES_AT_END) && live[member->merges[0]]) ||
                     ((diverges & DIVERGES_AT_NEXT) && live[member->merges[1]]);
    }
    return awaited;
}

/* An edge that leads back to its start spreads nothing. */
static void cut_from_operands(bc_flow *flow, uint32_t node) {
    for (uint32_t e = flow->nodes.at[node].first_in; e; e = flow->edges.at[e].next_in)
        flow->edges.at[e].to = flow->edges.at[e].from;
}

bc_lanes bc_analyse_lanes(bc_arena *arena, const bc_code *code,
                          bool (*builtin_varies)(const bc_value *builtin, const void *context),
                          const void *context, const bc_agreement *agreements) {
    bool *diverges = BC_NEW(arena, bool, code->insts.count);
    uint8_t *masked = BC_NEW(arena, uint8_t, code->insts.count);
    bc_arena *scratch = bc_arena_child(arena);
    bc_flow *flow = bc_build_flow(scratch, code);
    const bool *live = bc_find_live(flow);

    bool *marked = BC_NEW(scratch, bool, flow->nodes.count);
    for (uint32_t n = 0; n < flow->nodes.count; n++) {
        bc_node node = flow->nodes.at[n];
        if (node.kind == BC_NODE_ENTRY)
            marked[n] = code->values.at[node.value].kind == BC_BUILTIN &&
                        builtin_varies(&code->values.at[node.value], context);
        if (node.kind != BC_NODE_RESULT) continue;
        bc_agreement agreement = agreements ? agreements[node.inst] : BC_AS_OPERANDS;
        marked[n] =
            agreement ? agreement == BC_DISAGREES : gives_own_result(code, &code->insts.at[node.inst]);
        if (agreement == BC_AGREES) cut_from_operands(flow, n);
    }
    const bool *varies = bc_spread_variation(arena, flow, live, marked);

    const uint8_t *divergences = find_divergences(scratch, flow, varies);
    const bool *awaited = find_awaited(flow, live, divergences);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        diverges[i] = divergences[i] != 0;
        for (unsigned k = 0; k < inst->dst_count; k++)
            if (varies[inst->dst[k]] && awaited[flow->scopes[flow->offsets[i] + k]]) masked[i] |= 1u << k;
    }
    bc_arena_free(scratch);
    return (bc_lanes){varies, diverges, masked};
}
