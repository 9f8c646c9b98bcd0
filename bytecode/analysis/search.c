/* Searches of the flow graph. */
#include "bytecode/analysis/flow.h"

typedef enum direction { FORWARD, BACKWARD } direction;

static void spread(const bc_flow *flow, bool *marked, direction way, bool through_merges_only) {
    bc_arena *scratch = bc_arena_child(flow->arena);
    uint32_t *pending = BC_NEW(scratch, uint32_t, flow->nodes.count), count = 0;
    for (uint32_t node = 0; node < flow->nodes.count; node++)
        if (marked[node]) pending[count++] = node;
    while (count) {
        const bc_node *node = &flow->nodes.at[pending[--count]];
        for (uint32_t e = way == FORWARD ? node->first_out : node->first_in; e;) {
            const bc_edge *edge = &flow->edges.at[e];
            uint32_t next = way == FORWARD ? edge->to : edge->from;
            e = way == FORWARD ? edge->next_out : edge->next_in;
            if (marked[next] || (through_merges_only && !bc_brings_value(flow, edge))) continue;
            marked[next] = true;
            pending[count++] = next;
        }
    }
    bc_arena_free(scratch);
}

void bc_mark_dependents(const bc_flow *flow, bool *marked) {
    spread(flow, marked, FORWARD, false);
}

bool *bc_find_unassigned(const bc_flow *flow) {
    bool *unassigned = BC_NEW(flow->arena, bool, flow->nodes.count);
    unassigned[BC_UNASSIGNED_NODE] = true;
    spread(flow, unassigned, FORWARD, true);
    return unassigned;
}

bool *bc_find_live(const bc_flow *flow) {
    bool *live = BC_NEW(flow->arena, bool, flow->nodes.count);
    for (uint32_t i = 0; i < flow->code->insts.count; i++)
        for (unsigned k = 0; k < flow->code->insts.at[i].src_count; k++)
            live[bc_operand_node(flow, i, k)] = true;
    live[BC_NO_NODE] = false;
    spread(flow, live, BACKWARD, true);
    return live;
}
