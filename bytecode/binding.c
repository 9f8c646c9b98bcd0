#include "bytecode/binding.h"

#include "bytecode/types.h"

/* Of a layout whose run-time array is empty. */
typedef struct extent {
    uint64_t end;    /* of its last scalar */
    uint64_t filled; /* bytes that are no padding */
} extent;

static bool is_open(const kvm_layout *layout) {
    return layout->kind == KVM_LAYOUT_ARRAY && !layout->length;
}

static bool measure(const kvm_layout *layout, bool is_root, extent *found);

static bool measure_array(const kvm_layout *array, extent *found) {
    extent element;
    if (array->parts->offset || is_open(array->parts) || !measure(array->parts, false, &element))
        return false;
    if (array->length)
        *found =
            (extent){(array->length - 1ULL) * array->stride + element.end, array->length * element.filled};
    return element.end <= array->stride && (uint64_t)array->length * array->stride <= UINT32_MAX;
}

static bool measure_struct(const kvm_layout *record, bool is_root, extent *found) {
    for (uint32_t k = 0; k < record->length; k++) {
        const kvm_layout *member = &record->parts[k];
        extent inner;
        if (is_open(member) && !(is_root && k + 1 == record->length && member->offset >= found->end))
            return false;
        if (!measure(member, false, &inner)) return false;
        if (found->end < member->offset + inner.end) found->end = member->offset + inner.end;
        found->filled += inner.filled;
    }
    return record->length && found->filled <= found->end && found->end <= UINT32_MAX;
}

static bool measure(const kvm_layout *layout, bool is_root, extent *found) {
    *found = (extent){0};
    switch (layout->kind) {
    case KVM_LAYOUT_ARRAY: return measure_array(layout, found);
    case KVM_LAYOUT_STRUCT: return measure_struct(layout, is_root, found);
    case KVM_LAYOUT_SCALAR: found->end = found->filled = bc_scalar_size(layout->scalar); break;
    }
    return found->end && layout->scalar != KVM_BOOL && layout->scalar != KVM_BF16;
}

static bool is_element(const kvm_layout *layout, kvm_type type) {
    if (type.components > 1) {
        if (layout->kind != KVM_LAYOUT_ARRAY || layout->length != type.components) return false;
        layout = layout->parts;
    }
    if (layout->kind != KVM_LAYOUT_SCALAR) return false;
    return type.scalar == (type.rank ? layout->scalar : bc_widened(layout->scalar)) ||
           (type.scalar == KVM_BOOL && layout->scalar == KVM_U32);
}

static bool is_packed_as(const kvm_layout *layout, kvm_type type) {
    if (!type.rank) return is_element(layout, type);
    return type.rank == 1 && layout->kind == KVM_LAYOUT_ARRAY && is_element(layout->parts, type);
}

bool bc_binding_is_valid(const kvm_binding *binding, kvm_type type) {
    extent whole;
    if (!measure(&binding->layout, true, &whole)) return false;
    if (binding->resource >= KVM_STORAGE_IMAGE)
        return binding->is_packed && type.rank && is_element(&binding->layout, type);
    if (binding->is_packed) return is_packed_as(&binding->layout, type);
    return type.rank == 1 && type.components == 1 && (type.scalar == KVM_U32 || type.scalar == KVM_F32);
}

static void inherit(bc_function *function, bc_ref argument, const kvm_binding *binding) {
    for (uint32_t p = 0; p < function->params.count; p++) {
        bc_param *param = &function->params.at[p];
        if (function->code.params.at[p] == argument && !param->binding) param->binding = binding;
    }
}

void bc_inherit_bindings(const bc_module *module, bc_function *function) {
    BC_EACH (const bc_inst, inst, function->code.insts) {
        if (inst->op != BC_CALL && !bc_op_is(inst->op, BC_IS_LAUNCH)) continue;
        const bc_function *callee = &module->functions.at[inst->aux];
        for (uint32_t k = 0; k < callee->params.count; k++) {
            const kvm_binding *binding = callee->params.at[k].binding;
            if (binding && !binding->is_packed) inherit(function, inst->src[k], binding);
        }
    }
}
