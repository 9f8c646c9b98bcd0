/* The opcode table as C: the enumeration, and what is known about each instruction. */
#ifndef BYTECODE_OPS_H
#define BYTECODE_OPS_H

#include <kvmrt/types.h>

typedef enum bc_op {
#define KVM_OP(name, number, ...) BC_##name = (number),
#include <kvmrt/ops.def>

#include "bytecode/lowered_ops.def"
#undef KVM_OP
} bc_op;

enum { BC_FIRST_LOWERED_OP = 0xf0, BC_OP_LIMIT = 0x100 };

/* Sets of kvm_scalar. */
enum {
    BC_TYPES_NONE = 0,
    BC_TYPES_BOOL = 1 << KVM_BOOL,
    BC_TYPES_U32 = 1 << KVM_U32,
    BC_TYPES_F32 = 1 << KVM_F32,
    BC_TYPES_INT = 1 << KVM_I32 | 1 << KVM_U32 | 1 << KVM_I64 | 1 << KVM_U64,
    BC_TYPES_FLOAT = 1 << KVM_F32 | 1 << KVM_F64,
    BC_TYPES_NUMBER = BC_TYPES_INT | BC_TYPES_FLOAT,
    BC_TYPES_LOGIC = BC_TYPES_INT | BC_TYPES_BOOL,
    BC_TYPES_ANY = BC_TYPES_NUMBER | BC_TYPES_BOOL
};

typedef enum bc_trait {
    BC_IS_PURE = 1 << 0,     /* the results depend on the operands alone */
    BC_IS_COMMUTES = 1 << 1, /* the two operands may change places */
    BC_IS_MATH = 1 << 2,     /* expanded by bytecode/math */
    BC_IS_ACCESS = 1 << 3,   /* names an array element */
    BC_IS_ATOMIC = 1 << 4,
    BC_IS_EFFECT = 1 << 5, /* runs even if no result is used */
    BC_IS_FLOW = 1 << 6,
    BC_IS_TEXT = 1 << 7,   /* carries a text */
    BC_IS_THREAD = 1 << 8, /* only for a kernel and the funcs that it calls */
    BC_IS_WARP = 1 << 9,
    BC_IS_BLOCK = 1 << 10, /* the whole block must arrive together */
    BC_IS_HOST = 1 << 11,  /* only for a host function and the funcs that it calls */
    BC_IS_LAUNCH = 1 << 12
} bc_trait;

typedef struct bc_op_info {
    const char *mnemonic;  /* NULL if no instruction has this number */
    const char *signature; /* see ops.def */
    uint16_t types;
    uint16_t traits;
} bc_op_info;

extern const bc_op_info bc_ops[BC_OP_LIMIT];

/* As a message names it: a copy has no mnemonic. */
static inline const char *bc_op_name(bc_op op) {
    const char *mnemonic = (unsigned)op < BC_OP_LIMIT ? bc_ops[op].mnemonic : NULL;
    return !mnemonic ? "?" : *mnemonic ? mnemonic : "=";
}

static inline bool bc_is_step(bc_op op) {
    return op == BC_STEP_UP || op == BC_STEP_DOWN;
}

/* True if `op` has any of `traits`. */
static inline bool bc_op_is(bc_op op, unsigned traits) {
    return (bc_ops[op].traits & traits) != 0;
}

#endif
