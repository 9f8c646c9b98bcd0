/* Which floats are surely finite, as those are that have been clamped. A zero adjoint times such a factor
 * needs no test to stay zero. And which are sums of squares, whose root is a length. */
#include "bytecode/gradient/tree.h"

#include <math.h>

/* So far below any type's greatest that rounding does not matter. */
static const double MOST_FINITE = 1e30;

static const ad_bounds unknown = {-INFINITY, INFINITY, true};

static double size_of(ad_bounds x) {
    return x.may_be_nan ? (double)INFINITY : fmax(-x.least, x.most);
}

static ad_bounds up_to(double size) {
    return size < MOST_FINITE ? (ad_bounds){-size, size, false} : unknown;
}

static ad_bounds negated(ad_bounds x) {
    return (ad_bounds){-x.most, -x.least, x.may_be_nan};
}

/* `max` ignores a NaN. */
static ad_bounds greater(ad_bounds x, ad_bounds y) {
    double least = fmax(x.may_be_nan ? unknown.least : x.least, y.may_be_nan ? unknown.least : y.least);
    return (ad_bounds){least, fmax(x.most, y.most), x.may_be_nan && y.may_be_nan};
}

static ad_bounds bounds_of(const ad_node *node) {
    if (node->op == AD_CONSTANT) {
        double value = node->type == KVM_F32 ? (double)bc_f32(node->bits) : bc_f64(node->bits);
        return isnan(value) ? unknown : (ad_bounds){value, value, false};
    }
    if (!node->count) return unknown;
    ad_bounds x = node->src[node->op == BC_SELECT]->facts.bounds,
              y = node->src[node->count - 1]->facts.bounds;
    switch (node->op) {
    case BC_TO: return up_to(bc_is_float(node->src[0]->type) ? size_of(x) : 0x1p64);
    case BC_NEG: return negated(x);
    case BC_ABS: return up_to(size_of(x));
    case BC_MAX: return greater(x, y);
    case BC_MIN: return negated(greater(negated(x), negated(y)));
    case BC_ADD:
    case BC_SUB: return up_to(size_of(x) + size_of(y));
    case BC_MUL: return up_to(size_of(x) * size_of(y));
    case BC_SELECT:
    case AD_JOIN: return up_to(fmax(size_of(x), size_of(y)));
    case BC_RAND_F32: return up_to(1);
    default: return unknown;
    }
}

static bool is_sum_of_squares(const ad_node *node) {
    ad_node *const *src = node->src;
    switch (node->op) {
    case BC_MUL: return src[0] == src[1];
    case BC_FMA: return src[0] == src[1] && src[2]->facts.is_sum_of_squares;
    case BC_ADD: return src[0]->facts.is_sum_of_squares && src[1]->facts.is_sum_of_squares;
    default: return ad_is_constant(node, 0);
    }
}

void ad_find_bounds(ad_tree *tree) {
    AD_EACH (node, tree->nodes) {
        node->facts.bounds = bc_is_float(node->type) ? bounds_of(node) : unknown;
        node->facts.is_sum_of_squares = is_sum_of_squares(node);
    }
}

bool ad_is_finite(const ad_node *node) {
    return size_of(node->facts.bounds) < MOST_FINITE;
}
