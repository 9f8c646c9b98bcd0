/* Lays out a program's steps, and makes those of its control flow. */
#include "exec_cpu/interp/compiler.h"

enum { MASK_BYTES = (sizeof(cpu_mask) + CPU_ALIGNMENT - 1) / CPU_ALIGNMENT * CPU_ALIGNMENT };

/* Jumps name instructions until every step is placed. */
typedef struct label {
    uint32_t inst;
    bool after; /* past the instruction's own steps */
} label;

typedef struct fixup {
    uint32_t step;
    label jump, rejoin;
} fixup;

typedef struct construct {
    uint32_t start;
    bool diverges;
    label rejoin;         /* where its lanes are next needed, once none is active */
    cpu_operand masks[2]; /* of the lanes that wait for its end, and for its next trip */
    struct construct *loop;
} construct;

typedef struct emitter {
    cpu_compiler *c;
    const cpu_masked_flow *masked;
    cpu_emitter work;
    uint32_t *first_steps; /* for each instruction, and one past the last */
    BC_LIST(fixup) fixups;
    construct open[BC_MAX_LOWERED_NESTING + 1], *top;
    cpu_operand always;
} emitter;

static void push_jump(emitter *e, cpu_step step, label jump, label rejoin) {
    BC_PUSH(e->c->scratch, e->fixups, (fixup){e->c->program->steps.count, jump, rejoin});
    cpu_push_step(e->c, step);
}

static cpu_operand mask_slot(const emitter *e, unsigned which) {
    return (cpu_operand){
        e->c->program->masks_offset + (uint32_t)((2 * (e->top - e->open - 1) + which) * MASK_BYTES), 0};
}

/* If the step before has just computed the condition, it can jump when no lane meets it. */
static void skip_early(emitter *e, uint32_t i, const bc_inst *branch, label to) {
    const cpu_step *last = e->first_steps[i] ? &e->c->program->steps.at[e->first_steps[i] - 1] : NULL;
    if (!last || !branch->src_count || last->inst != branch - 1 || !last->inst->dst_count) return;
    if (last->inst->dst[0] != branch->src[0] || !bc_op_is(last->inst->op, BC_IS_PURE)) return;
    BC_PUSH(e->c->scratch, e->fixups, (fixup){e->first_steps[i] - 1, to, to});
}

static void open_construct(emitter *e, uint32_t i, const bc_inst *inst) {
    construct *outer = e->top++, *c = e->top;
    uint32_t partner = e->c->partners[i];
    *c = (construct){
        .start = i, .diverges = e->c->lanes.diverges[i], .masks = {mask_slot(e, 0), mask_slot(e, 1)}};
    c->rejoin = c->diverges ? (label){partner, false} : outer->rejoin;
    c->loop = inst->op == BC_LOOP ? c : outer->loop;
    if (inst->op == BC_LOOP) return;
    skip_early(e, i, inst, (label){partner, true});
    cpu_step step = {.run = c->diverges ? e->masked->begin_if : cpu_jump_unless,
                     .a = cpu_operand_of(e->c, inst->src[0]),
                     .b = c->masks[0]};
    push_jump(e, step, (label){partner, true}, c->rejoin);
}

static void emit_else(emitter *e, uint32_t i) {
    construct *c = e->top;
    label end = {e->c->partners[i], false};
    if (c->diverges) c->rejoin = end;
    push_jump(e, (cpu_step){.run = c->diverges ? e->masked->begin_else : cpu_jump, .b = c->masks[0]}, end,
              end);
}

static void close_construct(emitter *e) {
    construct *c = e->top--;
    cpu_handler *run = c->loop == c  ? (c->diverges ? e->masked->repeat : cpu_repeat)
                       : c->diverges ? e->masked->end
                                     : NULL;
    if (run)
        push_jump(e, (cpu_step){.run = run, .b = c->masks[0], .c = c->masks[1]}, (label){c->start, true},
                  e->top->rejoin);
}

static void emit_leave(emitter *e, uint32_t i, const bc_inst *inst) {
    const construct *loop = e->top->loop;
    if (!loop) return;
    skip_early(e, i, inst, (label){i, true});
    cpu_step step = {.run = loop->diverges ? e->masked->leave : cpu_jump_if,
                     .b = loop->masks[inst->op == BC_CONTINUE]};
    step.a =
        inst->src_count ? cpu_operand_of(e->c, inst->src[0]) : cpu_constant(e->c, &e->always, KVM_BOOL, true);
    push_jump(e, step, (label){e->c->partners[e->c->partners[i]], inst->op == BC_BREAK}, e->top->rejoin);
}

static void emit(emitter *e, uint32_t i) {
    const bc_inst *inst = &e->c->code->insts.at[i];

    switch (inst->op) {
    case BC_IF:
    case BC_LOOP: open_construct(e, i, inst); break;
    case BC_ELSE: emit_else(e, i); break;
    case BC_END: close_construct(e); break;
    case BC_BREAK:
    case BC_CONTINUE: emit_leave(e, i, inst); break;
    case BC_RETURN: push_jump(e, (cpu_step){.run = cpu_return}, e->top->rejoin, e->top->rejoin); break;
    default: cpu_emit_work(&e->work, i);
    }
}

static int32_t distance(const emitter *e, uint32_t from, label to) {
    return (int32_t)e->first_steps[to.inst + to.after] - (int32_t)from;
}

static uint32_t deepest_nesting(const bc_code *code) {
    uint32_t depth = 0, deepest = 0;
    BC_EACH (const bc_inst, inst, code->insts) {
        depth += (inst->op == BC_IF || inst->op == BC_LOOP) - (inst->op == BC_END);
        if (depth > deepest) deepest = depth;
    }
    return deepest;
}

void cpu_emit_steps(cpu_compiler *c) {
    cpu_program *program = c->program;
    uint32_t count = c->code->insts.count;
    emitter e = {.c = c,
                 .masked = program->isa->masked,
                 .work.c = c,
                 .first_steps = BC_NEW(c->scratch, uint32_t, count + 1),
                 .open = {{.rejoin = {count, false}}}};
    e.top = e.open;
    program->masks_size = 2 * deepest_nesting(c->code) * MASK_BYTES;
    program->masks_offset = cpu_reserve(c->program, program->masks_size);
    for (uint32_t i = 0; i < count; i++) {
        emit(&e, i);
        e.first_steps[i + 1] = program->steps.count;
    }
    cpu_push_step(c, (cpu_step){.run = cpu_finish});
    BC_PUSH(c->arena, program->setup, (cpu_step){.run = cpu_finish});
    BC_EACH (const fixup, f, e.fixups) {
        program->steps.at[f->step].jump = distance(&e, f->step, f->jump);
        program->steps.at[f->step].rejoin = distance(&e, f->step, f->rejoin);
    }
    program->line_offset = cpu_reserve(c->program, program->line_size);
}
