/* The steps of every instruction but control flow. */
#include "bytecode/op_cases.h"
#include "bytecode/report.h"
#include "exec_cpu/interp/compiler.h"

#include <string.h>

static kvm_scalar type_of(const cpu_emitter *e, bc_ref value) {
    return bc_scalar_of(e->c->code, value);
}

static const cpu_operand *list_operands(const cpu_emitter *e, const bc_inst *inst) {
    cpu_operand *operands = BC_NEW(e->c->arena, cpu_operand, inst->src_count);
    for (unsigned k = 0; k < inst->src_count; k++) operands[k] = cpu_operand_of(e->c, inst->src[k]);
    return operands;
}

static void select_access(cpu_emitter *e, const cpu_choice *choice, cpu_step *step) {
    const bc_inst *inst = step->inst;
    const bc_value *array = &e->c->code->values.at[inst->src[0]];
    step->c = step->a;
    step->a = step->b;
    step->b = cpu_constant(e->c, &e->zero, KVM_U32, 0);
    if (choice->absorbed != BC_NONE) {
        const bc_ref *terms = e->c->code->insts.at[choice->absorbed].src;
        bool swapped = e->c->lanes.varies[terms[1]];
        step->a = cpu_operand_of(e->c, terms[swapped]);
        step->b = cpu_operand_of(e->c, terms[!swapped]);
    }
    if (inst->op == BC_STORE) step->dst = cpu_operand_of(e->c, inst->src[2]);
    step->components = array->type.components;
    step->component = (uint16_t)bc_access_component(inst);
    step->stored = array->type.scalar;
    step->is_local = array->kind == BC_LOCAL_ARRAY;
    step->prefetches = array->kind == BC_REGISTER;
    step->pattern = (uint8_t)e->c->patterns[inst->src[1]];
    if (bc_op_is(inst->op, BC_IS_ATOMIC)) {
        step->operands = list_operands(e, inst);
        bool is_plain = !inst->dst_count && !step->is_local && type_of(e, inst->src[1]) == KVM_U32;
        step->run = is_plain ? cpu_atomic_on_words : cpu_atomic;
        return;
    }
    if (inst->op == BC_LOAD && e->c->is_lent[inst->dst[0]]) {
        if (!e->lenders) e->lenders = BC_NEW(e->c->scratch, uint32_t, e->c->code->values.count);
        e->lenders[inst->dst[0]] = e->c->program->steps.count;
        step->run = e->c->program->isa->lend;
        return;
    }
    step->run = e->c->program->isa->access(&(cpu_access){.array = array->type,
                                                         .is_store = inst->op == BC_STORE,
                                                         .is_local = step->is_local,
                                                         .is_wide = bc_is_64(type_of(e, inst->src[1])),
                                                         .index_varies = step->a.varies,
                                                         .value_varies = step->dst.varies,
                                                         .pattern = step->pattern});
}

/* Whether a whole warp of the operation takes longer than bc_eval takes for one lane. */
static bool is_dear(bc_op op, kvm_scalar type, kvm_scalar result) {
    if (op == BC_TO) return bc_is_64(type) || bc_is_64(result);
    return op == BC_REM || op == BC_MOD || (op == BC_DIV && type != KVM_F32) || op == BC_CLZ ||
           op == BC_CTZ || op == BC_POPCNT;
}

static bool compares_ramp(const cpu_emitter *e, const cpu_step *step) {
    bc_op op = step->inst->op;
    return (op == BC_EQ || op == BC_NE || op == BC_LT || op == BC_LE) && step->a.varies != step->b.varies &&
           e->c->patterns[step->inst->src[!step->a.varies]] == CPU_RAMP;
}

static void select_operation(cpu_emitter *e, cpu_step *step) {
    const bc_inst *inst = step->inst;
    const cpu_isa *isa = e->c->program->isa;
    kvm_scalar type = type_of(e, inst->src[inst->op == BC_SELECT]), result = type_of(e, inst->dst[0]);
    if (!step->dst.varies) step->run = cpu_uniform_comparison(inst->op, type);
    if (compares_ramp(e, step)) step->run = isa->compare_ramp;
    if (!step->run && (step->dst.varies || !is_dear(inst->op, type, result)))
        step->run = isa->operation(inst->op, type, result);
    if (!step->run) step->run = step->dst.varies ? cpu_eval_each : cpu_eval_once;
}

static void select_check(cpu_emitter *e, cpu_step *step) {
    bool is_narrow_index = step->inst->op == BC_CHECK_INDEX && type_of(e, step->inst->src[0]) == KVM_U32;
    step->operands = list_operands(e, step->inst);
    const cpu_isa *isa = e->c->program->isa;
    cpu_pattern pattern = e->c->patterns[step->inst->src[0]];
    step->run = !is_narrow_index      ? cpu_check
                : !step->a.varies     ? cpu_check_uniform_index
                : pattern == CPU_RAMP ? isa->check_ramp
                : pattern == CPU_RUN  ? isa->check_run
                                      : isa->check_index;
}

static void select_print(cpu_emitter *e, cpu_step *step) {
    uint32_t size = (uint32_t)strlen(step->inst->text) + step->inst->src_count * BC_MAX_FIELD_TEXT + 1;
    if (size > e->c->program->line_size) e->c->program->line_size = size;
    step->operands = list_operands(e, step->inst);
    step->run = cpu_print;
}

/* A length that goes straight into a variable; any other is an input itself. */
static void select_length(cpu_emitter *e, cpu_step *step) {
    step->run = e->c->program->isa->operation(BC_COPY, KVM_U32, KVM_U32);
    step->a = cpu_reserve_register(e->c->program, KVM_U32, false);
    cpu_add_input(e->c->program, cpu_length_input(e->c->program->kernel, step->inst, step->a.offset));
}

/* Leaves `run` NULL for an instruction that lock step makes needless. */
static void select_handler(cpu_emitter *e, const cpu_choice *choice, cpu_step *step) {
    bc_op op = step->inst->op;
    if (bc_op_is(op, BC_IS_WARP | BC_IS_BLOCK) && step->inst->src_count) {
        step->run = e->c->program->isa->collective(op, type_of(e, step->inst->src[0]));
        if (step->run) return;
    }
    switch (op) {
    case BC_CASES_BASIC:
    case BC_CASES_STEPS:
    case BC_RSQRT:
    case BC_RAND_U32: select_operation(e, step); break;
    case BC_CASES_ATOMIC:
    case BC_LOAD:
    case BC_STORE: select_access(e, choice, step); break;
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
    case BC_WARP_ADD:
    case BC_WARP_MIN:
    case BC_WARP_MAX:
    case BC_WARP_SCAN:
    case BC_BLOCK_ADD:
    case BC_BLOCK_MIN:
    case BC_BLOCK_MAX:
    case BC_BLOCK_SCAN: step->run = cpu_combine; break;
    case BC_CASES_FLOW:
    case BC_CASES_NOT_ON_CPU: bc_throw(e->c->arena, KVM_ERROR_STATE);
    }
}

static cpu_operand staging_for(cpu_emitter *e, kvm_scalar type) {
    cpu_operand *staging = &e->staging[type == KVM_BOOL ? type : bc_unsigned(type)];
    if (!staging->varies) *staging = cpu_reserve_register(e->c->program, type, true);
    return *staging;
}

static void emit_work(cpu_emitter *e, uint32_t i, const bc_inst *inst) {
    const cpu_choice *choice = &e->c->choices[i];
    enum { MOST_OPERANDS = 3, MOST_RESULTS = 2 };
    unsigned masked = e->c->lanes.masked_results[i];
    bool is_copy = inst->op == BC_COPY || inst->op == BC_BITS;
    cpu_step step = {.inst = inst, .jump = 1};
    cpu_operand *operands[MOST_OPERANDS] = {&step.a, &step.b, &step.c},
                *results[MOST_RESULTS] = {&step.dst, &step.b};
    for (unsigned k = 0; k < inst->src_count && k < MOST_OPERANDS; k++)
        *operands[k] = cpu_operand_of(e->c, inst->src[k]);
    cpu_operand computed[MOST_RESULTS] = {{0}};
    for (unsigned k = 0; k < inst->dst_count && k < MOST_RESULTS; k++)
        computed[k] = *results[k] = !(masked >> k & 1) ? cpu_operand_of(e->c, inst->dst[k])
                                    : is_copy          ? step.a
                                                       : staging_for(e, type_of(e, inst->dst[k]));
    if (!(masked && is_copy)) select_handler(e, choice, &step);
    if (choice->fate == CPU_SETUP)
        BC_PUSH(e->c->arena, e->c->program->setup, step);
    else if (step.run)
        cpu_push_step(e->c, step);
    EACH_BIT (k, masked)
        cpu_push_step(e->c, (cpu_step){.run = e->c->program->isa->masked_copy(type_of(e, inst->dst[k])),
                                       .dst = cpu_operand_of(e->c, inst->dst[k]),
                                       .a = computed[k]});
}

static uint32_t offset_or_zero(const cpu_emitter *e, bc_ref home) {
    return home == BC_NONE ? 0 : e->c->offsets[home];
}

static void note_loan(cpu_emitter *e, bc_ref home, size_t field) {
    if (home == BC_NONE || !e->c->is_lent[home]) return;
    BC_PUSH(e->c->scratch, e->loans,
            (cpu_loan){e->lenders[home], (uint32_t)(e->links.count * sizeof(cpu_link) + field)});
}

static void end_chain(cpu_emitter *e, const bc_inst *inst) {
    cpu_compiler *c = e->c;
    BC_PUSH(c->scratch, e->links, (cpu_link){.code = CPU_LINK_END});
    cpu_step step = {.run = c->program->isa->chain,
                     .dst = cpu_operand_of(c, inst->dst[0]),
                     .lane_size = e->lane_size,
                     .jump = 1,
                     .inst = inst,
                     .links = bc_duplicate(c->arena, e->links.at, e->links.count, sizeof *e->links.at)};
    if (e->loans.count) {
        cpu_input links = {
            .kind = CPU_INPUT_BYTES, .data = step.links, .bits = e->links.count * sizeof(cpu_link)};
        step.a.offset = links.offset = cpu_reserve(c->program, links.bits);
        step.links = NULL;
        BC_PUSH(c->arena, c->program->inputs, links);
        BC_EACH (const cpu_loan, loan, e->loans)
            c->program->steps.at[loan->step].loan = links.offset + loan->offset;
    }
    cpu_push_step(c, step);
    e->links.count = e->loans.count = 0;
}

static void emit_link(cpu_emitter *e, const bc_inst *inst, const cpu_link_choice *link) {
    if (!e->links.count) e->lane_size = bc_scalar_size(type_of(e, inst->src[0]));
    note_loan(e, link->x, offsetof(cpu_link, x));
    note_loan(e, link->others[0], offsetof(cpu_link, y));
    note_loan(e, link->others[1], offsetof(cpu_link, z));
    BC_PUSH(e->c->scratch, e->links,
            (cpu_link){link->code, e->c->offsets[inst->dst[0]], link->loads ? offset_or_zero(e, link->x) : 0,
                       offset_or_zero(e, link->others[0]), offset_or_zero(e, link->others[1])});
    if (!link->goes_on) end_chain(e, inst);
}

void cpu_emit_work(cpu_emitter *e, uint32_t i) {
    const bc_inst *inst = &e->c->code->insts.at[i];
    const cpu_choice *choice = &e->c->choices[i];
    if (choice->link.goes_on || choice->link.borrows || (choice->link.code && e->links.count))
        emit_link(e, inst, &choice->link);
    else if (choice->fate == CPU_STEP || choice->fate == CPU_SETUP)
        emit_work(e, i, inst);
}
