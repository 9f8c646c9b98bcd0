/* Turns "leave this scope" into the language's own jumps. Most need none, since nothing lies between them and
 * the scope's end. A scope that is really left early becomes a loop that runs once, and a jump out of several
 * loops sets a flag that is tested behind each. */
#include "assembler/spirv/importer.h"

#include <string.h>

typedef struct scope {
    spv_scope_kind kind;
    uint32_t destination; /* the first instruction with an effect that runs behind it */
    uint32_t target;      /* itself, or an outer scope that has the same destination */
    bool needs_jump;
    bc_ref flag;
    uint32_t flag_at; /* where the new code may clear the flag */
} scope;

typedef struct open_loop {
    uint32_t left_by_break, left_by_continue;
    uint32_t body_at, step_at; /* in the new code */
    bc_ref has_run;
    BC_LIST(uint32_t) flagged; /* the scopes beyond it that are left from within */
} open_loop;

typedef struct resolver {
    spv_importer *im;
    bc_inst *insts;
    uint32_t count;
    scope *scopes;
    open_loop loops[BC_MAX_NESTING + 1], *top;
} resolver;

static void drop_needless_jumps(resolver *r) {
    BC_LIST(uint32_t) behind_ifs = {0};
    BC_LIST(uint32_t) open = {0};
    bc_arena *arena = r->im->scratch;
    BC_RESERVE(arena, behind_ifs, BC_MAX_NESTING);
    BC_PUSH(arena, open, 0);
    for (uint32_t i = r->count, next = r->count; i--;) {
        bc_inst *inst = &r->insts[i];
        if (inst->op == SPV_CLOSE) {
            scope *s = &r->scopes[inst->aux], *outer = &r->scopes[open.at[open.count - 1]];
            bool joins = s->kind == SPV_PLAIN && outer->kind != SPV_LOOP && outer->destination == next;
            s->destination = next;
            s->target = joins ? outer->target : inst->aux;
            if (s->kind == SPV_LOOP) next = i;
            BC_PUSH(arena, open, inst->aux);
        } else if (inst->op == SPV_OPEN) {
            open.count--;
            if (r->scopes[inst->aux].kind == SPV_LOOP) next = i;
        } else if (inst->op == SPV_LEAVE) {
            inst->aux = r->scopes[inst->aux].target;
            scope *s = &r->scopes[inst->aux];
            if (s->destination == next) inst->op = BC_NOP;
            s->needs_jump |= s->destination != next;
            next = s->destination;
        } else if (inst->op == BC_END) {
            BC_PUSH(arena, behind_ifs, next);
        } else if (behind_ifs.count && (inst->op == BC_ELSE || inst->op == BC_ELSE_IF)) {
            next = behind_ifs.at[behind_ifs.count - 1];
        } else {
            behind_ifs.count -= inst->op == BC_IF || inst->op == BC_LOOP;
            next = i;
        }
    }
}

static bc_inst *emit(resolver *r, bc_op op) {
    return bc_emit(&r->im->b, op, BC_NONE, BC_NONE, BC_NONE, BC_NONE);
}

static bc_ref truth(resolver *r, bool value) {
    return bc_constant(r->im->b.code, KVM_BOOL, value);
}

static void raise_flag(resolver *r, scope *s) {
    bc_builder *b = &r->im->b;
    if (s->flag == BC_NONE) {
        s->flag = bc_variable(b, truth(r, false));
        b->code->insts.at[s->flag_at] = b->code->insts.at[--b->code->insts.count];
    }
    bc_assign(b, s->flag, truth(r, true));
}

/* Scope 0 is the kernel. */
static void jump(resolver *r, uint32_t target, bool is_flagged) {
    open_loop *loop = r->top;
    if (!target || loop->left_by_break == target || loop->left_by_continue == target) {
        emit(r, !target ? BC_RETURN : loop->left_by_break == target ? BC_BREAK : BC_CONTINUE);
        return;
    }
    if (!is_flagged) raise_flag(r, &r->scopes[target]);
    emit(r, BC_BREAK);
    BC_EACH (const uint32_t, known, loop->flagged)
        if (*known == target) return;
    BC_PUSH(r->im->scratch, loop->flagged, target);
}

static _Noreturn void refuse_nesting(spv_importer *im) {
    spv_refuse(im, "with its calls written out, this is nested deeper than the limit of %d levels",
               BC_MAX_NESTING);
}

static void open_scope(resolver *r, uint32_t number) {
    scope *s = &r->scopes[number];
    bc_builder *b = &r->im->b;
    if (s->kind == SPV_LOOP_BODY) {
        r->top->left_by_continue = number;
        r->top->body_at = b->code->insts.count;
    }
    s->flag_at = b->code->insts.count;
    emit(r, BC_NOP);
    if (s->kind == SPV_LOOP_BODY || (s->kind == SPV_PLAIN && !s->needs_jump)) return;
    if (r->top == r->loops + BC_MAX_NESTING) refuse_nesting(r->im);
    *++r->top = (open_loop){.left_by_break = number, .has_run = BC_NONE};
    if (s->kind == SPV_LOOP && s[1].needs_jump) r->top->has_run = bc_variable(b, truth(r, false));
    bc_loop(b);
}

/* `continue` must not skip the loop's step, so that moves to the start of every trip but the first. */
static void rotate(resolver *r, const open_loop *loop) {
    bc_builder *b = &r->im->b;
    bc_end(b);
    bc_assign(b, loop->has_run, truth(r, true));
    size_t body = loop->step_at - loop->body_at, step = b->code->insts.count - loop->step_at;
    bc_inst *start = b->code->insts.at + loop->body_at;
    bc_arena *arena = bc_arena_child(r->im->scratch);
    const bc_inst *moved = bc_duplicate(arena, start + body, step, sizeof *start);
    memmove(start + step, start, body * sizeof *start);
    memcpy(start, moved, step * sizeof *start);
    bc_arena_free(arena);
}

static void close_scope(resolver *r, uint32_t number) {
    const scope *s = &r->scopes[number];
    bc_builder *b = &r->im->b;
    if (s->kind == SPV_LOOP_BODY && s->needs_jump) {
        r->top->step_at = b->code->insts.count;
        bc_if(b, r->top->has_run);
    }
    if (r->top->left_by_break != number) return;
    open_loop loop = *r->top--;
    if (s->kind == SPV_PLAIN) emit(r, BC_BREAK);
    if (loop.has_run != BC_NONE) rotate(r, &loop);
    bc_end(b);
    BC_EACH (const uint32_t, target, loop.flagged) {
        bc_if(b, r->scopes[*target].flag);
        jump(r, *target, true);
        bc_end(b);
    }
}

/* Also drops each empty `else`. */
void spv_check_nesting(spv_importer *im) {
    bc_code *code = im->b.code;
    uint32_t depth = 0;
    BC_EACH (bc_inst, inst, code->insts) {
        depth += (inst->op == BC_IF || inst->op == BC_LOOP) - (inst->op == BC_END);
        im->b.loc = inst->loc;
        if (depth > BC_MAX_NESTING) refuse_nesting(im);
        if (inst->op == BC_END && inst[-1].op == BC_ELSE) inst[-1].op = BC_NOP;
    }
    bc_compact(code);
}

void spv_resolve_jumps(spv_importer *im) {
    bc_code *code = im->b.code;
    resolver r = {.im = im,
                  .insts = bc_duplicate(im->scratch, code->insts.at, code->insts.count, sizeof(bc_inst)),
                  .count = code->insts.count,
                  .scopes = BC_NEW(im->scratch, scope, im->scopes.count + 1)};
    r.top = r.loops;
    r.scopes[0].destination = r.count;
    for (uint32_t k = 0; k < im->scopes.count; k++)
        r.scopes[k + 1] = (scope){.kind = im->scopes.at[k].kind, .flag = BC_NONE};
    drop_needless_jumps(&r);

    code->insts.count = 0;
    BC_EACH (const bc_inst, inst, im->prologue) BC_PUSH(code->arena, code->insts, *inst);
    for (const bc_inst *inst = r.insts; inst < r.insts + r.count; inst++) {
        im->b.loc = inst->loc;
        if (inst->op == SPV_OPEN)
            open_scope(&r, inst->aux);
        else if (inst->op == SPV_CLOSE)
            close_scope(&r, inst->aux);
        else if (inst->op == SPV_LEAVE)
            jump(&r, inst->aux, false);
        else
            BC_PUSH(code->arena, code->insts, *inst);
    }
    bc_compact(code);
    spv_check_nesting(im);
}
