/* A module: tables and functions. It lives in one arena, and does not change once it is verified. */
#ifndef BYTECODE_MODULE_H
#define BYTECODE_MODULE_H

#include "bytecode/code.h"

typedef struct bc_table {
    const char *name;
    kvm_type type; /* an `in` array */
    uint8_t rows;  /* 0 unless its elements are matrices */
    uint32_t shape[KVM_MAX_RANK];
    const void *data; /* packed elements, aligned to 8 bytes */
    size_t size;
} bc_table;

typedef struct bc_param {
    const char *name; /* NULL for a result that has none */
    kvm_type type;
    uint8_t
        rows; /* of an array's matrices; or of a matrix, whose other rows are the next parameters; else 0 */
    bool has_default; /* never for a result; only a shader's `in` array has one, which is empty */
    uint64_t default_bits[KVM_MAX_COMPONENTS];
    const kvm_binding *binding; /* a shader's; in another function, set by the verifier. May be NULL */
} bc_param;

/* How many parameters stand for one of the source's, from this one on. */
static inline unsigned bc_param_width(const bc_param *param) {
    return param->rows && !param->type.rank ? param->rows : 1;
}

/* What the verifier learns about a function, together with everything that it calls. */
typedef struct bc_facts {
    uint64_t inst_count;   /* after inlining; saturates */
    uint64_t math_count;   /* likewise, and for each component */
    uint32_t nesting;      /* after inlining */
    uint64_t shared_bytes; /* for a block */
    uint64_t local_bytes;  /* for a thread */
    uint32_t features;     /* kvm_feature bits */
    bool needs_whole_blocks;
    bool uses_warps;
    bool prints;
    bool has_broadcasts; /* its own barriers are uniform only because of the block's size */
} bc_facts;

typedef struct bc_function {
    const char *name;
    kvm_function_kind kind;
    bool fast;
    uint32_t block[3]; /* a kernel's; else zeros */
    uint32_t adjoint;  /* of a func: the func that gives its derivative, plus one; or 0 */
    bc_loc loc;        /* its first line */
    bc_loc end_loc;    /* its `end`, which is no instruction */
    BC_LIST(bc_param) params;
    BC_LIST(bc_param) results;
    bc_code code; /* as written; code.params holds each parameter's register */

    bc_code scalar;                         /* set by the verifier */
    bc_facts facts;                         /* likewise */
    const struct bc_array_uses *array_uses; /* likewise, if the whole module is sound */
} bc_function;

typedef struct bc_file {
    const char *name; /* what the module stores: relative to the main source's folder */
    const char *path; /* what messages show */
} bc_file;

typedef struct bc_module {
    bc_arena *arena;
    uint32_t version;      /* of the file that it was read from, else 0 */
    const char *made_from; /* the name of the kernel that transform/transform.h made it from; else NULL */
    BC_LIST(bc_file) files;
    BC_LIST(bc_table) tables;
    BC_LIST(bc_function) functions;
} bc_module;

static inline uint32_t bc_block_threads(const bc_function *kernel) {
    return kernel->block[0] * kernel->block[1] * kernel->block[2];
}

bc_module *bc_module_new(bc_arena *arena);

/* Appends an empty function. The pointer holds until the next one. */
bc_function *bc_add_function(bc_module *module, kvm_function_kind kind, const char *name);

/* Appends a parameter, and returns its register. */
bc_ref bc_add_param(bc_module *module, bc_function *function, bc_param param);

/* The value's `rows`, or its table's. */
unsigned bc_rows_of(const bc_module *module, const bc_code *code, bc_ref ref);

void bc_set_place(const bc_module *module, bc_loc loc, kvm_place *place);

/* "kernel", "func" or "host function". */
const char *bc_function_kind_name(kvm_function_kind kind);

/* Whether `name` is letters, digits and underscores, and starts with no digit. */
bool bc_is_identifier(const char *name);

#endif
