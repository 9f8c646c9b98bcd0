#include "bytecode/gpu/addresses.h"

#include "bytecode/analysis/flow.h"

enum { MOST_TERMS = 8, MOST_CANDIDATES = 32 };

/* An atom is a flow node, or above those the product of two atoms. Node 0 stands for the number 1. */
enum { ONE = BC_NO_NODE };

typedef struct term {
    uint32_t atom, factor;
} term;

/* A sum modulo 2^32, in which no atom appears twice and no factor is 0. */
typedef struct sum {
    uint32_t count;
    term terms[MOST_TERMS];
} sum;

typedef struct finder {
    const bc_code *code;
    bc_arena *scratch;
    const bc_flow *flow;
    const uint32_t *assignments;
    const sum **sums; /* for each node; NULL if it is only its own atom */
    bc_map products;
    uint32_t atoms;
    BC_LIST(uint32_t) anchors; /* those that dominate the current instruction */
} finder;

/* False if the sum has no room. */
static bool add_term(sum *s, term t) {
    uint32_t k = 0;
    while (k < s->count && s->terms[k].atom != t.atom) k++;
    if (k == MOST_TERMS) return false;
    if (k == s->count) s->terms[s->count++] = (term){t.atom, 0};
    s->terms[k].factor += t.factor;
    if (!s->terms[k].factor) s->terms[k] = s->terms[--s->count];
    return true;
}

static bool add_multiple(sum *s, const sum *other, uint32_t factor) {
    for (uint32_t k = 0; k < other->count; k++)
        if (!add_term(s, (term){other->terms[k].atom, other->terms[k].factor * factor})) return false;
    return true;
}

static uint32_t product_of(finder *f, uint32_t x, uint32_t y) {
    if (x == ONE || y == ONE) return x + y;
    const uint32_t key[] = {x < y ? x : y, x < y ? y : x};
    uint32_t *atom = bc_map_slot(f->scratch, &f->products, key, sizeof key);
    if (!*atom) *atom = f->atoms++;
    return *atom;
}

static bool multiply(finder *f, sum *s, const sum *x, const sum *y) {
    for (const term *a = x->terms; a < x->terms + x->count; a++)
        for (const term *b = y->terms; b < y->terms + y->count; b++)
            if (!add_term(s, (term){product_of(f, a->atom, b->atom), a->factor * b->factor})) return false;
    return true;
}

static bool is_word(const bc_code *code, bc_ref ref) {
    return bc_scalar_of(code, ref) == KVM_U32 || bc_scalar_of(code, ref) == KVM_I32;
}

static sum operand_sum(const finder *f, uint32_t at, unsigned k) {
    const bc_value *value = &f->code->values.at[f->code->insts.at[at].src[k]];
    uint32_t node = bc_operand_node(f->flow, at, k);
    if (value->kind == BC_CONSTANT) return (sum){value->bits != 0, {{ONE, (uint32_t)value->bits}}};
    return f->sums[node] ? *f->sums[node] : (sum){1, {{node, 1}}};
}

static bool reads_unassigned(const finder *f, uint32_t at) {
    for (unsigned k = 0; k < f->code->insts.at[at].src_count; k++)
        if (bc_operand_node(f->flow, at, k) == BC_UNASSIGNED_NODE) return true;
    return false;
}

static void follow(finder *f, uint32_t at) {
    const bc_code *code = f->code;
    const bc_inst *inst = &code->insts.at[at];
    bc_op op = inst->op;
    bool moves = op == BC_COPY || op == BC_BITS, shifts = op == BC_SHL && bc_is_constant(code, inst->src[1]);
    if ((!moves && !shifts && op != BC_ADD && op != BC_SUB && op != BC_MUL) || !is_word(code, inst->dst[0]) ||
        !is_word(code, inst->src[0]))
        return;
    sum x = operand_sum(f, at, 0), y = moves ? (sum){0} : operand_sum(f, at, 1), result = {0};
    bool fits =
        op == BC_MUL ? multiply(f, &result, &x, &y)
        : shifts     ? add_multiple(&result, &x, 1u << (code->values.at[inst->src[1]].bits & 31))
                 : add_multiple(&result, &x, 1) && add_multiple(&result, &y, op == BC_SUB ? UINT32_MAX : 1);
    if (fits) f->sums[bc_result_node(f->flow, at, 0)] = bc_duplicate(f->scratch, &result, 1, sizeof result);
}

/* The value that holds an atom wherever the atom is known, or BC_NONE. */
static bc_ref value_of(const finder *f, uint32_t atom) {
    if (atom >= f->flow->nodes.count || f->flow->nodes.at[atom].kind == BC_NODE_MERGE) return BC_NONE;
    bc_ref value = f->flow->nodes.at[atom].value;
    return f->assignments[value] == BC_ASSIGNED_OFTEN ? BC_NONE : value;
}

/* A constant distance is best, and else a step from the latest access. */
static bc_address relate(const finder *f, uint32_t at, bool steps) {
    const bc_inst *insts = f->code->insts.at;
    bc_address found = {BC_NONE, BC_NONE, 0};
    for (uint32_t n = 1; n <= f->anchors.count && n <= MOST_CANDIDATES; n++) {
        uint32_t anchor = f->anchors.at[f->anchors.count - n];
        if (insts[anchor].src[0] != insts[at].src[0]) continue;
        sum distance = operand_sum(f, at, 1), before = operand_sum(f, anchor, 1);
        if (!add_multiple(&distance, &before, UINT32_MAX) || distance.count > 1) continue;
        term t = distance.count ? distance.terms[0] : (term){ONE, 0};
        if (t.atom == ONE && t.factor + BC_MOST_DISPLACEMENT - 1 < 2 * BC_MOST_DISPLACEMENT - 1)
            return (bc_address){anchor, BC_NONE, (int32_t)t.factor};
        if (steps && t.atom != ONE && found.anchor == BC_NONE && value_of(f, t.atom) != BC_NONE)
            found = (bc_address){anchor, value_of(f, t.atom), (int32_t)t.factor};
    }
    return found;
}

const bc_address *bc_find_addresses(bc_arena *arena, const bc_code *code, bool steps) {
    bc_address *addresses = BC_NEW(arena, bc_address, code->insts.count);
    bc_arena *scratch = bc_arena_child(arena);
    finder f = {.code = code,
                .scratch = scratch,
                .flow = bc_build_flow(scratch, code),
                .assignments = bc_find_assignments(scratch, code)};
    f.atoms = f.flow->nodes.count;
    f.sums = BC_NEW(scratch, const sum *, f.atoms);
    uint32_t outer_anchors[BC_MAX_LOWERED_NESTING + 1] = {0}, depth = 0;
    for (uint32_t at = 0; at < code->insts.count; at++) {
        const bc_inst *inst = &code->insts.at[at];
        addresses[at] = (bc_address){BC_NONE, BC_NONE, 0};
        if (inst->op == BC_IF || inst->op == BC_LOOP) outer_anchors[++depth] = f.anchors.count;
        if (inst->op == BC_ELSE || inst->op == BC_END) f.anchors.count = outer_anchors[depth];
        if (inst->op == BC_END && depth) depth--;
        if (!f.flow->reached[at] || reads_unassigned(&f, at)) continue;
        follow(&f, at);
        if (!bc_op_is(inst->op, BC_IS_ACCESS) || !is_word(code, inst->src[1]) ||
            bc_is_constant(code, inst->src[1]))
            continue;
        addresses[at] = relate(&f, at, steps && bc_is_register(code, inst->src[0]));
        if (addresses[at].anchor == BC_NONE || addresses[at].step != BC_NONE) BC_PUSH(scratch, f.anchors, at);
    }
    bc_arena_free(scratch);
    return addresses;
}
