/* The steps that a program is made of. Those of simd/ are compiled once for each instruction set. */
#ifndef EXEC_CPU_INTERP_HANDLERS_H
#define EXEC_CPU_INTERP_HANDLERS_H

#include "exec_cpu/interp/program.h"
#include "exec_cpu/sums/loops.h"

/* How an index runs across the lanes: level, or rising by one. */
typedef enum cpu_pattern {
    CPU_SCATTERED,
    CPU_REPEATED, /* in each machine vector */
    CPU_CONSECUTIVE,
    CPU_SAME, /* in each warp */
    CPU_RUN,
    CPU_UNIFORM, /* in the whole batch */
    CPU_RAMP
} cpu_pattern;

typedef struct cpu_access {
    kvm_type array;
    bool is_store, is_local, is_wide;
    bool index_varies, value_varies;
    cpu_pattern pattern;
} cpu_access;

/* a: the condition; b: the mask of the lanes that wait for the end; c: for the next trip. */
typedef struct cpu_masked_flow {
    cpu_handler *begin_if, *begin_else, *end;
    cpu_handler *leave; /* a `break` or `continue` */
    cpu_handler *repeat;
} cpu_masked_flow;

typedef struct cpu_isa {
    const char *name;
    unsigned vector_lanes; /* of 32 bits */

    /* These give NULL where there is no vector code. `type` is as bc_eval takes it. */
    cpu_handler *(*operation)(bc_op op, kvm_scalar type, kvm_scalar result);
    cpu_handler *(*collective)(bc_op op, kvm_scalar type);
    cpu_handler *chain;
    unsigned chain_lane_size; /* the widest of which eight vectors hold a whole warp */

    const cpu_masked_flow *masked;
    /* dst = a in the active lanes alone. */
    cpu_handler *(*masked_copy)(kvm_scalar type);
    cpu_handler *(*access)(const cpu_access *kind);
    /* For varying u32 indices, and for those that are a CPU_RUN or a CPU_RAMP. */
    cpu_handler *check_index, *check_run, *check_ramp;
    /* Of a CPU_RAMP and a uniform integer, in either order. */
    cpu_handler *compare_ramp;
    /* A load whose result a link borrows; see chain.h. */
    cpu_handler *lend;
    /* An atomic on a sum, with a u32 index. */
    cpu_handler *add_terms;
    const cpu_sum_loops *sums;

    /* Runs some of a launch's batches. */
    kvm_status (*run)(cpu_batch *batch, uint64_t first, uint64_t count);
} cpu_isa;

extern const cpu_isa cpu_isa_generic, cpu_isa_avx2, cpu_isa_avx512;

/* flow.c. a: the condition. */
cpu_handler cpu_finish, cpu_jump, cpu_jump_if, cpu_jump_unless, cpu_repeat, cpu_return;

/* scalar.c: any instruction that bc_eval knows, once for all lanes or once for each. */
cpu_handler cpu_eval_once, cpu_eval_each;
cpu_handler *cpu_uniform_comparison(bc_op op, kvm_scalar type); /* or NULL */

/* report.c */
cpu_handler cpu_check, cpu_check_uniform_index, cpu_print;

/* atomics.c */
cpu_handler cpu_atomic, cpu_fence;
cpu_handler cpu_atomic_on_words; /* one with no result and a u32 index, on no local array */
/* One atomic on memory that other threads see. */
void cpu_update(bc_op op, kvm_scalar type, void *address, uint64_t value);

/* tallies.c */
void cpu_open_tallies(cpu_batch *batch, uint64_t batches);
void cpu_close_tallies(cpu_batch *batch);

/* collective.c: warp and block instructions. */
cpu_handler cpu_vote, cpu_match, cpu_shuffle, cpu_combine, cpu_block_vote, cpu_block_first;

#endif
