/* Reverse-mode differentiation of one launch, as a transformation (transform/transform.h).
 *
 * The **adjoint** of a value is the derivative of the loss by it. An array's adjoint is an array of the same
 * shape and components, whose scalar is bc_widened of the array's. The **backward stages** of a launch turn
 * the adjoints of what its arrays held after it into those of what they held before, in place. They add to
 * the adjoints of its float arguments, and change none of the launch's own arrays.
 *
 * A mask has a bit for each parameter. Everything here runs under bc_try. */
#ifndef BYTECODE_GRADIENT_GRADIENT_H
#define BYTECODE_GRADIENT_GRADIENT_H

#include "bytecode/analysis/array_uses.h"
#include "bytecode/lower.h"

/* A bit for each axis that has more than one thread. Which elements belong to one thread depends on it. */
static inline unsigned bc_spread_axes(const uint32_t threads[3]) {
    return (threads[0] > 1) | (threads[1] > 1) << 1 | (threads[2] > 1) << 2;
}

/* The type as which a parameter is differentiated. A shader's block of words counts as an array of f32, in
 * which the other members are the bits of floats. One with atomics cannot. */
static inline kvm_type bc_differentiated_type(const bc_function *kernel, uint32_t index) {
    const bc_param *param = &kernel->params.at[index];
    kvm_type type = param->type;
    bool is_block = type.rank && param->binding && !param->binding->is_packed;
    if (is_block && type.scalar == KVM_U32 && !kernel->array_uses->params[index].has_atomics)
        type.scalar = KVM_F32;
    return type;
}

/* A **basis** is a matrix of vectors from `svd` or `eigen`. Where two values are equal, its columns may turn
 * in their plane, and a gradient is right only if the loss does not show that turn. See bases.h. */
enum { BC_PLANES = 3, BC_ALL_PLANES = (1 << BC_PLANES) - 1 };

/* What a launch does to its arguments. It errs on the safe side, and never refuses. */
typedef struct bc_dependence {
    uint64_t reads;  /* the arrays whose earlier contents a thread may see */
    uint64_t writes; /* the arrays that may change */
    uint64_t bases;  /* those among them that take a basis */

    /* For an array that is written: the parameters from which a derivative can reach it, itself included.
     * An integer array has sources if it takes a float's bits, so that reading them back can be refused. */
    uint64_t sources[BC_MAX_KERNEL_PARAMS];

    bool repeats;     /* a second launch on the same arguments gives the same bits, unless it has a race */
    bc_loc unordered; /* otherwise, an atomic whose order shows */
} bc_dependence;

const bc_dependence *bc_find_dependence(bc_arena *arena, const bc_module *module, uint32_t kernel,
                                        unsigned spread_axes);

/* Its bytes are a key for a cache. */
typedef struct bc_adjoint_request {
    uint64_t inputs;  /* the arrays and float arguments whose adjoints before the launch are wanted */
    uint64_t outputs; /* the arrays whose adjoints after the launch may not be zero */
    uint64_t bases;   /* the inputs in which an earlier launch left a basis */
    uint64_t
        unshown[BC_PLANES]; /* the outputs that take a basis, whose turn in a plane no later work shows */
    uint32_t kernel;
    uint32_t spread_axes;
} bc_adjoint_request;

typedef enum bc_adjoint_source {
    BC_PRIMAL,    /* argument `index`. An array is only read, and must hold what it did before the launch */
    BC_ADJOINT,   /* the adjoint of argument `index`. A scalar's or vector's is an array of its components */
    BC_TEMPORARY, /* temporary `index` */
    BC_NUMBER     /* the u32 `index` */
} bc_adjoint_source;

typedef struct bc_adjoint_arg {
    bc_adjoint_source source;
    uint32_t index;
    /* An array's shape for the stage's parameter: the same bytes, but perhaps as a plain run of scalars. */
    uint32_t shape[KVM_MAX_RANK];
} bc_adjoint_arg;

/* An ordinary launch of so many threads, which may have exact sums. None is empty. */
typedef struct bc_adjoint_stage {
    uint32_t kernel; /* in the adjoint's module */
    uint32_t threads[3];
    const bc_adjoint_arg *args; /* one for each of its parameters */
} bc_adjoint_stage;

/* An array that lives from the first stage that names it to the last stage. */
typedef struct bc_adjoint_temporary {
    uint64_t size;    /* in bytes */
    uint32_t copy_of; /* it starts as a copy of this BC_PRIMAL array; with BC_NONE, as zeros */
    /* Unless this is BC_NONE, it names a temporary whose first u32 an earlier stage sets to a count of rows.
     * Then `size` is that of one row, and the count takes the place of shape[0] in every argument. */
    uint32_t rows_from;
} bc_adjoint_temporary;

typedef struct bc_adjoint_stages {
    BC_LIST(bc_adjoint_stage) list; /* to run in this order; there may be none */
    BC_LIST(bc_adjoint_temporary) temporaries;
} bc_adjoint_stages;

typedef struct bc_adjoint {
    bc_module *module; /* verified; NULL if there is nothing to run */
    uint64_t primals;  /* the arrays that some stage needs as BC_PRIMAL, or as a copy */

    /* The parameters that some stage takes as BC_ADJOINT. No two may overlap. One that is not among the
     * request's outputs may start as zeros, and one that is not among its inputs ends with no meaning. */
    uint64_t adjoints;

    unsigned shown_planes; /* a bit for each in which the outputs may show a turn of the request's `bases` */

    const struct bc_adjoint_plan *plan;
} bc_adjoint;

/* A stage traps where its values show that the gradient cannot be right. This makes a refusal of such a trap,
 * and leaves any other error as it is. It gives the status, and never throws. */
kvm_status bc_restate_refusal(kvm_error *error);

/* If no right gradient can be made, this throws KVM_ERROR_UNSUPPORTED, and `error` has the line, the cause
 * and the way out. The source module must outlive the result, which never changes. */
const bc_adjoint *bc_differentiate(bc_arena *arena, const bc_module *source, bc_adjoint_request request,
                                   kvm_error *error);

/* The stages for one launch, which has threads along every axis. Of `args` it reads only the shapes. It
 * throws KVM_ERROR_UNSUPPORTED if a temporary would be too large to index. */
bc_adjoint_stages bc_schedule_adjoint(bc_arena *arena, const bc_adjoint *adjoint, const uint32_t threads[3],
                                      const bc_argument *args, kvm_error *error);

#endif
