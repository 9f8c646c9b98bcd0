/* A lowered kernel as steps. */
#include "bytecode/passes/passes.h"
#include "bytecode/report.h"
#include "exec_cpu/interp/compiler.h"

#include <string.h>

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
    cpu_program *program;
    uint32_t *first_steps; /* for each instruction, and one past the last */
    BC_LIST(fixup) fixups;
    construct open[BC_MAX_LOWERED_NESTING + 1], *top;
    cpu_operand staging[KVM_F64 + 1]; /* where a masked result is computed */
    cpu_operand zero, always;
    BC_LIST(cpu_link) links; /* of the chain so far */
    unsigned lane_size;      /* likewise */
} emitter;

static cpu_operand operand_of(const emitter *e, bc_ref value) {
    bc_ref home = e->c->homes[value];
    return (cpu_operand){e->c->offsets[home], e->c->lanes.varies[home] ? UINT32_MAX : 0};
}

static kvm_scalar type_of(const emitter *e, bc_ref value) {
    return bc_scalar_of(e->c->code, value);
}

static cpu_operand constant(emitter *e, cpu_operand *made, kvm_scalar type, uint64_t bits) {
    if (made->offset) return *made;
    *made = cpu_reserve_register(e->c, type, false);
    BC_PUSH(e->c->arena, e->program->inputs,
            (cpu_input){.kind = CPU_INPUT_CONSTANT, .type = type, .offset = made->offset, .bits = bits});
    return *made;
}

static void push(emitter *e, cpu_step step) {
    BC_PUSH(e->c->arena, e->program->steps, step);
}

static void push_jump(emitter *e, cpu_step step, label jump, label rejoin) {
    BC_PUSH(e->c->scratch, e->fixups, (fixup){e->program->steps.count, jump, rejoin});
    push(e, step);
}

static cpu_operand mask_slot(const emitter *e, unsigned which) {
    return (cpu_operand){
        e->program->masks_offset + (uint32_t)((2 * (e->top - e->open - 1) + which) * sizeof(cpu_mask)), 0};
}

/* If the step before has just computed the condition, it can jump when no lane meets it. */
static void skip_early(emitter *e, uint32_t i, const bc_inst *branch, label to) {
    const cpu_step *last = e->first_steps[i] ? &e->program->steps.at[e->first_steps[i] - 1] : NULL;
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
    cpu_step step = {.run = c->diverges ? cpu_masked_if : cpu_jump_unless,
                     .a = operand_of(e, inst->src[0]),
                     .b = c->masks[0]};
    push_jump(e, step, (label){partner, true}, c->rejoin);
}

static void emit_else(emitter *e, uint32_t i) {
    construct *c = e->top;
    label end = {e->c->partners[i], false};
    if (c->diverges) c->rejoin = end;
    push_jump(e, (cpu_step){.run = c->diverges ? cpu_masked_else : cpu_jump, .b = c->masks[0]}, end, end);
}

static void close_construct(emitter *e) {
    construct *c = e->top--;
    cpu_handler *run = c->loop == c  ? (c->diverges ? cpu_masked_repeat : cpu_repeat)
                       : c->diverges ? cpu_masked_end
                                     : NULL;
    if (run)
        push_jump(e, (cpu_step){.run = run, .b = c->masks[0], .c = c->masks[1]}, (label){c->start, true},
                  e->top->rejoin);
}

static void emit_leave(emitter *e, uint32_t i, const bc_inst *inst) {
    const construct *loop = e->top->loop;
    skip_early(e, i, inst, (label){i, true});
    cpu_step step = {.run = loop->diverges ? cpu_masked_leave : cpu_jump_if,
                     .b = loop->masks[inst->op == BC_CONTINUE]};
    step.a = inst->src_count ? operand_of(e, inst->src[0]) : constant(e, &e->always, KVM_BOOL, true);
    push_jump(e, step, (label){e->c->partners[e->c->partners[i]], inst->op == BC_BREAK}, e->top->rejoin);
}

static const cpu_operand *list_operands(const emitter *e, const bc_inst *inst) {
    cpu_operand *operands = BC_NEW(e->c->arena, cpu_operand, inst->src_count);
    for (unsigned k = 0; k < inst->src_count; k++) operands[k] = operand_of(e, inst->src[k]);
    return operands;
}

static void select_access(emitter *e, const cpu_choice *choice, cpu_step *step) {
    const bc_inst *inst = step->inst;
    const bc_value *array = &e->c->code->values.at[inst->src[0]];
    step->c = step->a;
    step->a = step->b;
    step->b = constant(e, &e->zero, KVM_U32, 0);
    if (choice->absorbed != BC_NONE) {
        const bc_ref *terms = e->c->code->insts.at[choice->absorbed].src;
        bool swapped = e->c->lanes.varies[terms[1]];
        step->a = operand_of(e, terms[swapped]);
        step->b = operand_of(e, terms[!swapped]);
    }
    if (inst->op == BC_STORE) step->dst = operand_of(e, inst->src[2]);
    step->components = array->type.components;
    step->component = (uint16_t)bc_access_component(inst);
    step->stored = array->type.scalar;
    step->is_local = array->kind == BC_LOCAL_ARRAY;
    if (bc_op_is(inst->op, BC_IS_ATOMIC)) {
        step->operands = list_operands(e, inst);
        bool counts = inst->op == BC_ATOMIC_ADD && !inst->dst_count && !step->is_local &&
                      bc_is_int(step->stored) && !bc_is_64(step->stored) &&
                      type_of(e, inst->src[1]) == KVM_U32;
        step->run = counts ? cpu_atomic_count : cpu_atomic;
        return;
    }
    step->run = e->program->isa->access(&(cpu_access){.array = array->type,
                                                      .is_store = inst->op == BC_STORE,
                                                      .is_local = step->is_local,
                                                      .is_wide = bc_is_64(type_of(e, inst->src[1])),
                                                      .index_varies = step->a.varies,
                                                      .value_varies = step->dst.varies,
                                                      .pattern = e->c->patterns[inst->src[1]]});
}

/* Whether a whole warp of the operation takes longer than bc_eval takes for one lane. */
static bool is_dear(bc_op op, kvm_scalar type, kvm_scalar result) {
    if (op == BC_TO) return bc_is_64(type) || bc_is_64(result);
    return op == BC_REM || op == BC_MOD || (op == BC_DIV && type != KVM_F32) || op == BC_CLZ ||
           op == BC_CTZ || op == BC_POPCNT;
}

static void select_operation(emitter *e, cpu_step *step) {
    const bc_inst *inst = step->inst;
    const cpu_isa *isa = e->program->isa;
    kvm_scalar type = type_of(e, inst->src[inst->op == BC_SELECT]), result = type_of(e, inst->dst[0]);
    if (!step->dst.varies) step->run = cpu_uniform_comparison(inst->op, type);
    if (!step->run && (step->dst.varies || !is_dear(inst->op, type, result)))
        step->run = isa->operation(inst->op, type, result);
    if (!step->run) step->run = step->dst.varies ? cpu_eval_each : cpu_eval_once;
}

static void select_check(emitter *e, cpu_step *step) {
    bool is_narrow_index = step->inst->op == BC_CHECK_INDEX && type_of(e, step->inst->src[0]) == KVM_U32;
    step->operands = list_operands(e, step->inst);
    step->run = !is_narrow_index ? cpu_check
                : step->a.varies ? e->program->isa->check_index
                                 : cpu_check_uniform_index;
}

static void select_print(emitter *e, cpu_step *step) {
    uint32_t size = (uint32_t)strlen(step->inst->text) + step->inst->src_count * BC_MAX_FIELD_TEXT + 1;
    if (size > e->program->line_size) e->program->line_size = size;
    step->operands = list_operands(e, step->inst);
    step->run = cpu_print;
}

/* A length that goes straight into a variable; any other is an input itself. */
static void select_length(emitter *e, cpu_step *step) {
    step->run = e->program->isa->operation(BC_COPY, KVM_U32, KVM_U32);
    step->a = cpu_reserve_register(e->c, KVM_U32, false);
    BC_PUSH(e->c->arena, e->program->inputs, cpu_length_input(e->c, step->inst, step->a.offset));
}

/* Leaves `run` NULL for an instruction that lock step makes needless. */
static void select_handler(emitter *e, const cpu_choice *choice, cpu_step *step) {
    bc_op op = step->inst->op;
    if (bc_op_is(op, BC_IS_ACCESS)) {
        select_access(e, choice, step);
        return;
    }
    switch (op) {
    case BC_LEN: select_length(e, step); break;
    case BC_BARRIER:
    case BC_WARP_SYNC: break;
    case BC_FENCE: step->run = cpu_fence; break;
    case BC_PRINT: select_print(e, step); break;
    case BC_ASSERT:
    case BC_CHECK_INDEX:
    case BC_CHECK_DIVISOR:
    case BC_CHECK_STEP: select_check(e, step); break;
    case BC_WARP_ALL:
    case BC_WARP_ANY:
    case BC_WARP_BALLOT:
    case BC_WARP_ACTIVE: step->run = cpu_vote; break;
    case BC_WARP_MATCH: step->run = cpu_match; break;
    case BC_WARP_SHFL: step->run = cpu_shuffle; break;
    case BC_BLOCK_ALL:
    case BC_BLOCK_ANY: step->run = cpu_block_vote; break;
    case BC_BLOCK_FIRST: step->run = cpu_block_first; break;
    default:
        if (bc_op_is(op, BC_IS_WARP | BC_IS_BLOCK))
            step->run = cpu_combine;
        else
            select_operation(e, step);
    }
}

static cpu_operand staging_for(emitter *e, kvm_scalar type) {
    cpu_operand *staging = &e->staging[type == KVM_BOOL ? type : bc_unsigned(type)];
    if (!staging->varies) *staging = cpu_reserve_register(e->c, type, true);
    return *staging;
}

static void emit_work(emitter *e, uint32_t i, const bc_inst *inst) {
    const cpu_choice *choice = &e->c->choices[i];
    unsigned masked = e->c->lanes.masked_results[i];
    bool is_copy = inst->op == BC_COPY || inst->op == BC_BITS;
    cpu_step step = {.inst = inst, .jump = 1};
    cpu_operand *operands[] = {&step.a, &step.b, &step.c}, *results[] = {&step.dst, &step.b};
    for (unsigned k = 0; k < inst->src_count && k < BC_COUNT(operands); k++)
        *operands[k] = operand_of(e, inst->src[k]);
    cpu_operand computed[BC_COUNT(results)] = {{0}};
    for (unsigned k = 0; k < inst->dst_count && k < BC_COUNT(results); k++)
        computed[k] = *results[k] = !(masked >> k & 1) ? operand_of(e, inst->dst[k])
                                    : is_copy          ? step.a
                                                       : staging_for(e, type_of(e, inst->dst[k]));
    if (!(masked && is_copy)) select_handler(e, choice, &step);
    if (choice->fate == CPU_SETUP)
        BC_PUSH(e->c->arena, e->program->setup, step);
    else if (step.run)
        push(e, step);
    EACH_BIT (k, masked)
        push(e, (cpu_step){.run = e->program->isa->masked_copy(type_of(e, inst->dst[k])),
                           .dst = operand_of(e, inst->dst[k]),
                           .a = computed[k]});
}

static uint32_t offset_or_zero(const emitter *e, bc_ref home) {
    return home == BC_NONE ? 0 : e->c->offsets[home];
}

static void emit_link(emitter *e, const bc_inst *inst, const cpu_link_choice *link) {
    if (!e->links.count) e->lane_size = bc_scalar_size(type_of(e, inst->src[0]));
    BC_PUSH(e->c->scratch, e->links,
            (cpu_link){link->code, link->loads ? offset_or_zero(e, link->x) : 0,
                       offset_or_zero(e, link->others[0]), offset_or_zero(e, link->others[1]),
                       e->c->offsets[inst->dst[0]]});
    if (link->goes_on) return;
    BC_PUSH(e->c->scratch, e->links, (cpu_link){.code = CPU_LINK_END});
    cpu_operand result = operand_of(e, inst->dst[0]);
    push(e, (cpu_step){.run = e->program->isa->chain,
                       .dst = result,
                       .lane_size = e->lane_size,
                       .jump = 1,
                       .inst = inst,
                       .links = bc_duplicate(e->c->arena, e->links.at, e->links.count, sizeof *e->links.at)});
    e->links.count = 0;
}

static void emit(emitter *e, uint32_t i) {
    const bc_inst *inst = &e->c->code->insts.at[i];
    const cpu_choice *choice = &e->c->choices[i];
    switch (inst->op) {
    case BC_IF:
    case BC_LOOP: open_construct(e, i, inst); break;
    case BC_ELSE: emit_else(e, i); break;
    case BC_END: close_construct(e); break;
    case BC_BREAK:
    case BC_CONTINUE: emit_leave(e, i, inst); break;
    case BC_RETURN: push_jump(e, (cpu_step){.run = cpu_return}, e->top->rejoin, e->top->rejoin); break;
    default:
        if (choice->link.goes_on || (choice->link.code && e->links.count))
            emit_link(e, inst, &choice->link);
        else if (choice->fate == CPU_STEP || choice->fate == CPU_SETUP)
            emit_work(e, i, inst);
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

static void emit_steps(cpu_compiler *c) {
    cpu_program *program = c->program;
    uint32_t count = c->code->insts.count;
    emitter e = {.c = c,
                 .program = program,
                 .first_steps = BC_NEW(c->scratch, uint32_t, count + 1),
                 .open = {{.rejoin = {count, false}}}};
    e.top = e.open;
    program->masks_size = 2 * deepest_nesting(c->code) * (uint32_t)sizeof(cpu_mask);
    program->masks_offset = cpu_reserve(c, program->masks_size);
    for (uint32_t i = 0; i < count; i++) {
        emit(&e, i);
        e.first_steps[i + 1] = program->steps.count;
    }
    push(&e, (cpu_step){.run = cpu_finish});
    BC_PUSH(c->arena, program->setup, (cpu_step){.run = cpu_finish});
    BC_EACH (const fixup, f, e.fixups) {
        program->steps.at[f->step].jump = distance(&e, f->step, f->jump);
        program->steps.at[f->step].rejoin = distance(&e, f->step, f->rejoin);
    }
    program->line_offset = cpu_reserve(c, program->line_size);
}

/* Starts the program afresh. */
static void begin(cpu_compiler *c, uint32_t lanes) {
    *c->program = (cpu_program){.kernel = c->program->kernel, .isa = c->program->isa};
    cpu_lay_out(c, lanes);
    /* What an operand of all zeros names: steps may read one that they do not have. */
    cpu_reserve_register(c, KVM_U64, false);
    c->lanes = bc_analyse_lanes(c->scratch, c->code, cpu_builtin_varies, c->program);
}

/* Returns the bytes that its busy registers take. */
static uint32_t plan_frame(cpu_compiler *c, uint32_t lanes) {
    begin(c, lanes);
    cpu_select(c);
    if (bc_runs_pass(c->target, "chains")) cpu_find_chains(c);
    return cpu_allocate(c);
}

cpu_program *cpu_compile(bc_kernel *kernel, const bc_target *target, const cpu_isa *isa) {
    /* A large batch halves the cost of dispatch, and is worth it while it stays in the L1 cache. */
    enum { LARGE_BATCH = 512, SMALL_BATCH = 256, L1_SHARE = 24 << 10, MOST_INSTS_TO_TRY = 10000 };
    bc_code *code = &kernel->code;
    cpu_compiler c = {.program = BC_NEW(code->arena, cpu_program, 1),
                      .arena = code->arena,
                      .scratch = bc_arena_child(code->arena),
                      .code = code,
                      .target = target};
    *c.program = (cpu_program){.kernel = kernel, .isa = isa};
    if (bc_runs_pass(target, "captures")) {
        begin(&c, SMALL_BATCH);
        bc_capture_exits(code, c.lanes.diverges);
    }
    c.partners = bc_partners(c.scratch, code);
    c.assignments = bc_find_assignments(c.scratch, code);
    if (code->insts.count > MOST_INSTS_TO_TRY || plan_frame(&c, LARGE_BATCH) > L1_SHARE)
        plan_frame(&c, SMALL_BATCH);
    emit_steps(&c);
    bc_arena_free(c.scratch);
    return c.program;
}
