/* A tiled kernel fills a shared array, and then every thread loads much of it. To log each of those loads
 * would take far more memory than the tiles have. So the block logs the array itself, at the barrier, and a
 * replay of such a load reads that **snapshot**. Each thread's column holds an equal share of it. */
#include "bytecode/gradient/tree.h"

/* Takes the kept loads of the array up to node number `end`, if it is the same for all, and that saves rows.
 */
static void consider(ad_tree *tree, ad_node *barrier, uint32_t end, ad_array *array) {
    uint32_t shares = (array->cells - 1) / bc_block_threads(tree->kernel) + 1;
    ad_nodes loads = {0};
    bool repeat = false;
    AD_EACH (access, array->accesses) {
        if (access->number < barrier->number || access->number >= end) continue;
        if (ad_is_write(access)) return;
        if (!access->activity.is_kept || !access->region->loop) continue;
        repeat |= access->region->loop != barrier->region->loop;
        BC_PUSH(tree->arena, loads, access);
    }
    if (!repeat && loads.count <= shares) return;
    const ad_snapshot *before = barrier->activity.snapshot;
    ad_snapshot *snapshot = BC_NEW(tree->arena, ad_snapshot, 1);
    barrier->activity.snapshot = snapshot;
    *snapshot = (ad_snapshot){before, barrier, array, shares, before ? before->end_row : 0, 0};
    snapshot->end_row = snapshot->first_row + shares * ad_words(array->type.scalar);
    AD_EACH (load, loads) {
        load->activity.snapshot = snapshot;
        load->activity.is_kept = false;
    }
}

static void choose_in_region(ad_tree *tree, const ad_region *region) {
    /* Behind the last barrier of any other region, some threads may already be writing again. */
    uint32_t end = region->owner ? 0 : region->end;
    for (uint32_t k = region->nodes.count; k--;) {
        ad_node *node = region->nodes.at[k];
        AD_EACH_ARRAY (array, tree)
            if (node->op == BC_BARRIER && array->space == AD_SHARED && !array->is_owned)
                consider(tree, node, end, array);
        if (ad_op_is(node, BC_IS_BLOCK)) end = node->number;
    }
}

void ad_choose_snapshots(ad_tree *tree) {
    if (!tree->synchronizes) return;
    choose_in_region(tree, tree->root);
    AD_EACH (node, tree->nodes)
        for (unsigned arm = 0; node->construct && arm < 2 && node->construct->arms[arm]; arm++)
            choose_in_region(tree, node->construct->arms[arm]);
}
