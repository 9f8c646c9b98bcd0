/* Whether two functions are written alike. */
#ifndef BYTECODE_COMPARE_H
#define BYTECODE_COMPARE_H

#include "bytecode/module.h"

/* True only if they, and all that they call and launch, have the same instructions on the same values. Names,
 * places and the numbering of values and functions may differ. Code that has tables or matrices is never the
 * same. The time and the depth of recursion depend on `a` alone. Runs under bc_try. */
bool bc_same_function(bc_arena *arena, const bc_module *module_a, uint32_t a, const bc_module *module_b,
                      uint32_t b);

#endif
