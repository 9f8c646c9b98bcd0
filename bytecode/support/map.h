/* A hash map from byte strings to numbers, in an arena. All zeros is empty. */
#ifndef BYTECODE_SUPPORT_MAP_H
#define BYTECODE_SUPPORT_MAP_H

#include "bytecode/support/arena.h"

typedef struct bc_map {
    struct bc_map_entry **buckets;
    uint32_t count, bucket_count;
} bc_map;

/* The number under `key`, or NULL. It stays where it is as the map grows. */
uint32_t *bc_map_find(const bc_map *map, const void *key, size_t size);

/* The same, but a missing key is copied in with the number 0. */
uint32_t *bc_map_slot(bc_arena *arena, bc_map *map, const void *key, size_t size);

#endif
