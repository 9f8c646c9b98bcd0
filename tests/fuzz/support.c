/* Failing, and gathering bytes. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fuzz_abort(const char *claim, const kvm_error *error) {
    char text[2 * sizeof *error];
    kvm_format_error(text, sizeof text, error);
    fprintf(stderr, "this does not hold: %s\n%s\n", claim, text);
    abort();
}

bool fuzz_append(void *buffer, const void *bytes, size_t size) {
    fuzz_buffer *to = buffer;
    char *grown = realloc(to->bytes, to->size + size + 1);
    REQUIRE(grown, NULL);
    if (size) memcpy(grown + to->size, bytes, size);
    to->bytes = grown;
    to->size += size;
    grown[to->size] = '\0';
    return true;
}
