/* A launch of a transformed kernel may be several launches in a row, its **stages**. The VM runs them as one
 * piece of work, with one event.
 *
 * The stages share **scratch**, memory that the VM provides and reuses. It holds zeros before the first
 * stage, and the last must leave it so. If a stage fails, the VM throws the scratch away. */
#ifndef BYTECODE_TRANSFORM_STAGES_H
#define BYTECODE_TRANSFORM_STAGES_H

#include "bytecode/lower.h"

enum { BC_MAX_STAGES = 256 };

/* The text of the `assert` that a stage fails if its scratch is full. The VM makes that an error of memory.
 */
#define BC_SCRATCH_IS_FULL "the launch's scratch memory is full"

typedef enum bc_stage_source {
    BC_FROM_LAUNCH,  /* the launch's argument `param`, as it is */
    BC_FROM_VIEW,    /* the bytes of that argument, with another `shape` */
    BC_FROM_SCRATCH, /* an array of `shape`, at byte `bits` of the scratch */
    BC_FROM_NUMBER   /* `bits` */
} bc_stage_source;

typedef struct bc_stage_arg {
    bc_stage_source source;
    uint32_t param;
    uint32_t shape[KVM_MAX_RANK];
    uint64_t bits;
} bc_stage_arg;

typedef struct bc_stage {
    uint32_t kernel; /* in the transformed module */
    uint32_t threads[3];
    const bc_stage_arg *args; /* one for each of its parameters */
    bool cleans_scratch;      /* so it must never return early as if it had succeeded */
} bc_stage;

typedef struct bc_stages {
    BC_LIST(bc_stage) list;
    uint64_t scratch_size;
} bc_stages;

/* How many bytes of scratch a launch may have. */
typedef struct bc_scratch_budget {
    uint64_t ample; /* more than this is worth extra time to avoid */
    uint64_t most;
} bc_scratch_budget;

#endif
