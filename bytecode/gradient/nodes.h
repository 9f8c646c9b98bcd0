/* Making a tree's nodes. Constants are folded, equal values are made once, a load takes what was just stored,
 * and integer arithmetic goes as far out as its operands allow. So equal indices are the same node. */
#ifndef BYTECODE_GRADIENT_NODES_H
#define BYTECODE_GRADIENT_NODES_H

#include "bytecode/gradient/tree.h"

typedef struct ad_known {
    ad_node *node;
    const ad_region *region; /* it holds while this is open */
} ad_known;

typedef struct ad_maker {
    ad_tree *tree;
    ad_region *region; /* that is being filled */
    bc_loc loc, call;
    uint32_t phase;
    uint32_t effects; /* how many nodes have written, or joined other threads */
    uint32_t epoch;   /* rises wherever any array may have changed */
    bc_map numbers;   /* in `knowns`, plus one */
    bc_map versions;  /* of each component of each array */
    BC_LIST(ad_known) knowns;
} ad_maker;

/* A node that belongs to the current region, but is not among those that run. */
ad_node *ad_new_node(ad_maker *m, unsigned op, kvm_scalar type, ad_node *const *src, unsigned count);

/* One that runs here, whatever it is. */
ad_node *ad_add_node(ad_maker *m, unsigned op, kvm_scalar type, ad_node *const *src, unsigned count);

/* A constant, a built-in or a parameter. */
ad_node *ad_leaf(ad_maker *m, unsigned op, kvm_scalar type, uint64_t bits, uint32_t immediate);
ad_node *ad_constant(ad_maker *m, kvm_scalar type, uint64_t bits);

ad_node *ad_pure(ad_maker *m, bc_op op, kvm_scalar type, uint32_t immediate, ad_node *const *src,
                 unsigned count);
ad_node *ad_pure2(ad_maker *m, bc_op op, ad_node *x, ad_node *y);

/* Either value may be NULL, if no path needs it. */
ad_node *ad_join(ad_maker *m, ad_node *branch, ad_node *then, ad_node *otherwise);

/* `src` has the array's indices, and then the values. */
ad_node *ad_access(ad_maker *m, unsigned op, ad_array *array, uint32_t component, ad_node *const *src,
                   unsigned count);

void ad_open_region(ad_maker *m, ad_node *owner, unsigned arm);
void ad_close_region(ad_maker *m);

#endif
