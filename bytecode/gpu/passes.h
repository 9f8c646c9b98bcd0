/* The passes from lowered code to GPU code, and what they share. passes.def has their order. */
#ifndef BYTECODE_GPU_PASSES_H
#define BYTECODE_GPU_PASSES_H

#include "bytecode/gpu/gpu.h"
#include "bytecode/gpu/records.h"
#include "bytecode/passes/passes.h"
#include "bytecode/pipeline.h"

/* The threads that must run an instruction, or go through an `if` or a loop, together. */
typedef enum bc_team { BC_TEAM_THREAD, BC_TEAM_WARP, BC_TEAM_BLOCK, BC_TEAMS } bc_team;

/* Between the passes, the `aux` of an IF or a LOOP holds its team and these. */
enum {
    BC_GPU_TEAM_BITS = 3,
    BC_GPU_RETRIES = 4, /* a compare-and-swap loop */
    BC_GPU_ITERATIONS_SHIFT =
        3 /* above this: the iterations of a loop too brief to poll or pause in, else 0 */
};

/* Likewise the `aux` of a TO whose operand is known to fit, or whose result is only an estimate. */
enum { BC_GPU_FITS = 1 };

/* A loop has no more in flight at once, since each needs a register. */
enum { BC_GPU_MOST_LOADED_WORDS = 36 };

typedef BC_LIST(bc_ref) bc_ref_list;

typedef struct bc_gpu_lowering {
    bc_pipeline pipeline;
    bc_arena *arena;
    bc_kernel *kernel;
    bc_code *code;
    const bc_gpu_target *target;
    bc_gpu_pace pace;
    bc_function dispatched; /* the function with the workgroup as its block, from which `lid` has its range */
    bool native_warps;
    uint32_t threads;          /* of a workgroup, padding included */
    bool has_guards;           /* some threads may be inactive */
    bool is_reshaped;          /* some pass has left work for `sweep` and `simplify` */
    bool skips_late;           /* that pass has run */
    bc_team team;              /* the largest that the kernel has */
    bc_ref_list written_first; /* the shared arrays that need no zeros */

    bc_gpu_interface interface;   /* but for its spans */
    BC_LIST(bc_gpu_input) inputs; /* beside code->params */
    bc_map input_numbers;
    BC_LIST(bc_gpu_site) sites;
    bc_buffer site_data;
    bc_map text_ends; /* in `site_data` */
    BC_LIST(bc_gpu_loop) loops;
    BC_LIST(bc_gpu_term) terms;
    bc_input_list worth_knowing;
} bc_gpu_lowering;

/* Writes loads from tables without memory, where their index is a constant or they are very small. */
void bc_gpu_write_out_tables(bc_gpu_lowering *g);

/* Makes inputs of parameters, tables and lengths, and derives the built-ins from the hardware's. */
void bc_gpu_name_threads(bc_gpu_lowering *g);

/* Gives arrays the types, and atomics the loops, that make up for what the target lacks. */
void bc_gpu_adapt_memory(bc_gpu_lowering *g);

/* Moves the accesses that a thread makes as it leaves a loop behind that loop. */
void bc_gpu_sink_exits(bc_gpu_lowering *g);

/* Makes loops of polynomials, where each FMA would be written out at length. */
void bc_gpu_roll_series(bc_gpu_lowering *g);

/* Lists the shared arrays of which a block writes whatever it reads. */
void bc_gpu_find_written_first(bc_gpu_lowering *g);
bool bc_gpu_is_written_first(const bc_gpu_lowering *g, bc_ref array);

/* Zeroes shared and local arrays, then sends away the threads that never start. */
void bc_gpu_start_threads(bc_gpu_lowering *g);

/* Writes each PRINT as a record. */
void bc_gpu_record_lines(bc_gpu_lowering *g);

/* Records what bounds each loop, and marks the brief ones. */
void bc_gpu_bound_loops(bc_gpu_lowering *g);

/* Runs small loops that load several trips at a time. False if there is none. */
bool bc_gpu_group_trips(bc_gpu_lowering *g);

/* Decides the bounds checks of a run of statements with one branch. False if no run has two. */
bool bc_gpu_merge_checks(bc_gpu_lowering *g);

/* Moves the loads of an innermost loop in front of the arithmetic on what they load. */
void bc_gpu_put_loads_first(bc_code *code);

/* Writes each STEP_ instruction with basic ones. */
void bc_gpu_expand_steps(bc_code *code);

/* Writes out checks and polls, and makes every thread of a team reach each of the team's instructions. A
 * warp instruction gains a last operand: whether this lane is active. Sets `team`. */
void bc_gpu_keep_in_step(bc_gpu_lowering *g);

/* For each instruction and the end: what all before it cost, in simple instructions. */
const uint64_t *bc_gpu_sum_costs(bc_arena *arena, const bc_gpu_lowering *g);

static inline uint32_t bc_gpu_iteration_instructions(const bc_gpu_target *target) {
    enum { USUAL_ITERATION_INSTRUCTIONS = 64 };
    return target->iteration_instructions ? target->iteration_instructions : USUAL_ITERATION_INSTRUCTIONS;
}

/* What running so many instructions counts as, in fuel and towards a short launch. */
static inline uint64_t bc_gpu_weigh(const bc_gpu_lowering *g, uint64_t instructions) {
    uint32_t each = bc_gpu_iteration_instructions(g->target);
    return instructions > each ? instructions / each : 1;
}

/* Makes loops spend fuel, and the kernel able to pause and go on. */
void bc_gpu_make_resumable(bc_gpu_lowering *g);

/* Writes warp and block instructions with those that the target has. */
void bc_gpu_expand_collectives(bc_gpu_lowering *g);

/* Correctly rounded DIV, SQRT and FMA, where the target lacks them. */
void bc_gpu_make_floats_exact(bc_gpu_lowering *g);
bool bc_gpu_fuses_in_integers(const bc_gpu_lowering *g, kvm_scalar type);

/* The other arithmetic that the target lacks. */
void bc_gpu_adapt_arithmetic(bc_gpu_lowering *g);

/* Either makes a thread return if an earlier dispatch has halted: behind the loads that come before any
 * effect, or at once. */
void bc_gpu_skip_late(bc_gpu_lowering *g);
void bc_gpu_skip_after_halt(bc_gpu_lowering *g);

/* Turns each BC_NOTE_TRAP into assignments, and ends the code by recording them. Nothing cleans up after it.
 */
void bc_gpu_gather_traps(bc_gpu_lowering *g);

/* check.c: a bc_target_rules judge, for a bc_gpu_lowering. */
const char *bc_gpu_judge(const void *lowering, bc_form form, const bc_inst *inst);

/* threads.c */

/* The thread's number in its workgroup. */
bc_ref bc_gpu_thread_number(const bc_gpu_lowering *g, bc_builder *b);
bc_ref bc_gpu_gid(bc_gpu_lowering *g, bc_builder *b, unsigned axis);

/* Visits each scalar of a shared or local array; the workgroup divides a shared one between its threads.
 * Returns the loop iterations that this takes. */
typedef void bc_gpu_visitor(bc_builder *b, bc_ref array, bc_ref element, unsigned component, void *context);
uint32_t bc_gpu_visit_scalars(const bc_gpu_lowering *g, bc_builder *b, bc_ref array, bc_gpu_visitor *visit,
                              void *context);

/* The shared and local arrays that instructions name. */
bc_ref_list bc_gpu_own_arrays(const bc_gpu_lowering *g);

/* reports.c */

bool bc_gpu_is_check(bc_op op);
/* Opens an `if` that the threads which fail the check enter, and records or notes the trap in it. */
void bc_gpu_open_trap(bc_gpu_lowering *g, bc_builder *b, const bc_inst *check);
/* The length of the record of a PRINT or a note. */
uint32_t bc_gpu_record_words(const bc_code *code, const bc_inst *inst);
/* Whether the launch has been stopped, which this records, or has trapped. */
bc_ref bc_gpu_must_end(bc_gpu_lowering *g, bc_builder *b);
/* The same as a block starts, when few threads look at the stop word. */
bc_ref bc_gpu_must_not_start(bc_gpu_lowering *g, bc_builder *b);
/* Makes later dispatches skip themselves. */
void bc_gpu_halt(bc_gpu_lowering *g, bc_builder *b, bc_gpu_outcome cause);
/* The ticket of the dispatch that has halted, or 0. */
bc_ref bc_gpu_load_halted(bc_gpu_lowering *g, bc_builder *b);

/* emit.c */

bool bc_gpu_has(const bc_gpu_lowering *g, bc_gpu_need need);
bool bc_gpu_has_op(const bc_gpu_lowering *g, bc_op op, kvm_scalar type);

/* Makes a value an input. */
void bc_gpu_add_input(bc_gpu_lowering *g, bc_ref value, bc_gpu_input input);
/* A u32 input, or an array of them. Gives the same value each time. */
bc_ref bc_gpu_hidden(bc_gpu_lowering *g, bc_gpu_input_kind kind, uint32_t index, unsigned component);

/* Empties the code, and returns what it held. */
typedef struct bc_gpu_old_code {
    const bc_inst *at;
    uint32_t count;
} bc_gpu_old_code;
bc_gpu_old_code bc_gpu_take_code(bc_gpu_lowering *g);
void bc_gpu_keep(bc_gpu_lowering *g, const bc_inst *insts, uint32_t count);
/* Throws KVM_ERROR_UNSUPPORTED past BC_MAX_LOWERED_INSTS, as bc_gpu_keep does. */
void bc_gpu_check_size(const bc_gpu_lowering *g);

/* A builder at the kernel's first line. */
bc_builder bc_gpu_builder(const bc_gpu_lowering *g);

/* For each register, the first and the last instruction that name it; BC_NONE and 0 if none does. */
typedef struct bc_gpu_mentions {
    uint32_t first, last;
} bc_gpu_mentions;
bc_gpu_mentions *bc_gpu_find_mentions(bc_arena *arena, const bc_code *code);

/* LOAD, or an atomic with a result. `value` is BC_NONE for a load. */
bc_ref bc_gpu_read(bc_builder *b, bc_op op, bc_ref array, bc_ref index, unsigned component, bc_ref value);
/* STORE, or an atomic without a result. */
void bc_gpu_write(bc_builder *b, bc_op op, bc_ref array, bc_ref index, unsigned component, bc_ref value);
bc_ref bc_gpu_compare_and_swap(bc_builder *b, bc_ref array, bc_ref index, unsigned component, bc_ref expected,
                               bc_ref value);

/* Between a value and its u32 words, the low one first. */
unsigned bc_gpu_split(bc_builder *b, bc_ref value, bc_ref words[2]);
bc_ref bc_gpu_join(bc_builder *b, kvm_scalar type, const bc_ref words[2]);

/* Whether the condition holds in any thread of the team, which must all be here. */
bc_ref bc_gpu_vote(bc_builder *b, bc_team team, bc_ref condition);

static inline bool bc_gpu_loads_from_device(const bc_code *code, const bc_inst *inst) {
    return inst->op == BC_LOAD && bc_is_register(code, inst->src[0]);
}

static inline unsigned bc_gpu_word_count(kvm_scalar type) {
    return bc_is_64(type) ? 2 : 1;
}

static inline bc_ref bc_u32(bc_builder *b, uint32_t value) {
    return bc_constant(b->code, KVM_U32, value);
}

static inline bc_ref bc_bool(bc_builder *b, bool value) {
    return bc_constant(b->code, KVM_BOOL, value);
}

/* A constant of x's type. */
static inline bc_ref bc_like(bc_builder *b, bc_ref x, uint64_t bits) {
    return bc_constant(b->code, bc_scalar_of(b->code, x), bits);
}

static inline bc_ref bc_select(bc_builder *b, bc_ref condition, bc_ref yes, bc_ref no) {
    return bc_op3(b, BC_SELECT, condition, yes, no);
}

/* An instruction with neither operand nor result. */
static inline void bc_emit_bare(bc_builder *b, bc_op op) {
    bc_emit(b, op, BC_NONE, BC_NONE, BC_NONE, BC_NONE);
}

/* The arithmetic that a target may lack, and that arithmetic.c then writes out. */
bool bc_gpu_is_optional_arithmetic(bc_op op, kvm_scalar type);

#endif
