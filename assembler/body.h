/* Reading the body of a function.
 *
 * For an instruction, the assembler resolves names and gives types to literals and new registers; whether the
 * types agree is for the verifier to say. Expressions are checked as they are read.
 * A statement that cannot be read becomes a FAULTY instruction, and the registers that
 * it would have declared get KVM_NO_TYPE. A later statement that uses one is *tainted*: its text is still
 * checked, but it becomes FAULTY too, without an error. */
#ifndef ASSEMBLER_BODY_H
#define ASSEMBLER_BODY_H

#include "assembler/syntax.h"

/* A value as it is written. A literal has no value until its type is known. */
typedef struct asm_operand {
    asm_span span;
    bc_ref value; /* or BC_NONE */
    uint8_t rows; /* of a matrix, whose first row `value` is; or of an array's elements */
    bool is_weak; /* see expressions.h */
    asm_number number;
} asm_operand;

typedef struct asm_node asm_node;

/* The part of a statement that instructions are being made for. */
typedef struct asm_part {
    asm_span span;
    bc_loc loc;
    const char *operation; /* how a message names it; NULL for the statement itself */
} asm_part;

typedef struct asm_operands {
    unsigned count;
    asm_operand at[BC_MAX_OPERANDS + 3]; /* a launch adds its sizes */
} asm_operands;

/* What stands to the left of `=`. */
typedef struct asm_target {
    asm_token name;  /* without components */
    asm_node *place; /* the name with its indices and components, if it has any */
    asm_type stated; /* all zeros if there is none */
} asm_target;

/* An instruction that has been read, and waits for its destinations. */
typedef struct asm_instruction {
    bc_op op;
    uint32_t aux;
    asm_token mnemonic;
    asm_operands operands;
    bool may_drop_results;
    bool names_result_type; /* only the destination records that type, so the verifier cannot check it */
    unsigned result_count;
    asm_type results[BC_MAX_OPERANDS];
} asm_instruction;

typedef struct asm_block {
    asm_token keyword;
    asm_token counter; /* of kind 0 if there is none */
    bool has_else;
    uint32_t end_count; /* an `else if` that needs several instructions is an IF inside an ELSE */
} asm_block;

/* What all the bodies of a source share. */
typedef struct asm_bodies {
    asm_context *as;
    bc_map mnemonics;
    bc_map instances; /* by a func's name and its arguments' types */
    bc_map names;     /* of those instances */
    uint32_t renamed_count;
    uint32_t operation_count; /* instructions that expressions and instances have made */
    struct asm_body *spare;   /* a list of those that no function is using */
} asm_bodies;

/* What the `return`s so far say about one result that the header leaves out. */
typedef struct asm_guessed_result {
    asm_type type;
    bool is_weak;
} asm_guessed_result;

typedef struct asm_body {
    asm_context *as;
    asm_bodies *shared;
    struct asm_body *next_spare;

    const asm_symbol *symbol;
    bc_function *function; /* a copy, since the module's may move */
    bc_code *code;
    bc_arena *arena; /* lives as long as this function is being read */
    bool is_python, is_faulty, is_inferring;
    unsigned depth;  /* of the expressions that are being evaluated, in the callers too */
    kvm_scalar real; /* that its weak results take, if a caller has asked for one */
    bc_map registers;
    bc_map weak_variables; /* kept when the body is read again; see weak_variables.c */
    bool must_read_again;
    BC_LIST(bc_ref) local_arrays;
    BC_LIST(asm_site) sites;
    BC_LIST(asm_guessed_result) guessed;
    BC_LIST(asm_block) blocks;
    asm_token unclosed; /* the first block whose `end` is indented less than it is */

    asm_token first; /* of the statement */
    bc_loc loc;
    asm_part part;
    bc_arena *scratch; /* for the statement; NULL until it is needed */
    bc_ref first_temporary;
    uint32_t node_count;
    bool is_tainted, needs_constant;
    unsigned target_count;
    asm_target targets[BC_MAX_OPERANDS];
    asm_operands destinations, returned;
    asm_instruction instruction;
} asm_body;

static inline asm_block *asm_innermost(asm_body *body) {
    return body->blocks.count ? &body->blocks.at[body->blocks.count - 1] : NULL;
}

/* ---- bodies.c ---- */

/* Reads the body of the module's function `index`. */
void asm_read_body(asm_bodies *shared, const asm_symbol *symbol, uint32_t index, unsigned depth);

bc_arena *asm_scratch(asm_body *body);

/* Appends an instruction at body->part. */
bc_inst *asm_emit(asm_body *body, bc_op op, const asm_operand *dst, unsigned dst_count,
                  const asm_operand *src, unsigned src_count);

/* Takes back all but the first `count` instructions. */
void asm_truncate(asm_body *body, uint32_t count);

/* Moves the instructions from `first` on in front of the one at `to`. */
void asm_move_back(asm_body *body, uint32_t first, uint32_t to);

/* ---- statements.c ---- */

/* For asm_attempt, with an asm_body. */
void asm_read_statement(void *context);

/* Fails unless body->instruction can give this many results. */
void asm_check_result_count(asm_body *body, unsigned count);

/* ---- expressions/calls.c ---- */

/* Reads the name that follows `adjoint`. */
void asm_read_adjoint(asm_body *body);

/* ---- printing.c: each reads what follows its keyword ---- */

void asm_read_print(asm_body *body);
void asm_read_assert(asm_body *body, asm_operand condition);

/* ---- operands.c ---- */

void asm_bind(asm_body *body, const char *name, size_t length, bc_ref value);
void asm_end_counter(asm_body *body, asm_token name);

/* The word up to its first dot. */
asm_token asm_base_name(asm_token word);

/* The register that a word names, without its component; or BC_NONE. */
bc_ref asm_find_register(const asm_body *body, asm_token word);

/* Whether the word names a register, a constant, a table or a built-in, or is a literal. */
bool asm_is_value(const asm_body *body, asm_token word);

/* A register, a table or a built-in. An unknown name is reported, and taints the statement. */
asm_operand asm_value_named(asm_body *body, asm_token name);

/* An expression, for a place that calls for `wanted`, if that is a type. */
asm_operand asm_read_value(asm_body *body, kvm_scalar wanted);

/* The same, for an instruction, which takes no matrix. */
asm_operand asm_read_operand(asm_body *body, kvm_scalar wanted);
asm_operand *asm_append_operand(asm_body *body, asm_operands *list, asm_operand operand);

/* Appends one operand or more, which will meet each other. Stops before a comma that a string follows. */
void asm_read_operands(asm_body *body, asm_operands *list, kvm_scalar wanted);

/* An operand that is not in the text. */
asm_operand asm_implied(asm_body *body, bc_ref value);
asm_operand asm_temporary(asm_body *body, kvm_type type, asm_span span);

/* All zeros for a literal that has no type yet. */
asm_type asm_type_of(const asm_body *body, const asm_operand *operand);

/* Gives a literal its value: of the type stated for it, else of `type`. KVM_NO_TYPE means its default. */
void asm_type_literal(asm_body *body, asm_operand *operand, kvm_scalar type);

/* Gives the operands marked T in `letters` one type, and returns it. `wanted` is the destination's. */
kvm_scalar asm_type_literals_alike(asm_body *body, bc_op op, asm_operand *operands, const char *letters,
                                   kvm_scalar wanted);

/* Readies a value for a place of type `type`. An instruction converts no register: unless `converts`, one is
 * left for the verifier to check. `need` is as for asm_convert. */
asm_operand asm_pass(asm_body *body, asm_operand value, asm_type type, bool converts, const char *need);

/* Gives up on a tainted statement. To be called once its text has been read. */
void asm_check_taint(asm_body *body);

/* Appends a target with its stated type. It may have indices and components if `takes_place`. */
asm_target *asm_read_target(asm_body *body, bool takes_place);

/* The type of a target's register before it is assigned; all zeros if it has none yet. */
asm_type asm_target_type(asm_body *body, const asm_target *target);

/* The target's register, which is declared if it is new. */
asm_operand asm_assign(asm_body *body, const asm_target *target, asm_type inferred);

/* Fails unless the target can name a new register. */
void asm_check_new(asm_body *body, const asm_target *target, const char *what);

/* ---- instructions.c ---- */

/* The others are read as statements, or have no mnemonic of their own. */
bool asm_is_instruction(bc_op op);
void asm_index_mnemonics(asm_bodies *shared);

/* Returns 0 for an unknown mnemonic. */
bc_op asm_find_op(const asm_body *body, asm_token word);

/* Whether an instruction with this many destinations is next, and not an expression. */
bool asm_at_instruction(const asm_body *body, unsigned result_count);

/* Reads into body->instruction. `wanted` is the first destination's scalar type, if it has one. */
void asm_read_instruction(asm_body *body, kvm_scalar wanted);

/* Reads `f32[n, m]` into the operands and the result of body->instruction. */
void asm_read_sized_array(asm_body *body);

/* The type that follows `to.` or `bits.` in a mnemonic. */
kvm_scalar asm_named_scalar(asm_context *as, bc_op op, asm_token mnemonic);

/* These fail unless the operand is an array, and a constant. */
asm_type asm_array_type(asm_body *body, const asm_operand *array, asm_token mnemonic);
uint32_t asm_dimension(asm_body *body, asm_operand dimension);

#endif
