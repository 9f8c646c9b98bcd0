#include "exec_cpu/interp/frame.h"

static bc_arena *arena_of(const cpu_program *program) {
    return program->kernel->code.arena;
}

uint32_t cpu_reserve(cpu_program *program, uint64_t size) {
    uint32_t offset = program->frame_size;
    size = (size + CPU_ALIGNMENT - 1) / CPU_ALIGNMENT * CPU_ALIGNMENT;
    if (size > INT32_MAX - offset) bc_throw(arena_of(program), KVM_ERROR_MEMORY);
    program->frame_size += (uint32_t)size;
    return offset;
}

cpu_operand cpu_reserve_register(cpu_program *program, kvm_scalar type, bool varies) {
    uint64_t lanes = varies ? (program->layout.lanes + CHAIN_LANES - 1) / CHAIN_LANES * CHAIN_LANES : WARP;
    return (cpu_operand){cpu_reserve(program, type == KVM_BOOL ? lanes / 8 : lanes * bc_scalar_size(type)),
                         varies ? UINT32_MAX : 0};
}

uint32_t cpu_reserve_own_array(cpu_program *program, const bc_value *array) {
    uint32_t size = (uint32_t)array->bits * bc_element_size(array->type);
    cpu_region region = array->kind == BC_SHARED_ARRAY ? (cpu_region){.size = size}
                                                       : (cpu_region){.size_per_warp = size * WARP};
    region.offset =
        cpu_reserve(program, region.size + (uint64_t)region.size_per_warp * (program->layout.lanes / WARP));
    BC_PUSH(arena_of(program), program->regions, region);
    return region.offset;
}

void cpu_add_input(cpu_program *program, cpu_input input) {
    BC_PUSH(arena_of(program), program->inputs, input);
}

cpu_input cpu_length_input(const bc_kernel *kernel, const bc_inst *len, uint32_t offset) {
    return (cpu_input){.kind = CPU_INPUT_LENGTH,
                       .type = KVM_U32,
                       .offset = offset,
                       .param = bc_find_param(kernel, len->src[0]).param,
                       .detail = len->aux};
}

cpu_input cpu_launch_input(const bc_kernel *kernel, bc_ref ref, uint32_t offset) {
    const bc_value *value = &kernel->code.values.at[ref];
    cpu_input input = {.type = value->type.scalar, .offset = offset};
    if (value->kind == BC_BUILTIN) {
        input.kind = CPU_INPUT_GDIM;
        input.detail = value->component - 1u;
    } else if (value->kind == BC_TABLE) {
        const bc_table *table = &kernel->module->tables.at[value->bits];
        input.kind = CPU_INPUT_TABLE;
        input.data = table->data;
        input.bits = table->size / bc_element_size(table->type);
    } else {
        bc_param_component found = bc_find_param(kernel, ref);
        input.kind = value->type.rank ? CPU_INPUT_ARRAY : CPU_INPUT_SCALAR;
        input.param = found.param;
        input.detail = value->type.rank ? value->type.rank : found.component;
    }
    return input;
}
