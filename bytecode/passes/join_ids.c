/* Finds `bid * bdim + lid`, and writes it as `gid`, about which more is known. */
#include "bytecode/passes/passes.h"

typedef struct joiner {
    bc_code *code;
    const uint32_t *block, *assignments;
} joiner;

/* Which component of a built-in a value is, from 1; else 0. */
static unsigned component_of(const joiner *j, bc_ref ref, bc_builtin builtin) {
    bc_find_definition(j->code, j->assignments, &ref);
    const bc_value *value = &j->code->values.at[ref];
    return value->kind == BC_BUILTIN && value->bits == builtin ? value->component : 0;
}

static bool is_block_start(const joiner *j, bc_ref ref, unsigned component) {
    const bc_inst *product = bc_find_definition(j->code, j->assignments, &ref);
    return product && product->op == BC_MUL && component_of(j, product->src[0], BC_BID) == component &&
           bc_is_constant(j->code, product->src[1]) &&
           j->code->values.at[product->src[1]].bits == j->block[component - 1];
}

bool bc_join_ids(bc_code *code, const bc_function *kernel) {
    bc_arena *scratch = bc_arena_child(code->arena);
    uint32_t *assignments = bc_find_assignments(scratch, code);
    joiner j = {code, kernel->block, assignments};
    uint8_t *components = BC_NEW(scratch, uint8_t, code->insts.count);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        for (unsigned k = 0; inst->op == BC_ADD && bc_is_int(bc_scalar_of(code, inst->dst[0])) && k < 2;
             k++) {
            unsigned component = component_of(&j, inst->src[k], BC_LID);
            if (component && is_block_start(&j, inst->src[!k], component)) components[i] = (uint8_t)component;
        }
    }
    bool joins = false;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        if (!components[i]) continue;
        joins = true;
        bc_inst *inst = &code->insts.at[i];
        inst->op = bc_scalar_of(code, inst->dst[0]) == KVM_U32 ? BC_COPY : BC_BITS;
        inst->src_count = 1;
        inst->src[0] = bc_builtin_value(code, BC_GID) + components[i];
    }
    bc_arena_free(scratch);
    return joins;
}
