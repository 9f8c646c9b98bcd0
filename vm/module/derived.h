/* The modules that transformations make of a kernel. Each is made when a launch first needs it, and lives as
 * long as the kernel's own module. These want no lock held. */
#ifndef VM_MODULE_DERIVED_H
#define VM_MODULE_DERIVED_H

#include "bytecode/analysis/footprint.h"
#include "bytecode/transform/atomics.h"
#include "vm/module/module.h"

/* Which transformations to apply, in this order. */
typedef struct vm_recipe {
    uint64_t plain_updates; /* a bit for each parameter */
    bool accumulates;
} vm_recipe;

typedef struct vm_derived {
    struct vm_derived *next;
    vm_recipe recipe;
    kvm_module *module;
    const kvm_function *kernel;   /* what runs in the original's place; that itself, if nothing has changed */
    bc_accumulation accumulation; /* its module is NULL unless `kernel` needs stages */
} vm_derived;

kvm_status vm_derive(const kvm_function *kernel, vm_recipe recipe, const vm_derived **derived,
                     kvm_error *error);

kvm_status vm_find_footprint(const kvm_function *kernel, const bc_footprint **footprint, kvm_error *error);

void vm_free_derived(kvm_function *kernel);

#endif
