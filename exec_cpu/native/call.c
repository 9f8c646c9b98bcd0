/* Calls into compiled code, and its calls back for what it leaves to the interpreter's steps. */
#include "exec_cpu/native/native.h"

/* Of the atomics, only those of a sum with wide indices come here. */
static cpu_handler *handler_of(bc_op op) {
    if (bc_op_is(op, BC_IS_ATOMIC)) return cpu_atomic;
    return op == BC_PRINT ? cpu_print : op == BC_WARP_MATCH ? cpu_match : cpu_check;
}

/* The lanes become a batch of their own. */
static void interpret(cpu_batch *batch, const bc_inst *inst, uint32_t first_lane, uint64_t lanes) {
    cpu_batch group = *batch;
    const cpu_native_program *native = (const cpu_native_program *)batch->program;
    const bc_code *code = &batch->program->kernel->code;
    group.first_lane += first_lane;
    group.active.warps[0] = (uint32_t)lanes;
    group.active.warps[1] = (uint32_t)(lanes >> WARP);
    group.active.live = (group.active.warps[0] ? 1 : 0) | (group.active.warps[1] ? 2 : 0);

    cpu_operand operands[BC_MAX_OPERANDS * KVM_MAX_COMPONENTS + 1];
    for (unsigned k = 0; k <= inst->src_count; k++)
        operands[k] = (cpu_operand){native->exchange + k * CPU_SLOT_BYTES, UINT32_MAX};
    cpu_step step = {.inst = inst, .operands = operands, .dst = operands[inst->src_count], .a = operands[0]};
    if (bc_op_is(inst->op, BC_IS_ATOMIC)) {
        kvm_type type = bc_type_of(code, inst->src[0]);
        step.a = operands[1];
        step.c = (cpu_operand){native->places[inst->src[0]], 0};
        step.components = type.components;
        step.component = (uint16_t)bc_access_component(inst);
        step.stored = type.scalar;
    }
    handler_of(inst->op)(&step, &group);
    batch->status = group.status;
}

static void help(void *context, uint32_t number, uint32_t first_lane, uint64_t lanes) {
    cpu_batch *batch = context;
    const bc_inst *inst = &batch->program->kernel->code.insts.at[number];
    if (lanes || !bc_op_is(inst->op, BC_IS_ATOMIC)) {
        interpret(batch, inst, first_lane, lanes);
        return;
    }
    const cpu_array *sum =
        (const cpu_array *)(batch->frame +
                            ((const cpu_native_program *)batch->program)->places[inst->src[0]]);
    if (!cpu_drain_terms((cpu_terms *)sum->data)) batch->status = KVM_ERROR_MEMORY;
}

/* Compiled code has no signature in front of it for a sanitizer to read. */
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
const cpu_step *
cpu_call_native(const cpu_step *step, cpu_batch *batch) {
    const cpu_native_program *native = (const cpu_native_program *)batch->program;
    (void)step;
    if (native->entry(batch->frame, batch->active.warps, &batch->series, batch->first_lane, batch->job->stop,
                      batch, help))
        batch->status = KVM_ERROR_CANCELLED;
    return NULL;
}
