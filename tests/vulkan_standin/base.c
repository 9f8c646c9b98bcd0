#include "tests/vulkan_standin/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("Vulkan stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *new_items(size_t count, size_t size) {
    void *items = calloc(count ? count : 1, size);
    if (!items) refuse("out of memory");
    return items;
}

bool is_modest(void) {
    return getenv("VULKAN_STANDIN_MODEST") != NULL;
}
