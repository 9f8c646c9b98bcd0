/* Transfers and failed launches on a Vulkan device, through the API. */
#include "tests/api/fixture.h"

static atomic_int live_blocks;

static void *resize(void *user, void *block, size_t size) {
    (void)user;
    live_blocks += (size != 0) - (block != NULL);
    if (size) return realloc(block, size);
    free(block);
    return NULL;
}

static void start_on_vulkan(void) {
    start_with(&(kvm_vm_options){.device = "vulkan", .allocator.resize = resize}, kernels);
}

static void stop_without_leaks(void) {
    stop();
    ck_assert_int_eq(live_blocks, 0);
}

static kvm_event *launch_on_vulkan(const char *kernel, uint32_t k, kvm_buffer *x, kvm_buffer *y) {
    kvm_event *event;
    OK(submit(device_named("vulkan"), kernel, k, x, y, &event, &error));
    return event;
}

/* Zeros that the device has written, so that transfers to them go there too. */
static kvm_buffer *zeros_on_device(uint32_t length) {
    kvm_buffer *buffer = zeros(length);
    OK(finish(launch_on_vulkan("mix", 0, zeros(length), buffer)));
    return buffer;
}

static void expect_bytes(kvm_buffer *buffer, const unsigned char *expected) {
    uint64_t size = kvm_buffer_size(buffer);
    unsigned char *got = malloc(size);
    OK(kvm_buffer_download(buffer, 0, got, size, NULL, &error));
    ck_assert(memcmp(got, expected, size) == 0);
    free(got);
}

START_TEST(fills_of_every_pattern_size_and_alignment)
{
    enum { BYTES = 40000 };
    static unsigned char expected[BYTES];
    kvm_buffer *buffer = zeros_on_device(BYTES / 4), *copied = zeros(BYTES / 4), *probe = zeros(BYTES / 4);
    for (uint32_t size = 1; size <= 32; size++) {
        unsigned char pattern[32];
        for (uint32_t i = 0; i < sizeof pattern; i++) pattern[i] = (unsigned char)(size + (_i ? i % 4 : i));
        uint32_t offset = 500 * size + (_i ? 0 : size % 5),
                 length = (20000 - 600 * size) / (4 * size) * 4 * size;
        /* Leaves the device with the only current copy. */
        OK(finish(launch_on_vulkan("stray", 0, buffer, probe)));
        OK(finish(launch_on_vulkan("stray", 0, probe, buffer)));
        OK(kvm_buffer_fill(buffer, offset, length, pattern, size, NULL, &error));
        for (uint32_t i = 0; i < length; i++) expected[offset + i] = pattern[i % size];
        OK(kvm_buffer_copy(copied, 0, buffer, 0, BYTES, NULL, &error));
        expect_bytes(copied, expected);
    }
}
END_TEST

START_TEST(transfers_longer_than_the_staging_buffer)
{
    enum { LENGTH = 4500001 };
    kvm_buffer *x = counting(LENGTH, 7), *y = zeros(LENGTH);
    OK(finish(launch_on_vulkan("mix", 1, x, y)));
    uint32_t *expected = malloc(LENGTH * sizeof *expected);
    for (uint32_t i = 0; i < LENGTH; i++) expected[i] = i + 8;
    expect_bytes(y, (unsigned char *)expected);
    free(expected);
}
END_TEST

START_TEST(work_around_a_trap_runs_once)
{
    kvm_buffer *x = counting(100, 0), *before = zeros(100), *spoiled = zeros(100), *after = zeros(100);
    kvm_device *device = device_named("vulkan");
    OK(finish(launch_on_vulkan("mix", 0, x, before)));
    OK(submit(device, "mix", 1, x, before, NULL, &error));
    OK(submit(device, "stray", 1, x, spoiled, NULL, &error));
    OK(submit(device, "mix", 2, x, after, NULL, &error));
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_TRAP, "x[100]");
    ck_assert_uint_eq(error.at.line, STRAY_LINE);
    ck_assert_uint_eq(error.thread[0], 99);
    ck_assert_uint_eq(element(before, 10), 3 * 10 + 10 + 1);
    ck_assert_uint_eq(element(after, 10), 10 + 2);
}
END_TEST

START_TEST(the_device_works_after_a_cancel)
{
    kvm_buffer *x = counting(100, 0), *y = zeros(100);
    kvm_event *endless = launch_on_vulkan("endless", 0, x, zeros(100));
    FAILS(kvm_event_wait(endless, 300000000, &error), KVM_PENDING, "");
    kvm_event_cancel(endless);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "");
    OK(finish(launch_on_vulkan("mix", 5, x, y)));
    ck_assert_uint_eq(element(y, 99), 104);
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *all = new_case(&suite, "vulkan device");
    tcase_add_checked_fixture(all, start_on_vulkan, stop_without_leaks);
    tcase_add_loop_test(all, fills_of_every_pattern_size_and_alignment, 0, 2);
    tcase_add_test(all, transfers_longer_than_the_staging_buffer);
    tcase_add_test(all, work_around_a_trap_runs_once);
    tcase_add_test(all, the_device_works_after_a_cancel);
    return run_suite(suite);
}
