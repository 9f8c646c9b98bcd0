/* Which threads must go through each `if` and loop together, and what they can all compute there.
 *
 * An instruction's *team* is the threads that must run it together: a warp, or the block. An `if` or a loop
 * that holds such an instruction is *convergent*, and its whole team goes through it. A thread that the
 * program would have taken elsewhere, or that has trapped, is *inactive* meanwhile. A value is *uniform* here
 * if inactive threads can compute it too, and the whole block gets the same bits. */
#ifndef BYTECODE_GPU_TEAMS_H
#define BYTECODE_GPU_TEAMS_H

#include "bytecode/gpu/passes.h"

typedef struct bc_gpu_role {
    uint8_t team;      /* a bc_team: an instruction's own, or the largest in an IF or LOOP */
    bool is_private;   /* it is, or lies in, a construct that is not convergent */
    bool escapes;      /* it can make a thread inactive beyond its own end */
    bool has_inactive; /* some threads that reach it may be inactive, traps aside */
    bool after_trap;   /* some may have trapped */
    bool diverges;     /* a jump that only some threads may take */
    bool reactivates_at_next, reactivates_at_end; /* a LOOP with such a CONTINUE, or such a BREAK */
} bc_gpu_role;

typedef struct bc_gpu_teams {
    const uint32_t *partners;
    const bc_gpu_role *roles; /* for each instruction */
    const bool *varies;       /* for each value: it is not uniform */
    uint32_t tail;            /* from this instruction on, a thread may simply leave */
} bc_gpu_teams;

/* Also sets g->team. */
bc_gpu_teams bc_gpu_find_teams(bc_arena *arena, bc_gpu_lowering *g);

/* The instruction after the statement that starts at `inst`. */
uint32_t bc_gpu_statement_end(const bc_inst *insts, const uint32_t *partners, uint32_t inst);

static inline bool bc_gpu_polls(const bc_gpu_lowering *g, const bc_inst *inst) {
    return inst->op == BC_LOOP && g->pace == BC_GPU_POLLED && inst->aux <= BC_GPU_TEAM_BITS;
}

static inline bool bc_gpu_is_jump(bc_op op) {
    return op == BC_BREAK || op == BC_CONTINUE || op == BC_RETURN;
}

/* `if c / return / end` and the like, which count as one jump with a condition. */
static inline bool bc_gpu_is_guarded_jump(const bc_inst *inst) {
    return inst->op == BC_IF && bc_gpu_is_jump(inst[1].op) && !inst[1].src_count && inst[2].op == BC_END;
}

#endif
