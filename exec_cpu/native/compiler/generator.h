/* What the files of the code generator share.
 *
 * The code takes a batch one **group** of 8 to 32 lanes at a time, in lock step under a mask. A group is up
 * to four machine **vectors**, whose instructions alternate and so hide each other's latency. As
 * in the interpreter, code runs only while some lane is active, and inactive lanes may hold anything. */
#ifndef EXEC_CPU_NATIVE_COMPILER_GENERATOR_H
#define EXEC_CPU_NATIVE_COMPILER_GENERATOR_H

#include "bytecode/analysis/loops.h"
#include "bytecode/analysis/strides.h"
#include "exec_cpu/native/protocol.h"

#include <llvm-c/Core.h>

enum { VECTOR_LANES = 8, MAX_VECTORS = BC_WARP_SIZE / VECTOR_LANES };
enum { TRIPS_A_TURN = 8 }; /* see turns.c; also how far a loop prefetches */

#define GEN_NO_TURN UINT32_MAX

typedef LLVMValueRef ir;
typedef LLVMBasicBlockRef ir_block;

/* The length of an array of LLVM's handles. */
#define HANDLE_COUNT(array) (sizeof(array) / sizeof(void *))

/* How a value is held. Each form can stand for those before it. */
typedef enum gen_form {
    GEN_GROUP,  /* one scalar: the first lane's */
    GEN_VECTOR, /* a scalar for each vector: its first lane's */
    GEN_LANES   /* each lane has its own; a bool is 32 bits of ones or zeros in each lane */
} gen_form;

typedef struct gen_shape {
    gen_form form;
    uint32_t slope; /* what each lane adds to the one before, inactive ones too; only in 32-bit integers */
} gen_shape;

typedef struct gen_value {
    gen_shape shape;
    kvm_scalar type;
    ir at[MAX_VECTORS];
    bool is_split; /* see gen_register */
} gen_value;

/* A variable for each vector. */
typedef struct gen_variable {
    ir at[MAX_VECTORS];
} gen_variable;

typedef struct gen_register {
    gen_shape shape;
    bool is_split;      /* a generator's state, held as its low words and then its high words */
    bool is_recomputed; /* wherever it is read, rather than kept across barriers */
    bool is_copied;     /* it has a place in the frame, but is in `variable` for the length of a loop */
    gen_variable variable;
    gen_variable parking; /* for each group, while it waits for its turn */
    ir input;             /* a parameter, an array's data, or a built-in's table */
} gen_register;

typedef struct generator {
    bc_arena *arena;
    const cpu_request *request;
    const cpu_request_value *values;
    const uint32_t *words;
    bc_code code;
    const uint32_t *partners, *assignments;
    bc_loops loops;

    unsigned width, vector_count; /* of a group */
    bc_lanes lanes;
    bc_stride *strides;      /* for each value */
    gen_register *registers; /* likewise */

    LLVMModuleRef module;
    LLVMBuilderRef b, prologue;
    ir function;
    ir frame, first_gid[3], first_lane, stop, batch, helper; /* the function's parameters */
    ir *lengths;                                             /* for each LEN */
    ir_block stopped, finished;

    ir group;            /* its first lane in the batch */
    gen_variable active; /* the mask */
    bool is_full;        /* every lane is known to be active */
    gen_value threads;   /* the mask that the group starts with */
    bool starts_full;
    bool is_second_copy; /* full groups have had code of their own */
    bool has_shortcuts;
    ir_block *crossings; /* for each instruction: from the first copy to this place in the second, or NULL */
    bool is_in_loop;     /* one without a barrier */
    const bool **parked; /* for each LOOP in which groups take turns: the registers to keep; else NULL */
    bool takes_turns;    /* in some loop */
    bool is_in_turns;
    ir trips; /* in this turn */
    ir next_turns,
        has_turns_left; /* for each group: the loop to resume, plus one; and whether there is any */
    ir_block next_group, next_round;
    ir resume_at, next_barrier, resume_switch, combine_switch; /* see kernel.c */
} generator;

#define EACH_GROUP_VECTOR(p, g) \
    for (unsigned p = 0; p < (g)->vector_count; p++) /* NOLINT(bugprone-macro-parentheses) */

static inline bool gen_is_uniform(gen_shape shape) {
    return shape.form == GEN_GROUP && !shape.slope;
}

/* ---- ir.c: LLVM's builder, more briefly. A `like` gives the type, scalar or vector. ---- */

LLVMTypeRef gen_type(kvm_scalar type, gen_form form);
bool gen_is_vector(ir value);
LLVMTypeRef gen_type_like(ir like, LLVMTypeRef scalar);
ir gen_u32(uint32_t value);
ir gen_int(ir like, uint64_t value);
ir gen_real(ir like, double value);
ir gen_constant(kvm_scalar type, uint64_t bits);
/* The u32 vector `first`, `first + step` and so on. */
ir gen_ramp(uint32_t first, uint32_t step);
ir gen_op(generator *g, LLVMOpcode op, ir a, ir b);
ir gen_op_int(generator *g, LLVMOpcode op, ir a, uint64_t b);
ir gen_compare(generator *g, LLVMIntPredicate predicate, ir a, ir b);
ir gen_choose(generator *g, ir condition, ir a, ir b);
ir gen_cast(generator *g, LLVMOpcode op, ir value, LLVMTypeRef scalar);
ir gen_splat(generator *g, ir scalar);
ir gen_lane(generator *g, ir vector, unsigned lane);
ir gen_shuffle(generator *g, ir a, ir b, const unsigned *lanes, unsigned count);
ir gen_concatenate(generator *g, ir a, ir b);
/* An overloaded one takes its type from the first argument. */
ir gen_intrinsic(generator *g, const char *name, ir *arguments, unsigned count);
ir gen_offset(generator *g, LLVMTypeRef type, ir pointer, ir count);
ir gen_in_frame(generator *g, uint32_t place);
ir gen_load(generator *g, LLVMTypeRef type, ir pointer);
void gen_store(generator *g, ir value, ir pointer);
ir gen_new_variable(generator *g, LLVMTypeRef type);
ir gen_get(generator *g, ir variable);
void gen_annotate(ir instruction, const char *kind, ir metadata);
ir_block gen_block(generator *g);
/* Jumps to a block, and goes on there. */
void gen_enter(generator *g, ir_block block);
/* Jumps to `to`, and goes on in `next`. */
void gen_jump(generator *g, ir_block to, ir_block next);
typedef enum gen_odds { GEN_EVEN, GEN_RARELY, GEN_MOSTLY } gen_odds;
/* Jumps unless the condition holds, and else goes on. `odds` are those of the jump. */
void gen_unless(generator *g, ir condition, ir_block to, gen_odds odds);

/* ---- shapes.c ---- */

/* Sets the width of a group, `lanes`, and each register's shape. */
void gen_analyse(generator *g);
gen_shape gen_result_shape(const generator *g, const bc_inst *inst);

/* ---- values.c ---- */

void gen_declare_values(generator *g);
void gen_clear_registers(generator *g);
gen_value gen_read(generator *g, bc_ref value);
/* This one leaves a split register so. */
gen_value gen_read_held(generator *g, bc_ref value);
gen_value gen_split(generator *g, gen_value value, bool split);
gen_value gen_read_lanes(generator *g, bc_ref value);
gen_value gen_widen(generator *g, gen_value value, gen_form form);
gen_value gen_uniform(kvm_scalar type, ir scalar);
void gen_assign(generator *g, const bc_inst *inst, unsigned k, gen_value value);
/* Moves the registers that a loop mentions out of the frame, or back. */
void gen_copy_saved(generator *g, uint32_t loop, bool out);

/* ---- masks.c ---- */

/* Between a bool as it is held and LLVM's i1. */
ir gen_truth(generator *g, ir held);
ir gen_held(generator *g, ir truth);
gen_variable gen_new_mask(generator *g);
gen_value gen_get_mask(generator *g, gen_variable mask);
void gen_set_mask(generator *g, gen_variable mask, gen_value value);
gen_value gen_constant_mask(generator *g, bool all);
gen_value gen_active(generator *g);
gen_value gen_mask_op(generator *g, LLVMOpcode op, gen_value a, gen_value b);
gen_value gen_mask_not(generator *g, gen_value mask);
ir gen_any(generator *g, gen_value mask);
ir gen_any_in_vector(generator *g, unsigned p); /* of the active lanes */
ir gen_all(generator *g, gen_value mask);
/* Between a mask and a u32 with a bit for each lane. */
ir gen_mask_bits(generator *g, gen_value mask);
ir gen_vector_bits(generator *g, ir mask);
gen_value gen_bits_mask(generator *g, ir bits);

/* ---- operations.c ---- */

/* As bc_eval, on scalars or on vectors. */
ir gen_operate(generator *g, bc_op op, kvm_scalar type, kvm_scalar result, ir a, ir b, ir c);
ir gen_to_stored(generator *g, kvm_scalar stored, ir value);
ir gen_from_stored(generator *g, kvm_scalar stored, ir value);
/* The result of a pure instruction that has only one. */
gen_value gen_evaluate(generator *g, const bc_inst *inst);
void gen_pure(generator *g, const bc_inst *inst);

/* ---- lane_work.c: what is done one lane at a time ---- */

/* Gives the address of the lanes in an exchange slot. */
ir gen_spill(generator *g, unsigned slot, gen_value value);
void gen_spill_to(generator *g, ir address, gen_value value);
gen_value gen_reload(generator *g, ir address, kvm_scalar type);
ir gen_spilled_lane(generator *g, ir address, LLVMTypeRef type, ir lane);
/* Emits `body` to run for each active lane in turn. */
void gen_each_lane(generator *g, void (*body)(generator *g, ir lane, void *context), void *context);
/* Has the interpreter do an instruction. */
void gen_help(generator *g, const bc_inst *inst, gen_value lanes);
/* The same for the lanes of a u32, with the exchange slots as they are. */
void gen_call_helper(generator *g, const bc_inst *inst, ir lanes);
void gen_check(generator *g, const bc_inst *inst);

/* ---- memory.c, loads.c, stores.c, atomics.c and sums.c ---- */

typedef struct gen_access {
    const bc_inst *inst;
    kvm_scalar stored;
    LLVMTypeRef scalar; /* in memory */
    ir data;            /* of the component that is accessed */
    gen_value index;    /* counts `stride` scalars */
    unsigned stride;
    bc_value_kind kind; /* of the array */
} gen_access;

gen_access gen_begin_access(generator *g, const bc_inst *inst);
ir gen_address(generator *g, const gen_access *access, ir index);
/* Picks lanes from up to four vectors of 32-bit scalars. */
ir gen_permute(generator *g, const ir *vectors, unsigned count, ir indices);
/* How many accesses from this one on name one element, each a later component. */
unsigned gen_count_components(const generator *g, const bc_inst *inst);
/* Whether the lanes are known to name consecutive elements; and whether that is worth a test. */
bool gen_is_consecutive(const gen_access *a);
bool gen_may_be_consecutive(const gen_access *a);
/* Goes to `otherwise` unless the active lanes are consecutive, and gives the access as such if they are. */
gen_access gen_test_consecutive(generator *g, const gen_access *a, ir_block otherwise);
/* Of a vector's first lane, where the index rises evenly. */
ir gen_vector_address(generator *g, const gen_access *a, unsigned p);
/* The same in a shared or local array. A whole vector there is in the frame, whichever lanes are active. */
ir gen_own_address(generator *g, const gen_access *a, unsigned p);
ir gen_call_masked(generator *g, const char *name, LLVMTypeRef vector, ir *arguments);
/* Asks for what a consecutive load will want in later trips. */
void gen_prefetch(generator *g, const gen_access *a);
/* These take the neighbours that name the same element too, and return how many they took. */
unsigned gen_load_element(generator *g, const bc_inst *inst);
unsigned gen_store_element(generator *g, const bc_inst *inst);
void gen_atomic(generator *g, const bc_inst *inst);
void gen_add_terms(generator *g, const bc_inst *inst);

/* ---- collective.c ---- */

/* The language's tree over the active lanes, with ADD, MIN or MAX. The last lane holds the total. */
gen_value gen_scan(generator *g, bc_op op, gen_value value);
ir gen_total(generator *g, bc_op op, gen_value value);
void gen_warp(generator *g, const bc_inst *inst);
/* A block instruction's work in each group before the barrier, once at it, and in each group after it. */
void gen_block_arrive(generator *g, const bc_inst *inst);
void gen_block_combine(generator *g, const bc_inst *inst);
void gen_block_leave(generator *g, const bc_inst *inst);

/* ---- shortcuts.c ---- */

/* Whether scalars can show that all of a full group goes one way at a diverging IF. */
bool gen_has_shortcut(const generator *g, uint32_t branch);
/* Goes on if all lanes take the branch, and jumps if none does. Else it leaves by one of `crossings`. */
void gen_take_shortcut(generator *g, uint32_t branch, ir_block otherwise);

/* ---- turns.c ---- */

/* Sets `parked` and `takes_turns`. */
void gen_find_turns(generator *g);
ir gen_new_for_each_group(generator *g, LLVMTypeRef type);
ir gen_of_group(generator *g, ir variable);
/* Ends a trip, and goes on where the group's next turn starts. */
void gen_give_way(generator *g, uint32_t loop, ir_block top);

/* ---- loops.c ---- */

/* Leaves the batch if the launch has been stopped. */
void gen_poll(generator *g, uint32_t loop);
/* Ends a trip, and the basic block. */
void gen_repeat(generator *g, uint32_t loop, ir_block top);

/* ---- flow.c, kernel.c and object.c ---- */

bool gen_holds_barrier(const generator *g, uint32_t start);
/* The kernel's instructions, for one group. */
void gen_body(generator *g);
/* Leaves the group at a barrier, and goes on where it resumes. */
void gen_barrier(generator *g, const bc_inst *inst);
/* Makes `module`, whose one function is a cpu_entry. */
void gen_kernel(generator *g);
/* Optimises, compiles and links, into a whole cpu_reply. Returns what went wrong, or NULL. */
const char *gen_object(generator *g, bc_buffer *reply);

#endif
