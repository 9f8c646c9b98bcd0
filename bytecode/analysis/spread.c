/* How far apart a block's threads may be in each value. A thread's id is a base that the block shares plus a
 * small offset, and what looks only at the bits above that offset is uniform again. */
#include "bytecode/analysis/spread.h"

enum { WIDTH = 32, MAX_WIDENINGS = 4 };
#define FAR_APART UINT32_MAX

/* A uniform multiple of 2^zeros, plus at most `span`, modulo 2^32. Only 32-bit integers have more to say than
 * `unknown` and `varying`. */
typedef struct spread {
    uint32_t zeros, span;
} spread;

static const spread zero = {WIDTH, 0}, unknown = {0, 0}, varying = {0, FAR_APART};

typedef struct finder {
    const bc_spread_rules *rules;
    const bc_flow *flow;
    spread *spreads; /* for each node. Each starts as `zero`, and only widens */
    uint8_t *widenings;
    bool *is_pending;
    uint32_t *pending, pending_count;
} finder;

static uint32_t least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static spread spread_of(uint32_t zeros, uint64_t span) {
    return span < FAR_APART ? (spread){least(zeros, WIDTH), (uint32_t)span} : varying;
}

static spread constant(uint32_t bits) {
    return bits ? (spread){(uint32_t)__builtin_ctz(bits), 0} : zero;
}

static spread join(spread a, spread b) {
    return (spread){least(a.zeros, b.zeros), a.span < b.span ? b.span : a.span};
}

static spread uniform_if(bool agrees) {
    return agrees ? unknown : varying;
}

static uint32_t block_threads(const finder *f) {
    return f->rules->block[0] * f->rules->block[1] * f->rules->block[2];
}

static spread of_entry(const finder *f, bc_ref ref) {
    const bc_code *code = f->flow->code;
    const bc_value *value = &code->values.at[ref];
    if (value->kind == BC_CONSTANT && bc_is_word(code, ref)) return constant((uint32_t)value->bits);
    if (value->kind != BC_BUILTIN || value->bits == BC_BID || value->bits == BC_GDIM) return unknown;
    if (value->bits == BC_LANE) return spread_of(WIDTH, BC_WARP_SIZE - 1);
    if (value->bits == BC_WARP) return uniform_if(block_threads(f) <= BC_WARP_SIZE);
    if (!value->component) return varying;
    uint32_t size = f->rules->block[value->component - 1];
    if (value->bits == BC_BDIM) return constant(size);
    return spread_of(value->bits == BC_GID ? constant(size).zeros : WIDTH, size - 1ULL);
}

/* Whether the threads differ at most in that many low bits. */
static bool differs_only_below(spread x, uint32_t bits) {
    return x.span != FAR_APART && x.span < 1ULL << least(least(x.zeros, bits), WIDTH - 1);
}

/* `x < y`, or with `or_equal` `x <= y`. A bound that is a constant may be one below a multiple. */
static spread of_comparison(const bc_value *operands[2], spread x, spread y, bool or_equal) {
    if (x.span && y.span) return varying;
    bool bound_is_right = !y.span;
    const bc_value *value = operands[bound_is_right];
    spread bound = bound_is_right ? y : x;
    if (bound_is_right == or_equal)
        bound = value->kind == BC_CONSTANT ? constant((uint32_t)value->bits + 1) : unknown;
    return uniform_if(differs_only_below(bound_is_right ? x : y, bound.zeros));
}

static spread of_product(spread x, spread y, const bc_value *right) {
    if (!x.span && !y.span) return spread_of(x.zeros + y.zeros, 0);
    if (right->kind != BC_CONSTANT || x.span == FAR_APART) return varying;
    return spread_of(x.zeros + y.zeros, (uint64_t)x.span * (uint32_t)right->bits);
}

/* Of two 32-bit integers. */
static spread of_arithmetic(const finder *f, bc_op op, const bc_value *operands[2], spread x, spread y) {
    bool is_uniform = !x.span && !y.span, by_constant = operands[1]->kind == BC_CONSTANT;
    uint32_t shift = (uint32_t)operands[1]->bits % WIDTH;
    switch (op) {
    case BC_ADD: return spread_of(least(x.zeros, y.zeros), (uint64_t)x.span + y.span);
    case BC_SUB: return y.span ? varying : join(x, y);
    case BC_MUL: return by_constant ? of_product(x, y, operands[1]) : of_product(y, x, operands[0]);
    case BC_SHL:
        return by_constant ? spread_of(x.zeros + shift, (uint64_t)x.span << shift) : uniform_if(is_uniform);
    case BC_SHR: return uniform_if(is_uniform || (by_constant && differs_only_below(x, shift)));
    case BC_DIV:
        if (bc_is_signed(operands[0]->type.scalar) && !f->rules->is_shader) return uniform_if(is_uniform);
        return uniform_if(!y.span && differs_only_below(x, y.zeros));
    case BC_MIN:
    case BC_MAX: return is_uniform ? join(x, y) : varying;
    case BC_AND: return !y.span && differs_only_below(x, y.zeros) ? y : uniform_if(is_uniform);
    case BC_LT:
    case BC_LE: return of_comparison(operands, x, y, op == BC_LE);
    case BC_GT:
    case BC_GE: return of_comparison(operands, x, y, op == BC_GT);
    default: return uniform_if(is_uniform);
    }
}

static spread of_operand(const finder *f, uint32_t inst, unsigned k) {
    return f->spreads[bc_operand_node(f->flow, inst, k)];
}

/* Warps differ, unless the block has only one. */
static spread of_warp_instruction(const finder *f, uint32_t i, bc_op op) {
    bool is_whole = op == BC_WARP_ALL || op == BC_WARP_ANY || op == BC_WARP_BALLOT || op == BC_WARP_ACTIVE ||
                    op == BC_WARP_ADD || op == BC_WARP_MIN || op == BC_WARP_MAX;
    uint32_t threads = block_threads(f);
    /* A shuffle from a lane that is absent or does not exist gives each its own value. */
    const bc_code *code = f->flow->code;
    bc_ref source = op == BC_WARP_SHFL ? code->insts.at[i].src[1] : BC_NONE;
    bool is_broadcast =
        source != BC_NONE && bc_is_constant(code, source) && code->values.at[source].bits < threads;
    return uniform_if(threads <= BC_WARP_SIZE && (is_whole || is_broadcast) &&
                      !f->spreads[f->flow->controls[i]].span);
}

/* A loop's counter is below its end, so where these are multiples either all threads stop at the end, or
 * none. */
static spread of_step(spread counter, spread step, spread end) {
    spread limits = join(end, step);
    return !limits.span && differs_only_below(counter, limits.zeros) ? join(counter, limits) : varying;
}

/* Returns false if the result is only as uniform as all that it depends on. */
static bool apply_rule(const finder *f, uint32_t i, spread *result) {
    const bc_code *code = f->flow->code;
    const bc_inst *inst = &code->insts.at[i];
    bool takes_word =
        inst->src_count && bc_is_word(code, inst->src[0]) && !bc_type_of(code, inst->dst[0]).rank;
    bool keeps_bits = inst->op == BC_COPY || inst->op == BC_TO || inst->op == BC_BITS;
    bool may_race =
        inst->op == BC_LOAD && !f->rules->is_shader && bc_type_of(code, inst->src[0]).access != KVM_IN;
    if (inst->op == BC_CALL) return false;
    if (may_race || bc_op_is(inst->op, BC_IS_ATOMIC) || inst->op == BC_BLOCK_SCAN) {
        *result = varying;
    } else if (takes_word && inst->op == BC_STEP_UP) {
        *result = of_step(of_operand(f, i, 0), of_operand(f, i, 1), of_operand(f, i, 2));
    } else if (bc_op_is(inst->op, BC_IS_WARP)) {
        *result = of_warp_instruction(f, i, inst->op);
    } else if (takes_word && keeps_bits && bc_is_word(code, inst->dst[0])) {
        *result = of_operand(f, i, 0);
    } else if (takes_word && inst->op == BC_NOT && bc_is_constant(code, inst->src[0])) {
        *result = constant(~(uint32_t)code->values.at[inst->src[0]].bits);
    } else if (takes_word && inst->src_count == 2 && bc_is_word(code, inst->src[1])) {
        const bc_value *operands[] = {&code->values.at[inst->src[0]], &code->values.at[inst->src[1]]};
        *result = of_arithmetic(f, inst->op, operands, of_operand(f, i, 0), of_operand(f, i, 1));
    } else {
        return false;
    }
    return true;
}

/* What a node must cover, given one of its inputs; or with a NULL edge, to begin with. */
static spread demand(const finder *f, uint32_t n, const bc_edge *edge) {
    const bc_node *node = &f->flow->nodes.at[n];
    spread result;
    if (f->rules->varies && f->rules->varies[n]) return varying;
    if (node->kind == BC_NODE_ENTRY) return of_entry(f, node->value);
    if (node->kind == BC_NODE_RESULT && apply_rule(f, node->inst, &result)) return result;
    if (edge && bc_brings_value(f->flow, edge)) return f->spreads[edge->from];
    if (edge && f->spreads[edge->from].span) return varying;
    return node->kind == BC_NODE_RESULT ? unknown : zero;
}

/* A span that keeps growing, as in a loop, has no bound. */
static void widen(finder *f, uint32_t n, spread more) {
    spread old = f->spreads[n], wider = join(old, more);
    if (wider.zeros == old.zeros && wider.span == old.span) return;
    if (wider.span != old.span && ++f->widenings[n] > MAX_WIDENINGS) wider = varying;
    f->spreads[n] = wider;
    if (!f->is_pending[n]) f->pending[f->pending_count++] = n;
    f->is_pending[n] = true;
}

static void connect_warp_instructions(bc_flow *flow) {
    for (uint32_t i = 0; i < flow->code->insts.count; i++) {
        const bc_inst *inst = &flow->code->insts.at[i];
        if (flow->reached[i] && inst->dst_count && bc_op_is(inst->op, BC_IS_WARP))
            bc_add_edge(flow, flow->controls[i], bc_result_node(flow, i, 0));
    }
}

bool *bc_find_varying_in_block(bc_flow *flow, const bc_spread_rules *rules) {
    uint32_t count = flow->nodes.count;
    finder f = {.rules = rules,
                .flow = flow,
                .spreads = BC_NEW(flow->arena, spread, count),
                .widenings = BC_NEW(flow->arena, uint8_t, count),
                .is_pending = BC_NEW(flow->arena, bool, count),
                .pending = BC_NEW(flow->arena, uint32_t, count)};
    connect_warp_instructions(flow);
    for (uint32_t n = 0; n < count; n++) f.spreads[n] = zero;
    for (uint32_t n = 0; n < count; n++) widen(&f, n, demand(&f, n, NULL));
    while (f.pending_count) {
        uint32_t n = f.pending[--f.pending_count];
        f.is_pending[n] = false;
        for (uint32_t e = flow->nodes.at[n].first_out; e; e = flow->edges.at[e].next_out)
            widen(&f, flow->edges.at[e].to, demand(&f, flow->edges.at[e].to, &flow->edges.at[e]));
    }
    bool *varies = BC_NEW(flow->arena, bool, count);
    for (uint32_t n = 0; n < count; n++) varies[n] = f.spreads[n].span != 0;
    return varies;
}
