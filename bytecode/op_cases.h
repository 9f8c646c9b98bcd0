/* Groups of opcodes as labels, as in `case BC_CASES_MATH:`, for switches that have no `default`.
 *
 * Whatever must know every instruction switches over a bc_op with these, so a new opcode fails to compile
 * there. The groups are written out for that reason. A switch names the opcodes that it implements one by
 * one, and uses a group only for those that it hands on or refuses: joining a group then still breaks the
 * build wherever that group is implemented. */
#ifndef BYTECODE_OP_CASES_H
#define BYTECODE_OP_CASES_H

#include "bytecode/ops.h"

/* clang-format off */

/* ---- The basic operations, which bc_eval knows ---- */

#define BC_CASES_CONVERSIONS BC_TO: case BC_BITS: case BC_PACK_F16: case BC_UNPACK_F16
#define BC_CASES_MOVES BC_COPY: case BC_SELECT: case BC_CASES_CONVERSIONS

#define BC_CASES_ON_NUMBERS \
    BC_ADD: case BC_SUB: case BC_MUL: case BC_DIV: case BC_NEG: case BC_ABS: case BC_MIN: case BC_MAX: \
    case BC_EQ: case BC_NE: case BC_LT: case BC_LE

#define BC_CASES_ON_FLOATS \
    BC_FMA: case BC_SQRT: case BC_FLOOR: case BC_CEIL: case BC_TRUNC: case BC_ROUND: case BC_COPYSIGN: \
    case BC_ISNAN: case BC_ISINF

#define BC_CASES_ON_INTEGERS \
    BC_REM: case BC_MOD: case BC_AND: case BC_OR: case BC_XOR: case BC_NOT: case BC_SHL: case BC_SHR: \
    case BC_ROTL: case BC_MULHI: case BC_CLZ: case BC_CTZ: case BC_POPCNT: case BC_BREV

#define BC_CASES_BASIC BC_CASES_MOVES: case BC_CASES_ON_NUMBERS: case BC_CASES_ON_FLOATS: case BC_CASES_ON_INTEGERS

/* It knows these too, but GPU code has none, and lowered code no GT or GE. */
#define BC_CASES_STEPS BC_STEP_UP: case BC_STEP_DOWN
#define BC_CASES_GREATER BC_GT: case BC_GE

/* ---- The rest of lowered code ---- */

#define BC_CASES_ATOMIC \
    BC_ATOMIC_LOAD: case BC_ATOMIC_STORE: case BC_ATOMIC_ADD: case BC_ATOMIC_MIN: case BC_ATOMIC_MAX: \
    case BC_ATOMIC_AND: case BC_ATOMIC_OR: case BC_ATOMIC_XOR: case BC_ATOMIC_XCHG: case BC_ATOMIC_CAS

#define BC_CASES_FLOW \
    BC_IF: case BC_ELSE: case BC_LOOP: case BC_END: case BC_BREAK: case BC_CONTINUE: case BC_RETURN

#define BC_CASES_CHECKS BC_ASSERT: case BC_CHECK_INDEX: case BC_CHECK_DIVISOR: case BC_CHECK_STEP

#define BC_CASES_WARP \
    BC_WARP_ALL: case BC_WARP_ANY: case BC_WARP_BALLOT: case BC_WARP_ACTIVE: case BC_WARP_MATCH: \
    case BC_WARP_SHFL: case BC_WARP_ADD: case BC_WARP_MIN: case BC_WARP_MAX: case BC_WARP_SCAN: case BC_WARP_SYNC

#define BC_CASES_BLOCK \
    BC_BARRIER: case BC_BLOCK_ANY: case BC_BLOCK_ALL: case BC_BLOCK_ADD: case BC_BLOCK_MIN: \
    case BC_BLOCK_MAX: case BC_BLOCK_FIRST: case BC_BLOCK_SCAN

#define BC_CASES_MATH BC_RSQRT: case BC_CASES_TRANSCENDENTAL

#define BC_CASES_TRANSCENDENTAL \
    BC_EXP: case BC_EXP2: case BC_LOG: case BC_LOG2: case BC_POW: case BC_SIN: case BC_COS: \
    case BC_TAN: case BC_ASIN: case BC_ACOS: case BC_ATAN: case BC_ATAN2: case BC_TANH: case BC_ERF

#define BC_CASES_HOST \
    BC_CALL: case BC_ALLOC: case BC_ROW: case BC_SWAP: case BC_FILL: case BC_COPY_ARRAY: case BC_SYNC: \
    case BC_LAUNCH_THREADS: case BC_LAUNCH_BLOCKS: case BC_LAUNCH_COVER

/* ---- What no executor sees ---- */

#define BC_CASES_TRANSIENT \
    BC_VEC: case BC_DOT: case BC_ALL: case BC_ANY: case BC_RAND_SEED: case BC_RAND_F32: case BC_SHARED: \
    case BC_LOCAL: case BC_ELSE_IF: case BC_THEN: case BC_FOR: case BC_WARP_UNIQUE: case BC_WARP_SHFL_UP: \
    case BC_WARP_SHFL_DOWN: case BC_WARP_SHFL_XOR: case BC_STOP_GRADIENT: case BC_NOTE_TRAP: \
    case BC_NOP: case BC_FAULTY

#define BC_CASES_UNLOWERED BC_CASES_GREATER: case BC_CASES_TRANSIENT

/* ---- Complements ---- */

/* All that bc_eval does not know. */
#define BC_CASES_NOT_EVALUATED \
    BC_LEN: case BC_RAND_U32: case BC_LOAD: case BC_STORE: case BC_FENCE: case BC_PRINT: case BC_CASES_ATOMIC: \
    case BC_CASES_FLOW: case BC_CASES_CHECKS: case BC_CASES_WARP: case BC_CASES_BLOCK: case BC_CASES_MATH: case BC_CASES_HOST: case BC_CASES_TRANSIENT

#define BC_CASES_NOT_ON_CPU BC_CASES_UNLOWERED: case BC_CASES_TRANSCENDENTAL: case BC_CASES_HOST

#define BC_CASES_NOT_ON_GPU \
    BC_CASES_UNLOWERED: case BC_CASES_HOST: case BC_CASES_CHECKS: case BC_CASES_STEPS: case BC_LEN: case BC_PRINT: \
    case BC_WARP_ACTIVE: case BC_WARP_SCAN: case BC_BLOCK_ADD: case BC_BLOCK_MIN: case BC_BLOCK_MAX: \
    case BC_BLOCK_FIRST: case BC_BLOCK_SCAN

/* clang-format on */

#endif
