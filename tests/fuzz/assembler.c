/* The target for source text. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

/* An include may reach only the folder that the fuzzer runs in. */
static bool may_leave_folder(const uint8_t *bytes, size_t size) {
    const uint8_t *include = size ? memmem(bytes, size, "include", strlen("include")) : NULL;
    return include && memchr(include, '/', (size_t)(bytes + size - include));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!may_leave_folder(bytes, size)) fuzz_program("fuzz.kasm", bytes, size);
    return 0;
}
