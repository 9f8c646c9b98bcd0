/* An allocator that counts its blocks, and refuses the request numbered `failing`, from 1. */
#ifndef TESTS_API_FAILING_ALLOCATOR_H
#define TESTS_API_FAILING_ALLOCATOR_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

static atomic_uint requests, live_blocks;
static unsigned failing;
static bool keeps_failing; /* and every later one */

static void *resize(void *user, void *block, size_t size) {
    (void)user;
    if (!size) {
        live_blocks -= block != NULL;
        free(block);
        return NULL;
    }
    unsigned request = ++requests;
    if (request == failing || (keeps_failing && request > failing)) return NULL;
    live_blocks += !block;
    return realloc(block, size);
}

#endif
