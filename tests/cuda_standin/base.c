/* Allocation that cannot fail. */
#include "tests/cuda_standin/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *required(void *memory) {
    if (memory) return memory;
    fputs("CUDA stand-in: the host is out of memory\n", stderr);
    abort();
}

void *allocate_zeros(size_t count, size_t size) {
    return required(calloc(count ? count : 1, size ? size : 1));
}

void *map_zeros(size_t size) {
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return required(bytes == MAP_FAILED ? NULL : bytes);
}

char *copy_text(const char *text, size_t length) {
    return required(strndup(text, length));
}

void *make_room(void *items, size_t count, size_t size) {
    bool is_full = (count & (count - 1)) == 0;
    return is_full ? required(reallocarray(items, count ? 2 * count : 1, size)) : items;
}
