/* A libvulkan.so.1 for tests: one "GPU" with subgroups of 32 lanes, which interprets the SPIR-V that kvm
 * writes. It takes kvm down the paths that lavapipe cannot, and shares no code with it. See docs/testing.md.
 */
#ifndef TESTS_VULKAN_STANDIN_BASE_H
#define TESTS_VULKAN_STANDIN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SUBGROUP_SIZE = 32,
    MAX_THREADS = 1024,
    MAX_SHARED_BYTES = 48 << 10,
    PUSH_CONSTANT_BYTES = 256,
    GARBAGE = 0xa5 /* fills fresh memory and registers */
};

/* Says what the caller did wrong, and aborts. */
_Noreturn void refuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* With VULKAN_STANDIN_MODEST set, no pipeline may set the size of its subgroups, and shared memory has
 * neither float nor 64-bit atomics. */
bool is_modest(void);

/* Zeroed, and never NULL. */
void *new_items(size_t count, size_t size);

#endif
