/* Traps and `print`. A trap ends the whole batch at once. */
#include "bytecode/report.h"

#include "bytecode/eval.h"
#include "exec_cpu/interp/handlers.h"

static void find_gid(const cpu_batch *batch, uint32_t warp, uint32_t lane, uint32_t gid[3]) {
    const cpu_layout *layout = &batch->program->layout;
    uint32_t at = batch->first_lane + warp * WARP + lane;
    for (unsigned axis = 0; axis < 3; axis++)
        gid[axis] = batch->series.first_gid[axis] + (axis ? layout->lid[axis] : layout->gid_x)[at];
}

static uint64_t read_operand(const cpu_step *step, const cpu_batch *batch, unsigned k, uint32_t warp,
                             uint32_t lane) {
    return cpu_read_lane(batch->frame, step->operands[k], cpu_type_of(batch, step->inst->src[k]), warp, lane);
}

static const cpu_step *trap(const cpu_step *step, cpu_batch *batch, uint32_t warp, uint32_t lane) {
    const bc_kernel *kernel = batch->program->kernel;
    uint64_t values[BC_MAX_TRAP_VALUES];
    for (unsigned k = 0; k < step->inst->src_count; k++) values[k] = read_operand(step, batch, k, warp, lane);
    batch->status = bc_describe_trap(kernel->module, &kernel->code, step->inst, values, batch->error);
    bc_set_place(kernel->module, bc_call_site(kernel->function, step->inst), &batch->error->call);
    batch->error->has_thread = true;
    find_gid(batch, warp, lane, batch->error->thread);
    return NULL;
}

static uint32_t failing_lanes(const cpu_step *step, const cpu_batch *batch, uint32_t warp) {
    bc_op op = step->inst->op;
    kvm_scalar type = cpu_type_of(batch, step->inst->src[0]);
    if (op == BC_ASSERT) return ~*cpu_bits(batch->frame, step->a, warp);
    uint64_t length = op == BC_CHECK_INDEX ? read_operand(step, batch, 1, 0, 0) : 0;
    uint32_t failing = 0;
    for (uint32_t lane = 0; lane < (step->a.varies ? WARP : 1); lane++)
        failing |= (uint32_t)!bc_check_passes(op, type,
                                              cpu_read_lane(batch->frame, step->a, type, warp, lane), length)
                   << lane;
    return step->a.varies ? failing : -failing;
}

const cpu_step *cpu_check(const cpu_step *step, cpu_batch *batch) {
    EACH_BIT (warp, batch->active.live) {
        uint32_t failing = failing_lanes(step, batch, warp) & batch->active.warps[warp];
        if (failing) return trap(step, batch, warp, (uint32_t)__builtin_ctz(failing));
        if (!step->a.varies) break;
    }
    return step + 1;
}

const cpu_step *cpu_check_uniform_index(const cpu_step *step, cpu_batch *batch) {
    const uint32_t *index = cpu_lanes(batch->frame, step->a, 0, 4),
                   *length = cpu_lanes(batch->frame, step->b, 0, 4);
    return *index < *length ? step + 1 : cpu_check(step, batch);
}

const cpu_step *cpu_print(const cpu_step *step, cpu_batch *batch) {
    const cpu_program *program = batch->program;
    char *line = batch->frame + program->line_offset;
    uint64_t values[BC_MAX_OPERANDS * KVM_MAX_COMPONENTS];
    EACH_BIT (warp, batch->active.live)
        EACH_BIT (lane, batch->active.warps[warp]) {
            uint32_t gid[3];
            for (unsigned k = 0; k < step->inst->src_count; k++)
                values[k] = read_operand(step, batch, k, warp, lane);
            find_gid(batch, warp, lane, gid);
            size_t length =
                bc_format_line(line, program->line_size, &program->kernel->code, step->inst, values);
            batch->services->print(batch->job, gid, line, length);
        }
    return step + 1;
}
