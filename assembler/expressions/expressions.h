/* Expressions: parsed into a tree, then evaluated into ordinary instructions, from left to right.
 *
 * A value's type is exact, weak or fixed. Literals, and arithmetic on them, are *exact*: they have no type
 * yet. A computed value whose type came from literals alone, such as `vec(0.1, 0.2)` or `sqrt(2)`, is *weak*.
 * When a weak value meets one of another type, its instructions are taken back, and it is evaluated again
 * with that type preferred. The node remembers the preference, so it goes back only once.
 *
 * A matrix is one vector register for each row, and these follow each other in the function's values. */
#ifndef ASSEMBLER_EXPRESSIONS_EXPRESSIONS_H
#define ASSEMBLER_EXPRESSIONS_EXPRESSIONS_H

#include "assembler/body.h"
#include "assembler/operators.h"

enum { ASM_MAX_DEPTH = 200, ASM_MAX_PARTS = 10000, ASM_MAX_OPERATIONS = 2000000 };

/* The types that literals take if nothing beside them has one. Either may be KVM_NO_TYPE. */
typedef struct asm_preference {
    uint8_t integer, real;
} asm_preference;

typedef enum asm_node_kind {
    ASM_LEAF,
    ASM_UNARY,
    ASM_ARITHMETIC, /* like the next two, a chain: a - b + c has three children */
    ASM_COMPARISON,
    ASM_LOGIC,
    ASM_CHOICE, /* its children are in the order of the text */
    ASM_CALL,
    ASM_INDEX, /* what is indexed, then the indices */
    ASM_MEMBER
} asm_node_kind;

struct asm_node {
    asm_node_kind kind;
    asm_operator prefix; /* a unary node's */
    asm_operator joiner; /* in a chain, what stands before this child */
    asm_span span;       /* without brackets around it */
    uint32_t end;        /* the offset behind those brackets */
    bc_loc loc;
    asm_token name;    /* of a function or a member */
    asm_operand value; /* a leaf's */
    asm_node *first, *last, *next;
    uint32_t child_count, height;
    bool is_plain;  /* it cannot trap, and has no effect: so it may be evaluated where it is not needed */
    bool is_tested; /* only its truth counts */
    asm_preference learned;
    bool must_retry;
};

typedef struct asm_values {
    asm_operand *at;
    unsigned count;
} asm_values;

static inline bool asm_is_exact(const asm_operand *operand) {
    return operand->value == BC_NONE && !operand->number.type;
}

static inline bool asm_is_float(const asm_body *body, const asm_operand *operand) {
    return asm_is_exact(operand) ? asm_number_is_float(&operand->number)
                                 : bc_is_float(asm_type_of(body, operand).scalar);
}

static inline asm_preference asm_prefer(asm_preference others, kvm_scalar type) {
    type = bc_widened(type);
    if (bc_is_int(type)) others.integer = (uint8_t)type;
    if (bc_is_float(type)) others.real = (uint8_t)type;
    return others;
}

static inline asm_preference asm_prefer_only(kvm_scalar type) {
    return asm_prefer((asm_preference){0}, type);
}

/* ---- parse.c ---- */

asm_node *asm_parse_expression(asm_body *body);

/* A name with its indices and members, as left of `=`. */
asm_node *asm_parse_place(asm_body *body);

/* One expression or more, as the children of a node. Stops before a comma that a string follows. */
asm_node *asm_parse_list(asm_body *body);

/* `f(a, b)` */
asm_node *asm_parse_call(asm_body *body);

/* Whether the word `if` is next, and has an `else` later in this expression. */
bool asm_at_choice(asm_lexer lexer);

/* ---- evaluate.c ---- */

asm_operand asm_evaluate(asm_body *body, asm_node *node, asm_preference preference);

/* The same, for a call that gives any number of results. If `is_dropped`, they need not be made. */
asm_values asm_evaluate_results(asm_body *body, asm_node *node, asm_preference preference, bool is_dropped);

/* Evaluates the children of `list` as values that will meet each other. */
asm_values asm_evaluate_together(asm_body *body, asm_node *list, asm_preference preference);

/* These give a scalar bool. */
asm_operand asm_evaluate_condition(asm_body *body, asm_node *node);
asm_operand asm_as_condition(asm_body *body, asm_operand operand);

/* ---- values.c: types, conversions, and emitting at body->part ---- */

/* A function's name as the source's dialect spells it, for a hint. */
const char *asm_spell(asm_body *body, const char *name);

/* The operand's type as a message names it. */
const char *asm_describe(asm_body *body, const asm_operand *operand);

asm_operand asm_integer(asm_body *body, int64_t value);
asm_operand asm_new_value(asm_body *body, asm_type type, const char *name);
bool asm_is_temporary(const asm_body *body, const asm_operand *operand);

/* Anything but a matrix stands for each of its rows, and a scalar for each of its scalars. */
asm_operand asm_row(const asm_body *body, asm_operand matrix, unsigned row);
asm_operand asm_scalar_at(const asm_body *body, asm_operand whole, unsigned k);

/* A vector or a matrix, from scalars of one type, row by row. */
asm_operand asm_gather(asm_body *body, const asm_operand *scalars, unsigned rows, unsigned columns);

/* An instruction with a signature, on each row. A literal takes the type of the other operands. */
asm_operand asm_apply(asm_body *body, bc_op op, asm_operand *operands, kvm_scalar named);
asm_operand asm_op1(asm_body *body, bc_op op, asm_operand a);
asm_operand asm_op2(asm_body *body, bc_op op, asm_operand a, asm_operand b);
asm_operand asm_select(asm_body *body, asm_operand condition, asm_operand a, asm_operand b);

/* A flow instruction, with a condition or NULL. */
void asm_flow(asm_body *body, bc_op op, const asm_operand *condition);

void asm_copy(asm_body *body, asm_operand to, asm_operand from);

/* A temporary with the operand's value, that later assignments to registers leave alone. */
asm_operand asm_snapshot(asm_body *body, asm_operand operand);

/* The shape that the operands have, where scalars are repeated. Fails if two differ. */
asm_type asm_common_shape(asm_body *body, const asm_operand *operands, unsigned count);

/* The scalar type that the operands convert to. `types` is the set that the operation takes. */
kvm_scalar asm_common_scalar(asm_body *body, const asm_operand *operands, unsigned count,
                             asm_preference preference, unsigned types, bool *is_weak);

/* Converts the operands to that type, and returns whether it is weak. */
bool asm_unify(asm_body *body, asm_operand *operands, unsigned count, asm_preference preference,
               unsigned types);

/* Fails unless it is an integer, or a vector of them. */
void asm_check_integer(asm_body *body, const asm_operand *operand, const char *role);

/* Converts to a type that the operand fits. */
asm_operand asm_promote(asm_body *body, asm_operand operand, kvm_scalar type);

/* `f32(x)` */
asm_operand asm_cast(asm_body *body, asm_operand operand, kvm_scalar type);

/* Whether an assignment converts from the one to the other. */
bool asm_converts(const asm_body *body, kvm_scalar from, kvm_scalar to);

/* Converts as an assignment does, or fails. `need` completes "... f32, but 'x' is f64". */
asm_operand asm_convert(asm_body *body, asm_operand operand, asm_type type, const char *need);

/* Whether that would succeed, leaving a literal's range aside; and what to do if not, or NULL. */
bool asm_fits(const asm_body *body, const asm_operand *operand, asm_type type);
const char *asm_conversion_hint(asm_body *body, const asm_operand *operand, asm_type to);

/* ---- arithmetic.c ---- */

asm_operand asm_unary(asm_body *body, asm_operator op, asm_operand operand, asm_preference preference);
asm_operand asm_binary(asm_body *body, asm_operator op, asm_operand left, asm_operand right,
                       asm_preference preference);

/* ---- algebra.c: each takes operands of one scalar type ---- */

asm_operand asm_matrix_product(asm_body *body, asm_operand left, asm_operand right);
asm_operand asm_vec(asm_body *body, asm_values parts);
asm_operand asm_mat(asm_body *body, asm_values rows);
/* Python's tuple: a vector of scalars, or a matrix of vectors. */
asm_operand asm_tuple(asm_body *body, asm_values items);
asm_operand asm_eye(asm_body *body, asm_operand size, kvm_scalar type);
asm_operand asm_cross(asm_body *body, asm_values vectors);
asm_operand asm_length(asm_body *body, asm_values vector);
asm_operand asm_normalize(asm_body *body, asm_values vector);
asm_operand asm_outer(asm_body *body, asm_values vectors);
asm_operand asm_transpose(asm_body *body, asm_values matrix);
asm_operand asm_trace(asm_body *body, asm_values matrix);
asm_operand asm_det(asm_body *body, asm_values matrix);
asm_operand asm_inverse(asm_body *body, asm_values matrix);

/* ---- builtins.c ---- */

/* False if the language has no function of the call's name. */
bool asm_call_builtin(asm_body *body, asm_node *call, asm_preference preference, bool is_dropped,
                      asm_values *results);
bool asm_is_builtin(const asm_body *body, asm_token name);
void asm_consider_builtins(asm_guess *guess);

/* Appends what `fill` takes for a value: itself, or a matrix's rows. */
void asm_append_rows(asm_body *body, asm_operands *list, asm_operand value, unsigned rows);

/* ---- places.c ---- */

/* A component that is chosen at run time. */
typedef struct asm_selector {
    asm_operand index; /* checked already */
    unsigned count;
    int stride;
} asm_selector;

/* Some scalars of a register or of an array's element; or, while indices are missing, part of an array. */
typedef struct asm_place {
    asm_operand base;
    asm_operand indices[KVM_MAX_RANK];
    unsigned index_count;
    asm_type type;
    uint8_t scalars[BC_MAX_ELEMENT_SCALARS]; /* which ones, where every selector is 0 */
    asm_selector selectors[2];
    unsigned selector_count;
    bool is_copy; /* of what the text names, so it cannot be assigned */
    asm_part part;
} asm_place;

/* Evaluates the indices. */
asm_place *asm_find_place(asm_body *body, asm_node *node, asm_preference preference);

/* The register, row or component that a place is; or BC_NONE. */
bc_ref asm_place_register(const asm_body *body, const asm_place *place);

asm_operand asm_read_place(asm_body *body, const asm_place *place);

/* Fails unless each of the place's scalars can be assigned. */
void asm_check_writable(asm_body *body, const asm_place *place);

/* A store or an atomic, with values of the place's type. Returns the old value if `gives_result`. */
asm_operand asm_access_place(asm_body *body, const asm_place *place, bc_op op, const asm_operand *values,
                             bool gives_result);

/* ---- calls.c ---- */

/* As the source counts parameters or results: a matrix is one. */
unsigned asm_count_params(const bc_param *params, uint32_t count);

/* The function of the source that a word names, or NULL. */
asm_symbol *asm_function_named(const asm_body *body, asm_token name);

/* Whether `call name(...)` gives just `count` results that need no expression to take them. */
bool asm_has_plain_results(const asm_body *body, asm_token name, unsigned count);

/* Evaluates the arguments into `out`, defaults too, and returns the module's function. Unless `converts`, a
 * register's type is left for the verifier to check. */
uint32_t asm_pass_arguments(asm_body *body, asm_node *call, bool converts, asm_operands *out);

asm_values asm_call_function(asm_body *body, asm_node *call, asm_preference preference, bool is_dropped);

/* ---- weak_variables.c: the last two may end the statement, to have the body read again ---- */

/* The scalar type that an earlier reading has found for a variable, or KVM_NO_TYPE. */
kvm_scalar asm_weak_variable_scalar(const asm_body *body, asm_token name);

/* Any value but a weak variable comes back as it is. */
asm_operand asm_read_variable(asm_body *body, asm_operand value, asm_preference preference);

/* Comes before the value is converted for the target. */
void asm_note_assignment(asm_body *body, const asm_target *target, const asm_operand *value);

/* ---- assignments.c ---- */

void asm_read_assignment(asm_body *body);

/* Gives the results of body->instruction to the statement's targets, and emits it. */
void asm_assign_results(asm_body *body);

#endif
