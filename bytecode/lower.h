/* From a verified function to the code that an executor or the host interpreter runs.
 *
 * In lowered code:
 *   - Every value is a scalar or an array. Flow is IF, ELSE, LOOP, END, BREAK and CONTINUE (these two
 *     with or without a condition) and an unconditional RETURN. A LOOP repeats until a BREAK.
 *   - None of BC_CASES_UNLOWERED (op_cases.h) appears, and no math or rand instruction unless the target
 * keeps it.
 *   - Only ASSERT and the CHECK_ instructions trap. A check comes before whatever relies on it, and one
 *     check may cover many later accesses: a thread that has failed one must touch no array again.
 *   - An access has one index: the element's number in row-major order, a u32 or (`wide`) a u64.
 *     It reads or writes the single component that bc_access_component names.
 *   - A shift's count has the type of its first operand, and is still taken modulo the width.
 *
 * In a lowered kernel, moreover:
 *   - There is no call, and every array is a parameter, a table, or a shared or local array value,
 *     which the executor zeroes before the block starts. `bdim` has become constants.
 *   - No parameter is assigned, and every path assigns a register before it reads it. So the assignment of
 *     a register that has only one dominates its uses.
 *   - A loop that was a `for` is counted; see analysis/loops.h.
 *   - The only warp shuffle is WARP_SHFL, and WARP_UNIQUE has become WARP_MATCH.
 *
 * check.c holds the passes to these rules. */
#ifndef BYTECODE_LOWER_H
#define BYTECODE_LOWER_H

#include "bytecode/eval.h"
#include "bytecode/module.h"
#include "bytecode/settings.h"

/* A driver's optimiser may get some integer arithmetic wrong, so no bounds check may be dropped on the
 * strength of it. An id's own range, a mask, a comparison of u32s, and the sums and products that every
 * address needs always prove a bound. */
typedef enum bc_distrust {
    BC_DISTRUSTS_NOTHING,
    BC_DISTRUSTS_RANGES,          /* no other range does, such as that of a `min`, a shift or a conversion */
    BC_DISTRUSTS_RANGES_AND_EDGES /* nor does a test that keeps i off the edges prove x[i - 1] and x[i + 1] */
} bc_distrust;

/* What an executor wants of a kernel. */
typedef struct bc_target {
    /* The variant; see bc_fits_narrow and bc_guard_holds. */
    bool wide;
    bool guards_hold;

    /* Whether the executor runs this math or RAND_U32 instruction itself. NULL keeps none. */
    bool (*keeps)(bc_op op, kvm_scalar type, bool fast);

    bc_distrust distrusts_arithmetic;

    /* No driver will write short loops out. */
    bool unrolls;

    /* A GPU's compiler follows, which writes out no loop that has checks in it. */
    bool unrolls_accesses;

    /* No driver will contract a `fast` kernel, or make selects of short `if`s. */
    bool contracts, selects;

    /* Only masks and shifts are better than a division by a constant, which is easier to see through. */
    bool divides;

    /* The caller runs passes of its own, and simplifies after them. */
    bool simplifies_later;

    const bc_settings *settings; /* or NULL */
} bc_target;

/* A bounds check that the launch can decide: it passes in every thread if the launch's threads along `axis`,
 * plus `offset`, do not exceed the array's length. Along BC_NO_AXIS there is one thread. */
typedef struct bc_guard {
    uint32_t param; /* indexes the function's parameters */
    uint32_t dimension, axis, offset;
} bc_guard;

enum { BC_NO_AXIS = 3 };

typedef struct bc_kernel {
    const bc_module *module;
    const bc_function *function;
    bc_code code;             /* code.params: the function's parameters, a vector as its components */
    BC_LIST(bc_guard) guards; /* the checks that `guards_hold` drops, whether or not it was set */
} bc_kernel;

/* A host function, or a func that one calls. Calls stay, with vectors passed and returned as their
 * components, and so do the arguments of a launch. FILL has one value for each component of the element.
 * A local array has become an ALLOC, and indices are wide. A function with results ends in a RETURN.
 *
 * It runs under bc_try, allocates only in `arena`, and may run on many threads for one module. Code that
 * outgrows BC_MAX_LOWERED_INSTS fills in `error` and throws KVM_ERROR_UNSUPPORTED. */
bc_code *bc_lower_host(bc_arena *arena, const bc_module *module, uint32_t function,
                       const bc_settings *settings, kvm_error *error);

/* The kernel's own `call` that a lowered instruction was inlined through; its line is 0 if there is none. */
static inline bc_loc bc_call_site(const bc_function *kernel, const bc_inst *inst) {
    const bc_inst *written =
        inst->origin < kernel->code.insts.count ? &kernel->code.insts.at[inst->origin] : NULL;
    return written && written->op == BC_CALL ? written->loc : (bc_loc){0};
}

/* Whether an instruction is an atomic whose updates give the same however they are ordered and grouped. */
static inline bool bc_is_order_free(const bc_code *code, const bc_inst *inst) {
    bc_op op = bc_atomic_operation(inst->op);
    return op != BC_NOP && !inst->dst_count &&
           !(op == BC_ADD && bc_is_float(bc_scalar_of(code, inst->src[0])));
}

typedef struct bc_param_component {
    uint32_t param, component;
} bc_param_component;

/* Which of the function's parameters one of code.params is. */
bc_param_component bc_find_param(const bc_kernel *kernel, bc_ref value);

/* Whether an array argument lets a kernel run without `wide`: under 2^31 scalars, and each dimension too. */
bool bc_fits_narrow(kvm_type type, const uint32_t *shape);

static inline bool bc_guard_holds(bc_guard guard, const uint32_t threads[3], const uint32_t *shape) {
    uint64_t count = guard.axis == BC_NO_AXIS ? 1 : threads[guard.axis];
    return count + guard.offset <= shape[guard.dimension];
}

/* BC_UNCHECKED is lowered with `guards_hold`, and BC_WIDE with `wide`. */
typedef enum bc_checks { BC_UNCHECKED, BC_CHECKED, BC_WIDE } bc_checks;

/* What a launch gives one parameter. */
typedef struct bc_argument {
    const uint32_t *shape; /* an array's */
    uint64_t address;      /* an array's, on a device that has addresses */
    const uint64_t *bits;  /* a scalar's, or a vector's components' */
} bc_argument;

/* The fewest checks that are safe for a launch, given the guards of the BC_UNCHECKED variant. */
bc_checks bc_choose_checks(const bc_function *kernel, const bc_guard *guards, uint32_t guard_count,
                           const uint32_t threads[3], const bc_argument *args);

#endif
