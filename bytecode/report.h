/* What a running program says: the lines of `print`, and the message of a trap. Nothing here allocates,
 * or depends on the locale. */
#ifndef BYTECODE_REPORT_H
#define BYTECODE_REPORT_H

#include "bytecode/module.h"

/* A field of a format: {:[0][width][.precision][style]} */
typedef struct bc_field {
    bool zero_pad;
    uint32_t width;
    int32_t precision; /* -1 if absent */
    char style;        /* one of "dxXfeg", or 0 */
} bc_field;

typedef enum bc_piece_kind { BC_PIECE_END, BC_PIECE_TEXT, BC_PIECE_FIELD, BC_PIECE_BAD } bc_piece_kind;

typedef struct bc_piece {
    bc_piece_kind kind;
    const char *text; /* TEXT: what to print; FIELD: as written; BAD: what is wrong, ending in a NUL */
    size_t length;
    bc_field field;
} bc_piece;

/* Splits the next piece off a format. */
bc_piece bc_next_piece(const char **format);

/* NULL if the field can show a value of this type, else why not. */
const char *bc_field_mismatch(bc_field field, kvm_scalar type);

enum { BC_MAX_FIELD_TEXT = BC_MAX_FIELD_WIDTH + 400 };

/* Writes one value and a NUL, and returns the length. */
size_t bc_format_field(char out[BC_MAX_FIELD_TEXT], bc_field field, kvm_scalar type, uint64_t bits);

/* A value of a register type as `{}` shows it. */
typedef struct bc_number_text {
    char text[32];
} bc_number_text;
bc_number_text bc_format_number(kvm_scalar type, uint64_t bits);

/* The line of a lowered PRINT whose operands hold `values`, line break included, with no NUL.
 * Returns its whole length, and writes as much as fits in `size`. */
size_t bc_format_line(char *out, size_t size, const bc_code *code, const bc_inst *print,
                      const uint64_t *values);

/* ASSERT and the CHECK_ instructions have at most this many operands. */
enum { BC_MAX_ASSERT_FIELDS = 12, BC_MAX_TRAP_VALUES = 1 + BC_MAX_ASSERT_FIELDS };

/* Starts `error` afresh with the message and place of a failed check whose operands held `values`. */
kvm_status bc_describe_trap(const bc_module *module, const bc_code *code, const bc_inst *check,
                            const uint64_t *values, kvm_error *error);

#endif
