/* Reading the body of a function.
 *
 * The assembler resolves names and gives types to literals and new registers; whether the types agree is for
 * the verifier to say. A statement that cannot be read becomes a FAULTY instruction, and the registers that
 * it would have declared get KVM_NO_TYPE. A later statement that uses one is *tainted*: its text is still
 * checked, but it becomes FAULTY too, without an error. */
#ifndef ASSEMBLER_BODY_H
#define ASSEMBLER_BODY_H

#include "assembler/syntax.h"

/* A value as it is written. A literal has no value until its type is known. */
typedef struct asm_operand {
    asm_span span;
    bc_ref value; /* or BC_NONE */
    asm_number number;
} asm_operand;

typedef struct asm_operands {
    unsigned count;
    asm_operand at[BC_MAX_OPERANDS + 3]; /* a launch adds its sizes */
} asm_operands;

/* What stands to the left of `=`. */
typedef struct asm_target {
    asm_token name;
    kvm_type stated; /* all zeros if there is none */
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
    kvm_type results[BC_MAX_OPERANDS];
} asm_instruction;

typedef struct asm_block {
    asm_token keyword;
    asm_token counter; /* of kind 0 if there is none */
    bool has_else;
    uint32_t end_count; /* an `else if` that needs several instructions is an IF inside an ELSE */
} asm_block;

typedef struct asm_body {
    asm_context *as;
    bc_map mnemonics;

    const asm_symbol *symbol;
    bc_function *function;
    bc_code *code;
    bc_arena *arena; /* lives as long as this function is being read */
    bc_map registers;
    BC_LIST(asm_block) blocks;
    asm_token unclosed; /* the first block whose `end` is indented less than it is */

    asm_token first; /* of the statement */
    bc_loc loc;
    bool is_tainted;
    unsigned target_count;
    asm_target targets[BC_MAX_OPERANDS];
    asm_operands destinations, returned;
    asm_instruction instruction;
} asm_body;

/* ---- operands.c ---- */

void asm_bind(asm_body *body, const char *name, size_t length, bc_ref value);
void asm_end_counter(asm_body *body, asm_token name);

/* The register that a word names, without its component; or BC_NONE. */
bc_ref asm_find_register(const asm_body *body, asm_token word);

/* Whether the word names a register, a constant, a table or a built-in, or is a literal. */
bool asm_is_value(const asm_body *body, asm_token word);

/* Adds the name of each value to a guess. */
void asm_consider_values(const asm_body *body, asm_guess *guess);

/* 1 to 4 for x to w. */
unsigned asm_component_named(asm_context *as, asm_token letter);

asm_operand asm_read_operand(asm_body *body);
asm_operand *asm_append_operand(asm_body *body, asm_operands *list, asm_operand operand);

/* Appends one operand or more. Stops before a comma that a string follows. */
void asm_read_operands(asm_body *body, asm_operands *list);

/* An operand that is not in the text. */
asm_operand asm_implied(asm_body *body, bc_ref value);
asm_operand asm_temporary(asm_body *body, kvm_type type, asm_span span);

/* All zeros for a literal that has no type yet. */
kvm_type asm_operand_type(const asm_body *body, const asm_operand *operand);

/* Gives a literal its value: of the type stated for it, else of `type`. KVM_NO_TYPE means its default. */
void asm_settle(asm_body *body, asm_operand *operand, kvm_scalar type);

/* Settles the operands marked T in `letters` to one type, and returns it. `wanted` is the destination's. */
kvm_scalar asm_settle_together(asm_body *body, bc_op op, asm_operand *operands, const char *letters,
                               kvm_scalar wanted);

/* Gives up on a tainted statement. To be called once its text has been read. */
void asm_check_taint(asm_body *body);

void asm_read_target(asm_body *body);

/* The type that a target has before it is assigned; all zeros if it has none yet. */
kvm_type asm_target_type(asm_body *body, const asm_target *target);

/* The target's register, which is declared if it is new. */
asm_operand asm_assign(asm_body *body, const asm_target *target, kvm_type inferred);

/* Fails unless the target can name a new register. */
void asm_check_new(asm_body *body, const asm_target *target, const char *what);

bc_inst *asm_emit(asm_body *body, bc_op op, const asm_operand *dst, unsigned dst_count,
                  const asm_operand *src, unsigned src_count);

/* ---- instructions.c ---- */

void asm_index_mnemonics(asm_body *body);

/* Whether an instruction is next, and not an operand. */
bool asm_at_instruction(const asm_body *body);

/* Each reads into body->instruction. `wanted` is the first destination's scalar type, if it has one. */
void asm_read_instruction(asm_body *body, kvm_scalar wanted);
void asm_read_copy(asm_body *body, kvm_scalar wanted);

/* Reads `f32[n, m]` into the operands and the result of body->instruction. */
void asm_read_sized_array(asm_body *body);

#endif
