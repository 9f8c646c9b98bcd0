/* kvm --grad: the derivatives of a host function's first result, as further results of its entry. */
#ifndef TOOLS_KVM_GRADIENT_H
#define TOOLS_KVM_GRADIENT_H

#include "tools/kvm/entry.h"

/* Each word is "name,name...". Adds a result `d_name` for each. */
exit_status gradient_plan(entry *callee, const word_list *words);

/* As kvm_call, for an entry that has such results. */
kvm_status gradient_call(kvm_vm *vm, const entry *callee, const kvm_value *args, kvm_value *results,
                         const kvm_run_options *options, kvm_error *error);

#endif
