/* What bytecode/gradient/ makes of a kernel. Each is made when a tape first needs it, and lives as long as
 * the kernel's module. These want no lock held. */
#ifndef VM_TAPE_DERIVATIVES_H
#define VM_TAPE_DERIVATIVES_H

#include "bytecode/gradient/gradient.h"
#include "vm/module/module.h"

typedef struct vm_effects {
    const bc_dependence *dependence;
    uint64_t primals; /* the arrays whose earlier contents some gradient is likely to read */
} vm_effects;

typedef struct vm_adjoint {
    const bc_adjoint *adjoint;
    kvm_module *module; /* of its stages */
} vm_adjoint;

kvm_status vm_find_effects(const kvm_function *kernel, const uint32_t threads[3], const vm_effects **effects,
                           kvm_error *error);

/* It fills in the request's `kernel` and `spread_axes`. Where there is no such adjoint, `*refusal` says why.
 */
kvm_status vm_find_adjoint(const kvm_function *kernel, const uint32_t threads[3], bc_adjoint_request request,
                           const vm_adjoint **adjoint, const kvm_error **refusal, kvm_error *error);

void vm_free_derivatives(kvm_function *kernel);

#endif
