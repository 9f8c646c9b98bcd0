/* What every part of the stand-in driver uses: the driver's result codes, and allocation. */
#ifndef CUDA_STANDIN_BASE_H
#define CUDA_STANDIN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* name after CUDA_ERROR_, number */
#define EACH_ERROR(X)                      \
    X(INVALID_VALUE, 1)                    \
    X(OUT_OF_MEMORY, 2)                    \
    X(NOT_INITIALIZED, 3)                  \
    X(STUB_LIBRARY, 34)                    \
    X(DEVICE_UNAVAILABLE, 46)              \
    X(NO_DEVICE, 100)                      \
    X(INVALID_DEVICE, 101)                 \
    X(INVALID_CONTEXT, 201)                \
    X(INVALID_PTX, 218)                    \
    X(UNSUPPORTED_PTX_VERSION, 222)        \
    X(INVALID_HANDLE, 400)                 \
    X(NOT_FOUND, 500)                      \
    X(NOT_READY, 600)                      \
    X(ILLEGAL_ADDRESS, 700)                \
    X(LAUNCH_OUT_OF_RESOURCES, 701)        \
    X(LAUNCH_TIMEOUT, 702)                 \
    X(HOST_MEMORY_ALREADY_REGISTERED, 712) \
    X(HOST_MEMORY_NOT_REGISTERED, 713)     \
    X(ILLEGAL_INSTRUCTION, 715)            \
    X(MISALIGNED_ADDRESS, 716)             \
    X(LAUNCH_FAILED, 719)                  \
    X(NOT_SUPPORTED, 801)                  \
    X(SYSTEM_DRIVER_MISMATCH, 803)         \
    X(STREAM_CAPTURE_UNSUPPORTED, 900)     \
    X(UNKNOWN, 999)

typedef enum result {
    SUCCESS = 0,
#define X(name, number) ERROR_##name = (number),
    EACH_ERROR(X)
#undef X
} result;

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

enum {
    MESSAGE_SIZE = 512,
    GARBAGE_BYTE = 0xcd, /* fills whatever nothing has written */
};

/* These abort when the host is out of memory: a test cannot go on without its driver. */
void *allocate_zeros(size_t count, size_t size);
/* For munmap to free. Unlike calloc under MALLOC_PERTURB_, it touches no page. */
void *map_zeros(size_t size);
char *copy_text(const char *text, size_t length);
/* Makes room for item number `count` of an array that only this function has sized. */
void *make_room(void *items, size_t count, size_t size);

#define APPEND(items, count, ...) \
    ((items) = make_room(items, count, sizeof *(items)), (items)[(count)++] = (__VA_ARGS__))

#endif
