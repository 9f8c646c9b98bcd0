#include "bytecode/support/error.h"

#include <stdio.h>
#include <string.h>

void bc_copy_text(char *to, size_t size, const char *text) {
    size_t length = strnlen(text, size - 1);
    while (length && (text[length] & 0xc0) == 0x80) length--;
    memcpy(to, text, length);
    to[length] = '\0';
}

kvm_status bc_vfail(kvm_error *error, kvm_status status, const char *format, va_list arguments) {
    if (!error) return status;
    /* An argument may point into the error. */
    char message[sizeof error->message + 1];
    (void)vsnprintf(message, sizeof message, format, arguments);
    *error = (kvm_error){.status = status};
    bc_copy_text(error->message, sizeof error->message, message);
    return status;
}

kvm_status bc_fail(kvm_error *error, kvm_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    bc_vfail(error, status, format, arguments);
    va_end(arguments);
    return status;
}

kvm_status bc_out_of_memory(kvm_error *error) {
    return bc_fail(error, KVM_ERROR_MEMORY, "out of memory");
}

void bc_hint(kvm_error *error, const char *format, ...) {
    if (!error) return;
    char hint[sizeof error->hint + 1];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(hint, sizeof hint, format, arguments);
    va_end(arguments);
    bc_copy_text(error->hint, sizeof error->hint, hint);
}
