/* A module's functions, and what the API tells about them. */
#include "bytecode/analysis/array_uses.h"
#include "bytecode/analysis/footprint.h"
#include "vm/buffer/buffer.h"
#include "vm/module/module.h"
#include "vm/values.h"

#include <string.h>

enum { MAX_COST = 1024 };

/* Adds up the instructions of code without a loop or a print, and gives up past MAX_COST. */
static bool add_cost(const bc_module *module, const bc_function *function, uint32_t *cost) {
    BC_EACH (const bc_inst, inst, function->code.insts) {
        *cost += bc_op_is(inst->op, BC_IS_MATH) ? BC_MATH_COST : 1;
        if (*cost > MAX_COST || inst->op == BC_LOOP || inst->op == BC_FOR || inst->op == BC_PRINT)
            return false;
        if (inst->op == BC_CALL && !add_cost(module, &module->functions.at[inst->aux], cost)) return false;
    }
    return true;
}

static uint32_t cost_of(const bc_module *module, const bc_function *function) {
    uint32_t cost = 1;
    bool has_arrays = function->facts.shared_bytes || function->facts.local_bytes;
    return function->kind == KVM_KERNEL && !has_arrays && add_cost(module, function, &cost) ? cost
                                                                                            : UINT32_MAX;
}

static bool is_written_parameter(const bc_function *function, bc_ref value) {
    for (uint32_t p = 0; p < function->params.count; p++)
        if (function->code.params.at[p] == value) return function->params.at[p].type.access == KVM_INOUT;
    return false;
}

/* Whether it reads an array that it may write, or lets a func do so. */
static bool may_wait(const bc_function *function) {
    BC_EACH (const bc_inst, inst, function->code.insts) {
        bool reads = inst->op == BC_CALL || (bc_op_is(inst->op, BC_IS_ACCESS) && inst->dst_count);
        for (unsigned k = 0; reads && k < inst->src_count; k++)
            if (bc_type_of(&function->code, inst->src[k]).rank &&
                is_written_parameter(function, inst->src[k]))
                return true;
    }
    return false;
}

static kvm_value *defaults_of(bc_arena *arena, const bc_function *function) {
    kvm_value *defaults = NULL;
    for (uint32_t i = 0; i < function->params.count; i++) {
        const bc_param *param = &function->params.at[i];
        if (!param->has_default) continue;
        if (!defaults) defaults = BC_NEW(arena, kvm_value, function->params.count);
        defaults[i] = param->type.rank ? (kvm_value){.type = param->type, .as.array = {0}}
                                       : vm_value_from_bits(param->type, param->default_bits);
    }
    return defaults;
}

kvm_status vm_module_add_empty_buffer(kvm_module *module, kvm_error *error) {
    for (uint32_t i = 0; i < module->code->functions.count; i++) {
        const kvm_function *function = &module->functions[i];
        for (uint32_t p = 0; function->defaults && p < function->code->params.count; p++) {
            if (!function->defaults[p].type.rank) continue;
            kvm_status status =
                module->empty ? KVM_OK : vm_buffer_create(module->vm, 0, &module->empty, error);
            if (status) return status;
            function->defaults[p].as.array.buffer = module->empty;
        }
    }
    return KVM_OK;
}

void vm_module_index(kvm_module *module) {
    const bc_module *code = module->code;
    module->functions = BC_NEW(module->arena, kvm_function, code->functions.count);
    for (uint32_t i = 0; i < code->functions.count; i++) {
        const bc_function *source = &code->functions.at[i];
        kvm_function *function = &module->functions[i];
        function->module = module;
        function->code = source;
        function->number = i;
        function->cost = cost_of(code, source);
        function->may_wait = source->kind == KVM_KERNEL && may_wait(source);
        module->prints |= source->facts.prints;
        if (source->kind == KVM_FUNC) continue;
        function->defaults = defaults_of(module->arena, source);
        BC_PUSH(module->arena, module->entries, i);
        *bc_map_slot(module->arena, &module->numbers, source->name, strlen(source->name)) = i;
    }
}

const kvm_function *kvm_module_find(const kvm_module *module, const char *name) {
    const uint32_t *number = module && name ? bc_map_find(&module->numbers, name, strlen(name)) : NULL;
    return number ? &module->functions[*number] : NULL;
}

const kvm_function *kvm_module_function(const kvm_module *module, uint32_t index) {
    return module && index < module->entries.count ? &module->functions[module->entries.at[index]] : NULL;
}

kvm_status vm_check_function(const kvm_function *function, kvm_error *error) {
    return vm_check_handle(function ? function->module->vm : NULL, "function", error);
}

kvm_status kvm_function_describe(const kvm_function *function, kvm_function_info *info, kvm_error *error) {
    kvm_status status = vm_check_function(function, error);
    if (status) return status;
    const bc_function *code = function->code;
    kvm_function_info ours = {.name = code->name,
                              .kind = code->kind,
                              .param_count = code->params.count,
                              .result_count = code->results.count};
    if (code->kind == KVM_KERNEL) {
        memcpy(ours.block, code->block, sizeof ours.block);
        ours.shared_bytes = (uint32_t)code->facts.shared_bytes;
        ours.local_bytes = (uint32_t)code->facts.local_bytes;
        ours.features = code->facts.features;
        ours.needs_whole_blocks = code->facts.needs_whole_blocks;
        ours.fast = code->fast;
        ours.sum_count = code->array_uses->float_atomics.count;
    }
    return vm_write_sized(info, &ours, sizeof ours, "kvm_function_info", error);
}

kvm_status kvm_function_sum(const kvm_function *function, uint32_t index, kvm_sum_info *info,
                            kvm_error *error) {
    kvm_status status = vm_check_function(function, error);
    if (status) return status;
    const bc_function *code = function->code;
    if (code->kind != KVM_KERNEL || index >= code->array_uses->float_atomics.count)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' has no sum %u", code->name, index);
    const bc_float_atomics *sum = &code->array_uses->float_atomics.at[index];
    kvm_sum_info ours = {.array = sum->array,
                         .param = sum->param,
                         .is_exact = !sum->reason,
                         .reason = sum->reason ? sum->reason : ""};
    bc_set_place(function->module->code, sum->loc, &ours.at);
    return vm_write_sized(info, &ours, sizeof ours, "kvm_sum_info", error);
}

static kvm_status describe_param(const kvm_function *function, bool is_result, uint32_t index,
                                 kvm_param_info *info, kvm_error *error) {
    kvm_status status = vm_check_function(function, error);
    if (status) return status;
    const bc_function *code = function->code;
    if (index >= (is_result ? code->results.count : code->params.count))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' has no %s %u", code->name,
                       is_result ? "result" : "parameter", index);
    const bc_param *param = is_result ? &code->results.at[index] : &code->params.at[index];
    kvm_param_info ours = {.name = param->name ? param->name : "",
                           .type = param->type,
                           .default_value = param->has_default ? &function->defaults[index] : NULL,
                           .binding = param->binding,
                           .rows = param->rows};
    return vm_write_sized(info, &ours, sizeof ours, "kvm_param_info", error);
}

kvm_status kvm_function_param(const kvm_function *function, uint32_t index, kvm_param_info *info,
                              kvm_error *error) {
    return describe_param(function, false, index, info, error);
}

kvm_status kvm_function_result(const kvm_function *function, uint32_t index, kvm_param_info *info,
                               kvm_error *error) {
    return describe_param(function, true, index, info, error);
}
