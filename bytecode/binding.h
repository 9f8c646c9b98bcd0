/* The rules for a parameter's kvm_binding, which the SPIR-V importer makes and a file's reader must check. */
#ifndef BYTECODE_BINDING_H
#define BYTECODE_BINDING_H

#include "bytecode/module.h"

/* How many parts a layout lists: a struct's members, or an array's one element. */
static inline uint32_t bc_layout_part_count(const kvm_layout *layout) {
    return layout->kind == KVM_LAYOUT_STRUCT ? layout->length : layout->kind == KVM_LAYOUT_ARRAY;
}

/* Whether the layout keeps the promises of kvm_layout, and describes a parameter of this type. Whoever builds
 * one bounds its depth and its parts first. */
bool bc_binding_is_valid(const kvm_binding *binding, kvm_type type);

/* An array that a function hands to a shader as a block holds that block. Gives each such parameter the
 * binding of its first use. The function's callees must have had their turn. */
void bc_inherit_bindings(const bc_module *module, bc_function *function);

#endif
