/* Making values, and checking them against a function's signature. */
#include "vm/values.h"

#include "vm/buffer/buffer.h"
#include "vm/module/module.h"

#include <inttypes.h>

static kvm_value zero_of(kvm_scalar type) {
    return (kvm_value){.type = bc_scalar_type(type), .as.array = {0}};
}

#define SCALAR_MAKER(name, c_type, scalar, member) \
    kvm_value name(c_type value) {                 \
        kvm_value made = zero_of(scalar);          \
        made.as.member[0] = value;                 \
        return made;                               \
    }

SCALAR_MAKER(kvm_bool, bool, KVM_BOOL, boolean)
SCALAR_MAKER(kvm_i32, int32_t, KVM_I32, i32)
SCALAR_MAKER(kvm_u32, uint32_t, KVM_U32, u32)
SCALAR_MAKER(kvm_i64, int64_t, KVM_I64, i64)
SCALAR_MAKER(kvm_u64, uint64_t, KVM_U64, u64)
SCALAR_MAKER(kvm_f32, float, KVM_F32, f32)
SCALAR_MAKER(kvm_f64, double, KVM_F64, f64)

kvm_value kvm_array(kvm_buffer *buffer, kvm_scalar type, uint32_t length) {
    return (kvm_value){.type = {.scalar = (uint8_t)type, .components = 1, .rank = 1, .access = KVM_INOUT},
                       .as.array = {.buffer = buffer, .shape = {length}}};
}

kvm_value vm_value_from_bits(kvm_type type, const uint64_t *bits) {
    kvm_value value = zero_of(type.scalar);
    value.type = type;
    for (unsigned k = 0; k < type.components; k++) {
        if (type.scalar == KVM_BOOL)
            value.as.boolean[k] = bits[k];
        else if (bc_is_64(type.scalar))
            value.as.u64[k] = bits[k];
        else
            value.as.u32[k] = (uint32_t)bits[k];
    }
    return value;
}

void vm_value_to_bits(const kvm_value *value, uint64_t *bits) {
    kvm_scalar scalar = value->type.scalar;
    const unsigned char *bytes = (const unsigned char *)&value->as;
    for (unsigned k = 0; k < value->type.components; k++)
        bits[k] = scalar == KVM_BOOL ? bytes[k] != 0 : bc_is_64(scalar) ? value->as.u64[k] : value->as.u32[k];
}

uint64_t vm_array_bytes(kvm_type type, const uint32_t *shape) {
    uint64_t bytes = bc_element_size(type);
    for (unsigned d = 0; d < type.rank; d++)
        if (__builtin_mul_overflow(bytes, shape[d], &bytes)) bytes = UINT64_MAX;
    return bytes;
}

static bool is_contiguous(kvm_type type, const kvm_view *view) {
    bool matches = true;
    uint64_t stride = bc_element_size(type);
    for (unsigned d = type.rank; d--; stride *= view->shape[d]) {
        if (!view->has_strides && view->strides[d]) return false;
        matches &= view->shape[d] <= 1 || (uint64_t)view->strides[d] == stride;
    }
    return !view->has_strides || matches || !stride;
}

kvm_status vm_check_view(const kvm_vm *vm, const bc_param *param, const kvm_view *view, kvm_error *error) {
    const kvm_buffer *buffer = view->buffer;
    if (!buffer) return bc_fail(error, KVM_ERROR_ARGUMENT, "the buffer of '%s' is NULL", param->name);
    if (buffer->vm != vm)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the buffer of '%s' belongs to another VM", param->name);
    uint64_t bytes = vm_array_bytes(param->type, view->shape);
    if (view->offset > buffer->size || bytes > buffer->size - view->offset)
        return bc_fail(error, KVM_ERROR_ARGUMENT,
                       "'%s' takes %" PRIu64 " bytes from offset %" PRIu64 ", and its buffer has %" PRIu64,
                       param->name, bytes, view->offset, buffer->size);
    unsigned alignment = bc_scalar_size(param->type.scalar);
    if ((view->offset | buffer->borrowed_address) & (alignment - 1))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' is not aligned to %u bytes", param->name, alignment);
    if (is_contiguous(param->type, view)) return KVM_OK;
    bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' is not contiguous", param->name);
    bc_hint(error, "copy it into a row-major array; strides count only with 'has_strides'");
    return KVM_ERROR_ARGUMENT;
}

static kvm_status check_argument(const kvm_function *function, const bc_param *param, const kvm_value *arg,
                                 kvm_error *error) {
    if (!arg && param->has_default) return KVM_OK;
    if (!arg)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' needs an argument for '%s: %s'", function->code->name,
                       param->name, bc_type_name(param->type).text);
    if (!bc_same_shape(arg->type, param->type))
        return bc_fail(error, KVM_ERROR_ARGUMENT, "parameter '%s' of '%s' is %s, and the argument is %s",
                       param->name, function->code->name, bc_type_name(param->type).text,
                       bc_type_name(arg->type).text);
    return param->type.rank ? vm_check_view(function->module->vm, param, &arg->as.array, error) : KVM_OK;
}

kvm_status vm_check_arguments(const kvm_function *function, kvm_function_kind kind, const kvm_value *args,
                              size_t arg_count, kvm_error *error) {
    kvm_status status = vm_check_function(function, error);
    if (status) return status;
    const bc_function *code = function->code;
    if (code->kind != kind) {
        bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' is a %s", code->name, bc_function_kind_name(code->kind));
        bc_hint(error, "run it with %s", code->kind == KVM_KERNEL ? "kvm_launch" : "kvm_call");
        return KVM_ERROR_ARGUMENT;
    }
    if (arg_count && !args) return bc_fail(error, KVM_ERROR_ARGUMENT, "the arguments are NULL");
    if (arg_count > code->params.count)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' takes %u argument%s, not %zu", code->name,
                       code->params.count, code->params.count == 1 ? "" : "s", arg_count);
    for (uint32_t i = 0; !status && i < code->params.count; i++)
        status = check_argument(function, &code->params.at[i], i < arg_count ? &args[i] : NULL, error);
    return status;
}

const kvm_value *vm_argument(const kvm_function *function, const kvm_value *args, size_t arg_count,
                             uint32_t index) {
    return index < arg_count ? &args[index] : &function->defaults[index];
}
