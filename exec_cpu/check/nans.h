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

#endif
