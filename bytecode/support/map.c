#include "bytecode/support/map.h"

#include <string.h>
#define XXH_INLINE_ALL /* keys are short, so a call would cost more than the hash */
#include <xxhash.h>

typedef struct bc_map_entry {
    struct bc_map_entry *next;
    size_t size;
    uint32_t hash, number;
    char key[];
} entry;

typedef entry *bucket;

static uint32_t *find(const bc_map *map, const void *key, size_t size, uint32_t hash) {
    if (!map->count) return NULL;
    for (entry *e = map->buckets[hash & (map->bucket_count - 1)]; e; e = e->next)
        if (e->hash == hash && e->size == size && memcmp(e->key, key, size) == 0) return &e->number;
    return NULL;
}

static void insert(bc_map *map, entry *e) {
    bucket *head = &map->buckets[e->hash & (map->bucket_count - 1)];
    e->next = *head;
    *head = e;
}

static void grow(bc_arena *arena, bc_map *map) {
    bc_map old = *map;
    if (old.bucket_count > UINT32_MAX / 4) bc_throw(arena, KVM_ERROR_MEMORY);
    uint32_t count = old.bucket_count ? 4 * old.bucket_count : 8;
    map->buckets = BC_NEW(arena, bucket, count);
    map->bucket_count = count;
    for (uint32_t i = 0; i < old.bucket_count; i++)
        for (entry *e = old.buckets[i], *next; e; e = next) {
            next = e->next;
            insert(map, e);
        }
}

uint32_t *bc_map_find(const bc_map *map, const void *key, size_t size) {
    return find(map, key, size, (uint32_t)XXH3_64bits(key, size));
}

uint32_t *bc_map_slot(bc_arena *arena, bc_map *map, const void *key, size_t size) {
    uint32_t hash = (uint32_t)XXH3_64bits(key, size);
    uint32_t *number = find(map, key, size, hash);
    if (number) return number;
    if (map->count == map->bucket_count) grow(arena, map);
    entry *e = bc_alloc(arena, 1, sizeof *e + size);
    e->size = size;
    e->hash = hash;
    memcpy(e->key, key, size);
    insert(map, e);
    map->count++;
    return &e->number;
}
