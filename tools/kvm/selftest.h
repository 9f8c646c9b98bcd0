/* The cases of kvm selftest, which the build takes from the conformance suite. */
#ifndef TOOLS_KVM_SELFTEST_H
#define TOOLS_KVM_SELFTEST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct selftest_case {
    const char *name, *source; /* its `main` takes no argument, and has no result */
    const char *output;
    bool fails, has_subnormals;
    const char *const *error_texts; /* the formatted error holds each; ends with NULL */
} selftest_case;

extern const selftest_case selftest_cases[];
extern const size_t selftest_case_count;

#endif
