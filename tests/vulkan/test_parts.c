/* The parts of the Vulkan executor that need no driver: dividing chunks, and sizing slices. */
#include "bytecode/support/arena.h"
#include "exec_vulkan/driver/spans.h"
#include "exec_vulkan/pacing.h"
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

/* Runs full slices on an imaginary device, and gives the last one's time. */
static double run_slices(vk_gauge *gauge, double ns_a_block, int count, double *longest) {
    const double round_trip = 100000;
    double ns = 0;
    for (int i = 0; i < count; i++) {
        gauge->recorded = gauge->blocks;
        ns = round_trip + ns_a_block * (double)gauge->blocks;
        if (ns > *longest) *longest = ns;
        vk_gauge_learn(gauge, (uint64_t)ns, 1);
    }
    return ns;
}

START_TEST(slices_grow_to_the_target_and_never_past_it)
{
    const double ns_a_block[] = {20, 3000, 50000};
    vk_gauge gauge = {0};
    double longest = 0;
    vk_gauge_start(&gauge, 256 * 4 * 400);
    ck_assert_double_ge(run_slices(&gauge, ns_a_block[_i], 6, &longest), 0.95 * VK_TARGET_NS);
    ck_assert_double_le(longest, VK_TARGET_NS);
}
END_TEST

START_TEST(one_slow_slice_shrinks_the_next)
{
    vk_gauge gauge = {0};
    double longest = 0;
    vk_gauge_start(&gauge, 256 * 4 * 400);
    run_slices(&gauge, 100, 6, &longest);
    ck_assert_double_le(run_slices(&gauge, 1000, 2, &longest), 1.05 * VK_TARGET_NS);
}
END_TEST

START_TEST(a_software_device_gets_the_same_for_each_core)
{
    ck_assert_uint_eq(vk_gauge_slice(&(vk_gauge){.blocks = 1001}, 0), 1001);
    ck_assert_uint_eq(vk_gauge_slice(&(vk_gauge){.blocks = 1}, 8), 8);
    for (uint64_t blocks = 6; blocks < 100000; blocks += blocks / 3) {
        uint64_t slice = vk_gauge_slice(&(vk_gauge){.blocks = blocks}, 6);
        ck_assert(slice % 6 == 0 && slice <= blocks && 3 * slice >= blocks);
    }
}
END_TEST

START_TEST(compiling_in_the_first_dispatch_shrinks_nothing)
{
    vk_gauge gauge = {0};
    vk_gauge_start(&gauge, 1 << 20);
    uint64_t before = gauge.recorded = gauge.blocks;
    vk_gauge_learn(&gauge, 20ull * VK_TARGET_NS, 1);
    ck_assert_uint_eq(gauge.blocks, before);
}
END_TEST

START_TEST(cheap_data_cannot_lift_the_worst_case)
{
    vk_gauge gauge = {0};
    double longest = 0;
    vk_gauge_start(&gauge, 0x1p35);
    ck_assert_uint_eq(gauge.blocks, 1);
    run_slices(&gauge, 0, 20, &longest);
    ck_assert_uint_eq(gauge.blocks, 64);
}
END_TEST

START_TEST(fuel_follows_the_time_within_its_limits)
{
    ck_assert_uint_eq(vk_next_fuel(1000, VK_TARGET_NS / 4, 60000), 4000);
    ck_assert_uint_eq(vk_next_fuel(1000, VK_TARGET_NS * 4ull, 60000), 250);
    ck_assert_uint_eq(vk_next_fuel(1000, 0, 60000), 16000);
    ck_assert_uint_eq(vk_next_fuel(50000, 0, 60000), 60000);
    ck_assert_uint_eq(vk_next_fuel(1, VK_TARGET_NS * 4ull, 60000), 1);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("vulkan parts");
    TCase *all = tcase_create("all");
    tcase_add_test(all, spans_never_overlap_and_merge_again);
    tcase_add_loop_test(all, slices_grow_to_the_target_and_never_past_it, 0, 3);
    tcase_add_test(all, one_slow_slice_shrinks_the_next);
    tcase_add_test(all, a_software_device_gets_the_same_for_each_core);
    tcase_add_test(all, compiling_in_the_first_dispatch_shrinks_nothing);
    tcase_add_test(all, cheap_data_cannot_lift_the_worst_case);
    tcase_add_test(all, fuel_follows_the_time_within_its_limits);
    suite_add_tcase(suite, all);
    return run_suite(suite);
}
