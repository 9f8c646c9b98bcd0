/* The target for SPIR-V modules. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_program("fuzz.spv", bytes, size);
    return 0;
}
