/* Stands in for libFuzzer in an ordinary build: runs the target once on each file that is named. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        fprintf(stderr, "Running: %s\n", argv[i]);
        FILE *file = fopen(argv[i], "rb");
        REQUIRE(file, NULL);
        fuzz_buffer input = {0};
        char part[4096];
        for (size_t size; (size = fread(part, 1, sizeof part, file)) > 0;) fuzz_append(&input, part, size);
        fclose(file);
        LLVMFuzzerTestOneInput((const uint8_t *)input.bytes, input.size);
        free(input.bytes);
    }
    return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
