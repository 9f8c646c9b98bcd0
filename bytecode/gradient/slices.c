/* The backward launch runs parts of the kernel again. Each time it runs only what that part is needed for,
 * since no later pass would drop a loop or a barrier. */
#include "bytecode/gradient/rules.h"
#include "bytecode/gradient/tree.h"

void ad_begin_slice(ad_tree *tree) {
    tree->slice++;
    tree->pending.count = 0;
}

void ad_need(ad_tree *tree, ad_node *node) {
    if (!node || ad_in_slice(tree, node)) return;
    node->slice = tree->slice;
    BC_PUSH(tree->arena, tree->pending, node);
}

static void need_operands(ad_tree *tree, const ad_node *node, unsigned count) {
    for (unsigned k = 0; k < count; k++) ad_need(tree, node->src[k]);
}

static void need_for_derivatives(ad_tree *tree, ad_node *node) {
    unsigned reads = ad_shares_ties(node) ? 3 : 0;
    for (unsigned k = 0; k < node->count; k++)
        if (node->src[k]->activity.is_active) reads |= bc_derivative_reads(node->op, k);
    for (unsigned k = 0; k < node->count; k++)
        if (reads >> k & 1) ad_need(tree, node->src[k]);
    if (reads & BC_READS_RESULT) ad_need(tree, node);
}

static void need_for_reverse(ad_tree *tree, ad_node *node) {
    if (node->op == BC_IF || node->op == BC_LOOP) {
        ad_need(tree, node);
    } else if (node->op == BC_CALL) {
        need_operands(tree, node, node->count);
        AD_EACH (result, node->construct->values) ad_need(tree, result);
    } else if (ad_op_is(node, BC_IS_ACCESS)) {
        need_operands(tree, node,
                      ad_is_extreme(node) || ad_is_block_extreme(node) ? node->count : ad_rank(node));
    } else if (ad_op_is(node, BC_IS_PURE)) {
        need_for_derivatives(tree, node);
    } else if (node->activity.is_active && ad_op_is(node, BC_IS_WARP | BC_IS_BLOCK)) {
        if (node->count > 1) ad_need(tree, node->src[1]);
        if (node->op == BC_WARP_MIN || node->op == BC_WARP_MAX || node->op == BC_BLOCK_MIN ||
            node->op == BC_BLOCK_MAX)
            ad_need(tree, node);
    }
}

void ad_need_for_reverse(ad_tree *tree, const ad_region *scope) {
    AD_EACH_WITHIN (node, tree, scope)
        if (node->activity.has_reverse) need_for_reverse(tree, node);
}

static void need_writes(ad_tree *tree, ad_array *array) {
    if (array->slice == tree->slice) return;
    array->slice = tree->slice;
    AD_EACH (access, array->accesses)
        if (ad_is_write(access) && !ad_is_extreme(access)) ad_need(tree, access);
}

void ad_close_slice(ad_tree *tree, const ad_region *scope, ad_slicing slicing) {
    while (tree->pending.count) {
        ad_node *node = tree->pending.at[--tree->pending.count];
        if (!ad_is_within(node, scope)) continue;
        bool is_outermost = node->region == scope;
        if (!is_outermost) ad_need(tree, node->region->owner);
        if (node->op == AD_JOIN || node->op == AD_EXIT) ad_need(tree, node->owner);
        if (node->op == AD_CARRIED && is_outermost && slicing == AD_ONE_TRIP) continue;
        if (slicing == AD_RECORDING) {
            if (node->facts.is_late || ad_is_block_extreme(node)) need_writes(tree, node->array);
            for (const ad_snapshot *each = node->activity.snapshot; each; each = each->before)
                need_writes(tree, each->array);
        } else if (node->activity.snapshot) {
            ad_need(tree, node->activity.snapshot->barrier);
        } else if (node->facts.is_late) {
            continue;
        }
        need_operands(tree, node, node->op == AD_RESULT ? 1 : node->count);
    }
}
