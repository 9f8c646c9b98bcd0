/* An element that one thread updates in a loop becomes a carried value. Otherwise each trip's load would go
 * to the log. As part of the loop's state it is checkpointed instead, or needs nothing if it only
 * accumulates.
 *
 *     for t in 0, n                  v = x[gid.x]          ; if that is in bounds
 *         x[gid.x] *= 2      =>      for t in 0, n
 *     end                                v *= 2
 *                                    end
 *                                    x[gid.x] = v          ; likewise
 *
 * An element that a loop only reads is loaded before it too. Its adjoint then collects in a register. */
#include "bytecode/gradient/nodes.h"

enum { MOST_ELEMENTS = 64 };

static bool has_invariant_indices(const ad_node *access, const ad_region *body) {
    for (unsigned d = 0; d < ad_rank(access); d++)
        if (ad_is_within(access->src[d], body)) return false;
    return true;
}

/* One access for each element that the loop names; or none, if those might not be told apart. */
static ad_nodes find_elements(ad_tree *tree, const ad_array *array, const ad_region *body) {
    ad_nodes elements = {0}, none = {0};
    bool loads = false, writes = false;
    AD_EACH (access, array->accesses) {
        if (!access->array || !ad_is_within(access, body)) continue;
        if (access->op != BC_LOAD && access->op != BC_STORE && access->op != BC_ATOMIC_ADD) return none;
        if (!has_invariant_indices(access, body)) return none;
        bool is_new = true;
        AD_EACH (other, elements) {
            is_new &= !ad_name_one_element(access, other);
            if (!ad_name_one_element(access, other) && !ad_are_apart(access, other)) return none;
        }
        if (is_new && elements.count == MOST_ELEMENTS) return none;
        if (is_new) BC_PUSH(tree->arena, elements, bc_duplicate(tree->arena, access, 1, sizeof *access));
        loads |= access->op == BC_LOAD;
        writes |= access->op != BC_LOAD;
    }
    return loads && writes ? elements : none;
}

static ad_node *add_member(ad_maker *m, unsigned op, ad_node *owner, ad_region *region, ad_node *x,
                           ad_node *y) {
    m->region = region;
    ad_node *node = ad_new_node(m, op, x->type, (ad_node *[]){x, y}, op == AD_EXIT ? 1 : 2);
    node->owner = owner;
    if (op != AD_EXIT) BC_PUSH(m->tree->arena, owner->construct->values, node);
    return node;
}

/* Gives what the element holds behind the access. */
static ad_node *replace_access(ad_maker *m, ad_node *access, ad_node *held) {
    ad_node *src[] = {held, ad_written_value(access)};
    unsigned op = access->op == BC_LOAD ? BC_COPY : access->op == BC_STORE ? BC_NOP : BC_ADD;
    *access = (ad_node){.number = access->number,
                        .op = op,
                        .type = held->type,
                        .count = op == BC_ADD ? 2 : 1,
                        .src = bc_duplicate(m->tree->arena, src, 1, sizeof src),
                        .region = access->region,
                        .loc = access->loc};
    return op == BC_COPY ? held : op == BC_NOP ? src[1] : access;
}

/* NOLINTBEGIN(misc-no-recursion): as deep as the tree */

static ad_node *follow(ad_maker *m, ad_node *node, const ad_node *element, ad_node *held);

static ad_node *follow_region(ad_maker *m, const ad_region *region, const ad_node *element, ad_node *held) {
    AD_EACH (node, region->nodes) held = follow(m, node, element, held);
    return held;
}

static ad_node *follow(ad_maker *m, ad_node *node, const ad_node *element, ad_node *held) {
    if (node->array == element->array && ad_name_one_element(node, element))
        return replace_access(m, node, held);
    if (node->op != BC_IF && node->op != BC_LOOP) return held;
    ad_region **arms = node->construct->arms;
    if (node->op == BC_IF) {
        ad_node *then = follow_region(m, arms[0], element, held),
                *otherwise = follow_region(m, arms[1], element, held);
        return then == otherwise ? held : add_member(m, AD_JOIN, node, node->region, then, otherwise);
    }
    ad_node *carried = add_member(m, AD_CARRIED, node, arms[0], held, held);
    carried->src[1] = follow_region(m, arms[0], element, carried);
    return carried->exit = add_member(m, AD_EXIT, node, node->region, carried, NULL);
}

static ad_node *length_of(ad_maker *m, ad_array *array, unsigned dimension) {
    if (array->cells) return ad_constant(m, KVM_U32, array->cells);
    if (array->space == AD_TABLE)
        return ad_constant(m, KVM_U32, m->tree->module->tables.at[array->table].shape[dimension]);
    ad_node *whole = ad_leaf(m, AD_ARRAY, KVM_NO_TYPE, array->number, 0);
    whole->array = array;
    ad_node *length = ad_add_node(m, BC_LEN, KVM_U32, &whole, 1);
    length->axis = dimension;
    return length;
}

/* The loop may make no trip, or never reach the access. So this is a load or store only within the bounds. */
static ad_node *access_if_there(ad_maker *m, const ad_node *element, ad_node *stored) {
    ad_array *array = element->array;
    ad_node *src[KVM_MAX_RANK + 1], *exists = ad_constant(m, KVM_BOOL, true);

    for (unsigned d = 0; d < array->type.rank; d++) {
        src[d] = ad_add_node(m, BC_TO, KVM_U32, &element->src[d], 1);
        ad_node *length = length_of(m, array, d);
        ad_node *is_below = ad_add_node(m, BC_LT, KVM_BOOL, (ad_node *[]){src[d], length}, 2);
        exists = ad_add_node(m, BC_AND, KVM_BOOL, (ad_node *[]){exists, is_below}, 2);
    }
    src[array->type.rank] = stored;
    ad_node *branch = ad_add_node(m, BC_IF, KVM_NO_TYPE, &exists, 1);
    ad_open_region(m, branch, 0);
    ad_node *access = ad_access(m, stored ? BC_STORE : BC_LOAD, array, element->component, src,
                                array->type.rank + !!stored);
    ad_close_region(m);
    ad_open_region(m, branch, 1);
    ad_close_region(m);
    return stored ? NULL : ad_join(m, branch, access, NULL);
}

static void hoist_loads(ad_maker *m, const ad_region *body) {
    /* By number, since the list grows. */
    for (uint32_t n = body->first; n < body->end; n++) {
        ad_node *load = m->tree->nodes.at[n];
        if (load->op == BC_LOAD && !load->facts.is_late && has_invariant_indices(load, body))
            replace_access(m, load, access_if_there(m, load, NULL));
    }
}

/* Adds the loop to its region, between the loads and the stores of its elements. */
static void promote_in_loop(ad_maker *m, ad_node *loop) {
    ad_tree *tree = m->tree;
    ad_nodes elements = {0}, results = {0};
    m->loc = loop->loc;
    hoist_loads(m, loop->construct->arms[0]);
    for (uint32_t a = 0; a < tree->arrays.count; a++) {
        const ad_array *array = tree->arrays.at[a];
        if (!array->is_owned || bc_is_storage_only(array->type.scalar)) continue;
        ad_nodes found = find_elements(tree, array, loop->construct->arms[0]);
        AD_EACH (element, found) BC_PUSH(tree->arena, elements, element);
    }
    AD_EACH (element, elements) {
        ad_node *result = follow(m, loop, element, access_if_there(m, element, NULL));
        BC_PUSH(tree->arena, results, result);
        m->region = loop->region;
    }
    BC_PUSH(tree->arena, loop->region->nodes, loop);
    for (uint32_t k = 0; k < elements.count; k++) access_if_there(m, elements.at[k], results.at[k]);
}

static void promote_in_region(ad_maker *m, ad_region *region) {
    ad_nodes old = region->nodes;
    region->nodes = (ad_nodes){0};
    AD_EACH (node, old) {
        m->region = region;
        if (node->op == BC_LOOP)
            promote_in_loop(m, node);
        else if (node->op != BC_NOP)
            BC_PUSH(m->tree->arena, region->nodes, node);
        for (unsigned arm = 0; node->construct && arm < 2 && node->construct->arms[arm]; arm++)
            promote_in_region(m, node->construct->arms[arm]);
    }
}

/* ---- Numbering the nodes afresh ---- */

static void number(ad_tree *tree, ad_node *node) {
    node->number = tree->nodes.count;
    BC_PUSH(tree->arena, tree->nodes, node);
    if (node->array && node->op != AD_ARRAY) BC_PUSH(tree->arena, node->array->accesses, node);
}

static void number_region(ad_tree *tree, ad_region *region) {
    region->first = region->owner ? tree->nodes.count : 0;
    if (region->owner && region->owner->op == BC_LOOP) {
        AD_EACH (carried, region->owner->construct->values) number(tree, carried);
    }
    AD_EACH (node, region->nodes) {
        number(tree, node);
        if (node->op != BC_IF && node->op != BC_LOOP) continue;
        number_region(tree, node->construct->arms[0]);
        if (node->op == BC_IF) number_region(tree, node->construct->arms[1]);
        AD_EACH (value, node->construct->values) number(tree, node->op == BC_IF ? value : value->exit);
    }
    region->end = tree->nodes.count;
}

/* NOLINTEND(misc-no-recursion) */

bool ad_promote_elements(ad_tree *tree) {
    uint32_t count = tree->nodes.count;
    promote_in_region(&(ad_maker){.tree = tree}, tree->root);
    if (tree->nodes.count == count) return false;
    ad_nodes old = tree->nodes;
    tree->nodes = (ad_nodes){0};
    AD_EACH_ARRAY (array, tree) array->accesses.count = 0;
    AD_EACH (node, old) {
        node->facts.variance = AD_SAME_IN_LAUNCH;
        if (node->op >= AD_CONSTANT && node->op <= AD_ARRAY) number(tree, node);
    }
    number_region(tree, tree->root);
    return true;
}
