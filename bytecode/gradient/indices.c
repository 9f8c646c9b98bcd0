/* Which threads agree on each value, and how each integer follows the thread's ids. */
#include "bytecode/gradient/tree.h"

static ad_variance wider(ad_variance a, ad_variance b) {
    return a > b ? a : b;
}

ad_variance ad_index_variance(const ad_node *access) {
    ad_variance variance = AD_SAME_IN_LAUNCH;
    for (unsigned d = 0; d < ad_rank(access); d++) variance = wider(variance, access->src[d]->facts.variance);
    return variance;
}

static ad_variance variance_of(const ad_node *node) {
    if (node->op == AD_BUILTIN)
        return node->bits == BC_GDIM  ? AD_SAME_IN_LAUNCH
               : node->bits == BC_BID ? AD_SAME_IN_BLOCK
                                      : AD_VARYING;
    if (ad_op_is(node, BC_IS_WARP | BC_IS_ATOMIC) || node->op == BC_BLOCK_SCAN) return AD_VARYING;
    if (node->op == BC_LOAD && node->array->type.access != KVM_IN) return AD_VARYING;
    if (ad_op_is(node, BC_IS_BLOCK)) return AD_SAME_IN_BLOCK;
    ad_variance variance =
        node->op == AD_JOIN || node->op == AD_EXIT ? node->owner->facts.variance : AD_SAME_IN_LAUNCH;
    for (unsigned k = 0; k < node->count; k++) variance = wider(variance, node->src[k]->facts.variance);
    return variance;
}

static bool follows_ids(const ad_form *form) {
    uint32_t any = 0;
    for (unsigned axis = 0; axis < 3; axis++) any |= form->by_lid[axis] | form->by_bid[axis];
    return any;
}

/* x + factor * y. A rest that is made of others is named by the node, and must not hide a varying part. */
static ad_form combine(const ad_node *node, ad_form x, uint32_t factor, const ad_form *y) {
    for (unsigned axis = 0; axis < 3; axis++) {
        x.by_lid[axis] += factor * y->by_lid[axis];
        x.by_bid[axis] += factor * y->by_bid[axis];
    }
    x.offset += factor * y->offset;
    if (y->rest && (x.rest || factor != 1)) return (ad_form){.rest = node};
    if (y->rest) x.rest = y->rest;
    return x;
}

static ad_form form_of(const ad_tree *tree, const ad_node *node) {
    ad_form form = {0};
    const ad_form *x = node->count ? &node->src[0]->facts.form : NULL,
                  *y = node->count > 1 ? &node->src[1]->facts.form : NULL;
    switch (bc_is_int(node->type) ? node->op : BC_NOP) {
    case AD_CONSTANT: form.offset = (uint32_t)node->bits; return form;
    case AD_BUILTIN:
        if (node->bits > BC_BID) break;
        form.by_lid[node->axis] = node->bits != BC_BID;
        form.by_bid[node->axis] =
            node->bits == BC_GID ? tree->kernel->block[node->axis] : node->bits == BC_BID;
        return form;
    case BC_TO:
    case BC_BITS:
        if (x && bc_is_int(node->src[0]->type)) return *x;
        break;
    case BC_ADD:
    case BC_SUB:
        if (x && y) return combine(node, *x, node->op == BC_ADD ? 1 : UINT32_MAX, y);
        break;
    case BC_MUL:
        if (x && y && !y->rest && !follows_ids(y)) return combine(node, form, y->offset, x);
        if (x && y && !x->rest && !follows_ids(x)) return combine(node, form, x->offset, y);
        break;
    default: break;
    }
    return (ad_form){.rest = node};
}

void ad_study_values(ad_tree *tree) {
    AD_EACH (node, tree->nodes) {
        node->facts.form = form_of(tree, node);
        for (unsigned k = 0; k < node->count; k++) node->src[k]->facts.is_used = true;
    }
    for (bool changed = true; changed;) {
        changed = false;
        AD_EACH (node, tree->nodes) {
            ad_variance variance = variance_of(node);
            changed |= variance != node->facts.variance;
            node->facts.variance = variance;
        }
    }
}

bool ad_differ_by_constant(const ad_form *x, const ad_form *y) {
    return x->rest == y->rest && !memcmp(x->by_lid, y->by_lid, sizeof x->by_lid) &&
           !memcmp(x->by_bid, y->by_bid, sizeof x->by_bid);
}

int ad_followed_axis(const ad_tree *tree, const ad_form *form, uint32_t *factor) {
    int found = -1;
    for (int axis = 0; axis < 3; axis++) {
        if (!form->by_lid[axis] && !form->by_bid[axis]) continue;
        if (found >= 0 || form->by_bid[axis] != form->by_lid[axis] * tree->kernel->block[axis]) return -1;
        found = axis;
        *factor = form->by_lid[axis];
    }
    return found;
}

/* As the digits of a number do: each axis's factor is more than the axes with lesser ones can add up to. */
static unsigned axes_told_apart(const ad_tree *tree, const ad_form *form) {
    if (form->rest && form->rest->facts.variance == AD_VARYING) return 0;
    unsigned axes = 0;
    for (unsigned axis = 0; axis < 3; axis++) {
        uint64_t below = 0, factor = form->by_lid[axis];
        if (!factor) continue;
        for (unsigned other = 0; other < 3; other++)
            if (other != axis && form->by_lid[other] <= factor)
                below += (uint64_t)form->by_lid[other] * (tree->kernel->block[other] - 1);
        if (below >= factor || factor * BC_MAX_BLOCK_THREADS > INT32_MAX) return 0;
        axes |= 1u << axis;
    }
    return axes;
}

bool ad_differs_in_block(const ad_tree *tree, const ad_node *access) {
    unsigned axes = ~tree->spread_axes;
    for (unsigned axis = 0; axis < 3; axis++) axes |= (unsigned)(tree->kernel->block[axis] == 1) << axis;
    for (unsigned d = 0; d < ad_rank(access); d++) axes |= axes_told_apart(tree, &access->src[d]->facts.form);
    return (axes & 7) == 7;
}

bool ad_name_one_element(const ad_node *a, const ad_node *b) {
    for (unsigned d = 0; d < ad_rank(a); d++)
        if (a->src[d] != b->src[d]) return false;
    return a->component == b->component;
}

bool ad_are_apart(const ad_node *a, const ad_node *b) {
    for (unsigned d = 0; d < ad_rank(a); d++) {
        const ad_form *x = &a->src[d]->facts.form, *y = &b->src[d]->facts.form;
        if (ad_differ_by_constant(x, y) && x->offset != y->offset) return true;
    }
    return a->component != b->component;
}
