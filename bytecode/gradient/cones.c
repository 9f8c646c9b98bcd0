/* What a kernel does with the results of `svd` or `eigen`. Most put the vectors together again, as in
 * `u @ f(s) @ v.T`. Each term of that has an even number of vectors, and each sum has all the columns. A
 * value that lacks either property is **raw**: it depends on which vectors were chosen for equal values. */
#include "bytecode/gradient/turns.h"

enum {
    COLUMNS = (1 << AD_MOST_SIDE) - 1, /* a bit for each, of u or v */
    VALUES = 1 << 3,
    ODD = 1 << 4,    /* it may have a term with an odd number of vectors */
    EVEN = 1 << 5,   /* or with an even one */
    OUTSIDE = 1 << 6 /* it follows from the values, but not by way of the cone */
};

typedef struct search {
    ad_tree *tree;
    ad_cone *cone;
    bool *is_sealed;    /* for each node: it is a sink, or lies within one or outside the cone's region */
    bool *holds_values; /* for each array */
} search;

bool ad_follows_values(const ad_cone *cone, const ad_node *node) {
    return cone->marks[node->number] & VALUES;
}

static bool is_raw(const ad_cone *cone, unsigned marks) {
    return marks & ODD || (marks & COLUMNS && (marks & COLUMNS) != (1u << cone->spectrum.side) - 1);
}

/* ---- Sinks ---- */

static bool runs_once(const ad_node *node) {
    return ad_is_write(node) || node->op == BC_CALL || ad_op_is(node, BC_IS_THREAD);
}

static bool is_sink(const ad_tree *tree, const ad_cone *cone, const ad_node *node) {
    const ad_region *region = cone->call->region;
    if (node->number <= cone->call->number || !ad_is_within(node, region) ||
        node->region->loop != region->loop)
        return false;
    if (node->op != BC_LOOP) return runs_once(node);
    AD_EACH_WITHIN (inner, tree, node->construct->arms[0])
        if (runs_once(inner) || inner->is_late) return true;
    return false;
}

static void list_operands(ad_tree *tree, const ad_cone *cone, const ad_node *node, bc_map *seen,
                          ad_nodes *found) {
    for (unsigned k = 0; node->has_reverse && k < node->count; k++) {
        ad_node *operand = node->src[k];
        if (cone->marks[operand->number] & (COLUMNS | VALUES) &&
            !(*bc_map_slot(tree->arena, seen, &operand->number, sizeof operand->number))++)
            BC_PUSH(tree->arena, *found, operand);
    }
}

ad_nodes ad_list_leaving(ad_tree *tree, const ad_cone *cone, const ad_node *node) {
    ad_nodes found = {0};
    bc_map seen = {0};
    if (!is_sink(tree, cone, node)) return found;
    list_operands(tree, cone, node, &seen, &found);
    if (node->op != BC_LOOP) return found;
    AD_EACH_WITHIN (inner, tree, node->construct->arms[0]) list_operands(tree, cone, inner, &seen, &found);
    return found;
}

static void seal(const search *s) {
    AD_EACH (node, s->tree->nodes) {
        const ad_node *owner = node->region->owner;
        bool is_inside = ad_is_within(node, s->cone->call->region);
        bool in_sink = is_inside && node->region != s->cone->call->region && s->is_sealed[owner->number];
        s->is_sealed[node->number] = !is_inside || in_sink || is_sink(s->tree, s->cone, node);
    }
}

/* ---- Marks ---- */

static unsigned parity_of(const ad_cone *cone, const ad_node *node) {
    unsigned marks = cone->marks[node->number];
    return marks & COLUMNS ? marks & (ODD | EVEN) : ad_is_constant(node, 0) ? 0 : EVEN;
}

static unsigned parity_of_product(unsigned x, unsigned y) {
    bool differ = (x & ODD && y & EVEN) || (x & EVEN && y & ODD);
    return (differ ? ODD : 0) | (x & y ? EVEN : 0);
}

static bool is_product(const ad_node *node) {
    return node->op == BC_MUL || node->op == BC_FMA;
}

static bool is_linear(const ad_node *node) {
    return node->op >= BC_OP_LIMIT || node->op == BC_ADD || node->op == BC_SUB || node->op == BC_NEG ||
           node->op == BC_TO || node->op == BC_SELECT || node->op == BC_MIN || node->op == BC_MAX;
}

static unsigned mark_arithmetic(ad_cone *cone, const ad_node *node) {
    unsigned marks = 0, parity = 0;
    for (unsigned k = 0; k < node->count; k++) {
        if (!ad_passes(node, k)) continue;
        marks |= cone->marks[node->src[k]->number] & ~(ODD | EVEN);
        if (!is_product(node) || k == 2) parity |= parity_of(cone, node->src[k]);
    }
    if (!(marks & COLUMNS)) return marks;
    if (is_product(node) || node->op == BC_DIV) {
        unsigned x = cone->marks[node->src[0]->number], y = cone->marks[node->src[1]->number];
        cone->mixes |= (x & COLUMNS && y & VALUES) || (x & VALUES && y & COLUMNS) ||
                       (node->op == BC_DIV && y & COLUMNS && y & VALUES);
        if (node->op == BC_DIV) parity = 0;
        return marks | parity |
               parity_of_product(parity_of(cone, node->src[0]), parity_of(cone, node->src[1]));
    }
    if (is_linear(node)) return marks | parity;
    cone->mixes |= marks & VALUES;
    return marks | parity | EVEN;
}

/* A value that has met the vectors is a function of the matrix, and may go anywhere. */
static bool carries_values(const search *s, const ad_node *node) {
    unsigned marks = s->cone->marks[node->number];
    return marks & (VALUES | OUTSIDE) && !(marks & COLUMNS);
}

static unsigned mark_result(const search *s, const ad_node *result) {
    const ad_node *call = result->src[1], *own = s->cone->call;
    const ad_spectrum *spectrum = &s->cone->spectrum;
    bool is_same = call->aux == own->aux && !memcmp(call->src, own->src, own->count * sizeof(ad_node *));
    if (!is_same) return s->cone->marks[call->number];
    unsigned place = 0;
    while (call->construct->values.at[place] != result) place++;
    if (ad_is_value(spectrum, place)) return call == own ? VALUES : OUTSIDE;
    return call == own ? ODD | 1u << place % spectrum->side : 0;
}

static unsigned mark(const search *s, const ad_node *node) {
    if (node->op == AD_RESULT) return mark_result(s, node);
    /* An earlier trip decomposed another matrix. */
    if (node->op == AD_CARRIED && ad_is_within(s->cone->call, node->region)) return 0;
    if (ad_is_load(node))
        return node->is_late && node->number > s->cone->call->number && s->holds_values[node->array->number]
                   ? OUTSIDE
                   : 0;
    if (!s->is_sealed[node->number]) return mark_arithmetic(s->cone, node);
    for (unsigned k = 0; k < node->count; k++)
        if (carries_values(s, node->src[k])) return OUTSIDE;
    return 0;
}

static void find_marks(const search *s) {
    for (bool changed = true; changed;) {
        changed = false;
        AD_EACH (node, s->tree->nodes) {
            if (!node->is_active && !(ad_is_write(node) && node->has_reverse)) continue;
            unsigned marks = mark(s, node);
            changed |= (marks & ~s->cone->marks[node->number]) != 0;
            s->cone->marks[node->number] |= marks;
            if (marks && ad_is_write(node)) s->holds_values[node->array->number] = true;
        }
    }
}

static unsigned raw_columns(const ad_cone *cone, const ad_node *node) {
    unsigned marks = cone->marks[node->number];
    return is_raw(cone, marks) ? marks & COLUMNS : 0;
}

static void find_lost(ad_tree *tree, ad_cone *cone) {
    unsigned all = 0, leave = 0;
    AD_EACH_WITHIN (node, tree, cone->call->region) {
        all |= cone->marks[node->number];
        if (cone->marks[node->number] & OUTSIDE) cone->lost |= raw_columns(cone, node);
        if (node->adjoint != BC_NONE) leave |= raw_columns(cone, node);
        ad_nodes leaving = ad_list_leaving(tree, cone, node);
        AD_EACH (each, leaving) leave |= raw_columns(cone, each);
    }
    cone->has_vectors = all & COLUMNS;
    if (all & (VALUES | OUTSIDE)) cone->lost |= leave;
}

ad_cone *ad_find_cone(ad_tree *tree, const ad_node *call) {
    ad_spectrum spectrum = ad_spectrum_of(tree->module, call->aux);
    if (!spectrum.side) return NULL;
    ad_cone *cone = BC_NEW(tree->arena, ad_cone, 1);
    *cone = (ad_cone){
        .call = call, .spectrum = spectrum, .marks = BC_NEW(tree->arena, uint8_t, tree->nodes.count)};
    search s = {tree, cone, BC_NEW(tree->arena, bool, tree->nodes.count),
                BC_NEW(tree->arena, bool, tree->arrays.count)};
    seal(&s);
    find_marks(&s);
    find_lost(tree, cone);
    return cone;
}
