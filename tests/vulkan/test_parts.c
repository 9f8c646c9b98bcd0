/* The part of the Vulkan executor that needs no driver: dividing chunks. */
#include "bytecode/support/arena.h"
#include "exec_vulkan/driver/spans.h"
#include "tests/unit/harness.h"

enum { CHUNK = 1 << 16, SLOTS = 64 };

static vk_span *take(vk_spans *spans, uint64_t size) {
    vk_span *span = vk_spans_take(spans, size);
    if (span && span->size > size) vk_spans_cut(spans, span, size, calloc(1, sizeof *span));
    return span;
}

static void mark(bool *in_use, const vk_span *span, bool taken) {
    ck_assert_uint_le(span->offset + span->size, CHUNK);
    bool was_right = true;
    for (uint64_t at = span->offset; at < span->offset + span->size; at++) {
        was_right &= in_use[at] != taken;
        in_use[at] = taken;
    }
    ck_assert(was_right);
}

static void give(vk_spans *spans, bool *in_use, vk_span *span) {
    mark(in_use, span, false);
    vk_spans_absorb(spans, span, &bc_libc_allocator);
    vk_spans_give(spans, span);
}

START_TEST(spans_never_overlap_and_merge_again)
{
    static bool in_use[CHUNK];
    vk_spans spans = {0};
    vk_span *slots[SLOTS] = {0}, *whole = calloc(1, sizeof *whole);
    whole->size = CHUNK;
    vk_spans_give(&spans, whole);
    uint32_t random = 1;
    for (int step = 0; step < 10000; step++) {
        random = random * 1664525 + 1013904223;
        vk_span **slot = &slots[random >> 26];
        uint64_t size = 1 + (random >> 8) % 1000;
        if (*slot) give(&spans, in_use, *slot);
        *slot = *slot ? NULL : take(&spans, size);
        if (!*slot) continue;
        ck_assert_uint_eq((*slot)->size, size);
        mark(in_use, *slot, true);
    }
    for (int i = 0; i < SLOTS; i++)
        if (slots[i]) give(&spans, in_use, slots[i]);
    ck_assert_ptr_null(vk_spans_take(&spans, CHUNK + 1));
    whole = vk_spans_take(&spans, CHUNK);
    ck_assert_ptr_nonnull(whole);
    ck_assert_ptr_null(vk_spans_take(&spans, 1));
    free(whole);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("vulkan parts");
    TCase *all = tcase_create("all");
    tcase_add_test(all, spans_never_overlap_and_merge_again);
    suite_add_tcase(suite, all);
    return run_suite(suite);
}
