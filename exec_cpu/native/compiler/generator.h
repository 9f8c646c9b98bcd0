/* What the files of the code generator share.
 *
 * The code takes a batch one **group** of 8 to 64 lanes at a time, in lock step under a mask. A group is up
 * to four **vectors**, whose instructions alternate and so hide each other's latency. As in the interpreter,
 * code runs only while some lane is active, and inactive lanes may hold anything.
 *
 * A kernel may be compiled twice. The **fast copy** is for full groups, and **assumes** that they lie away
 * from every edge (assumptions.c). A group for which that fails **crosses** to the **general copy**
 * (crossings.c). */
#ifndef EXEC_CPU_NATIVE_COMPILER_GENERATOR_H
#define EXEC_CPU_NATIVE_COMPILER_GENERATOR_H

#include "bytecode/analysis/loops.h"
#include "bytecode/analysis/strides.h"
#include "exec_cpu/native/protocol.h"

#include <llvm-c/Core.h>

enum { MAX_VECTORS = 4, FEWEST_VECTOR_LANES = 8, MOST_VECTOR_LANES = 32 };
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
    GEN_LANES   /* each lane has its own; for a bool, see masks.c */
} gen_form;

typedef struct gen_shape {
    gen_form form;
    uint32_t slope; /* what each lane adds to the one before, inactive ones too; only in 32-bit integers */
} gen_shape;

typedef struct gen_value {
    gen_shape shape;
    kvm_scalar type;
    ir at[MAX_VECTORS];
    bool is_split; /* a generator's state, held as its low words and then its high words */
} gen_value;

/* A variable for each vector. */
typedef struct gen_variable {
    ir at[MAX_VECTORS];
} gen_variable;

/* How the lanes of a 32-bit integer are extended from the 16 bits that hold them; see narrow.c. */
typedef enum gen_extension { GEN_NOT_NARROW, GEN_BY_ZEROS, GEN_BY_SIGN } gen_extension;

typedef struct gen_register {
    bool is_state;      /* of a random generator */
    bool is_recomputed; /* wherever it is read, rather than kept across barriers */
    bool is_copied;     /* it has a place in the frame, but is in a variable for the length of a loop */
    gen_extension extension;
    gen_variable parking; /* for each group, while it waits for its turn */
    ir input;             /* a parameter, an array's data, or a built-in's table */
    ir alias_tag;         /* of an array that is in the frame */
} gen_register;

typedef struct gen_copy {
    bc_lanes lanes;
    bc_stride *strides;      /* for each value */
    gen_variable *variables; /* likewise; the copies share those whose shape is the same */
    bool *assumes;           /* for each instruction; NULL if none does */
} gen_copy;

/* The lanes that entered a diverging construct, those that wait for its end, and those that wait for its next
 * trip. The copies share them. */
typedef struct gen_masks {
    gen_variable entered, waiting, continuing;
} gen_masks;

/* The code that groups run between one barrier and the next, which has a loop over groups of its own. */
typedef struct gen_phase {
    uint32_t lanes; /* the batch's later ones have nothing to do */
    bool takes_turns;
    ir_block start, next_group;
    ir resume_switches[2]; /* of the first copy and the second */
    ir end_switch;
} gen_phase;

typedef struct generator {
    bc_arena *arena;
    const cpu_request *request;
    const cpu_request_value *values;
    const uint32_t *words;
    bc_code code;
    const uint32_t *partners, *assignments, *uses;
    bc_loops loops;
    bool is_grid; /* it reads `gid` along y or z */

    unsigned vector_lanes, vector_count, width; /* `width` counts a group's lanes */
    bc_stride *measured;                        /* for each value: see ids.c */
    gen_register *registers;                    /* likewise */
    kvm_scalar
        *narrow_types; /* NULL, or for each instruction: as what it reads 16-bit operands, if it does */
    gen_copy general, assuming;
    gen_copy *fast;          /* one of those two, or NULL */
    bool has_both;           /* copies */
    uint32_t *phase_numbers; /* for each instruction, and for the end */
    BC_LIST(gen_phase) phases;
    const bool **parked; /* for each LOOP in which groups take turns: the registers to keep; else NULL */

    LLVMModuleRef module;
    LLVMBuilderRef b, prologue;
    ir function;
    ir frame, series, first_lane, stop, batch, helper; /* from the function's parameters */
    ir *lengths;                                       /* for each LEN */
    ir global_tag, saved_tag;
    ir first_gid[3]; /* of this batch */
    ir_block stopped, finished, next_batch;
    gen_variable active; /* the mask */
    gen_masks *masks;    /* for each IF and LOOP */
    ir_block
        *crossings; /* for each instruction: from the fast copy to this place in the general one, or NULL */
    /* Variables: */
    ir group, threads; /* its first lane in the batch, and a bit for each lane that it starts with */
    ir next_barrier;   /* the instruction at which the groups have stopped, plus one */
    ir trips;          /* in this turn */
    ir next_turns,
        has_turns_left; /* for each group: the loop to resume, plus one; and whether there is any */

    /* Where the walk over the code has come to: */
    gen_copy *copy;
    bool is_second_copy;
    uint32_t at;
    bool starts_full, is_full; /* every lane is known to be active: after a barrier, and now */
    bool is_in_loop;           /* one without a barrier */
    bool is_in_turns;
    bc_map streams; /* those that are prefetched already */
} generator;

#define EACH_GROUP_VECTOR(p, g) \
    for (unsigned p = 0; p < (g)->vector_count; p++) /* NOLINT(bugprone-macro-parentheses) */

static inline bool gen_is_uniform(gen_shape shape) {
    return shape.form == GEN_GROUP && !shape.slope;
}

static inline unsigned gen_count_held(const generator *g, gen_form form) {
    return form == GEN_GROUP ? 1 : g->vector_count;
}

/* The lanes that one scalar stands for. */
static inline unsigned gen_run_of(const generator *g, gen_form form) {
    return form == GEN_GROUP ? g->width : g->vector_lanes;
}

static inline uint32_t gen_number_of(const generator *g, const bc_inst *inst) {
    return (uint32_t)(inst - g->code.insts.at);
}

static inline bool gen_is_word(kvm_scalar type) {
    return type == KVM_I32 || type == KVM_U32;
}

/* Whether a register outlives a barrier in the frame. */
static inline bool gen_is_saved(const generator *g, bc_ref v) {
    return g->values[v].place && g->assignments[v] != BC_NEVER_ASSIGNED && !g->registers[v].is_recomputed;
}

static inline bool gen_holds_thread(const generator *g, uint32_t lane) {
    return g->words[g->request->threads + lane / BC_WARP_SIZE] >> lane % BC_WARP_SIZE & 1;
}

/* Whether a value is a local array that is not in the frame, which all groups use in turn. */
static inline bool gen_is_on_stack(const generator *g, bc_ref v) {
    return g->values[v].kind == BC_LOCAL_ARRAY && g->uses[v] && !g->values[v].place;
}

static inline gen_phase *gen_phase_at(const generator *g, uint32_t i) {
    return &g->phases.at[g->phase_numbers[i]];
}

/* The END of an IF or a LOOP. */
static inline uint32_t gen_end_of(const generator *g, uint32_t start) {
    uint32_t end = g->partners[start];
    return g->code.insts.at[end].op == BC_ELSE ? g->partners[end] : end;
}

/* ---- ir.c: LLVM's builder, more briefly. A `like` gives the type, scalar or vector. ---- */

LLVMTypeRef gen_scalar_type(kvm_scalar type);
LLVMTypeRef gen_type(const generator *g, kvm_scalar type, gen_form form);
bool gen_is_vector(ir value);
unsigned gen_count_lanes(ir vector);
LLVMTypeRef gen_type_like(ir like, LLVMTypeRef scalar);
ir gen_u32(uint32_t value);
ir gen_int(ir like, uint64_t value);
ir gen_real(ir like, double value);
ir gen_constant(kvm_scalar type, uint64_t bits);
/* The u32 vector `first`, `first + step` and so on. */
ir gen_ramp(const generator *g, uint32_t first, uint32_t step);
ir gen_op(generator *g, LLVMOpcode op, ir a, ir b);
ir gen_op_int(generator *g, LLVMOpcode op, ir a, uint64_t b);
ir gen_not(generator *g, ir a);
ir gen_compare(generator *g, LLVMIntPredicate predicate, ir a, ir b);
ir gen_compare_int(generator *g, LLVMIntPredicate predicate, ir a, uint64_t b);
ir gen_choose(generator *g, ir condition, ir a, ir b);
ir gen_cast(generator *g, LLVMOpcode op, ir value, LLVMTypeRef scalar);
ir gen_splat(generator *g, ir scalar);
ir gen_lane(generator *g, ir vector, unsigned lane);
ir gen_shuffle(generator *g, ir a, ir b, const unsigned *lanes, unsigned count);
/* `count` of a vector's lanes: `first`, `first + step` and so on. */
ir gen_slice(generator *g, ir vector, unsigned first, unsigned step, unsigned count);
/* Of vectors of one type. The result's length is rounded up to that of a power of two of them. */
ir gen_concatenate(generator *g, const ir *vectors, unsigned count);
/* Of up to four: their first lanes, then their second ones, and so on. */
ir gen_interleave(generator *g, const ir *vectors, unsigned count);
ir gen_deinterleave(generator *g, ir all, unsigned which, unsigned count);
ir gen_call_intrinsic(generator *g, const char *name, LLVMTypeRef *types, unsigned type_count, ir *arguments,
                      unsigned count);
/* An overloaded one takes its type from the first argument. */
ir gen_intrinsic(generator *g, const char *name, ir *arguments, unsigned count);
ir gen_offset(generator *g, LLVMTypeRef type, ir pointer, ir count);
ir gen_in_frame(generator *g, uint32_t place);
ir gen_load(generator *g, LLVMTypeRef type, ir pointer);
ir gen_store(generator *g, ir value, ir pointer);
ir gen_new_variable(generator *g, LLVMTypeRef type);
ir gen_get(generator *g, ir variable);
void gen_annotate(ir instruction, const char *kind, ir metadata);
/* Loads and stores with different tags never touch the same memory. */
ir gen_new_alias_tag(generator *g, uint32_t number);
ir gen_tagged(ir access, ir tag);
ir_block gen_block(generator *g);
/* Jumps to a block, and goes on there. */
void gen_enter(generator *g, ir_block block);
/* Jumps to `to`, and goes on in `next`. */
void gen_jump(generator *g, ir_block to, ir_block next);
typedef enum gen_odds { GEN_EVEN, GEN_RARELY, GEN_MOSTLY } gen_odds;
/* Jumps unless the condition holds, and else goes on. `odds` are those of the jump. */
void gen_unless(generator *g, ir condition, ir_block to, gen_odds odds);

/* ---- plan.c, describe.c, shapes.c, ids.c and narrow.c: what is decided before any code is written ---- */

void gen_plan(generator *g);
bool gen_are_all_groups_full(const generator *g);
/* Of the first copy. */
void gen_describe(const generator *g, bc_buffer *text);

/* Sets a group's size, and finds what lanes have in common in `general` and `assuming`. */
void gen_find_shapes(generator *g, unsigned vector_lanes, unsigned vector_count);
gen_shape gen_shape_of_stride(const generator *g, bc_stride stride);
/* These two are of the copy that is being written. */
gen_shape gen_shape_of(const generator *g, bc_ref value);
gen_shape gen_result_shape(const generator *g, const bc_inst *inst);

/* Sets `measured`. */
void gen_measure_ids(generator *g);
/* The batch's first so many lanes include all in which a bool holds. */
uint32_t gen_reach_of(const generator *g, bc_ref condition);

/* Sets `narrow_types` and the registers' extensions. Returns false, and sets none, if that would gain little.
 */
bool gen_find_narrow(generator *g);

/* ---- assumptions.c and crossings.c ---- */

/* What an instruction's result is away from the edges, or BC_SCATTERED. */
bc_stride gen_assumed_stride(const generator *g, const bc_inst *inst, const bc_stride *strides);
/* Tests what the next instruction assumes, and what those do that it recomputes. */
void gen_test_assumptions(generator *g);
/* Whether evenly rising indices are all below a length of under 2^31. */
ir gen_ends_fit(generator *g, gen_value index, ir length);

/* Crosses unless the condition holds. The next instruction must have had no effect yet. */
void gen_assume(generator *g, ir condition);
/* Whether crossing here would leave the general copy's loops with one way in. */
bool gen_can_cross_cleanly(const generator *g);
/* In the general copy: takes over the fast copy's registers. */
void gen_take_registers(generator *g);

/* ---- values.c ---- */

void gen_declare_values(generator *g);
void gen_clear_stack_arrays(generator *g);
void gen_clear_registers(generator *g, const gen_phase *phase);
gen_value gen_read(generator *g, bc_ref value);
/* This one leaves a split register so. */
gen_value gen_read_held(generator *g, bc_ref value);
/* Widens the 16-bit lanes of a register. */
ir gen_extend(generator *g, bc_ref v, ir narrow);
gen_value gen_split(generator *g, gen_value value, bool split);
gen_value gen_read_lanes(generator *g, bc_ref value);
gen_value gen_widen(generator *g, gen_value value, gen_form form);
/* Widens, or else keeps just the first lane of each run. */
gen_value gen_reform(generator *g, gen_value value, gen_form form);
gen_value gen_uniform(kvm_scalar type, ir scalar);
void gen_assign(generator *g, const bc_inst *inst, unsigned k, gen_value value);
/* Assigns every lane. */
void gen_overwrite(generator *g, bc_ref v, gen_value value);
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
/* Between a mask and a u64 with a bit for each lane. */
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

/* These two give the address of an exchange slot. */
ir gen_slot(generator *g, unsigned slot);
ir gen_spill(generator *g, unsigned slot, gen_value value);
void gen_spill_to(generator *g, ir address, gen_value value);
gen_value gen_reload(generator *g, ir address, kvm_scalar type);
ir gen_spilled_lane(generator *g, ir address, LLVMTypeRef type, ir lane);
ir gen_lowest_lane(generator *g, ir lanes);
ir gen_without_lowest(generator *g, ir lanes);
typedef void gen_lane_body(generator *g, ir lane, void *context);
/* Emits `body` to run for each of some lanes in turn, of which there must be one; or for the active ones. */
void gen_each_lane_of(generator *g, ir lanes, gen_lane_body *body, void *context);
void gen_each_lane(generator *g, gen_lane_body *body, void *context);
/* Has the interpreter do an instruction for the active lanes. */
void gen_help(generator *g, const bc_inst *inst);
/* The same for the lanes of a u64, with the exchange slots as they are. */
void gen_call_helper(generator *g, const bc_inst *inst, ir lanes);
void gen_check(generator *g, const bc_inst *inst);

/* ---- memory.c, loads.c, gathers.c, stores.c, prefetch.c, atomics.c and sums.c ---- */

typedef struct gen_access {
    const bc_inst *inst;
    unsigned count; /* of the instructions from that one on that name this element, each a later component */
    kvm_scalar stored;
    LLVMTypeRef scalar; /* in memory */
    ir data;            /* of the component that is accessed */
    gen_value index;    /* counts `stride` scalars */
    unsigned stride;
    bc_value_kind kind; /* of the array */
    ir alias_tag;
} gen_access;

/* What each instruction of an access has loaded, for each vector. */
typedef struct gen_loaded {
    ir at[KVM_MAX_COMPONENTS][MAX_VECTORS];
} gen_loaded;

gen_access gen_begin_access(generator *g, const bc_inst *inst);
/* How many scalars the `k`th instruction's component lies behind the first's. */
unsigned gen_component_offset(const gen_access *a, unsigned k);
ir gen_address(generator *g, const gen_access *a, ir index);
ir gen_load_from(generator *g, const gen_access *a, LLVMTypeRef type, ir address);
void gen_store_to(generator *g, const gen_access *a, ir value, ir address);
/* Whether the array is in the frame. */
bool gen_is_own(const gen_access *a);
/* Whether the lanes are known to name consecutive elements; and whether that is worth a test. */
bool gen_is_consecutive(const gen_access *a);
bool gen_may_be_consecutive(const gen_access *a);
/* The active lanes whose indices are not those of `run`. */
gen_value gen_find_strays(generator *g, const gen_access *a, gen_value run);
/* Goes to `otherwise` unless the active lanes are consecutive, and gives the access as such if they are. */
gen_access gen_test_consecutive(generator *g, const gen_access *a, ir_block otherwise);
/* Of a vector's first lane, where the index rises evenly. */
ir gen_vector_address(generator *g, const gen_access *a, unsigned p);
/* The same in a shared or local array. A whole vector there is in the frame, whichever lanes are active. */
ir gen_own_address(generator *g, const gen_access *a, unsigned p);
ir gen_call_masked(generator *g, const char *name, LLVMTypeRef vector, ir *arguments);
/* Picks lanes from vectors of 32-bit integers. */
ir gen_permute(generator *g, const ir *vectors, unsigned count, ir indices);
void gen_gather(generator *g, const gen_access *a, gen_loaded *loaded);
/* Goes on at `done`, to which `from` has jumped with what it loaded in another way. */
void gen_join_loaded(generator *g, const gen_access *a, ir_block done, ir_block from, const gen_loaded *other,
                     gen_loaded *loaded);
/* Asks for what a consecutive access will want in later trips or batches. */
void gen_prefetch(generator *g, const gen_access *a);
/* The same for a gather into a tile, whose lanes mostly follow each other. */
void gen_prefetch_gather(generator *g, const gen_access *a);
void gen_prefetch_line(generator *g, ir address);
/* These take the neighbours that name the same element too, and return how many they took. */
unsigned gen_load_element(generator *g, const bc_inst *inst);
unsigned gen_store_element(generator *g, const bc_inst *inst);
unsigned gen_atomic(generator *g, const bc_inst *inst);
unsigned gen_add_terms(generator *g, const bc_inst *inst);

/* ---- collective.c ---- */

/* The language's tree over the active lanes, with ADD, MIN or MAX. The last lane holds the total. */
gen_value gen_scan(generator *g, bc_op op, gen_value value);
ir gen_total(generator *g, bc_op op, gen_value value);
void gen_warp(generator *g, const bc_inst *inst);
/* A block instruction's work in each group before the barrier, once at it, and in each group after it. */
void gen_block_arrive(generator *g, const bc_inst *inst);
void gen_block_combine(generator *g, const bc_inst *inst);
void gen_block_leave(generator *g, const bc_inst *inst);

/* ---- turns.c ---- */

/* Sets `parked`, and returns whether groups take turns in any loop. */
bool gen_find_turns(generator *g);
ir gen_new_for_each_group(generator *g, LLVMTypeRef type);
ir gen_of_group(generator *g, ir variable);
/* Ends a trip, and goes on where the group's next turn starts. */
void gen_give_way(generator *g, uint32_t loop, ir_block top);

/* ---- loops.c ---- */

/* The most trips that a loop makes, if they are surely few; else 0. */
uint32_t gen_few_trips(const generator *g, uint32_t loop);
/* Leaves the batch if the launch has been stopped. */
void gen_poll(generator *g);
/* Ends a trip, and the basic block. */
void gen_repeat(generator *g, uint32_t loop, ir_block top);

/* ---- phases.c, flow.c, kernel.c and object.c ---- */

bool gen_holds_barrier(const generator *g, uint32_t start);
void gen_find_phases(generator *g);
/* The instructions of one copy, for one group. */
void gen_body(generator *g);
/* Goes on where a group comes in at a phase's start with this number. */
void gen_resume(generator *g, const gen_phase *phase, uint32_t number);
/* Makes `module`, whose one function is a cpu_entry. */
void gen_kernel(generator *g);
/* Optimises, compiles and links, behind the cpu_reply that `reply` starts with. Returns what went wrong, or
 * NULL. */
const char *gen_object(generator *g, bc_buffer *reply);

#endif
