/* Builds the flow graph in one sweep, as structured code allows: an `if` or a loop gets a merge for each
 * register that it assigns. */
#include "bytecode/analysis/flow.h"

enum { AT_END, AT_NEXT };

/* A place where paths meet. A path brings only what has changed since the one before it, which keeps many
 * breaks times many registers from being quadratic. */
typedef struct join {
    bool reached;
    uint32_t changes_seen;
    uint32_t control;
} join;

/* What decides that a thread is at some point: since the innermost loop's trip began, and in all. */
typedef struct control {
    uint32_t in_trip, in_all;
} control;

typedef struct construct {
    struct construct *loop; /* the innermost, perhaps itself */
    uint32_t start;
    uint32_t first_member, member_end;
    join joins[2];
    control before;
    control skips;        /* an `if`: the jumps in it that skip what follows its end */
    uint32_t returns;     /* a loop: the control of the returns in it */
    uint32_t arm_changes; /* an `if`: where the changes of its current arm begin */
    bool has_returns;     /* a loop */
    bool has_else;
} construct;

typedef struct sweep {
    bc_flow *flow;
    bc_arena *scratch;
    uint32_t *current;              /* for each register, its node */
    uint32_t *innermost;            /* for each register, its member */
    uint32_t *first_use, *last_use; /* for each register, instruction indices plus one */
    BC_LIST(bc_ref) changes;        /* registers, as `current` changes */
    construct *open, *top;
    control control;
    bool reachable;
} sweep;

static uint32_t add_node(bc_flow *flow, bc_node_kind kind, bc_ref value, uint32_t inst) {
    BC_PUSH(flow->arena, flow->nodes, (bc_node){.kind = kind, .value = value, .inst = inst});
    return flow->nodes.count - 1;
}

void bc_add_edge(bc_flow *flow, uint32_t from, uint32_t to) {
    if (from == BC_NO_NODE) return;
    bc_node *nodes = flow->nodes.at;
    BC_PUSH(flow->arena, flow->edges, (bc_edge){from, to, nodes[to].first_in, nodes[from].first_out});
    nodes[to].first_in = nodes[from].first_out = flow->edges.count - 1;
}

static uint32_t add_control(bc_flow *flow, uint32_t inst, uint32_t a, uint32_t b) {
    uint32_t node = add_node(flow, BC_NODE_CONTROL, BC_NONE, inst);
    bc_add_edge(flow, a, node);
    bc_add_edge(flow, b, node);
    return node;
}

static uint32_t either(bc_flow *flow, uint32_t a, uint32_t b) {
    return !a ? b : !b || a == b ? a : add_control(flow, BC_NONE, a, b);
}

static control both(bc_flow *flow, control a, control b) {
    return (control){either(flow, a.in_trip, b.in_trip), either(flow, a.in_all, b.in_all)};
}

static void change(sweep *s, bc_ref value, uint32_t node) {
    s->current[value] = node;
    if (s->innermost[value]) BC_PUSH(s->scratch, s->changes, value);
}

static bc_member *member_in(const sweep *s, const construct *c, bc_ref value) {
    bc_member *members = s->flow->members.at;
    uint32_t depth = (uint32_t)(c - s->open), index = s->innermost[value];
    while (members[index].depth > depth) index = members[index].outer;
    return members[index].depth == depth ? &members[index] : NULL;
}

static void bring(sweep *s, bc_member *member, unsigned where) {
    uint32_t node = s->current[member->value];
    if (member->latest[where] == node) return;
    if (where == AT_NEXT && member->latest[where]) member->trips_differ = true;
    member->latest[where] = node;
    bc_add_edge(s->flow, node, member->merges[where]);
}

static void arrive(sweep *s, construct *c, unsigned where) {
    join *j = &c->joins[where];
    if (!s->reachable) return;
    if (!j->reached)
        for (uint32_t m = c->first_member; m < c->member_end; m++) bring(s, &s->flow->members.at[m], where);
    for (uint32_t k = j->changes_seen; j->reached && k < s->changes.count; k++) {
        bc_member *member = member_in(s, c, s->changes.at[k]);
        if (member) bring(s, member, where);
    }
    j->reached = true;
    j->changes_seen = s->changes.count;
}

/* A register that only one arm or body mentions needs no merge: it starts there unassigned, and ends dead. */
static void add_members(sweep *s, uint32_t start, uint32_t end) {
    bc_flow *flow = s->flow;
    uint32_t depth = (uint32_t)(s->top - s->open);
    for (uint32_t i = start + 1; i < end; i++) {
        const bc_inst *inst = &flow->code->insts.at[i];
        for (unsigned k = 0; k < inst->dst_count; k++) {
            bc_ref value = inst->dst[k];
            if (s->first_use[value] > start + 1 && s->last_use[value] <= end + 1) continue;
            if (flow->members.at[s->innermost[value]].depth == depth) continue;
            bc_member member = {
                .value = value, .depth = depth, .outer = s->innermost[value], .before = s->current[value]};
            member.merges[AT_END] = add_node(flow, BC_NODE_MERGE, value, s->top->start);
            s->innermost[value] = flow->members.count;
            BC_PUSH(flow->arena, flow->members, member);
        }
    }
}

static construct *open_construct(sweep *s, uint32_t start) {
    bc_flow *flow = s->flow;
    construct *c = ++s->top;
    *c = (construct){
        .start = start, .loop = c[-1].loop, .first_member = flow->members.count, .before = s->control};
    for (uint32_t arm = start; flow->code->insts.at[arm].op != BC_END; arm = flow->partners[arm])
        add_members(s, arm, flow->partners[arm]);
    c->member_end = flow->members.count;
    c->arm_changes = s->changes.count;
    return c;
}

static void open_loop(sweep *s, uint32_t start) {
    bc_flow *flow = s->flow;
    construct *c = open_construct(s, start);
    c->loop = c;
    c->joins[AT_END].control = add_control(flow, BC_NONE, 0, 0);
    c->joins[AT_NEXT].control = add_control(flow, BC_NONE, 0, 0);
    c->returns = add_control(flow, BC_NONE, 0, 0);
    /* A later trip is reached only by the threads that have not left. */
    s->control = (control){
        .in_all = either(flow, s->control.in_all, either(flow, c->joins[AT_END].control, c->returns))};
    for (uint32_t m = c->first_member; m < c->member_end; m++) {
        bc_member *member = &flow->members.at[m];
        uint32_t head = member->merges[AT_NEXT] = add_node(flow, BC_NODE_MERGE, member->value, start);
        bc_add_edge(flow, member->before, head);
        change(s, member->value, head);
    }
}

static void enter_arm(sweep *s, uint32_t inst, uint32_t condition) {
    uint32_t *conditions = &s->top->joins[AT_END].control;
    if (condition) *conditions = either(s->flow, *conditions, add_control(s->flow, inst, condition, 0));
    s->control = both(s->flow, s->top->before, (control){*conditions, *conditions});
}

/* Threads that run together take the arms in turn, so an `else` may find that the first arm has changed a
 * register for other threads. A merge says so. Only code without `else if` is ever run that way. */
static uint32_t value_in_next_arm(sweep *s, bc_member *member, bool plain_else) {
    if (!plain_else) return member->before;
    if (!member->merges[AT_NEXT]) {
        member->merges[AT_NEXT] = add_node(s->flow, BC_NODE_MERGE, member->value, s->top->start);
        bc_add_edge(s->flow, member->before, member->merges[AT_NEXT]);
        bc_add_edge(s->flow, s->top->joins[AT_END].control, member->merges[AT_NEXT]);
    }
    return member->merges[AT_NEXT];
}

static void leave_arm(sweep *s, bool plain_else) {
    construct *c = s->top;
    arrive(s, c, AT_END);
    for (uint32_t k = c->arm_changes, end = s->changes.count; k < end; k++) {
        bc_member *member = member_in(s, c, s->changes.at[k]);
        if (!member) continue;
        uint32_t node = value_in_next_arm(s, member, plain_else);
        if (s->current[member->value] != node) change(s, member->value, node);
    }
    c->arm_changes = s->changes.count;
    s->reachable = true;
    enter_arm(s, BC_NONE, BC_NO_NODE);
}

/* What follows is reached only by the threads that did not take a jump. */
static void skip_rest(sweep *s, control jump) {
    s->control = both(s->flow, s->control, jump);
    if (s->top != s->top->loop) s->top->skips = both(s->flow, s->top->skips, jump);
}

static void note_return(sweep *s, uint32_t taken) {
    construct *loop = s->top->loop;
    if (loop) {
        bc_add_edge(s->flow, taken, loop->returns);
        loop->has_returns = true;
    }
    skip_rest(s, (control){.in_all = taken});
}

static void close_construct(sweep *s) {
    bc_flow *flow = s->flow;
    construct *c = s->top;
    bool is_loop = c->loop == c;
    if (!is_loop && !c->has_else) leave_arm(s, false);
    arrive(s, c, is_loop ? AT_NEXT : AT_END);
    for (uint32_t m = c->first_member; m < c->member_end; m++) {
        const bc_member *member = &flow->members.at[m];
        bc_add_edge(flow, c->joins[AT_END].control, member->merges[AT_END]);
        if (member->trips_differ) bc_add_edge(flow, c->joins[AT_NEXT].control, member->merges[AT_NEXT]);
        s->innermost[member->value] = member->outer;
        change(s, member->value, member->merges[AT_END]);
    }
    s->top--;
    s->reachable = c->joins[AT_END].reached;
    s->control = c->before;
    if (c->has_returns) note_return(s, c->returns);
    if (!is_loop) skip_rest(s, c->skips);
}

static void jump(sweep *s, uint32_t i, const bc_inst *inst) {
    bc_flow *flow = s->flow;
    bool conditional = inst->op != BC_RETURN && inst->src_count;
    uint32_t condition = conditional ? bc_operand_node(flow, i, 0) : BC_NO_NODE;
    if (inst->op == BC_RETURN) {
        note_return(s, add_control(flow, i, s->control.in_all, 0));
    } else if (s->top->loop) {
        unsigned where = inst->op == BC_BREAK ? AT_END : AT_NEXT;
        uint32_t taken = add_control(flow, i, s->control.in_trip, condition);
        arrive(s, s->top->loop, where);
        bc_add_edge(flow, taken, s->top->loop->joins[where].control);
        if (inst->op == BC_CONTINUE) skip_rest(s, (control){taken, taken});
    }
    s->reachable = conditional;
}

static uint32_t node_of(sweep *s, bc_ref value) {
    bc_flow *flow = s->flow;
    if (bc_is_register(flow->code, value)) return s->current[value];
    if (!flow->entries[value]) flow->entries[value] = add_node(flow, BC_NODE_ENTRY, value, BC_NONE);
    return flow->entries[value];
}

static bool depends_on_operands(bc_op op) {
    if (bc_op_is(op, BC_IS_BLOCK)) return op == BC_BLOCK_SCAN;
    return op != BC_LEN && op != BC_CALL && op != BC_FAULTY;
}

static void read_and_write(sweep *s, uint32_t i, const bc_inst *inst) {
    bc_flow *flow = s->flow;
    uint32_t *results = flow->operands + flow->offsets[i], *operands = results + inst->dst_count;
    for (unsigned k = 0; k < inst->src_count; k++) operands[k] = node_of(s, inst->src[k]);
    for (unsigned k = 0; k < inst->dst_count; k++) {
        results[k] = add_node(flow, BC_NODE_RESULT, inst->dst[k], i);
        flow->scopes[flow->offsets[i] + k] = s->innermost[inst->dst[k]];
        for (unsigned j = 0; depends_on_operands(inst->op) && j < inst->src_count; j++)
            bc_add_edge(flow, operands[j], results[k]);
        change(s, inst->dst[k], results[k]);
    }
}

static void visit(sweep *s, uint32_t i, const bc_inst *inst) {
    bc_flow *flow = s->flow;
    flow->reached[i] = true;
    flow->controls[i] = s->control.in_all;
    read_and_write(s, i, inst);
    switch (inst->op) {
    case BC_IF: open_construct(s, i); /* fallthrough */
    case BC_THEN: enter_arm(s, i, bc_operand_node(flow, i, 0)); break;
    case BC_ELSE: s->top->has_else = true; /* fallthrough */
    case BC_ELSE_IF: leave_arm(s, inst->op == BC_ELSE && flow->partners[s->top->start] == i); break;
    case BC_LOOP: open_loop(s, i); break;
    case BC_END: close_construct(s); break;
    case BC_BREAK:
    case BC_CONTINUE:
    case BC_RETURN: jump(s, i, inst); break;
    default: break;
    }
}

static void note_use(sweep *s, bc_ref value, uint32_t position) {
    if (!s->last_use[value]) s->first_use[value] = position;
    s->last_use[value] = position;
}

static void survey(sweep *s) {
    bc_flow *flow = s->flow;
    const bc_code *code = flow->code;
    uint64_t total = 0;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        flow->offsets[i] = (uint32_t)total;
        total += (unsigned)inst->dst_count + inst->src_count;
        for (unsigned k = 0; k < inst->src_count; k++) note_use(s, inst->src[k], i + 1);
        for (unsigned k = 0; k < inst->dst_count; k++) note_use(s, inst->dst[k], i + 1);
    }
    if (total > UINT32_MAX) bc_throw(flow->arena, KVM_ERROR_MEMORY);
    flow->operands = BC_NEW(flow->arena, uint32_t, total);
    flow->scopes = BC_NEW(flow->arena, uint32_t, total);
    for (bc_ref value = 0; value < code->values.count; value++) s->current[value] = BC_UNASSIGNED_NODE;
    BC_EACH (const bc_ref, param, code->params) {
        s->current[*param] = flow->entries[*param] = add_node(flow, BC_NODE_ENTRY, *param, BC_NONE);
        s->first_use[*param] = 0;
    }
}

bc_flow *bc_build_flow(bc_arena *arena, const bc_code *code) {
    uint32_t values = code->values.count, insts = code->insts.count;
    bc_flow *flow = BC_NEW(arena, bc_flow, 1);
    *flow = (bc_flow){.arena = arena,
                      .code = code,
                      .partners = bc_partners(arena, code),
                      .entries = BC_NEW(arena, uint32_t, values),
                      .offsets = BC_NEW(arena, uint32_t, insts),
                      .controls = BC_NEW(arena, uint32_t, insts),
                      .reached = BC_NEW(arena, bool, insts)};
    BC_RESERVE(arena, flow->nodes, 2 * (size_t)insts);
    BC_RESERVE(arena, flow->edges, 3 * (size_t)insts);
    add_node(flow, BC_NODE_NOTHING, BC_NONE, BC_NONE);
    add_node(flow, BC_NODE_UNASSIGNED, BC_NONE, BC_NONE);
    BC_PUSH(arena, flow->edges, (bc_edge){0});
    BC_PUSH(arena, flow->members, (bc_member){0});

    bc_arena *scratch = bc_arena_child(arena);
    construct open[BC_MAX_LOWERED_NESTING + 1];
    open[0] = (construct){0};
    sweep s = {.flow = flow,
               .open = open,
               .top = open,
               .scratch = scratch,
               .current = BC_NEW(scratch, uint32_t, values),
               .innermost = BC_NEW(scratch, uint32_t, values),
               .first_use = BC_NEW(scratch, uint32_t, values),
               .last_use = BC_NEW(scratch, uint32_t, values),
               .reachable = true};
    survey(&s);
    for (uint32_t i = 0, dead_depth = 0; i < insts; i++) {
        bc_op op = code->insts.at[i].op;
        bool ends_arm = op == BC_END || op == BC_ELSE || op == BC_ELSE_IF;
        if (s.reachable || (ends_arm && !dead_depth))
            visit(&s, i, &code->insts.at[i]);
        else
            dead_depth += (op == BC_IF || op == BC_LOOP) - (op == BC_END);
    }
    flow->reaches_end = s.reachable;
    bc_arena_free(scratch);
    return flow;
}
