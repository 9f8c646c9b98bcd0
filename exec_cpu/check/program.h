/* A kernel as the checker runs it: a step for each lowered instruction, over a frame of 64-bit lanes. */
#ifndef EXEC_CPU_CHECK_PROGRAM_H
#define EXEC_CPU_CHECK_PROGRAM_H

#include "bytecode/lower.h"

#include <kvmrt/executor.h>

enum { CHK_WARP = BC_WARP_SIZE, CHK_MAX_WARPS = BC_MAX_BLOCK_THREADS / BC_WARP_SIZE };

/* A value's place in the frame. One that is the same throughout a launch has a single warp of lanes. */
typedef struct chk_operand {
    uint32_t offset;
    uint32_t varies; /* all ones, or 0 */
} chk_operand;

static inline size_t chk_lane(chk_operand operand, uint32_t thread) {
    return (size_t)operand.offset + (thread & (operand.varies | (CHK_WARP - 1)));
}

/* Computes all the lanes of one warp. */
typedef void chk_warp_operation(uint64_t *out, const uint64_t *a, const uint64_t *b, const uint64_t *c);

typedef struct chk_step {
    const bc_inst *inst;
    chk_warp_operation *operation; /* or NULL */
    chk_operand dst, src[3];
    chk_operand mask;    /* of an access that `is_partial` */
    uint32_t array;      /* of an access or a declaration: indexes the program's arrays */
    uint32_t site;       /* of an access: indexes the program's sites */
    uint32_t closer;     /* the ELSE or END at which threads go on if none is left after this step */
    uint32_t opener;     /* of an END: its IF or LOOP */
    uint8_t depth;       /* of the construct that this flow instruction opens, ends or leaves */
    uint8_t type;        /* as bc_eval takes it */
    uint8_t result;      /* likewise */
    bool is_partial;     /* it accesses only some bytes of a word */
    bool is_invariant;   /* it runs once, before the first block */
    bool follows_nans;   /* it may give or convert a NaN, and is not inside a math function */
    bool is_round_trip;  /* it is either half of `unpack.f16(pack.f16(x))`, or of the same with `bits` */
    const bc_inst *word; /* of a cast in a shader: the access to a block of words that it serves; or NULL */
} chk_step;

typedef struct chk_array {
    bc_ref value;
    uint32_t param;             /* BC_NONE unless it is one */
    const bc_inst *declaration; /* of a shared or local array */
    bool has_loads, has_stores, has_atomic_writes, has_partial_accesses;
} chk_array;

typedef struct chk_program {
    const bc_kernel *kernel;
    uint32_t threads, warps; /* of a block */
    size_t frame_lanes;
    chk_operand *operands; /* for each value; an array's offset indexes `arrays` */
    chk_step *steps;       /* for each instruction */
    BC_LIST(chk_array) arrays;
    BC_LIST(const chk_step *) sites; /* the accesses */
    bool has_warp_syncs, has_fences, has_atomic_writes, has_atomic_results;
} chk_program;

/* ---- lower.c ---- */

/* The `origin` of the instructions that compute a math function. The function's own instruction follows them,
 * with their result as one more operand. */
#define CHK_INSIDE_MATH UINT32_MAX

/* The target keeps math instructions, for the function to write out in that way. */
extern const bc_target chk_target;
void chk_write_out_math(bc_code *code);

bool chk_is_shader(const bc_function *kernel);

/* Declarations of arrays stay, and each index is wide. An access to a part of a word has its mask as one more
 * operand. This and the next run under bc_try. */
const bc_kernel *chk_lower(bc_arena *arena, const kvm_kernel_source *source, kvm_error *error);

/* As bc_lower_host. */
bc_code *chk_lower_host(bc_arena *arena, const bc_module *module, uint32_t function, kvm_error *error);

/* ---- program.c ---- */

const chk_program *chk_new_program(bc_arena *arena, const bc_kernel *kernel);

/* ---- operations.c ---- */

/* NULL for the rarer operations, which go through bc_eval. */
chk_warp_operation *chk_find_operation(bc_op op, kvm_scalar type, kvm_scalar result);

#endif
