/* What the stages of cpu_compile share. passes.def has their order. */
#ifndef EXEC_CPU_INTERP_COMPILER_H
#define EXEC_CPU_INTERP_COMPILER_H

#include "bytecode/analysis/strides.h"
#include "bytecode/pipeline.h"
#include "exec_cpu/interp/frame.h"
#include "exec_cpu/interp/handlers.h"

typedef enum cpu_fate {
    CPU_STEP,    /* a step of each batch */
    CPU_SETUP,   /* the same in every batch, so a step of the setup */
    CPU_INPUT,   /* a length, which the launch supplies */
    CPU_ALIAS,   /* a copy whose result lives in its operand's register */
    CPU_ABSORBED /* a sum that the access which it indexes does itself */
} cpu_fate;

typedef struct cpu_link_choice {
    uint16_t code; /* a cpu_link_code; CPU_LINK_END if the instruction is no link */
    bool loads;    /* `x` is not in the accumulator yet */
    bool goes_on;  /* the next step's instruction is a link of the same chain */
    bool borrows;
    uint8_t reads_of_x;
    bc_ref x, others[2]; /* homes, or BC_NONE */
} cpu_link_choice;

typedef struct cpu_choice {
    cpu_fate fate;
    uint32_t absorbed; /* for an access: the sum that is its index, or BC_NONE */
    cpu_link_choice link;
} cpu_choice;

/* From a value's first mention to its last, widened over the loops that it enters or leaves. */
typedef struct cpu_span {
    uint32_t first, last;
} cpu_span;

typedef struct cpu_compiler {
    bc_pipeline pipeline;
    cpu_program *program;
    bc_arena *arena, *scratch;
    const bc_code *code;
    cpu_rows wanted_rows, rows; /* by the launch, and granted */
    bool makes_chains;
    uint32_t joined; /* how many blocks a batch has, if they are kept whole */
    bc_lanes lanes;
    const uint32_t *partners, *assignments;
    cpu_choice *choices; /* for each instruction */
    /* For each value: */
    bc_ref *homes;  /* whose register it lives in */
    bool *fixed;    /* whether it is set before the first batch, and never again */
    bool *unstored; /* whether it lives in a chain's accumulator alone */
    cpu_pattern *patterns;
    bool *is_lent;     /* whether its load points its one reader, a link, at the array */
    uint32_t *offsets; /* of a home, in the frame */
} cpu_compiler;

static inline bool cpu_keeps_blocks_whole(const bc_function *kernel) {
    return kernel->facts.needs_whole_blocks || kernel->facts.shared_bytes;
}

/* The most that are worth joining: a power of two. They may be if, so laid out, they all meet at each
 * barrier. */
uint32_t cpu_blocks_to_join(const bc_kernel *kernel);
bool cpu_meet_at_barriers(const bc_code *code, const bc_lanes *lanes);
void cpu_spread_shared_arrays(bc_code *code, uint32_t blocks);

/* Returns whether it changed the code. */
bool cpu_reassociate(bc_arena *scratch, bc_code *code, const bool *varies);

bool cpu_may_use_rows(const bc_kernel *kernel, const bc_lanes *lanes);
/* A batch has about `lanes` lanes, unless a block must be one. */
void cpu_lay_out(cpu_compiler *c, uint32_t lanes);
/* For bc_analyse_lanes, with the program as its context. */
bool cpu_builtin_varies(const bc_value *builtin, const void *program);
/* What a lane adds to the batch's first value of a built-in. */
uint32_t cpu_lane_offset(const cpu_layout *layout, const bc_value *builtin, uint32_t at);
/* `runs` is as for bc_measure_stride. */
bc_stride cpu_builtin_stride(const cpu_layout *layout, const bc_value *builtin, const uint32_t *runs);
void cpu_add_coordinate(cpu_compiler *c, const bc_value *builtin, cpu_operand to);

/* Sets `choices`, with no chains, and what is known of each value. */
void cpu_select(cpu_compiler *c);

void cpu_find_patterns(cpu_compiler *c);

/* Sets each choice's `link`, `unstored` and `is_lent`. */
void cpu_find_chains(cpu_compiler *c);

/* For each home, under the choices made so far. `last` is BC_NONE if nothing mentions it. */
cpu_span *cpu_find_spans(const cpu_compiler *c);

/* Sets `offsets`, and lists what the frame starts with. Returns the bytes that the busy registers take. */
uint32_t cpu_allocate(cpu_compiler *c);

/* A uniform register that holds `bits`. `made` starts as zeros, and remembers it. */
cpu_operand cpu_constant(cpu_compiler *c, cpu_operand *made, kvm_scalar type, uint64_t bits);

static inline cpu_operand cpu_operand_of(const cpu_compiler *c, bc_ref value) {
    bc_ref home = c->homes[value];
    return (cpu_operand){c->offsets[home], c->lanes.varies[home] ? UINT32_MAX : 0};
}

static inline void cpu_push_step(cpu_compiler *c, cpu_step step) {
    BC_PUSH(c->arena, c->program->steps, step);
}

void cpu_emit_steps(cpu_compiler *c);

typedef struct cpu_loan {
    uint32_t step, offset; /* in the links */
} cpu_loan;

/* All zeros but for `c` to begin with. */
typedef struct cpu_emitter {
    cpu_compiler *c;
    cpu_operand staging[KVM_F64 + 1]; /* where a masked result is computed */
    cpu_operand zero;
    BC_LIST(cpu_link) links; /* of the chain so far */
    uint32_t *lenders;       /* for each lent value: its step */
    BC_LIST(cpu_loan) loans; /* of the chain so far */
    unsigned lane_size;      /* likewise */
} cpu_emitter;

void cpu_emit_work(cpu_emitter *e, uint32_t i);

#endif
