/* The flow graph of scalar code: which assignments reach each operand, and which conditions decide that.
 * It is SSA form laid over the code, which keeps its mutable registers. Definite assignment, uniformity,
 * register splitting and dead code are all searches of it.
 *
 * An edge runs from a node to what depends on it. Control that two threads may follow differently is a node
 * like any other, so a value is uniform just if no varying node reaches it. */
#ifndef BYTECODE_ANALYSIS_FLOW_H
#define BYTECODE_ANALYSIS_FLOW_H

#include "bytecode/code.h"

typedef enum bc_node_kind {
    BC_NODE_NOTHING,    /* only node 0: no control, or an operand that is never reached */
    BC_NODE_UNASSIGNED, /* only node 1 */
    BC_NODE_ENTRY,      /* a parameter as it is passed, or a value that is no register */
    BC_NODE_RESULT,     /* of an instruction. It depends on the operands, unless it is a call's, a length, or
                           the same for a whole block whatever they are. */
    BC_NODE_MERGE,      /* a register where paths meet; depends on what they bring, and on their control */
    BC_NODE_CONTROL     /* depends on a condition or other control; `inst` may be BC_NONE */
} bc_node_kind;

enum { BC_NO_NODE = 0, BC_UNASSIGNED_NODE = 1 };

typedef struct bc_node {
    bc_node_kind kind;
    bc_ref value;
    uint32_t inst;
    uint32_t first_in, first_out; /* edges; 0 ends a list */
} bc_node;

typedef struct bc_edge {
    uint32_t from, to, next_in, next_out;
} bc_edge;

/* A register that an `if` or a loop assigns, and that is also used outside it. */
typedef struct bc_member {
    bc_ref value;
    uint32_t depth, outer; /* `outer`: the same register in the enclosing construct, or 0 */
    uint32_t before;       /* its node when the construct starts */
    uint32_t merges[2];    /* at the end; and at the next trip, or in the `else` */
    uint32_t latest[2];    /* the last input given to each merge */
    bool trips_differ;
} bc_member;

typedef struct bc_flow {
    bc_arena *arena;
    const bc_code *code;
    const uint32_t *partners;
    BC_LIST(bc_node) nodes;
    BC_LIST(bc_edge) edges;
    BC_LIST(bc_member) members;
    uint32_t *entries;  /* for each value: its ENTRY node, if it has one */
    uint32_t *offsets;  /* for each instruction: where its results, then its operands, are in `operands` */
    uint32_t *operands; /* nodes */
    uint32_t *scopes;   /* beside `operands`, for a result: its innermost member, or 0 */
    uint32_t *controls; /* for each instruction: what decides whether a thread gets there */
    bool *reached;      /* for each instruction: false if no path does */
    bool reaches_end;
} bc_flow;

/* Time and memory are linear in the code's size, times its nesting at worst. */
bc_flow *bc_build_flow(bc_arena *arena, const bc_code *code);

static inline uint32_t bc_result_node(const bc_flow *flow, uint32_t inst, unsigned k) {
    return flow->operands[flow->offsets[inst] + k];
}

static inline uint32_t bc_operand_node(const bc_flow *flow, uint32_t inst, unsigned k) {
    return flow->operands[flow->offsets[inst] + flow->code->insts.at[inst].dst_count + k];
}

/* Whether an edge carries a value into a merge. */
static inline bool bc_brings_value(const bc_flow *flow, const bc_edge *edge) {
    return flow->nodes.at[edge->to].kind == BC_NODE_MERGE &&
           flow->nodes.at[edge->from].kind != BC_NODE_CONTROL;
}

void bc_add_edge(bc_flow *flow, uint32_t from, uint32_t to);

/* Takes a flag for each node, and sets it for everything that depends on a marked one. */
void bc_mark_dependents(const bc_flow *flow, bool *marked);

/* For each node, whether some path brings it no value. */
bool *bc_find_unassigned(const bc_flow *flow);
/* For each node, whether an operand can read it. */
bool *bc_find_live(const bc_flow *flow);

#endif
