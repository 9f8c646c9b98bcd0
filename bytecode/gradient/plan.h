/* What schedule.c needs to know of an adjoint's stages. None of it depends on a launch's sizes. */
#ifndef BYTECODE_GRADIENT_PLAN_H
#define BYTECODE_GRADIENT_PLAN_H

#include "bytecode/gradient/gradient.h"

/* What a parameter of a stage is to one of the kernel's arguments or arrays. */
typedef enum ad_role {
    AD_PRIMAL,
    AD_ADJOINT,
    AD_LENGTH,  /* a number: its length in dimension `part` */
    AD_THREADS, /* a number: the launch's threads along axis `part` */

    /* Numbers, for a box of an adjoint that counts as zeros; see clearing.h. */
    AD_STALE_ARRAY, /* the parameter plus one, or 0 */
    AD_STALE_FIRST, /* in dimension `part` */
    AD_STALE_COUNT,

    /* Temporaries of the array's shape. */
    AD_WORKING,  /* a copy that this stage alone writes, as the launch wrote the array */
    AD_EXTREMES, /* a copy that ends as `atomic.min` or `atomic.max` left the array; of a shared one, for each
                    block */
    AD_TERMS,    /* what loads give to the adjoint, while writes are still taking from it */

    /* Temporaries that are plain runs. */
    AD_TIES,    /* for each scalar, how many atomics brought its extreme */
    AD_WRITTEN, /* for each scalar, whether the launch wrote it */
    AD_ADDERS,  /* for each scalar, the thread that has added to it, plus one */
    AD_COPIES,  /* a copy of the adjoint for each warp of a block; for a shared array, of each block */

    AD_LOG, /* a column of words for each thread */
    AD_ROWS /* how many rows that needs */
} ad_role;

static inline bool ad_is_stale(ad_role role) {
    return role >= AD_STALE_ARRAY && role <= AD_STALE_COUNT;
}

/* Its bytes are compared, so it has no padding. */
typedef struct ad_binding {
    ad_role role;
    uint32_t array; /* the parameter; or a greater number, for a shared array */
    uint32_t part;
    uint32_t cells;   /* of a shared array, else 0 */
    uint32_t is_flat; /* the stage sees a plain run of scalars */
} ad_binding;

/* An array of scalars in which each thread has the element at its `gid`, plus offsets. */
typedef struct ad_swept {
    uint32_t array;
    uint32_t axes[KVM_MAX_RANK], offsets[KVM_MAX_RANK]; /* for each dimension */
} ad_swept;

typedef struct ad_stage_plan {
    uint32_t kernel;
    uint32_t more_threads[3]; /* than the launch had */
    uint32_t over;            /* or, unless this is BC_NONE, a thread for each scalar of this parameter */
    BC_LIST(ad_binding) bindings;
    BC_LIST(ad_swept) absorbs; /* the adjoints in which a gather heeds a stale box */
    bool only_clears;          /* the adjoint in `cleared` */
    ad_swept cleared;
} ad_stage_plan;

typedef struct bc_adjoint_plan {
    const bc_function *kernel;
    BC_LIST(ad_stage_plan) stages;
} ad_plan;

static inline uint32_t ad_count_warps(const bc_function *kernel) {
    return (bc_block_threads(kernel) + BC_WARP_SIZE - 1) / BC_WARP_SIZE;
}

#endif
