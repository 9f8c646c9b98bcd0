/* What the fuzz targets share. A target that finds a fault aborts. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <kvmrt/kvm.h>

/* Each target defines this. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

_Noreturn void fuzz_abort(const char *claim, const kvm_error *error);

/* `error`, which may be NULL, is shown with a claim that fails. */
#define REQUIRE(claim, error) ((claim) ? (void)0 : fuzz_abort(#claim, error))

/* Start from zeros, and free `bytes`. A NUL follows them. */
typedef struct fuzz_buffer {
    char *bytes;
    size_t size;
} fuzz_buffer;

/* A kvm_writer for one. */
bool fuzz_append(void *buffer, const void *bytes, size_t size);

/* Loads a module or source. What verifies is written out and read back, translated for each target, and run.
 */
void fuzz_program(const char *name, const void *bytes, size_t size);

#endif
