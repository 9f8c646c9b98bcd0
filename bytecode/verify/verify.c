/* The order of the verifier's checks. */
#include "bytecode/analysis/array_uses.h"
#include "bytecode/binding.h"
#include "bytecode/verify/checker.h"

bool bc_verify(bc_module *module, bc_faults *faults) {
    uint32_t count = module->functions.count;
    bc_checker c = {.module = module, .scratch = bc_arena_child(module->arena), .faults = faults};
    c.summaries = BC_NEW(c.scratch, bc_summary, count);
    for (uint32_t f = 0; f < count; f++)
        c.summaries[f].needs_thread = c.summaries[f].needs_host = (bc_site){BC_NONE, BC_NONE};

    bc_check_declarations(&c);
    for (uint32_t f = 0; f < count; f++) {
        c.at = (bc_site){f, BC_NONE};
        bc_check_adjoint(&c);
        bc_check_types(&c);
        bc_check_structure(&c);
    }
    const uint32_t *order = bc_order_by_calls(&c);
    bc_find_block_sizes(&c, order);
    for (uint32_t k = 0; k < count && c.error_count < BC_MAX_FAULTS; k++) {
        c.at = (bc_site){order[k], BC_NONE};
        bc_check_context_and_limits(&c);
        if (!c.summaries[order[k]].bad_flow) bc_check_paths(&c);
    }
    bool is_sound = !c.error_count && !c.saw_faulty;
    for (uint32_t k = 0; k < count && is_sound; k++) {
        bc_find_array_uses(module, &module->functions.at[order[k]]);
        bc_inherit_bindings(module, &module->functions.at[order[k]]);
    }
    bc_arena_free(c.scratch);
    return is_sound;
}
