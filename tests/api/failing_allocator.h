/* An allocator that counts its blocks, and refuses the request numbered `failing`, from 1. */
#ifndef TESTS_API_FAILING_ALLOCATOR_H
#define TESTS_API_FAILING_ALLOCATOR_H

#include "tests/api/fixture.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

static atomic_uint requests, live_blocks, failing;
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

/* Plays a scene with each of its allocations refused in turn, and gives their count. The scene releases all
 * that it has made, and says whether a call has failed, which must have filled in `error`. */
static inline unsigned refuse_each_allocation(bool (*fails)(void), bool and_later_ones) {
    keeps_failing = and_later_ones;
    failing = 0;
    do {
        failing++;
        requests = 0;
        bool has_failed = fails();
        ck_assert_msg(!live_blocks, "failing allocation %u leaks %u blocks", failing, live_blocks);
        ck_assert_msg(!has_failed || (error.status == KVM_ERROR_MEMORY && requests >= failing),
                      "allocation %u: %s", failing, error.message);
    } while (requests >= failing);
    return failing;
}

#endif
