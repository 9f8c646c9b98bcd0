/* Writes a short `if` that only adjusts integers as selects. That is how an index is often wrapped or
 * mirrored, and as a select it needs no mask and keeps its stride.
 *
 *     if c                     t = add i, n
 *         i = add i, n    =>   i = select c, t, i
 *     end
 */
#include "bytecode/passes/passes.h"

enum { LONGEST = 8 };

typedef struct renaming {
    bc_ref variable, in_arms[2];
} renaming;

typedef struct converter {
    const uint32_t *assignments;
    const bool *is_chosen; /* for each IF */
    uint32_t next;
    bc_ref condition; /* BC_NONE outside a chosen `if` */
    unsigned arm, count;
    renaming renamings[LONGEST];
} converter;

static bool is_cheap(const bc_code *code, const bc_inst *inst) {
    if (!bc_can_eval(inst->op) || inst->op == BC_DIV || inst->op == BC_REM || inst->op == BC_MOD)
        return false;
    kvm_scalar type = bc_scalar_of(code, inst->dst[0]);
    return (type == KVM_I32 || type == KVM_U32) && !bc_is_float(bc_scalar_of(code, inst->src[0]));
}

static bool can_convert(const bc_code *code, uint32_t start) {
    for (uint32_t i = start + 1; i <= start + LONGEST; i++) {
        const bc_inst *inst = &code->insts.at[i];
        if (inst->op == BC_END) return true;
        if (inst->op != BC_ELSE && !is_cheap(code, inst)) break;
    }
    return false;
}

static renaming *find(converter *c, bc_ref variable) {
    for (renaming *r = c->renamings; r < c->renamings + c->count; r++)
        if (r->variable == variable) return r;
    return NULL;
}

static void copy_renamed(bc_builder *b, converter *c, const bc_inst *inst) {
    bc_ref result = inst->dst[0];
    bc_inst *copy = bc_emit_copy(b, inst);
    for (unsigned k = 0; k < copy->src_count; k++) {
        const renaming *r = find(c, copy->src[k]);
        if (r) copy->src[k] = r->in_arms[c->arm];
    }
    if (c->assignments[result] != BC_ASSIGNED_OFTEN) return;
    if (!find(c, result)) c->renamings[c->count++] = (renaming){result, {result, result}};
    copy->dst[0] = find(c, result)->in_arms[c->arm] = bc_temporary(b, bc_scalar_of(b->code, result));
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    converter *c = context;
    if (c->is_chosen[c->next++]) {
        c->condition = inst->src[0];
        c->arm = c->count = 0;
    } else if (c->condition == BC_NONE) {
        return false;
    } else if (inst->op == BC_ELSE) {
        c->arm = 1;
    } else if (inst->op != BC_END) {
        copy_renamed(b, c, inst);
    } else {
        for (const renaming *r = c->renamings; r < c->renamings + c->count; r++)
            bc_emit(b, BC_SELECT, r->variable, c->condition, r->in_arms[0], r->in_arms[1]);
        c->condition = BC_NONE;
    }
    return true;
}

bool bc_make_selects(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    bool *is_chosen = BC_NEW(scratch, bool, code->insts.count), any = false;
    for (uint32_t i = 0; i < code->insts.count; i++)
        any |= is_chosen[i] = code->insts.at[i].op == BC_IF && can_convert(code, i);
    if (any) {
        bc_rewrite(code, rewrite,
                   &(converter){bc_find_assignments(scratch, code), is_chosen, .condition = BC_NONE});
        bc_split_registers(code);
    }
    bc_arena_free(scratch);
    return any;
}
