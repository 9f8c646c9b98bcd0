/* Decompositions whose values repeat, as those of the identity do.
 *
 * The derivative of `u @ diag(f(s)) @ v.T` holds (f(s[i]) - f(s[j])) / (s[i] - s[j]). Where two values are
 * equal that is a slope of f, which no adjoint of `svd` can find from what it is given. So the library offers
 * each value twice, as it is and slightly apart from the others:
 *
 *     s = std_apart_f32(s, apart)        =>        s = select false, apart, s
 *
 * A launch always takes the first. Backward code takes the second if it multiplies what comes of the values
 * by what comes of the vectors, and so finds the slope as a difference quotient. Any other use is exact
 * without that. */
#include "bytecode/gradient/tree.h"

enum { OF_VALUES = 1, OF_VECTORS = 2 };

bool ad_offers_apart(const bc_function *func) {
    static const char prefix[] = "std_apart_";
    if (strncmp(func->name, prefix, sizeof prefix - 1) != 0) return false;
    const bc_param *params = func->params.at;
    return func->params.count == 2 && func->results.count == 1 && !params[0].type.rank &&
           bc_same_shape(params[0].type, params[1].type) &&
           bc_same_shape(params[0].type, func->results.at[0].type);
}

static bool is_value(const ad_node *result) {
    return result->src[0]->op == BC_SELECT && result->src[0]->aux == AD_MAY_BE_APART;
}

typedef struct origins {
    uint8_t *of_nodes, *of_arrays;
} origins;

static bool add_origin(uint8_t *to, uint8_t origin) {
    bool is_new = origin & ~*to;
    *to |= origin;
    return is_new;
}

static bool follow(const origins *o, const ad_node *node) {
    uint8_t origin = node->is_late ? o->of_arrays[node->array->number] : 0;
    if (ad_is_write(node) && ad_written_value(node))
        return add_origin(&o->of_arrays[node->array->number], o->of_nodes[ad_written_value(node)->number]);
    for (unsigned k = 0; k < node->count; k++)
        if (ad_passes(node, k)) origin |= o->of_nodes[node->src[k]->number];
    return add_origin(&o->of_nodes[node->number], origin);
}

static bool joins_origins(const origins *o, const ad_node *node) {
    if (!node->is_active || (node->op != BC_MUL && node->op != BC_FMA && node->op != BC_DIV)) return false;
    uint8_t x = o->of_nodes[node->src[0]->number], y = o->of_nodes[node->src[1]->number];
    return x && y && (x | y) == (OF_VALUES | OF_VECTORS);
}

static bool needs_values_apart(const ad_tree *tree, const origins *o, const ad_node *call) {
    bool changed = false;
    AD_EACH (result, call->construct->values) changed |= is_value(result);
    if (!changed) return false;
    memset(o->of_nodes, 0, tree->nodes.count);
    memset(o->of_arrays, 0, tree->arrays.count);
    AD_EACH (result, call->construct->values)
        o->of_nodes[result->number] = is_value(result) ? OF_VALUES : OF_VECTORS;
    while (changed) {
        changed = false;
        AD_EACH (node, tree->nodes) {
            changed |= follow(o, node);
            if (joins_origins(o, node)) return true;
        }
    }
    return false;
}

void ad_part_repeated_values(ad_tree *tree) {
    origins o = {BC_NEW(tree->arena, uint8_t, tree->nodes.count),
                 BC_NEW(tree->arena, uint8_t, tree->arrays.count)};
    AD_EACH (node, tree->nodes) {
        if (node->op != BC_CALL || !node->is_active || !needs_values_apart(tree, &o, node)) continue;
        AD_EACH (result, node->construct->values)
            if (is_value(result)) result->src[0]->src[2] = result->src[0]->src[1];
    }
}
