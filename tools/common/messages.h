/* What the programs say on standard error, and the statuses that they end with. */
#ifndef TOOLS_COMMON_MESSAGES_H
#define TOOLS_COMMON_MESSAGES_H

#include <kvmrt/kvm.h>

#include <stdio.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The programs' functions that can fail return one of these, having said why. */
typedef enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_BAD_INPUT = 2,
    EXIT_NO_DEVICE = 3,
    EXIT_SIGNAL = 128 /* plus the signal's number */
} exit_status;

/* Each program defines this. */
extern const char program_name[];

void say_error(const char *format, ...) PRINTF_LIKE(1);
void say_note(const char *format, ...) PRINTF_LIKE(1);
void say_hint(const char *format, ...) PRINTF_LIKE(1);

#define FAIL(status, ...) (say_error(__VA_ARGS__), (status))
#define OUT_OF_MEMORY() FAIL(EXIT_FAILED, "out of memory")

#define TRY(call)                               \
    do {                                        \
        exit_status tried_ = (call);            \
        if (tried_ != EXIT_DONE) return tried_; \
    } while (0)

void say_diagnostic(const kvm_diagnostic *diagnostic);

/* `source_line` may be NULL. */
void say_library_error(const kvm_error *error, const char *source_line);

static inline exit_status exit_status_of(kvm_status status) {
    switch (status) {
    case KVM_ERROR_ARGUMENT:
    case KVM_ERROR_FILE:
    case KVM_ERROR_MODULE:
    case KVM_ERROR_VERSION: return EXIT_BAD_INPUT;
    case KVM_ERROR_NO_DEVICE:
    case KVM_ERROR_UNSUPPORTED:
    case KVM_ERROR_DEVICE: return EXIT_NO_DEVICE;
    default: return EXIT_FAILED;
    }
}

static inline exit_status fail_with(const kvm_error *error) {
    say_library_error(error, NULL);
    return exit_status_of(error->status);
}

/* Flushes standard output or standard error, and fails if anything written to it was lost. */
exit_status finish_stream(FILE *stream);

/* `cause` is an errno value. */
exit_status fail_stream(const FILE *stream, int cause);

#endif
