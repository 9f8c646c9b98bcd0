/* The target for .kbc files. It mends the checksum, so that mutations reach the reader and the verifier. */
#include "bytecode/format/format.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { SECTION_HEAD = BC_TAG_SIZE + sizeof(uint32_t) };

/* Makes each section end where the next one's tag is, so that bytes can be put in and taken out. */
static void mend_sizes(fuzz_buffer *file) {
    static const char *const later_tags[] = {BC_TAG_FUNCTIONS, BC_TAG_LINES, BC_TAG_END};
    size_t body = BC_HEADER_SIZE + SECTION_HEAD;
    for (size_t i = 0; i < BC_COUNT(later_tags) && body <= file->size; i++) {
        const char *next = memmem(file->bytes + body, file->size - body, later_tags[i], BC_TAG_SIZE);
        if (!next) continue;
        uint32_t size = (uint32_t)(next - (file->bytes + body));
        memcpy(file->bytes + body - sizeof size, &size, sizeof size);
        body += size + SECTION_HEAD;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_buffer file = {0};
    fuzz_append(&file, bytes, size);
    if (size >= BC_HEADER_SIZE) {
        if (bytes[BC_CHECKSUM_OFFSET] % 4) mend_sizes(&file);
        uint64_t checksum = XXH3_64bits(file.bytes + BC_HEADER_SIZE, size - BC_HEADER_SIZE);
        memcpy(file.bytes + BC_CHECKSUM_OFFSET, &checksum, sizeof checksum);
    }
    /* Without the NUL after it, a read one past the end is seen. */
    char *exact = size ? realloc(file.bytes, size) : file.bytes;
    REQUIRE(exact, NULL);
    fuzz_program("fuzz.kbc", exact, size);
    free(exact);
    return 0;
}
