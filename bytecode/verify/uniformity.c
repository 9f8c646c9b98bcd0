/* A barrier is safe if no varying value reaches its control in the flow graph. A func is judged once, and
 * summarised for its callers: which arguments its barriers need uniform, and which each result follows.
 * That is as exact as judging every call written out, without the cost.
 *
 * If some varying value does reach a barrier, the block's size may still show that the threads agree. Then
 * broadcasts.h rewrites the scalar code so that it no longer does, and the result is judged. */
#include "bytecode/verify/uniformity.h"

#include "bytecode/verify/broadcasts.h"

#include <string.h>

/* Why a value varies. */
typedef struct cause {
    bc_site site;
    const char *text; /* NULL if it need not vary */
} cause;

typedef struct outcome {
    cause varies;
    BC_LIST(uint32_t) follows; /* positions among the scalar parameters */
} outcome;

typedef struct demand {
    uint32_t position;
    bc_site barrier;
} demand;

typedef struct bc_uniformity {
    bc_site barrier; /* any that a call reaches; a SHARED stands for the call itself */
    BC_LIST(demand) demands;
    outcome *results;
} bc_uniformity;

typedef struct prover {
    bc_checker *c;
    bc_flow *flow;
    const bc_function *function;
    bc_uniformity *summary;
    uint32_t *positions; /* for each value that is a parameter, plus one */
    uint32_t *via;       /* for each node that a search has seen: the node that depends on it, or itself */
    BC_LIST(uint32_t) seen;
} prover;

static bc_site site_of(const prover *p, uint32_t inst) {
    return (bc_site){p->c->at.function, p->flow->code->insts.at[inst].origin};
}

static const bc_inst *written_at(const prover *p, bc_site site) {
    return &p->c->module->functions.at[site.function].code.insts.at[site.inst];
}

static const bc_uniformity *callee_of(const prover *p, const bc_inst *inst) {
    return inst->op == BC_CALL ? p->c->summaries[inst->aux].uniformity : NULL;
}

static const outcome *outcome_of(const prover *p, uint32_t node) {
    uint32_t i = p->flow->nodes.at[node].inst;
    const bc_uniformity *callee = callee_of(p, &p->flow->code->insts.at[i]);
    return callee ? &callee->results[node - bc_result_node(p->flow, i, 0)] : NULL;
}

/* The text is about the node's value. */
static cause cause_of(const prover *p, uint32_t index) {
    const bc_node *node = &p->flow->nodes.at[index];
    cause found = {{BC_NONE, BC_NONE}, NULL};
    if (node->kind == BC_NODE_ENTRY) {
        const bc_value *value = &p->flow->code->values.at[node->value];
        if (bc_is_thread_id(value)) found.text = "differs between the threads of a block";
        if (value->type.rank && value->type.access != KVM_IN && p->function->kind == KVM_KERNEL)
            found.text = "can be written, and only loads from 'in' arrays and tables are uniform";
    } else if (node->kind == BC_NODE_RESULT) {
        bc_op op = p->flow->code->insts.at[node->inst].op;
        if (op == BC_SHARED || op == BC_LOCAL)
            found.text = "can be written, and only loads from 'in' arrays and tables are uniform";
        if (bc_op_is(op, BC_IS_ATOMIC)) found.text = "comes from an atomic, which is never uniform";
        if (bc_op_is(op, BC_IS_WARP))
            found.text = "comes from a warp instruction, and may differ between warps";
        if (op == BC_BLOCK_SCAN) found.text = "comes from block.scan, and differs between threads";
        found.site = site_of(p, node->inst);
    }
    return found;
}

static bool varies(const prover *p, uint32_t node) {
    const outcome *result = p->flow->nodes.at[node].kind == BC_NODE_RESULT ? outcome_of(p, node) : NULL;
    return result ? result->varies.text != NULL : cause_of(p, node).text != NULL;
}

static void see(prover *p, uint32_t node, uint32_t via) {
    if (node == BC_NO_NODE || p->via[node]) return;
    p->via[node] = via;
    BC_PUSH(p->flow->arena, p->seen, node);
}

/* Breadth first, so that the chain shown is the shortest. Returns the first varying node, if any. */
static uint32_t search_from(prover *p, uint32_t first_seen) {
    for (uint32_t k = first_seen; k < p->seen.count; k++) {
        uint32_t node = p->seen.at[k];
        if (varies(p, node)) return node;
        for (uint32_t e = p->flow->nodes.at[node].first_in; e; e = p->flow->edges.at[e].next_in)
            see(p, p->flow->edges.at[e].from, node);
    }
    return BC_NO_NODE;
}

static void forget(prover *p, uint32_t first_seen) {
    while (p->seen.count > first_seen) p->via[p->seen.at[--p->seen.count]] = 0;
}

/* A built-in or an array has no place of its own, so it is shown where it is used. */
static cause explain(const prover *p, uint32_t source, uint32_t user) {
    const bc_node *nodes = p->flow->nodes.at;
    const outcome *result = nodes[source].kind == BC_NODE_RESULT ? outcome_of(p, source) : NULL;
    if (result) return result->varies;
    cause found = cause_of(p, source);
    if (found.site.function == BC_NONE) {
        uint32_t via = p->via[source];
        found.site = site_of(p, via != source && nodes[via].inst != BC_NONE ? nodes[via].inst : user);
    }
    found.text = bc_sprintf(p->c->scratch, "%s %s", bc_mention(p->c, nodes[source].value), found.text);
    return found;
}

static void note_link(const prover *p, const bc_node *node) {
    bc_site site = site_of(p, node->inst);
    bc_op op = written_at(p, site)->op;
    if (node->kind == BC_NODE_RESULT)
        bc_note(p->c, site, node->value, "%s is not uniform here", bc_mention(p->c, node->value));
    else if (op == BC_FOR)
        bc_note(p->c, site, BC_NONE, "threads may leave this loop after different numbers of trips");
    else if (op == BC_IF || op == BC_THEN)
        bc_note(p->c, site, BC_NONE, "threads may disagree on this condition");
    else
        bc_note(p->c, site, BC_NONE, "only some threads may take this %s", bc_ops[op].mnemonic);
}

static bool is_worth_a_note(const prover *p, const bc_node *node) {
    if (node->kind == BC_NODE_RESULT) return p->flow->code->values.at[node->value].name != NULL;
    return node->kind == BC_NODE_CONTROL && node->inst != BC_NONE;
}

static void show_chain(prover *p, uint32_t source, uint32_t user) {
    enum { SHOWN_AT_EACH_END = 4 };
    const bc_node *nodes = p->flow->nodes.at;
    cause found = explain(p, source, user);
    bool in_callee = found.site.function != p->c->at.function;
    BC_LIST(uint32_t) links = {0};
    uint32_t last_shown = in_callee ? BC_NONE : found.site.inst, last_control = BC_NONE;
    for (uint32_t node = source, before = BC_NO_NODE; node != before; before = node, node = p->via[node]) {
        if (!is_worth_a_note(p, &nodes[node])) continue;
        uint32_t origin = site_of(p, nodes[node].inst).inst;
        bool is_control = nodes[node].kind == BC_NODE_CONTROL;
        if (origin != (is_control ? last_control : last_shown)) BC_PUSH(p->flow->arena, links, node);
        last_control = is_control ? origin : BC_NONE;
        last_shown = origin;
    }
    for (uint32_t k = links.count; k--;)
        if (k < SHOWN_AT_EACH_END || links.count - k <= SHOWN_AT_EACH_END) note_link(p, &nodes[links.at[k]]);
    bc_note(p->c, found.site, in_callee ? BC_NONE : nodes[source].value, "%s", found.text);
}

static void report(prover *p, bc_site barrier, uint32_t user, uint32_t source) {
    bc_checker *c = p->c;
    bc_site here = site_of(p, user);
    c->at = barrier;
    if (written_at(p, barrier)->op == BC_CALL)
        bc_reject(c, BC_NONE,
                  "'%s' has a shared array, so this call is a barrier, and the whole block may not reach it "
                  "together",
                  c->module->functions.at[written_at(p, barrier)->aux].name);
    else
        bc_reject(c, BC_NONE, "the whole block may not reach this %s together",
                  bc_ops[written_at(p, barrier)->op].mnemonic);
    bc_advise(c, "keep it outside the branch and ahead of any early exit, or decide for the whole block with "
                 "block.any or block.all");
    c->at = here;
    if (barrier.function != here.function) bc_note(c, here, BC_NONE, "it is reached through this call");
    show_chain(p, source, user);
}

/* Nodes that prove uniform stay seen, so all barriers together cost one search. */
static bool require_uniform(prover *p, uint32_t node, bc_site barrier, uint32_t user) {
    uint32_t first_seen = p->seen.count;
    see(p, node, node);
    uint32_t source = search_from(p, first_seen);
    if (source) {
        report(p, barrier, user, source);
        forget(p, first_seen);
    }
    for (uint32_t k = first_seen; k < p->seen.count; k++) {
        const bc_node *seen = &p->flow->nodes.at[p->seen.at[k]];
        if (seen->kind == BC_NODE_ENTRY && p->positions[seen->value])
            BC_PUSH(p->c->scratch, p->summary->demands, (demand){p->positions[seen->value] - 1, barrier});
    }
    return !source;
}

static bool is_barrier(const prover *p, uint32_t i) {
    const bc_inst *inst = &p->flow->code->insts.at[i];
    const bc_uniformity *callee = callee_of(p, inst);
    return p->flow->reached[i] &&
           (callee ? callee->barrier.function != BC_NONE : bc_op_is(inst->op, BC_IS_BLOCK));
}

static void check_inst(prover *p, uint32_t i) {
    const bc_inst *inst = &p->flow->code->insts.at[i];
    const bc_uniformity *callee = callee_of(p, inst);
    bc_site barrier = callee ? callee->barrier : site_of(p, i);
    if (inst->op == BC_SHARED) p->summary->barrier = barrier;
    if (!is_barrier(p, i)) return;
    if (written_at(p, barrier)->op == BC_SHARED) barrier = site_of(p, i);
    if (p->summary->barrier.function == BC_NONE) p->summary->barrier = barrier;
    if (!require_uniform(p, p->flow->controls[i], barrier, i) || !callee) return;
    BC_EACH (const demand, d, callee->demands)
        if (!require_uniform(p, bc_operand_node(p->flow, i, d->position), d->barrier, i)) return;
}

static void summarise_result(prover *p, const uint32_t *returns, uint32_t count, unsigned k) {
    outcome *result = &p->summary->results[k];
    forget(p, 0);
    for (uint32_t r = 0; r < count; r++) {
        uint32_t first_seen = p->seen.count, value = bc_operand_node(p->flow, returns[r], k);
        see(p, value, value);
        see(p, p->flow->controls[returns[r]], p->flow->controls[returns[r]]);
        uint32_t source = search_from(p, first_seen);
        if (!source) continue;
        result->varies = explain(p, source, returns[r]);
        return;
    }
    BC_EACH (const uint32_t, index, p->seen) {
        const bc_node *node = &p->flow->nodes.at[*index];
        if (node->kind == BC_NODE_ENTRY && p->positions[node->value])
            BC_PUSH(p->c->scratch, result->follows, p->positions[node->value] - 1);
    }
}

static void summarise_results(prover *p) {
    const bc_code *code = p->flow->code;
    BC_LIST(uint32_t) returns = {0};
    unsigned count = 0;
    BC_EACH (const bc_param, result, p->function->results)
        count += result->type.rank ? 1 : result->type.components;
    for (uint32_t i = 0; i < code->insts.count; i++)
        if (code->insts.at[i].op == BC_RETURN && p->flow->reached[i]) BC_PUSH(p->flow->arena, returns, i);
    p->summary->results = BC_NEW(p->c->scratch, outcome, count);
    for (unsigned k = 0; k < count; k++) summarise_result(p, returns.at, returns.count, k);
}

static void connect_calls(prover *p) {
    bc_flow *flow = p->flow;
    for (uint32_t i = 0; i < flow->code->insts.count; i++) {
        const bc_inst *inst = &flow->code->insts.at[i];
        const bc_uniformity *callee = flow->reached[i] ? callee_of(p, inst) : NULL;
        for (unsigned k = 0; callee && k < inst->dst_count; k++)
            BC_EACH (const uint32_t, position, callee->results[k].follows)
                bc_add_edge(flow, bc_operand_node(flow, i, *position), bc_result_node(flow, i, k));
    }
}

static prover new_prover(bc_checker *c, bc_flow *flow) {
    const bc_code *code = flow->code;
    prover p = {.c = c,
                .flow = flow,
                .function = bc_checked_function(c),
                .positions = BC_NEW(flow->arena, uint32_t, code->values.count),
                .via = BC_NEW(flow->arena, uint32_t, flow->nodes.count)};
    for (uint32_t k = 0; k < code->params.count; k++) p.positions[code->params.at[k]] = k + 1;
    connect_calls(&p);
    return p;
}

/* Starts a search from all that the barriers need uniform. */
static void see_needed(prover *p) {
    for (uint32_t i = 0; i < p->flow->code->insts.count; i++) {
        if (!is_barrier(p, i)) continue;
        see(p, p->flow->controls[i], p->flow->controls[i]);
        const bc_uniformity *callee = callee_of(p, &p->flow->code->insts.at[i]);
        for (uint32_t k = 0; callee && k < callee->demands.count; k++) {
            uint32_t argument = bc_operand_node(p->flow, i, callee->demands.at[k].position);
            see(p, argument, argument);
        }
    }
}

/* A func is rewritten once for all of its calls, so its arguments count as varying. */
static void add_broadcasts(bc_checker *c, bc_arena *arena, const uint32_t *block) {
    bc_function *function = bc_checked_function(c);
    bc_rewrite_block_ids(&function->scalar, block);
    prover p = new_prover(c, bc_build_flow(arena, &function->scalar));
    uint32_t count = p.flow->nodes.count;
    bool *needed = BC_NEW(arena, bool, count), *sources = BC_NEW(arena, bool, count);
    see_needed(&p);
    for (uint32_t n = 0; n < count; n++) {
        const bc_node *node = &p.flow->nodes.at[n];
        needed[n] = p.via[n];
        if (node->kind == BC_NODE_ENTRY) sources[n] = function->kind == KVM_FUNC && p.positions[node->value];
        if (node->kind == BC_NODE_RESULT && function->scalar.insts.at[node->inst].op == BC_CALL)
            sources[n] = !outcome_of(&p, n) || varies(&p, n);
    }
    bc_spread_rules rules = {.block = block, .varies = sources};
    bc_add_broadcasts(&function->scalar, p.flow, &rules, needed);
    function->facts.has_broadcasts = true;
}

void bc_check_uniformity(bc_checker *c, bc_flow *flow) {
    bc_summary *known = &c->summaries[c->at.function];
    prover p = new_prover(c, flow);
    see_needed(&p);
    if (search_from(&p, 0) && known->block && !known->blocks_differ) {
        add_broadcasts(c, flow->arena, known->block);
        p = new_prover(c, bc_build_flow(flow->arena, flow->code));
    }
    forget(&p, 0);
    p.summary = BC_NEW(c->scratch, bc_uniformity, 1);
    p.summary->barrier.function = BC_NONE;
    for (uint32_t i = 0; i < flow->code->insts.count && c->error_count < BC_MAX_FAULTS; i++)
        check_inst(&p, i);
    summarise_results(&p);
    known->uniformity = p.summary;
}

void bc_find_block_sizes(bc_checker *c, const uint32_t *order) {
    for (uint32_t count = c->module->functions.count, k = count; k--;) {
        const bc_function *function = &c->module->functions.at[order[k]];
        bc_summary *caller = &c->summaries[order[k]];
        if (function->kind == KVM_KERNEL) caller->block = function->block;
        if (!caller->block) continue;
        BC_EACH (const bc_inst, inst, function->code.insts) {
            if (inst->op != BC_CALL || inst->aux >= count) continue;
            bc_summary *callee = &c->summaries[inst->aux];
            callee->blocks_differ |=
                caller->blocks_differ ||
                (callee->block && memcmp(callee->block, caller->block, sizeof function->block) != 0);
            callee->block = caller->block;
        }
    }
}
