/* Filling in a kvm_error. Every function here accepts a NULL error. */
#ifndef BYTECODE_SUPPORT_ERROR_H
#define BYTECODE_SUPPORT_ERROR_H

#include "bytecode/support/arena.h"

/* Starts the error afresh, and returns `status`. */
kvm_status bc_fail(kvm_error *error, kvm_status status, const char *format, ...) BC_PRINTF(3, 4);
kvm_status bc_vfail(kvm_error *error, kvm_status status, const char *format, va_list arguments)
    BC_PRINTF(3, 0);
kvm_status bc_out_of_memory(kvm_error *error);

void bc_hint(kvm_error *error, const char *format, ...) BC_PRINTF(2, 3);

/* Copies what fits, and never half a UTF-8 character. */
void bc_copy_text(char *to, size_t size, const char *text);

#endif
