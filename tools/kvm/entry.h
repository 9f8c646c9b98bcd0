/* A kernel or host function that can be run, with its signature. */
#ifndef TOOLS_KVM_ENTRY_H
#define TOOLS_KVM_ENTRY_H

#include "tools/common/program.h"

typedef struct entry {
    const kvm_function *function;
    kvm_function_info info;
    kvm_param_info *params, *results; /* an unnamed result is called "result", or "result0", "result1", ... */
    char (*result_names)[24];

    /* The last results may be those of --grad. Each has its parameter; the first row of each, its name. */
    uint32_t gradient_count, *gradient_params;
    char **gradient_names;
} entry;

/* A NULL `name` is main, else the only kernel. */
exit_status entry_find(const program *code, const char *name, const kvm_function **function);

/* The same for a kernel alone: a NULL `name` is the only one. */
exit_status entry_find_kernel(const program *code, const char *name, const kvm_function **kernel);

/* Release it even if this fails. */
exit_status entry_describe(const kvm_function *function, entry *described);
void entry_release(entry *described);

#endif
