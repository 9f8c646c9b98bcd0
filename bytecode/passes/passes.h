/* The passes, one to a file. pipeline.h says where their order is. Each rewrites code in place, in the code's
 * arena. */
#ifndef BYTECODE_PASSES_PASSES_H
#define BYTECODE_PASSES_PASSES_H

#include "bytecode/builder.h"
#include "bytecode/lower.h"

/* The instruction that gives `ref` its only value, looking through changes of sign; or NULL. */
const bc_inst *bc_find_definition(const bc_code *code, const uint32_t *assignments, bc_ref *ref);

/* Sets function->scalar from its well-typed written code. Values keep their numbers. */
void bc_scalarize(const bc_module *module, bc_function *function);

/* Fills the empty `code` with a function's scalar code: a kernel's with its calls written out and its arrays
 * as values, any other's with calls kept. */
void bc_inline(bc_code *code, const bc_module *module, const bc_function *function);

/* Writes each `else if` as plain ifs. */
void bc_unchain(bc_code *code);

/* For a `fast` kernel: fuses products into sums, and divides by a root with `rsqrt`. */
void bc_contract(bc_code *code);

/* Writes math, rand, `gt`, `ge` and the derived warp instructions as basic ones. */
void bc_expand(bc_code *code, const bc_target *target, bool fast);

/* Makes every trap an explicit check, and gives each access one index. */
void bc_add_checks(bc_code *code, const bc_module *module, bool wide);

/* Drops the declarations of shared and local arrays, and zeroes an array again where one may be reached
 * twice. */
void bc_refresh_arrays(bc_code *code, const bc_function *kernel, bool wide);

/* Drops unreachable code, and gives each set of assignments that meet a register of its own. */
void bc_split_registers(bc_code *code);

/* The rest are optional, and need split registers. */

/* Folds constants, reuses earlier results, and drops the checks and branches that ranges decide. */
void bc_simplify(bc_code *code, const bc_function *function, bc_distrust distrusts_arithmetic);

/* Writes cheap short-circuit conditions as plain logic. Returns whether there were any. */
bool bc_flatten(bc_code *code);

/* Writes short `if`s that only assign integers as selects. False if there is none. */
bool bc_make_selects(bc_code *code);

/* Writes `bid * bdim + lid` as `gid`. False if there is none. */
bool bc_join_ids(bc_code *code, const bc_function *kernel);

/* Writes out short loops of shuffles or barriers whose trips constants decide. False if there is none. */
bool bc_unroll(bc_code *code);

/* The same for any short loop that touches memory, as a GPU's compiler would if it had no checks. */
bool bc_unroll_accesses(bc_code *code);

/* Divides by constants with multiplications and shifts, or if `only_by_bits` with one shift or mask. False if
 * there is no such division. */
bool bc_reduce_divisions(bc_code *code, bool only_by_bits);

/* Lists the bounds checks that a launch can decide, and drops them if `hold`. */
void bc_find_guards(bc_kernel *kernel, bool hold);

/* Moves what a loop computes the same on every trip before it. */
void bc_hoist(bc_code *code);

/* For lock step; `diverges` is bc_lanes's. Copies what outlives a loop as each lane leaves it. */
void bc_capture_exits(bc_code *code, const bool *diverges);

/* Adds a copy of a loop without the checks that one test before it can decide. False if there is none. */
bool bc_version_loops(bc_code *code);

/* Drops unused results and empty branches, and makes `if c / break / end` one instruction. */
void bc_sweep(bc_code *code);

#endif
