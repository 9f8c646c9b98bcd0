/* Sorts each value's stride into the patterns that the steps have code for. */
#include "exec_cpu/interp/compiler.h"

/* Only steps that fill whole warps keep a stride, since an access reads it from a vector's first lane. */
static bc_stride stride_of_step(const void *compiler, const bc_inst *inst, const bc_stride *strides) {
    const cpu_compiler *c = compiler;
    kvm_scalar type = bc_scalar_of(c->code, inst->dst[0]);
    if (!c->lanes.varies[inst->dst[0]]) return BC_UNIFORM;
    if (type != KVM_I32 && type != KVM_U32) return BC_SCATTERED;
    switch (inst->op) {
    case BC_COPY:
    case BC_BITS:
    case BC_ADD:
    case BC_SUB:
    case BC_MUL:
    case BC_MIN:
    case BC_MAX:
    case BC_AND:
    case BC_SHL:
    case BC_SHR: return bc_stride_of_result(c->code, inst, strides);
    default: return BC_SCATTERED;
    }
}

static cpu_pattern pattern_of(const cpu_program *program, bc_stride stride) {
    if (stride.slope > 1 || stride.run < program->isa->vector_lanes) return CPU_SCATTERED;
    if (stride.run >= program->layout.lanes) return stride.slope ? CPU_RAMP : CPU_UNIFORM;
    if (stride.run >= WARP) return stride.slope ? CPU_RUN : CPU_SAME;
    return stride.slope ? CPU_CONSECUTIVE : CPU_REPEATED;
}

void cpu_find_patterns(cpu_compiler *c) {
    const bc_code *code = c->code;
    const uint32_t runs[] = {c->program->layout.lanes, WARP, c->program->isa->vector_lanes, 0};
    bc_stride *strides = BC_NEW(c->scratch, bc_stride, code->values.count);
    for (bc_ref v = 0; v < code->values.count; v++) {
        if (c->assignments[v] != BC_NEVER_ASSIGNED) continue;
        bool is_id = c->lanes.varies[v] && code->values.at[v].kind == BC_BUILTIN;
        strides[v] = is_id ? cpu_builtin_stride(&c->program->layout, &code->values.at[v], runs) : BC_UNIFORM;
    }
    bc_find_strides(code, &c->lanes, c->assignments, stride_of_step, c, strides);
    for (bc_ref v = 0; v < code->values.count; v++) c->patterns[v] = pattern_of(c->program, strides[v]);
}
