/* Checks a function's text as it reads from top to bottom: how blocks nest, and where each register may
 * be mentioned. */
#include "bytecode/verify/checker.h"

typedef enum register_state { UNDECLARED, DECLARED, COUNTER, OUT_OF_SCOPE } register_state;

typedef struct open_block {
    bc_op op; /* IF, ELSE, LOOP or FOR */
    bc_ref counter;
    bool in_loop;
} open_block;

typedef struct reader {
    bc_checker *c;
    const bc_code *code;
    uint8_t *states;
    open_block open[BC_MAX_NESTING + 1], *top;
} reader;

static bool check_read(reader *r, bc_ref ref) {
    uint8_t *state = &r->states[bc_whole(r->code, ref)];
    if (!bc_is_register(r->code, ref) || *state == DECLARED || *state == COUNTER) return true;
    bool out_of_scope = *state == OUT_OF_SCOPE;
    *state = DECLARED;
    if (bc_scalar_of(r->code, ref) == KVM_NO_TYPE) return false;
    return bc_reject(r->c, ref,
                     out_of_scope ? "%s is read outside the one place where it lives"
                                  : "%s is read before it is assigned",
                     bc_mention(r->c, ref));
}

static bool check_write(reader *r, const bc_inst *inst, bc_ref ref) {
    bc_checker *c = r->c;
    bc_ref whole = bc_whole(r->code, ref);
    register_state state = r->states[whole];
    if (!bc_is_register(r->code, ref)) return false;
    if (state == COUNTER || state == OUT_OF_SCOPE) {
        if (inst->op == BC_FAULTY) return false;
        bc_reject(c, ref, "%s is a loop's counter, and cannot be assigned", bc_mention(c, ref));
        return bc_advise(c, "copy it to another register first");
    }
    r->states[whole] = inst->op == BC_FOR ? COUNTER : DECLARED;
    if (state == DECLARED && (inst->op == BC_FOR || inst->op == BC_SHARED || inst->op == BC_LOCAL))
        return bc_reject(c, ref, "%s is declared already", bc_mention(c, ref));
    if (state == UNDECLARED && whole != ref && inst->op != BC_FAULTY)
        return bc_reject(c, ref, "a vector must be assigned whole before %s is", bc_mention(c, ref));
    return true;
}

/* Returns how many instructions lie between the ELSE_IF at `i` and its THEN, or -1. */
static int condition_size(const reader *r, uint32_t i) {
    const bc_inst *next = &r->code->insts.at[i + 1];
    uint32_t left = r->code->insts.count - i - 1;
    if (left >= 1 && next->op == BC_THEN) return 0;
    if (left < 2 || next[1].op != BC_THEN || bc_op_is(next->op, BC_IS_FLOW)) return -1;
    if (next->dst_count != 1 || next[1].src_count != 1 || next[1].src[0] != next->dst[0]) return -1;
    const bc_value *result = &r->code->values.at[next->dst[0]];
    return result->name || r->states[bc_whole(r->code, next->dst[0])] != UNDECLARED ? -1 : 1;
}

static bool check_nesting(reader *r, uint32_t i, uint32_t *then_at) {
    bc_checker *c = r->c;
    const bc_inst *inst = &r->code->insts.at[i];
    const char *mnemonic = bc_ops[inst->op].mnemonic;
    switch (inst->op) {
    case BC_IF:
    case BC_LOOP:
    case BC_FOR:
        if (r->top == r->open + BC_MAX_NESTING)
            return bc_reject(c, BC_NONE, "this is nested deeper than the limit of %d levels", BC_MAX_NESTING);
        r->top[1] = (open_block){inst->op, inst->dst_count ? inst->dst[0] : BC_NONE,
                                 r->top->in_loop || inst->op != BC_IF};
        r->top++;
        return true;
    case BC_ELSE_IF:
    case BC_ELSE:
        if (r->top->op != BC_IF)
            return bc_reject(c, BC_NONE,
                             r->top->op == BC_ELSE ? "'%s' cannot follow 'else'" : "'%s' has no 'if'",
                             mnemonic);
        if (inst->op == BC_ELSE) r->top->op = BC_ELSE;
        if (inst->op == BC_ELSE) return true;
        if (condition_size(r, i) < 0)
            return !c->saw_faulty &&
                   bc_reject(c, BC_NONE, "the condition of 'else if' must be one value or one instruction");
        *then_at = i + 1 + (uint32_t)condition_size(r, i);
        return true;
    case BC_THEN:
        if (i != *then_at) return bc_reject(c, BC_NONE, "a condition has no 'else if'");
        if (inst[-1].op != BC_ELSE_IF) r->states[inst->src[0]] = OUT_OF_SCOPE;
        return true;
    case BC_END:
        if (r->top == r->open) return bc_reject(c, BC_NONE, "'end' has nothing to end");
        if (r->top->counter != BC_NONE) r->states[r->top->counter] = OUT_OF_SCOPE;
        r->top--;
        return true;
    default: return true;
    }
}

static bool check_place(reader *r, const bc_inst *inst) {
    const char *mnemonic = bc_ops[inst->op].mnemonic;
    if ((inst->op == BC_BREAK || inst->op == BC_CONTINUE) && !r->top->in_loop)
        return bc_reject(r->c, BC_NONE, "'%s' is outside any loop", mnemonic);
    if ((inst->op == BC_SHARED || inst->op == BC_LOCAL) && r->top != r->open) {
        bc_reject(r->c, BC_NONE, "a %s array must be declared outside any if or loop", mnemonic);
        return bc_advise(r->c, "move it to the top of the function");
    }
    return true;
}

static bool check_text(reader *r) {
    bool fine = true;
    uint32_t then_at = BC_NONE;
    for (uint32_t i = 0; i < r->code->insts.count; i++) {
        const bc_inst *inst = &r->code->insts.at[i];
        r->c->at.inst = i;
        for (unsigned k = 0; k < inst->src_count; k++) fine &= check_read(r, inst->src[k]);
        for (unsigned k = 0; k < inst->dst_count; k++) fine &= check_write(r, inst, inst->dst[k]);
        fine &= check_place(r, inst);
        if (!check_nesting(r, i, &then_at)) return false;
    }
    r->c->at.inst = r->code->insts.count;
    if (r->top == r->open) return fine;
    return bc_reject(r->c, BC_NONE, "an '%s' has no 'end'", bc_ops[r->top->op].mnemonic);
}

void bc_check_structure(bc_checker *c) {
    reader r = {.c = c, .code = &bc_checked_function(c)->code, .open = {{.op = BC_NOP}}};
    r.top = r.open;
    r.states = BC_NEW(c->scratch, uint8_t, r.code->values.count);
    BC_EACH (const bc_ref, param, r.code->params) r.states[*param] = DECLARED;
    if (!check_text(&r)) c->summaries[c->at.function].bad_flow = true;
}
