/* Following NaNs. A lane that holds one has a note of where it came from, which moves with it from register
 * to register. It also goes through a local array. Storing a NaN in any other ends the launch. */
#ifndef EXEC_CPU_CHECK_NANS_H
#define EXEC_CPU_CHECK_NANS_H

#include "exec_cpu/check/launch.h"

typedef enum chk_nan_kind {
    CHK_NAN_OF_OPERANDS, /* the instruction made it from these */
    CHK_NAN_OF_TOTAL,    /* a warp's or block's sum made it */
    CHK_NAN_OF_LITERAL,
    CHK_NAN_OF_ARGUMENT, /* the first operand is the parameter's value */
    CHK_NAN_OF_ARRAY     /* the instruction is an access, and the first operand its cell */
} chk_nan_kind;

typedef struct chk_nan {
    const bc_inst *inst;
    chk_nan_kind kind;
    uint64_t operands[3];
} chk_nan;

/* The note of a step's operand, which is a NaN. */
chk_nan chk_nan_in(const chk_launch *l, const chk_step *step, unsigned operand, uint32_t thread);

/* Sets the note of a step's result. */
void chk_set_nan(chk_launch *l, const chk_step *step, uint32_t thread, chk_nan nan);

/* For a pure step, before a warp's results are written. */
void chk_follow_nans(chk_launch *l, const chk_step *step, uint32_t warp, const uint64_t *results);

_Noreturn void chk_report_stored_nan(chk_launch *l, const chk_step *access, uint32_t thread, uint64_t cell,
                                     chk_nan nan);

/* ---- Also for host functions ---- */

/* Which operand of a pure instruction its NaN comes from; BC_NONE if it has made a new one. */
unsigned chk_find_nan_operand(const bc_code *code, const chk_nan *made);

/* Sets the error's message and hint. `memory` is the array that the NaN came in with, if it did. `fate` is
 * like "stored in x[0] at a.kasm:3:5". */
void chk_describe_nan(const bc_kernel *kernel, const chk_nan *nan, const chk_memory *memory, const char *fate,
                      kvm_error *error);

/* The fate in such a message, if its NaN came in with that argument; else NULL. */
const char *chk_fate_of_argument(const kvm_error *error, const bc_function *kernel, const bc_param *param);

#endif
