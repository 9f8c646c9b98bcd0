/* A loaded module, and what has been made of its functions so far. */
#ifndef VM_MODULE_MODULE_H
#define VM_MODULE_MODULE_H

#include "bytecode/module.h"
#include "vm/vm.h"

/* A kernel on one device. */
typedef struct vm_translation {
    struct vm_translation *next;
    kvm_device *device;
    kvm_kernel_source source;
    void *loaded;
} vm_translation;

struct kvm_function {
    kvm_module *module;
    const bc_function *code;
    uint32_t number;
    uint32_t cost;       /* no thread of a kernel runs more instructions; UINT32_MAX if that is not known */
    bool may_wait;       /* a thread of a kernel might wait for another block's writes */
    kvm_value *defaults; /* for each parameter */
    _Atomic(vm_translation *) translations;
    _Atomic(struct vm_derived *) derived;           /* see derived.h */
    _Atomic(const struct bc_footprint *) footprint; /* likewise */
    _Atomic(struct vm_derivative *) derivatives;    /* see tape/derivatives.h */
    _Atomic(const struct vm_program *) programs[4]; /* for the host interpreter, by vm_program_form */
};

struct kvm_module {
    kvm_vm *vm;
    bc_module *code;
    kvm_function *functions;   /* in the module's order, funcs too */
    BC_LIST(uint32_t) entries; /* the kernels and host functions */
    bc_map numbers;            /* by name */
    bool prints;
    _Atomic(kvm_device *) default_device;

    uv_mutex_t lock; /* guards the arena, and `bytes` */
    bc_arena *arena;
    bc_buffer bytes;

    kvm_buffer *empty;   /* for the defaults of arrays; or NULL */
    uint64_t references; /* under the VM's lock */
    vm_link link;        /* among the dead */
};

/* A module without code, or NULL. Its `arena` is NULL if there was no memory for that. */
kvm_module *vm_module_new(kvm_vm *vm);
void vm_module_free(kvm_module *module);

/* Builds the functions of a module whose `code` is verified. Runs under bc_try. */
void vm_module_index(kvm_module *module);

/* Gives the defaults of arrays their buffer. Only a module that users get needs that. */
kvm_status vm_module_add_empty_buffer(kvm_module *module, kvm_error *error);

/* vm_check_handle for a function. */
kvm_status vm_check_function(const kvm_function *function, kvm_error *error);

/* The module as a file, made the first time. */
kvm_status vm_module_bytes(kvm_module *module, const void **bytes, size_t *size, kvm_error *error);

/* ---- Locked ---- */

void vm_module_release(kvm_module *module);

/* Frees one module that nothing refers to, if there is one. Lets go of the lock. */
bool vm_free_dead_module(kvm_vm *vm);

#endif
