#include "bytecode/ops.h"

/* The table's last column, with what each entry implies. */
enum {
    PURE = BC_IS_PURE,
    COMMUTES = PURE | BC_IS_COMMUTES,
    MATH = PURE | BC_IS_MATH,
    EFFECT = BC_IS_EFFECT,
    ACCESS = BC_IS_ACCESS,
    WRITE = ACCESS | EFFECT,
    ATOMIC = WRITE | BC_IS_ATOMIC,
    FLOW = EFFECT | BC_IS_FLOW,
    TEXT = EFFECT | BC_IS_TEXT,
    THREAD = EFFECT | BC_IS_THREAD,
    WARP = THREAD | BC_IS_WARP,
    BLOCK = THREAD | BC_IS_BLOCK,
    HOST = EFFECT | BC_IS_HOST,
    LAUNCH = HOST | BC_IS_LAUNCH
};

const bc_op_info bc_ops[BC_OP_LIMIT] = {
#define KVM_OP(name, number, mnemonic, signature, types, traits) \
    [number] = {mnemonic, signature, BC_TYPES_##types, traits},
#include <kvmrt/ops.def>

#include "bytecode/lowered_ops.def"
#undef KVM_OP
};
