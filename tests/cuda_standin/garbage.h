/* Fresh device memory, for both stand-in drivers. */
#ifndef STANDIN_GARBAGE_H
#define STANDIN_GARBAGE_H

#include <stdint.h>

/* Pages full of `byte`, which munmap frees; or NULL. Beyond the first MiB, only those that are written cost
 * anything. */
uint8_t *map_garbage(uint64_t size, int byte);

#endif
