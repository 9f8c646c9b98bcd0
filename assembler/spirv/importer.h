/* The state of one import, and its parts.
 *
 * Every value is flattened to scalars and every call is written out, so a pointer is always known to be a
 * path into one variable. Each kernel is translated twice: a survey, whose code is dropped, learns how each
 * variable is used, and the second pass stores it accordingly. All work is charged to one budget, and
 * recursion follows only types and control flow, whose depths are limited. */
#ifndef ASSEMBLER_SPIRV_IMPORTER_H
#define ASSEMBLER_SPIRV_IMPORTER_H

#include "assembler/spirv/import.h"
#include "bytecode/analysis/flow.h"
#include "bytecode/builder.h"

#include <spirv/unified1/spirv.h>

enum { SPV_MAX_TYPE_DEPTH = KVM_MAX_LAYOUT_DEPTH, SPV_MAX_SCALARS = 1 << 20 };

/* The name and decorations of an id, or of a struct's member. */
typedef struct spv_notes {
    const char *name;
    uint32_t builtin, spec_id, set, binding, offset, array_stride, matrix_stride;
    bool is_builtin, has_spec_id, is_block, is_buffer_block, is_row_major, is_readonly, is_writeonly,
        is_volatile;
} spv_notes;

typedef enum spv_kind {
    SPV_OPAQUE,
    SPV_BOOL,
    SPV_INT,
    SPV_FLOAT,
    SPV_VECTOR,
    SPV_MATRIX,
    SPV_ARRAY,
    SPV_RUNTIME_ARRAY,
    SPV_STRUCT,
    SPV_POINTER,
    SPV_IMAGE, /* also one that is combined with a sampler */
    SPV_SAMPLER
} spv_kind;

typedef struct spv_member {
    const struct spv_type *type;
    const spv_notes *notes;
    uint32_t first_scalar, first_leaf;
} spv_member;

typedef struct spv_type {
    spv_kind kind;
    const spv_notes *notes;
    const char *unsupported;        /* what it holds that cannot be imported, in the plural */
    const struct spv_type *scalar;  /* of a scalar, vector or matrix */
    const struct spv_type *element; /* a component, column, element or pointee */
    const spv_member *members;
    uint32_t length;  /* elements or members */
    uint32_t scalars; /* when flattened; stops above SPV_MAX_SCALARS */
    uint32_t leaves;  /* the same, counting one element of each array, matrix and vector */
    uint32_t depth;
    uint32_t width; /* in bits */
    bool is_signed;
    bool is_opaque; /* it is or holds an image or a sampler, and so has no values */
    struct {
        const struct spv_type *channel;
        SpvDim dim;
        SpvImageFormat format;
        bool is_arrayed, is_depth, is_storage, has_sampler;
    } image;
} spv_type;

typedef enum spv_address { SPV_CLAMP, SPV_REPEAT, SPV_MIRROR, SPV_BORDER } spv_address;

typedef struct spv_sampler {
    bool is_nearest;
    spv_address address;
    bc_op compare; /* of a reference with a depth */
} spv_sampler;

/* An 8- or 16-bit integer is kept extended by its type's sign, and a half as the f32 of the same value. */
typedef struct spv_value {
    const spv_type *type;
    bc_ref *parts;
} spv_value;

typedef enum spv_storage_kind {
    SPV_REGISTERS, /* `refs` has one for each scalar */
    SPV_BUILTIN,
    SPV_LEAVES,   /* `refs` has an array for each leaf, with a dimension for each index on the way there */
    SPV_TYPED,    /* `refs` is one array of scalars or vectors, or an image; a sampler has none */
    SPV_WORDS,    /* `refs` is one array of words, in the declared layout. They have 32 bits, unless this is a
                     view of another buffer's array */
    SPV_MEMBERS,  /* each member of a struct has storage of its own */
    SPV_ELEMENTS, /* so has each element of an array of blocks, images or samplers */
    SPV_REFUSED
} spv_storage_kind;

typedef struct spv_storage {
    spv_storage_kind kind;
    struct spv_id *variable;
    const spv_notes *layout; /* of the member that this stores, if any */
    bc_ref *refs;
    struct spv_storage *members;
    const bc_ref *initial; /* a table that stands for the one array while that is empty; or NULL */
    const char *unsupported;
    bool *is_read; /* a uniform's flag among the `members_read`; else NULL */
    bool is_table, is_volatile;
    bool has_views;                 /* another variable has the same array, and one of them is written */
    const struct spv_storage *next; /* the same part of the next of those elements */
    const char *count_setting;      /* the name of the define that gives their number, if one does */
    const struct spv_format *format;
    const spv_sampler *sampler;
} spv_storage;

/* An index that no array's own check covers. */
typedef struct spv_check {
    bc_ref holds, index;
    const spv_type *type; /* what it goes into */
    const char *count_setting;
    const struct spv_check *outer;
} spv_check;

/* Each bc_ref may be BC_NONE. */
typedef struct spv_pointer {
    const spv_storage *storage;
    const spv_type *type;
    uint64_t offset;            /* in scalars, leaves, components or bytes, as suits the storage */
    bc_ref words, bytes;        /* added to an offset in bytes */
    bc_ref component;           /* added to an offset in scalars or components */
    uint32_t components;        /* what that may choose from */
    bc_ref choice;              /* how many steps along the storage's `next` */
    const spv_check *checks;    /* the innermost, or NULL */
    const spv_sampler *sampler; /* that an image has been combined with */
    bool is_robust;             /* an access out of bounds gives 0, and writes nothing */
    const spv_notes *layout;    /* of the innermost member */
    bool is_inner;
    uint32_t rank;
    bc_ref indices[KVM_MAX_RANK];
} spv_pointer;

/* How a kernel uses a variable. */
typedef struct spv_usage {
    uint32_t kernel; /* which one, plus one */
    bool is_used, is_read, is_written, is_indexed, is_changed, has_wide_atomic;
    bc_loc first_use;
    bool is_set;        /* the constant is stored on every way to the current instruction */
    bool *members_read; /* for each parameter of a uniform */
    uint32_t constant;  /* the one constant that is stored in it whole, unless it `is_changed` */
} spv_usage;

typedef struct spv_id {
    uint32_t number;
    spv_notes notes;
    uint32_t at;      /* the word where it is defined, if that is outside a block or starts one; else 0 */
    uint32_t line_at; /* the OpLine that applies there, or 0 */
    const char *text; /* of a string or an instruction set */
    uint32_t file;    /* a string's, plus one */
    spv_usage usage;

    struct spv_meaning {
        uint32_t pass; /* the rest is stale unless this is the current one */
        const spv_type *type;
        spv_value value;
        bool is_constant;
        const spv_pointer *pointer;
        const spv_storage *storage; /* a variable's */
        bc_ref *incoming;           /* a phi's, for the call numbered `call` */
        uint32_t call, phi_at;
        uint32_t scope; /* a label's, while a branch to it leaves one */
        bool is_running;
        bool is_copied; /* a phi has its value in that call */
        bool is_relay;  /* a merge block that is written out for each branch to it */
    } is;
} spv_id;

typedef struct spv_inst {
    const uint32_t *words;
    uint32_t count, at;
    SpvOp op;
} spv_inst;

/* Control flow is first written as nested scopes, each of which code inside it may leave. */
enum { SPV_OPEN = BC_OP_LIMIT, SPV_CLOSE, SPV_LEAVE };
typedef enum spv_scope_kind { SPV_PLAIN, SPV_LOOP, SPV_LOOP_BODY } spv_scope_kind;

typedef struct spv_scope {
    spv_scope_kind kind;
    bool is_left;
} spv_scope;

typedef struct spv_importer {
    const spv_request *request;
    spv_fault *fault;
    bc_arena *arena;
    uint64_t budget;

    const uint32_t *words;
    uint32_t word_count, bound;
    bc_map id_slots, member_slots, spec_defines; /* each plus one */
    BC_LIST(spv_id *) ids;
    BC_LIST(spv_notes *) member_notes;
    BC_LIST(uint32_t) entry_points, modes, globals; /* where the instructions are */
    spv_id *workgroup_size;
    bc_map block_defaults; /* by the id of a constant that is a block's size */

    BC_LIST(const char *) unread_sources;
    bc_map source_words; /* see source_order.c */

    spv_inst inst;
    uint32_t pass, kernel_number;
    bool is_survey;
    bc_arena *scratch; /* for one pass, as is all that follows */
    bc_module *module;
    bc_function *kernel;
    bc_builder b;
    BC_LIST(bc_inst) prologue;
    BC_LIST(spv_scope) scopes;
    BC_LIST(spv_usage *) set_variables; /* those that are `is_set`, oldest first */
    uint32_t calls;
    bool has_barrier, is_robust;
    uint32_t block_fence; /* the last fence that only the block needs, plus one */
} spv_importer;

/* ---- reader.c: words and ids ---- */

_Noreturn void spv_refuse(spv_importer *im, const char *format, ...) BC_PRINTF(2, 3);
_Noreturn void spv_refuse_instruction(spv_importer *im);
_Noreturn void spv_corrupt(spv_importer *im, const char *why);
#define SPV_NEED(im, condition, why) ((condition) ? (void)0 : spv_corrupt(im, why))
void spv_charge(spv_importer *im, uint64_t steps);

/* Checks the header, and notes names, decorations and where everything is. */
void spv_index(spv_importer *im);

/* Makes the instruction at a word the current one, and returns where the next is. */
uint32_t spv_fetch(spv_importer *im, uint32_t at);

/* These read word `k` of the current instruction. */
uint32_t spv_word(spv_importer *im, uint32_t k);
const char *spv_string(spv_importer *im, uint32_t k);
spv_id *spv_id_at(spv_importer *im, uint32_t k);

spv_id *spv_find(spv_importer *im, uint32_t number);
const spv_notes *spv_member_notes(spv_importer *im, uint32_t type, uint32_t member);
void spv_set_line(spv_importer *im, spv_id *file, uint32_t line, uint32_t column);
void spv_go_to_line_of(spv_importer *im, const spv_id *id);

/* A copy in the module's arena, or NULL if the name is no identifier. */
const char *spv_identifier(spv_importer *im, const char *name);

/* ---- types.c ---- */

bool spv_declare_type(spv_importer *im);
const spv_type *spv_type_at(spv_importer *im, uint32_t k);
kvm_scalar spv_register_type(const spv_type *scalar);
kvm_scalar spv_memory_type(const spv_type *scalar);

/* The type of a composite's child, and where its scalars start. */
const spv_type *spv_child(spv_importer *im, const spv_type *type, uint64_t index, uint32_t *first_scalar);

/* ---- constants.c ---- */

void spv_match_defines(spv_importer *im);
bool spv_declare_constant(spv_importer *im);
uint32_t spv_constant_at(spv_importer *im, uint32_t k);

/* ---- settings.c ---- */

_Noreturn void spv_refuse_define(spv_importer *im, const char *define, const char *why);

/* The define OWNER.KEY, or NULL. */
const char *spv_find_setting(spv_importer *im, const char *owner, const char *key);

/* These refuse a define with another value. */
uint32_t spv_read_choice(spv_importer *im, const char *define, const char *const *choices, uint32_t count);
uint32_t spv_read_count(spv_importer *im, const char *define);

bool spv_wants_robust_access(spv_importer *im);
spv_sampler spv_read_sampler(spv_importer *im, const char *name);

/* ---- values.c ---- */

spv_value spv_new_value(spv_importer *im, const spv_type *type);
spv_value spv_zero(spv_importer *im, const spv_type *type);
spv_value spv_value_at(spv_importer *im, uint32_t k);
spv_value spv_numbers_at(spv_importer *im, uint32_t k); /* a scalar, vector or matrix */
bc_ref spv_scalar_at(spv_importer *im, uint32_t k);

/* Gives the current instruction its result, whose parts the caller fills in. */
spv_value spv_result(spv_importer *im);
spv_value spv_numbers_result(spv_importer *im);

/* A scalar stands for each part. */
bc_ref spv_part(spv_importer *im, spv_value value, uint32_t k);
bc_ref *spv_new_registers(spv_importer *im, const spv_type *type, const char *name);

/* Like the builder's, but constants are folded. */
bc_ref spv_op1(spv_importer *im, bc_op op, bc_ref x);
bc_ref spv_op2(spv_importer *im, bc_op op, bc_ref x, bc_ref y);
bc_ref spv_op3(spv_importer *im, bc_op op, bc_ref x, bc_ref y, bc_ref z);
bc_ref spv_op_int(spv_importer *im, bc_op op, bc_ref x, int64_t y);
bc_ref spv_to(spv_importer *im, kvm_scalar type, bc_ref x);
bc_ref spv_bits(spv_importer *im, kvm_scalar type, bc_ref x);
bc_ref spv_u32(spv_importer *im, uint64_t value);
bc_ref spv_like(spv_importer *im, bc_ref model, double value);
bool spv_is_known(const spv_importer *im, bc_ref ref, uint64_t *bits);

/* An integer's low `width` bits, read as signed or unsigned. */
bc_ref spv_extend(spv_importer *im, bc_ref x, uint32_t width, bool is_signed);
bc_ref spv_integer(spv_importer *im, spv_value value, uint32_t k, bool is_signed);

/* Wraps or rounds a result to a scalar type. */
bc_ref spv_fit(spv_importer *im, const spv_type *scalar, bc_ref x);

/* Between a scalar and its bits, in a u32 or a u64. */
bc_ref spv_encode(spv_importer *im, const spv_type *scalar, bc_ref x);
bc_ref spv_decode(spv_importer *im, const spv_type *scalar, bc_ref bits);

/* `x` may be BC_NONE, which stands for true. */
bc_ref spv_both(spv_importer *im, bc_ref x, bc_ref y);
bc_ref spv_length(spv_importer *im, bc_ref array, uint32_t dimension);
void spv_assert(spv_importer *im, bc_ref condition, const char *text);
bc_ref spv_choose(spv_importer *im, const bc_ref *parts, uint32_t count, bc_ref index);

/* ---- floats.c ---- */

/* Each gives an f32 that rounds to the half nearest to the exact result. */
bc_ref spv_narrow_for_half(spv_importer *im, bc_ref x);
bc_ref spv_fma_of_halves(spv_importer *im, bc_ref x, bc_ref y, bc_ref z);

/* `x`, negated if `other` has its sign bit set. With it an odd function keeps its derivative at 0, which
 * `abs` and `copysign` would make 0. */
bc_ref spv_turn_by(spv_importer *im, bc_ref x, bc_ref other);
/* As `copysign`, for an `x` that has that sign already unless it is 0. It too keeps the derivative. */
bc_ref spv_sign_zero(spv_importer *im, bc_ref x, bc_ref other);
/* These stay below 1, and below the divisor's magnitude. */
bc_ref spv_fract(spv_importer *im, const spv_type *type, bc_ref x);
bc_ref spv_float_remainder(spv_importer *im, const spv_type *type, bc_ref x, bc_ref y, bool is_floored);

/* ---- variables.c, parameters.c, layouts.c, pointers.c, memory.c ---- */

spv_usage *spv_usage_of(spv_importer *im, spv_id *variable);
void spv_declare_variable(spv_importer *im);
spv_pointer *spv_point_at(spv_importer *im, spv_id *variable, const spv_type *type,
                          const spv_storage *storage);
spv_value spv_read_builtin(spv_importer *im, const spv_id *variable);
void spv_declare_parameters(spv_importer *im);

/* `member` has the notes of the member whose type this is, or is NULL. Returns false if there are too many
 * parts. */
bool spv_describe_layout(spv_importer *im, const spv_type *type, const spv_notes *member, kvm_layout *layout);

/* The same type, laid out without padding. `member` gets what a block's member of that type would have. */
const spv_type *spv_pack_type(spv_importer *im, const spv_type *type, spv_notes *member);

/* A table of `array`'s type, which holds these constants of an array or matrix that has been packed so. */
bc_ref spv_pack_constants(spv_importer *im, const spv_type *type, const bc_ref *parts, kvm_type array);

spv_pointer spv_pointer_at(spv_importer *im, uint32_t k);
void spv_pointer_result(spv_importer *im, spv_pointer pointer);
spv_pointer spv_step(spv_importer *im, spv_pointer pointer, bc_ref index);
void spv_access_chain(spv_importer *im);
void spv_array_length(spv_importer *im);
void spv_check_bounds(spv_importer *im, const spv_pointer *pointer);

/* In bytes, for SPV_WORDS. */
uint32_t spv_word_size(const spv_importer *im, const spv_storage *storage);

/* Runs an action on what a pointer names. If that depends on its `choice`, the action is written out for
 * each. `results` start as constants, which the action may replace. */
typedef void spv_action(spv_importer *im, const spv_pointer *chosen, void *context, bc_ref *results);
void spv_for_chosen(spv_importer *im, const spv_pointer *pointer, spv_action *action, void *context,
                    bc_ref *results, uint32_t count);

void spv_load(spv_importer *im, spv_pointer pointer, bc_ref *parts);
void spv_store(spv_importer *im, spv_pointer pointer, spv_value value);
void spv_store_id(spv_importer *im, spv_pointer pointer, uint32_t k);

/* One access to the scalar that `pointer` names. `expected` and `value` may be BC_NONE. */
bc_ref spv_access(spv_importer *im, const spv_pointer *pointer, bc_op op, bc_ref expected, bc_ref value);

/* ---- Instructions. Each returns false if the current one is not of its kind. ---- */

bool spv_arithmetic(spv_importer *im);
bool spv_composite(spv_importer *im);
bool spv_memory(spv_importer *im);
bool spv_synchronization(spv_importer *im);
bool spv_subgroup(spv_importer *im);
bool spv_extended(spv_importer *im);
bool spv_image(spv_importer *im);

void spv_glsl_function(spv_importer *im);
bool spv_glsl_geometry(spv_importer *im, uint32_t function);
bc_ref spv_dot(spv_importer *im, spv_value a, spv_value b);
void spv_bitcast(spv_importer *im, uint32_t operand);

/* ---- control.c, jumps.c, barriers.c, rounds.c, unassigned.c, copies.c ---- */

void spv_translate_entry(spv_importer *im, spv_id *function);

/* Rewrites scopes as `break`, `continue` and `return`. */
void spv_resolve_jumps(spv_importer *im);

void spv_check_nesting(spv_importer *im);

/* A kernel's code with its places: the barriers, and NOPs that a thread may start from. They count from 1. */
typedef struct spv_rounds {
    const bc_inst *insts;
    uint32_t count;
    const uint32_t *partners;
    uint32_t *places_before; /* for each position, and the end */
    bc_ref waits_at;         /* a register with the place that a thread goes on from */
} spv_rounds;
void spv_run_in_rounds(spv_importer *im, const spv_rounds *rounds);

/* Proves the barriers uniform, or else has them checked as the kernel runs. Includes the next step. */
void spv_make_barriers_uniform(spv_importer *im);
void spv_zero_unassigned(spv_importer *im);
void spv_drop_copies(spv_importer *im);

#endif
