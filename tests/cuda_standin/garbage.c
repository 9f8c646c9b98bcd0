/* A large mapping shows one tile of garbage over and over. */
#include "tests/cuda_standin/garbage.h"

#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TILE = 1 << 20 };

static bool repeat_first_tile(uint8_t *bytes, uint64_t size, int file) {
    if (write(file, bytes, TILE) != TILE) return false;
    for (uint64_t at = TILE; at < size; at += TILE) {
        size_t length = size - at < TILE ? size - at : TILE;
        if (mmap(bytes + at, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file,
                 0) == MAP_FAILED)
            return false;
    }
    return true;
}

uint8_t *map_garbage(uint64_t size, int byte) {
    uint8_t *bytes =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED) return NULL;
    memset(bytes, byte, size < TILE ? size : TILE);
    if (size <= TILE) return bytes;
    int file = memfd_create("garbage", MFD_CLOEXEC);
    bool is_mapped = file >= 0 && repeat_first_tile(bytes, size, file);
    if (file >= 0) close(file);
    if (!is_mapped) munmap(bytes, size);
    return is_mapped ? bytes : NULL;
}
