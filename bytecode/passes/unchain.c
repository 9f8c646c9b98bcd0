/* `else if` as plain ifs. A short chain nests. A long one would nest past what drivers take, so its arms
 * follow each other, under a flag that says none has been taken yet.
 *
 *     if a             none = true
 *         A            if a: A; none = false
 *     else if b   =>   if none
 *         B                if b: B; none = false
 *     else             end
 *         C            if none: C
 *     end
 */
#include "bytecode/passes/passes.h"

enum { MOST_ADDED_LEVELS = 12 };

typedef struct chain {
    unsigned added_levels; /* by the `else if`s so far, if it nests */
    bool flat;
    bc_ref pending, taken;
} chain;

typedef struct unchainer {
    uint32_t *arm_counts; /* for each IF, its `else if`s */
    uint32_t next;
    unsigned reserved_levels;
    chain open[BC_MAX_LOWERED_NESTING + 1], *top;
} unchainer;

static bool rewrite_flat(bc_builder *b, const bc_inst *inst, chain *c) {
    bc_ref no = bc_int(b, KVM_BOOL, false);
    if (inst->op == BC_THEN) bc_assign(b, c->taken, inst->src[0]);
    bc_end(b);
    if (inst->op == BC_ELSE_IF) c->taken = bc_variable(b, no);
    bc_if(b, inst->op == BC_THEN ? c->taken : c->pending);
    if (inst->op == BC_THEN) bc_assign(b, c->pending, no);
    return true;
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    unchainer *u = context;
    uint32_t arms = u->arm_counts[u->next++];
    switch (inst->op) {
    case BC_IF:
    case BC_LOOP:
        *++u->top = (chain){.flat = u->reserved_levels + arms > MOST_ADDED_LEVELS};
        if (u->top->flat)
            u->top->pending = bc_op1(b, BC_NOT, inst->src[0]);
        else
            u->reserved_levels += arms;
        return false;
    case BC_ELSE_IF:
        if (u->top->flat) return rewrite_flat(b, inst, u->top);
        bc_else(b);
        return true;
    case BC_THEN:
        if (u->top->flat) return rewrite_flat(b, inst, u->top);
        bc_if(b, inst->src[0]);
        u->top->added_levels++;
        return true;
    case BC_ELSE: return u->top->flat && rewrite_flat(b, inst, u->top);
    case BC_END:
        for (unsigned k = 0; k < u->top->added_levels; k++) bc_end(b);
        u->reserved_levels -= u->top->added_levels;
        u->top--;
        return false;
    default: return false;
    }
}

void bc_unchain(bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    const uint32_t *partners = bc_partners(scratch, code);
    unchainer u = {.arm_counts = BC_NEW(scratch, uint32_t, code->insts.count)};
    u.top = u.open;
    for (uint32_t i = 0; i < code->insts.count; i++)
        for (uint32_t arm = i; code->insts.at[i].op == BC_IF && code->insts.at[arm].op != BC_END;
             arm = partners[arm])
            u.arm_counts[i] += code->insts.at[arm].op == BC_THEN;
    bc_rewrite(code, rewrite, &u);
    bc_arena_free(scratch);
}
