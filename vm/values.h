/* Arguments and results: between the API's values and the bits of registers. None of these locks. */
#ifndef VM_VALUES_H
#define VM_VALUES_H

#include <kvmrt/kvm.h>

/* For a scalar or a vector, with one word of bits for each component. */
kvm_value vm_value_from_bits(kvm_type type, const uint64_t *bits);
void vm_value_to_bits(const kvm_value *value, uint64_t *bits);

/* The bytes of an array; UINT64_MAX if they are more than that. */
uint64_t vm_array_bytes(kvm_type type, const uint32_t *shape);

/* Checks that a view suits an array parameter of this VM. */
struct bc_param;
kvm_status vm_check_view(const kvm_vm *vm, const struct bc_param *param, const kvm_view *view,
                         kvm_error *error);

/* Checks that the function is of this kind, and that the arguments suit it. */
kvm_status vm_check_arguments(const kvm_function *function, kvm_function_kind kind, const kvm_value *args,
                              size_t arg_count, kvm_error *error);

/* Checked argument `index`, or its default. */
const kvm_value *vm_argument(const kvm_function *function, const kvm_value *args, size_t arg_count,
                             uint32_t index);

#endif
