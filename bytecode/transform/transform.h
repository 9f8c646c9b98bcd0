/* Transformations from module to module.
 *
 * A pass rewrites lowered code for one target. A transformation works on code as it is written, and makes a
 * new module, which is verified like any other. So it may add parameters, funcs and kernels, every executor
 * can run its output, and a fault in it cannot break memory safety. The source module is never changed, and
 * must outlive the new one, which borrows its names and tables.
 *
 * Most transformations treat some arrays specially. Those are **marked**, and a mark follows an array into
 * each func that it is passed to: a func is copied once for each set of marked parameters that it is called
 * with. A marked array may have a **companion**, a further array parameter that is passed along with it.
 *
 * Everything here runs under bc_try. */
#ifndef BYTECODE_TRANSFORM_TRANSFORM_H
#define BYTECODE_TRANSFORM_TRANSFORM_H

#include "bytecode/builder.h"
#include "bytecode/module.h"

/* A module in the making. */
typedef struct bc_transform {
    const bc_module *source;
    bc_module *module;
    bc_arena *scratch;
    bc_map names;    /* that are taken */
    bool *is_copied; /* for each function of the source, whose first copy keeps its name */
} bc_transform;

/* What a transformation does about marked arrays. */
typedef struct bc_rewriter {
    kvm_access access;  /* that a marked parameter gets */
    kvm_type companion; /* rank 0: there is none */
    /* Emits what replaces an access to a marked array, and returns true; or returns false to keep it. */
    bool (*rewrite)(bc_builder *b, const bc_inst *access, bc_ref companion, void *context);
    void *context;
} bc_rewriter;

/* Starts a module in `arena` that has the source's files and tables, and no functions. Times are reported
 * under the name of `kernel`. */
bc_transform bc_begin_transform(bc_arena *arena, const bc_module *source, uint32_t kernel);

/* The name, or one like it, that nothing in the module has yet. */
const char *bc_unique_name(bc_transform *t, const char *wanted);

/* Copies a function of the source and all that it calls or launches, and returns its new number. `marked` has
 * a bit for each marked parameter. Their companions follow the other parameters, in the same order. */
uint32_t bc_copy_function(bc_transform *t, uint32_t function, uint64_t marked, const bc_rewriter *rewriter);

/* The same, without marks or lines, for a function of another module, which has no tables. */
uint32_t bc_link_function(bc_transform *t, const bc_module *library, const char *name);

/* Verifies the module. If it has outgrown a limit of the language, throws KVM_ERROR_UNSUPPORTED with a
 * message that starts with `purpose`, such as "to make its sums exact". */
bc_module *bc_end_transform(bc_transform *t, const char *purpose, kvm_error *error);

#endif
