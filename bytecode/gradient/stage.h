/* Writing the kernel of one backward stage. */
#ifndef BYTECODE_GRADIENT_STAGE_H
#define BYTECODE_GRADIENT_STAGE_H

#include "bytecode/gradient/plan.h"
#include "bytecode/gradient/tree.h"
#include "bytecode/transform/transform.h"

/* What all the stages of one adjoint share. */
typedef struct ad_context {
    ad_tree *tree;
    const bc_adjoint_request *request;
    bc_transform transform;
    ad_plan *plan;
    uint32_t *adjoint_funcs; /* for each function of the source: its copy, plus one */
    bool shares_copies;      /* the warps' copies of shared adjoints fit shared memory */
    bool *is_update;         /* for each node: it is a store that only adds to its element */
    kvm_error *error;
} ad_context;

/* Why the kernel's code is being run forward. All but the last write to arrays as the launch did. */
typedef enum ad_purpose {
    AD_COUNTING_ROWS,
    AD_FINDING_EXTREMES,
    AD_COUNTING_TIES,
    AD_KEEPING_LOADS,
    AD_REPLAYING /* late loads give what was kept, and nothing is written */
} ad_purpose;

/* A load at `gid + offset`; see gather.c. */
typedef struct ad_gathered {
    int axes[KVM_MAX_RANK]; /* that each dimension follows; -1 if all threads agree on its index */
    int32_t offset[3];
    bool is_exact;  /* otherwise some threads, such as those at an edge, read elsewhere */
    ad_node *group; /* the first load whose elements are the same; its `total` collects for all */
    uint32_t users; /* of a group: how many of its loads are at the offset that is being collected */
} ad_gathered;

typedef struct ad_stage {
    bc_builder b;
    ad_context *context;
    ad_tree *tree;
    bc_function function;
    ad_stage_plan plan;
    bc_map bound; /* for each binding: its array or register, plus one */
    BC_LIST(bc_inst) declarations;
    ad_purpose purpose;
    bool omits_tests;  /* for adjoints of zero */
    bc_ref cursor;     /* this thread's next row in the log */
    bc_ref mirrors[2]; /* the shared arrays for scans of f32 and of f64, or 0 */

    struct ad_cone *cones; /* whose calls have yet to be reversed, the last first; see turns.h */

    /* In a gather: the offset whose loads are being collected, and the thread that made them. */
    const int32_t *offset;
    bc_ref gid[3];
} ad_stage;

/* One scalar of an array of the stage. */
typedef struct ad_element {
    bc_ref array, indices[KVM_MAX_RANK];
    unsigned component;
} ad_element;

/* ---- stage.c ---- */

void ad_begin_stage(ad_stage *s, ad_context *context, const char *suffix);

/* Drops the code that nothing needs, and gives how many instructions remain. */
uint32_t ad_sweep_stage(ad_stage *s);

/* Adds it to the module and the plan, unless it has no effect. */
void ad_end_stage(ad_stage *s);

/* These make a parameter, or declare an array, when they are first asked for it. */
bc_ref ad_bind(ad_stage *s, ad_role role, const ad_array *array, uint32_t part);
bc_ref ad_bind_flat(ad_stage *s, ad_role role, const ad_array *array);

/* `op` is SHARED or LOCAL. */
bc_ref ad_declare(ad_stage *s, bc_op op, kvm_scalar type, uint32_t cells);

/* What an access names, in the array that has this role. For AD_COPIES it is in the first copy. */
ad_element ad_element_of(ad_stage *s, ad_role role, const ad_node *access);
ad_element ad_cell(bc_ref array, bc_ref index);

/* Gives the result, if `has_result`. `value` is BC_NONE for a load. */
bc_ref ad_emit_access(ad_stage *s, bc_op op, ad_element element, bc_ref value, bool has_result);
bc_ref ad_load(ad_stage *s, ad_element element);
void ad_store(ad_stage *s, ad_element element, bc_ref value);
void ad_add_to(ad_stage *s, ad_element element, bc_ref term);

bc_ref ad_length(ad_stage *s, const ad_array *array, unsigned dimension);
bc_ref ad_count_cells(ad_stage *s, const ad_array *array);
bc_ref ad_builtin(ad_stage *s, bc_builtin builtin, unsigned axis);
bc_ref ad_thread_in_block(ad_stage *s);
bc_ref ad_block_in_launch(ad_stage *s);
void ad_emit_effect(ad_stage *s, bc_op op);

/* Makes the stage trap unless the condition holds, with a text that bc_restate_refusal knows by these marks.
 */
#define AD_REFUSAL "no gradient: "
#define AD_WAY_OUT "; way out: "
void ad_refuse_unless(ad_stage *s, bc_ref condition, const char *cause, const char *hint);

static inline bc_ref ad_zero(ad_stage *s, kvm_scalar type) {
    return bc_constant(s->b.code, type, 0);
}

static inline bc_ref ad_u32(ad_stage *s, uint32_t number) {
    return bc_constant(s->b.code, KVM_U32, number);
}

/* `for counter in from, to, step`, which must not wrap. */
bc_ref ad_begin_for(ad_stage *s, bc_ref from, uint32_t to);
void ad_end_for(ad_stage *s, bc_ref counter, uint32_t step);

/* Zeroes a local array; or, by the whole block, so many cells of a shared one from `first` on. */
void ad_clear(ad_stage *s, ad_space space, bc_ref array, bc_ref first, uint32_t cells);

/* ---- forward.c: each emits the nodes of the current slice ---- */

bc_ref ad_value(ad_stage *s, const ad_node *node);

/* The region's nodes from place `first` to before `end`. */
void ad_run_nodes(ad_stage *s, const ad_region *region, uint32_t first, uint32_t end);
void ad_run_region(ad_stage *s, const ad_region *region);

/* These give the loop's carried values that are in the slice, which ad_start_carried sets to their first. */
ad_nodes ad_start_carried(ad_stage *s, const ad_node *loop);

/* Opens the loop, and runs a trip up to where its carried values move on. */
void ad_begin_trips(ad_stage *s, const ad_node *loop);
void ad_advance(ad_stage *s, ad_nodes carried);
void ad_end_trips(ad_stage *s, const ad_node *loop, ad_nodes carried);

/* Runs the kernel for a purpose other than AD_REPLAYING. */
void ad_record(ad_stage *s, ad_purpose purpose);

/* ---- log.c: each but the first and the last two moves the cursor ---- */

/* It differs between the threads of a launch, and is the thread's column. */
bc_ref ad_thread_in_launch(ad_stage *s);

void ad_write_log(ad_stage *s, bc_ref value);
bc_ref ad_read_log(ad_stage *s, kvm_scalar type);
void ad_skip_rows(ad_stage *s, uint32_t rows);

/* Runs a barrier that has snapshots, and gives the row at which they start. */
bc_ref ad_take_snapshots(ad_stage *s, const ad_node *barrier);
bc_ref ad_read_snapshot(ad_stage *s, const ad_node *load);

/* Adds the nodes within `scope` that move the cursor to the slice. */
void ad_need_log(ad_tree *tree, const ad_region *scope);

/* ---- operations.c ---- */

void ad_accumulate(ad_stage *s, ad_node *node, bc_ref term);
bc_ref ad_adjoint_or_zero(ad_stage *s, const ad_node *node);
bool ad_is_arithmetic(const ad_node *node);
void ad_reverse_operation(ad_stage *s, const ad_node *node);

/* Whether the derivative by that operand needs a test for a zero adjoint. */
bool ad_needs_test(const ad_node *node, unsigned operand);

/* Whether any of the floats is a NaN, or perhaps whether two are opposite infinities. */
bc_ref ad_has_nan(ad_stage *s, const bc_ref *floats, uint32_t count);

/* Reverses the arithmetic among these nodes, if that is faster this way; or returns false. */
bool ad_reverse_without_tests(ad_stage *s, ad_node *const *nodes, uint32_t count);

/* ---- reverse.c ---- */

/* Starts a slice with the values of the region's own nodes that its backward code needs. */
void ad_slice_for_reverse(ad_tree *tree, const ad_region *region, ad_slicing slicing);

/* The region must have run forward, and the adjoints of what it gives must be set. */
void ad_reverse_region(ad_stage *s, const ad_region *region);

/* Replays the whole kernel, and runs it backward. */
void ad_reverse_kernel(ad_stage *s);

/* ---- loops.c ---- */

void ad_reverse_loop(ad_stage *s, ad_node *loop);

/* The backward code of a trip that has just run forward. */
void ad_reverse_trip(ad_stage *s, const ad_node *loop);

/* ---- totals.c ---- */

typedef struct ad_held {
    ad_node *load;
    bc_ref sum, indices[KVM_MAX_RANK];
    bool shares_indices; /* with the one before */
} ad_held;

typedef struct ad_totals {
    const ad_node *loop;
    BC_LIST(ad_held) held;
    bc_ref rank, lanes, turn; /* this lane's place among the active ones; their count; and who holds next */
} ad_totals;

ad_totals ad_start_totals(ad_stage *s, const ad_node *loop);

/* Behind the backward code of each trip. */
void ad_hold_totals(ad_stage *s, const ad_totals *totals);

/* Opens an `if` for when every lane holds a sum. They must be given then, and behind the loop. */
void ad_if_all_hold(ad_stage *s, const ad_totals *totals);
void ad_give_totals(ad_stage *s, const ad_totals *totals);

/* ---- speculate.c ---- */

/* Runs a loop that only accumulates without the tests for zero adjoints, if that is possible and worth it.
 * Then it returns true, within an `if` where the loop must go on with them from its carried values. */
bool ad_speculate(ad_stage *s, const ad_totals *totals, ad_nodes carried);

/* ---- memory.c ---- */

/* Whether each thread may update the adjoint's elements with plain loads and stores. */
static inline bool ad_is_private(const ad_array *array) {
    return array->is_owned && !(array->has_extremes && array->takes);
}

static inline bool ad_has_terms(const ad_array *array) {
    return array->space == AD_GLOBAL && array->takes && array->gives && !ad_is_private(array);
}

static inline bool ad_marks_writes(const ad_array *array) {
    return ad_has_terms(array) && array->gives_late;
}

static inline bool ad_has_copies(const ad_tree *tree, const ad_array *array) {
    if (array->space == AD_SHARED) return array->takes && !ad_is_private(array);
    return ad_marks_writes(array) && tree->synchronizes;
}

/* The array that a load's exact sum goes to. */
static inline ad_role ad_sum_role(const ad_array *array) {
    return array->takes ? AD_TERMS : AD_ADJOINT;
}

/* Whether the backward code of a region updates the warps' copies of an adjoint. */
bool ad_updates_copies(const ad_tree *tree, const ad_region *region);

/* `x[i] = x[i] + v` leaves the adjoint of x as it is. This finds such stores, and makes their loads inactive.
 */
void ad_find_updates(ad_context *context);

/* Adds to the adjoint of the element that a load read. */
void ad_give(ad_stage *s, const ad_node *load, bc_ref term);
void ad_reverse_write(ad_stage *s, const ad_node *write);

/* Reverses the accesses to several components of one element together, if they are plain; or returns false.
 */
bool ad_reverse_element(ad_stage *s, ad_node *const *accesses, uint32_t count);

/* The last stage for an array whose adjoint was kept in parts, and the scalar of one of its threads. */
void ad_write_merge(ad_context *context, const ad_array *array);
bc_ref ad_load_own(ad_stage *s, ad_role role, const ad_array *array);

/* ---- extremes.c ---- */

void ad_run_extreme(ad_stage *s, const ad_node *atomic);
bc_ref ad_take_extreme(ad_stage *s, const ad_node *atomic);
bc_ref ad_leave_extreme(ad_stage *s, const ad_array *array, bc_ref adjoint);

/* The first ends the stage that finds extremes, and the second runs an atomic in the one that counts ties. */
void ad_save_block_extremes(ad_stage *s, const ad_array *array);
void ad_count_block_tie(ad_stage *s, const ad_node *atomic);

/* What any write to such an array gets of its element's adjoint. */
bc_ref ad_share_block_extreme(ad_stage *s, const ad_node *write, bc_ref adjoint);

/* ---- collectives.c ---- */

/* The adjoint of the first operand of a warp or block instruction. */
bc_ref ad_reverse_collective(ad_stage *s, const ad_node *node, bc_ref adjoint);

/* ---- gather.c ---- */

/* Writes the stage that gathers, if any loads are worth it, and sets their `gathered`. */
void ad_write_gather(ad_context *context);

/* Notes in the plan of the last stage whether it only zeroes a box; see clearing.h. */
void ad_note_clearing(ad_stage *s);

/* Whether a load's adjoint may be its group's total itself, which spares an addition. */
bool ad_continues_total(const ad_stage *s, const ad_node *load);

/* Whether a gathered load read the element that its offset names. */
bc_ref ad_is_at_offset(ad_stage *s, const ad_node *load);

#endif
