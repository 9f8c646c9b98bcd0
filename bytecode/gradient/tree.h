/* The form in which a kernel is differentiated: a tree of regions in SSA form, with its calls written out.
 *
 * Running code backward is simple if nothing is assigned twice and nothing jumps. So each value is a
 * **node**, an `if` gives its results through **joins**, and a loop has **carried** values and one place to
 * leave:
 *
 *     s = 0                            loop, with s = carried(0, s2)
 *     loop                                 v = load x[i]
 *         v = load x[i]                    c = gt v, 2
 *         break if gt v, 2      =>         if c: else: s1 = add s, v
 *         s = add s, v                     s2 = join(s, s1)
 *     end                                  done if c
 *
 * Traps and `print` are left out, since the launch has run already. */
#ifndef BYTECODE_GRADIENT_TREE_H
#define BYTECODE_GRADIENT_TREE_H

#include "bytecode/builder.h"
#include "bytecode/gradient/gradient.h"

/* A node's `op` is one of these, or a scalar instruction. The three that hold others are:
 *   BC_IF     condition
 *   BC_LOOP   `stop`, which is tested behind the body's head; and `done`, behind all of it
 *   BC_CALL   the scalar arguments of a func that has an adjoint. Its body has gone before */
enum {
    AD_CONSTANT = BC_OP_LIMIT, /* bits */
    AD_BUILTIN,                /* bits: which */
    AD_PARAM,                  /* bits: which */
    AD_ARRAY,                  /* stands for `array` as an argument */
    AD_JOIN,                   /* a value from each arm of its owner */
    AD_CARRIED,                /* its value in the first trip, and in the next */
    AD_EXIT,                   /* a carried value, behind its loop */
    AD_RESULT,                 /* what the body of a BC_CALL gave, and that call */
    AD_ROUNDED,                /* a float that has been through a half, and that float */
    AD_CLEAR                   /* zeroes `array` */
};

typedef struct ad_node ad_node;
typedef BC_LIST(ad_node *) ad_nodes;

/* The kernel's body, an arm of an `if`, or the body of a loop. */
typedef struct ad_region {
    struct ad_region *parent;
    ad_node *owner;
    ad_node *loop; /* the innermost that it is or lies in */
    unsigned depth;
    uint32_t first, end; /* the numbers of all nodes within it lie between these */
    ad_nodes nodes;      /* that run, in order; a construct lists its joins, carried values and exits */
    bool is_open;        /* while it is being built */
} ad_region;

typedef struct ad_construct {
    ad_region *arms[2];  /* a loop has one */
    ad_nodes values;     /* joins, carried values or results */
    uint32_t head;       /* how many of the body's nodes come before `stop`. They have no effect */
    uint32_t most_trips; /* 0 if that is unknown */
} ad_construct;

typedef enum ad_space { AD_GLOBAL, AD_TABLE, AD_SHARED, AD_LOCAL } ad_space;

/* A shared or local array is a plain run of scalars here. */
typedef struct ad_array {
    ad_space space;
    const char *name;
    kvm_type type;
    uint32_t number; /* in the tree's list, which starts with one for each parameter */
    uint32_t table, cells, shape[KVM_MAX_RANK], components; /* the last three as it was declared */
    ad_nodes accesses;

    /* By ad_study_arrays. */
    bool is_written;
    bool is_owned;         /* no two threads touch one element */
    bool has_owned_writes; /* no two threads write one */
    bool has_extremes; /* it has `atomic.min` or `max`, on elements that nothing else writes or looks at */
    bool has_block_extremes;  /* it is shared, and barriers part such atomics from writes before and loads
                                 behind */
    const ad_node *unordered; /* a write whose order a later load would show */
    bool checks_adders; /* only additions may be such, and the backward launch checks that no two threads meet
                         */

    /* By ad_find_sources: what reaches the values that are written to it. */
    uint64_t sources;

    /* By ad_find_activity. */
    bool is_useful;
    bool takes;      /* its writes take from its adjoint */
    bool gives;      /* its loads give to its adjoint */
    bool gives_late; /* a late one does */
    bool is_needed;  /* the backward launch loads its earlier contents */
    uint32_t slice;  /* the latest that has its writes */
} ad_array;

/* Which threads are known to agree on a value, among those that compute it together. */
typedef enum ad_variance { AD_SAME_IN_LAUNCH, AD_SAME_IN_BLOCK, AD_VARYING } ad_variance;

/* An integer as `lid . by_lid + bid . by_bid + offset + rest`, modulo 2^32. */
typedef struct ad_form {
    uint32_t by_lid[3], by_bid[3], offset;
    const ad_node *rest; /* any other value, or NULL */
} ad_form;

typedef struct ad_bounds {
    double least, most;
    bool may_be_nan;
} ad_bounds;

/* Rows of the log that hold a shared array as it was at a barrier; see snapshots.c. */
typedef struct ad_snapshot {
    const struct ad_snapshot *before; /* at the same barrier */
    ad_node *barrier;
    ad_array *array;
    uint32_t shares;             /* how many cells each thread logs */
    uint32_t first_row, end_row; /* counted from the barrier's first */
} ad_snapshot;

/* What ad_study_kernel finds of a node, whatever the request. */
typedef struct ad_facts {
    ad_variance variance;
    ad_form form;
    ad_bounds bounds;
    uint64_t sources;
    bool is_sum_of_squares;
    bool is_used;
    bool is_late; /* a load that may see what this launch wrote */
    bool races;   /* a load of an element that other threads are surely adding to */
} ad_facts;

/* What ad_find_activity decides for one request. */
typedef struct ad_activity {
    bool is_useful, is_active;
    bool is_on_path;  /* it is active in some stage; see gather.c */
    bool has_reverse; /* the backward launch does something for it, or for a node within it */
    bool is_kept;     /* a late load that the backward launch needs. In a loop it goes to the log */
    bool has_log;     /* it moves the cursor of the log, or holds a node that does */
    const ad_snapshot *snapshot; /* that a load reads in place of being kept; a barrier's last */
} ad_activity;

/* Where the stage that is being written has a node. */
typedef struct ad_emitted {
    bc_ref value, adjoint, kept, total, cursor;
    struct ad_gathered *gathered;
} ad_emitted;

struct ad_node {
    uint32_t number;
    unsigned op;
    kvm_scalar type; /* KVM_NO_TYPE if it has no value */
    union {
        uint32_t component;   /* of an access or an AD_PARAM, from 0 */
        uint32_t axis;        /* of an AD_BUILTIN or a LEN */
        uint32_t func;        /* of a CALL */
        uint32_t result;      /* of a `rand`: which of the two it is */
        uint32_t shares_ties; /* of a MIN or MAX that stands for an atomic */
        uint32_t immediate;   /* any of these, for code that makes or compares nodes */
    };
    uint64_t bits;
    unsigned count;
    ad_node **src; /* of an access: the indices, and then the values */
    ad_array *array;
    ad_region *region;
    ad_node *owner; /* of a join, a carried value or an exit */
    ad_node *exit;  /* of a carried value */
    ad_construct *construct;
    bc_loc loc, call;
    uint32_t phase; /* how many barriers come before it in the text */

    /* Each is filled in from those before it. */
    ad_facts facts;
    ad_activity activity;
    uint32_t slice; /* the latest that it belongs to */
    ad_emitted emitted;
};

typedef struct ad_tree {
    bc_arena *arena;
    const bc_module *module;
    const bc_function *kernel;
    unsigned spread_axes;
    ad_region *root;
    ad_nodes nodes; /* by number, which is the order of the text */
    BC_LIST(ad_array *) arrays;
    bool synchronizes;      /* it has barriers or `warp.sync` */
    bool reverses_barriers; /* by ad_find_activity */
    uint32_t slice;
    ad_nodes pending; /* of that slice */
    kvm_error *error;
} ad_tree;

/* ---- build.c ---- */

/* The atomics on the parameters in `plain`, and on arrays that a thread has to itself, become loads and
 * stores. An `atomic.add` without its old value stays. Throws KVM_ERROR_UNSUPPORTED for calls that nest very
 * deeply. */
ad_tree *ad_build_tree(bc_arena *arena, const bc_module *module, uint32_t kernel, unsigned spread_axes,
                       uint64_t plain, kvm_error *error);

/* ---- indices.c ---- */

void ad_study_values(ad_tree *tree);

bool ad_differ_by_constant(const ad_form *x, const ad_form *y);

/* The axis whose `gid` the form follows, and by what factor; or -1. */
int ad_followed_axis(const ad_tree *tree, const ad_form *form, uint32_t *factor);

/* Whether the threads of a block all name different elements. */
bool ad_differs_in_block(const ad_tree *tree, const ad_node *access);
ad_variance ad_index_variance(const ad_node *access);

/* Whether two accesses of one thread to one array surely name the same scalar; and surely different ones. */
bool ad_name_one_element(const ad_node *a, const ad_node *b);
bool ad_are_apart(const ad_node *a, const ad_node *b);

/* ---- bounds.c ---- */

void ad_find_bounds(ad_tree *tree);
bool ad_is_finite(const ad_node *node);

/* ---- promote.c ---- */

/* Gives whether the tree has changed, and must be studied again. */
bool ad_promote_elements(ad_tree *tree);

/* ---- snapshots.c ---- */

void ad_choose_snapshots(ad_tree *tree);

/* ---- arrays.c ---- */

/* Builds the tree, with all that does not depend on the request. */
ad_tree *ad_study_kernel(bc_arena *arena, const bc_module *module, uint32_t kernel, unsigned spread_axes,
                         kvm_error *error);

/* Whether a node's value depends on the order in which atomics landed. */
bool ad_is_unordered(const ad_node *node);

/* The same, unless the backward launch will check that it does not. */
static inline bool ad_is_surely_unordered(const ad_node *node) {
    return ad_is_unordered(node) &&
           !(node->op == BC_LOAD && !node->facts.races && node->array->checks_adders);
}

/* Where that comes from: an atomic, or a load that races. */
static inline const ad_node *ad_cause_of(const ad_node *node) {
    return node->op == BC_LOAD && !node->facts.races ? node->array->unordered : node;
}

/* An atomic whose order may show in the launch's results, or NULL. */
const ad_node *ad_find_unordered(const ad_tree *tree);

/* ---- activity.c ---- */

void ad_find_sources(ad_tree *tree);

/* Whether a derivative passes from that operand. */
bool ad_passes(const ad_node *node, unsigned operand);

/* Decides what is differentiated and what is kept, or refuses. */
void ad_find_activity(ad_tree *tree, uint64_t inputs, uint64_t outputs);

/* Refuses if the slice, which records, would not give what it gave in the launch. */
void ad_check_repeats(const ad_tree *tree);

#define AD_ADDITIONS_CAUSE \
    "the gradient needs what '%s' holds, which depends on the order in which these additions landed"
#define AD_ADDITIONS_HINT "add with block.add, or into an array parameter that a second kernel reads"

_Noreturn void ad_refuse(const ad_tree *tree, const ad_node *node, const char *hint, const char *format, ...)
    BC_PRINTF(4, 5);

/* ---- slices.c ----
 * A **slice** is the nodes that must run for some purpose. There is one at a time. */

typedef enum ad_slicing {
    AD_ONE_TRIP,  /* of a loop whose body is the scope; a kept load needs nothing */
    AD_ALL_TRIPS, /* the same, but a carried value needs its next one too */
    AD_RECORDING  /* a late load needs the writes to its array */
} ad_slicing;

void ad_begin_slice(ad_tree *tree);
void ad_need(ad_tree *tree, ad_node *node);

/* Adds what the backward code of the nodes within `scope` reads. */
void ad_need_for_reverse(ad_tree *tree, const ad_region *scope);

/* Adds all that the slice's nodes within `scope` need in turn. */
void ad_close_slice(ad_tree *tree, const ad_region *scope, ad_slicing slicing);

static inline bool ad_in_slice(const ad_tree *tree, const ad_node *node) {
    return node->slice == tree->slice;
}

/* ---- Small questions ---- */

static inline bool ad_op_is(const ad_node *node, unsigned traits) {
    return node->op < BC_OP_LIMIT && bc_op_is(node->op, traits);
}

static inline bool ad_is_constant(const ad_node *node, uint64_t bits) {
    return node->op == AD_CONSTANT && node->bits == bits;
}

static inline bool ad_is_load(const ad_node *node) {
    return node->op == BC_LOAD || node->op == BC_ATOMIC_LOAD;
}

static inline bool ad_is_write(const ad_node *node) {
    return node->op == AD_CLEAR || (ad_op_is(node, BC_IS_ACCESS) && !ad_is_load(node));
}

/* Whether a write leaves nothing of the element's earlier value. */
static inline bool ad_overwrites(const ad_node *node) {
    return node->op == BC_STORE || node->op == BC_ATOMIC_STORE || node->op == BC_ATOMIC_XCHG ||
           node->op == AD_CLEAR;
}

static inline bool ad_is_extreme(const ad_node *node) {
    return (node->op == BC_ATOMIC_MIN || node->op == BC_ATOMIC_MAX) && node->array->has_extremes;
}

static inline bool ad_is_block_extreme(const ad_node *node) {
    return (node->op == BC_ATOMIC_MIN || node->op == BC_ATOMIC_MAX) && node->array->has_block_extremes;
}

/* Whether its operands share the adjoint at a tie. */
static inline bool ad_shares_ties(const ad_node *node) {
    return (node->op == BC_MIN || node->op == BC_MAX) && node->shares_ties;
}

static inline bool ad_is_barrier(const ad_node *node) {
    return ad_op_is(node, BC_IS_BLOCK) || node->op == BC_WARP_SYNC;
}

static inline unsigned ad_rank(const ad_node *access) {
    return access->op == AD_CLEAR ? 0 : access->array->type.rank;
}

static inline ad_node *ad_written_value(const ad_node *write) {
    return write->op == AD_CLEAR ? NULL : write->src[write->count - 1];
}

static inline bool ad_has_one_user(const ad_tree *tree, const ad_array *array) {
    return array->space == AD_LOCAL || !tree->spread_axes ||
           (array->space == AD_SHARED && bc_block_threads(tree->kernel) == 1);
}

/* How many rows of the log a value takes. */
static inline uint32_t ad_words(kvm_scalar type) {
    return bc_is_64(type) ? 2 : 1;
}

static inline bool ad_is_within(const ad_node *node, const ad_region *region) {
    return node->number >= region->first && node->number < region->end &&
           node->region->depth >= region->depth;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `node` declares */
#define AD_EACH(node, list)                      \
    for (ad_node **node##_at = (list).at, *node; \
         node##_at && node##_at < (list).at + (list).count && ((node = *node##_at), true); node##_at++)

/* Each node within a region, at any depth. */
#define AD_EACH_WITHIN(node, tree, scope)                                                         \
    for (ad_node **node##_at = (tree)->nodes.at + (scope)->first, *node;                          \
         node##_at < (tree)->nodes.at + (scope)->end && ((node = *node##_at), true); node##_at++) \
        if (node->region->depth >= (scope)->depth)

#define AD_EACH_ARRAY(array, tree)                                              \
    for (ad_array **array##_at = (tree)->arrays.at, *array;                     \
         array##_at && array##_at < (tree)->arrays.at + (tree)->arrays.count && \
         ((array = *array##_at), true);                                         \
         array##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether an instruction within the region has any of these traits. */
static inline bool ad_holds(const ad_tree *tree, const ad_region *region, unsigned traits) {
    AD_EACH_WITHIN (node, tree, region)
        if (ad_op_is(node, traits)) return true;
    return false;
}

#endif
