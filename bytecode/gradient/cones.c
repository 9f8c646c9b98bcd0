/* What a kernel does with the results of `svd` or `eigen`. Most put the vectors together again, as in
 * `u @ f(s) @ v.T`, so that what leaves the cone is invariant (bases.h). Some store the basis itself, for
 * later launches to put together. */
#include "bytecode/gradient/bases.h"
#include "bytecode/gradient/turns.h"

enum { VECTORS = 1, VALUES = 2 };

bool ad_follows_values(const ad_cone *cone, const ad_node *node) {
    return cone->marks[node->number] & VALUES;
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
        if (runs_once(inner) || inner->facts.is_late) return true;
    return false;
}

static void list_operands(ad_tree *tree, const ad_cone *cone, const ad_node *node, bc_map *seen,
                          ad_nodes *found) {
    for (unsigned k = 0; node->activity.has_reverse && k < node->count; k++) {
        ad_node *operand = node->src[k];
        if (cone->marks[operand->number] &&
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

/* For each node: it is a sink, or lies within one. */
static bool *find_sealed(const ad_tree *tree, const ad_cone *cone) {
    bool *is_sealed = BC_NEW(tree->arena, bool, tree->nodes.count);
    AD_EACH_WITHIN (node, tree, cone->call->region) {
        bool in_sink = node->region != cone->call->region && is_sealed[node->region->owner->number];
        is_sealed[node->number] = in_sink || is_sink(tree, cone, node);
    }
    return is_sealed;
}

/* ---- Marks ---- */

static bool is_linear(const ad_node *node) {
    return node->op >= BC_OP_LIMIT || node->op == BC_ADD || node->op == BC_SUB || node->op == BC_NEG ||
           node->op == BC_TO || node->op == BC_SELECT || node->op == BC_MIN || node->op == BC_MAX;
}

static unsigned mark_arithmetic(ad_cone *cone, const ad_node *node) {
    unsigned marks = 0;
    for (unsigned k = 0; k < node->count; k++)
        if (ad_passes(node, k)) marks |= cone->marks[node->src[k]->number];
    if (marks != (VECTORS | VALUES) || is_linear(node)) return marks;
    bool is_product = node->op == BC_MUL || node->op == BC_FMA || node->op == BC_DIV;
    unsigned x = cone->marks[node->src[0]->number], y = is_product ? cone->marks[node->src[1]->number] : 0;
    cone->mixes |= !is_product || (x & VECTORS && y & VALUES) || (x & VALUES && y & VECTORS) ||
                   (node->op == BC_DIV && y == marks);
    return marks;
}

static unsigned mark(ad_cone *cone, const ad_node *node) {
    if (node->op == AD_RESULT) {
        if (node->src[1] != cone->call) return 0;
        unsigned place = 0;
        while (cone->call->construct->values.at[place] != node) place++;
        return ad_is_value(&cone->spectrum, place) ? VALUES : VECTORS;
    }
    /* An earlier trip decomposed another matrix. */
    if (node->op == AD_CARRIED && ad_is_within(cone->call, node->region)) return 0;
    return mark_arithmetic(cone, node);
}

static void find_marks(const ad_tree *tree, ad_cone *cone, const bool *is_sealed) {
    for (bool changed = true; changed;) {
        changed = false;
        AD_EACH_WITHIN (node, tree, cone->call->region) {
            if (!node->activity.is_active || is_sealed[node->number]) continue;
            unsigned marks = mark(cone, node);
            changed |= marks != cone->marks[node->number];
            cone->marks[node->number] = (uint8_t)marks;
            cone->has_vectors |= marks & VECTORS;
        }
    }
}

/* ---- What leaves ---- */

static bool shows_turn(const ad_cone *cone, const ad_trial *trial, const ad_node *node) {
    return cone->marks[node->number] & VECTORS && !ad_is_invariant(trial, node);
}

/* `unshown` has the parameters that may take the basis itself. */
static bool is_lost(ad_tree *tree, const ad_cone *cone, const ad_trial *trial, uint64_t unshown) {
    AD_EACH_WITHIN (node, tree, cone->call->region) {
        if (node->emitted.adjoint != BC_NONE && shows_turn(cone, trial, node)) return true;
        if (ad_stores_basis(trial, node) && unshown >> node->array->number & 1) continue;
        ad_nodes leaving = ad_list_leaving(tree, cone, node);
        AD_EACH (each, leaving)
            if (shows_turn(cone, trial, each)) return true;
    }
    return false;
}

ad_cone *ad_find_cone(ad_tree *tree, const bc_adjoint_request *request, const ad_node *call) {
    ad_spectrum spectrum = ad_spectrum_of(tree->module, call->func);
    if (!spectrum.side) return NULL;
    ad_cone *cone = BC_NEW(tree->arena, ad_cone, 1);
    *cone = (ad_cone){
        .call = call, .spectrum = spectrum, .marks = BC_NEW(tree->arena, uint8_t, tree->nodes.count)};
    const bool *is_sealed = find_sealed(tree, cone);
    find_marks(tree, cone, is_sealed);
    for (unsigned plane = 0; cone->has_vectors && plane < BC_PLANES && ad_pair_in(plane).j < spectrum.side;
         plane++) {
        const ad_trial *trial = ad_try_turning(tree, call, &spectrum, plane, is_sealed);
        cone->lost |= (unsigned)is_lost(tree, cone, trial, request->unshown[plane]) << plane;
    }
    return cone;
}
