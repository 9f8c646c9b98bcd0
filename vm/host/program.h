/* A host function, or a func that one calls, as the interpreter runs it. */
#ifndef VM_HOST_PROGRAM_H
#define VM_HOST_PROGRAM_H

#include "vm/module/module.h"

typedef enum vm_action {
    VM_DO_EVAL, /* whatever bc_eval knows */
    VM_DO_COPY,
    /* Loops and indices are made of these, on integers: */
    VM_DO_CONVERT,
    VM_DO_ADD,
    VM_DO_MUL,
    VM_DO_LESS,
    VM_DO_AT_MOST,

    VM_DO_JUMP,
    VM_DO_JUMP_IF,
    VM_DO_JUMP_UNLESS,
    VM_DO_CHECK_INDEX,
    VM_DO_LEN,
    VM_DO_LOAD,
    VM_DO_STORE,
    VM_DO_OTHER /* rare or slow enough to be read from the instruction itself */
} vm_action;

/* Operands number a frame's slots, one for each of the code's values. */
typedef struct vm_op {
    uint8_t action;       /* a vm_action */
    uint8_t op;           /* a bc_op */
    uint8_t type, result; /* for bc_eval; an access has its stored type first */
    uint32_t dst, a, b, c;
    uint32_t aux;  /* a jump's target, a dimension or a component */
    uint32_t size; /* of an accessed scalar that needs no conversion; else 0 */
    uint64_t sign; /* the operands' sign bit, if they have one */
    uint64_t mask; /* the result's bits */
    const bc_inst *inst;
} vm_op;

typedef struct vm_program {
    const bc_function *function;
    const bc_code *code;
    const vm_op *ops;       /* the last is a RETURN */
    const uint64_t *slots;  /* a new frame: constants, else zeros */
    BC_LIST(bc_ref) arrays; /* the slots that hold a reference, tables too */
    bool has_routine;       /* it is a func of the library that the CPU can run in its own way */
} vm_program;

/* Bits: the code reports to a tape, and is checked for NaNs. */
typedef enum vm_program_form { VM_PLAIN = 0, VM_TRACED = 1, VM_PROBED = 2 } vm_program_form;

/* The `aux` of a NOP in probed code: what nans.c is to look at. */
typedef enum vm_probe_kind { VM_PROBE_ENTRY, VM_PROBE_NEXT, VM_PROBE_LAST } vm_probe_kind;

/* In nans.c. The code has its math written out as the checker does it. */
void vm_add_probes(bc_code *code, const bc_function *function);

/* Lowers the function the first time. Wants the VM's lock free. */
kvm_status vm_program_of(kvm_function *function, vm_program_form form, const vm_program **program,
                         kvm_error *error);

#endif
