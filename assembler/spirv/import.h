/* Turns a compute SPIR-V module into kernels. They are ordinary written code, which the verifier judges. */
#ifndef ASSEMBLER_SPIRV_IMPORT_H
#define ASSEMBLER_SPIRV_IMPORT_H

#include "bytecode/module.h"

typedef struct spv_request {
    bc_module *module; /* gets a kernel for each compute entry point, and their tables */
    const char *name;  /* of the kernel, if there is only one */
    const void *bytes;
    size_t size;
    uint16_t file; /* the module's file for what has no line */

    /* The module's file for a name in the shader's debug information. */
    uint16_t (*find_file)(void *user, const char *name);
    void *user;

    const char *const *defines; /* "NAME=VALUE" or "NUMBER=VALUE", for specialization constants */
    bool *defines_used;         /* set for each that names one */
    size_t define_count;
} spv_request;

typedef struct spv_fault {
    bc_loc loc;
    const char *message; /* in the module's arena */
} spv_fault;

bool spv_has_magic(const void *bytes, size_t size);

/* Trusts nothing in the bytes. Runs under bc_try. Fills in `fault` and returns KVM_ERROR_MODULE, or
 * KVM_ERROR_ARGUMENT for a bad define; the module's functions are then as they were. */
kvm_status spv_import(const spv_request *request, spv_fault *fault);

#endif
