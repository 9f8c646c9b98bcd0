/* The CUDA executor through the API, on the stand-in driver. Each test is a process, and the stand-in reads
 * its settings when the test first opens it. */
#include "tests/api/failing_allocator.h"
#include "tests/api/fixture.h"

#include <uv.h>

enum { LONG_LENGTH = 1500007, MILLISECOND = 1000000 };

static const char vectors[] = "kernel reverse(x: in u32x4[], y: out u32x4[])\n"
                              "    v = load x[gid.x]\n"
                              "    r = vec v.w, v.z, v.y, v.x\n"
                              "    store y[gid.x], r\n"
                              "end\n";

static void start_on_cuda(void) {
    start_with(&(kvm_vm_options){.device = "cuda"}, kernels);
}

static void queue(const char *kernel, uint32_t k, kvm_buffer *x, kvm_buffer *y) {
    OK(submit(NULL, kernel, k, x, y, NULL, &error));
}

/* Makes the device the buffer's place, so that transfers run there. `mix` leaves zeros as they are. */
static kvm_buffer *zeros_on_device(uint32_t length) {
    kvm_buffer *y = zeros(length);
    kvm_value args[] = {kvm_u32(0), whole(zeros(1)), whole(y)};
    OK(kvm_launch(kvm_module_find(module, "mix"), kvm_threads(1, 1, 1), args, 3, NULL, NULL, &error));
    return y;
}

static void await_running(kvm_event *event) {
    kvm_progress progress = {.size = sizeof progress};
    do {
        uv_sleep(1);
        OK(kvm_vm_progress(vm, event, &progress, &error));
    } while (!progress.submission);
    FAILS(kvm_event_wait(event, UINT64_C(30) * MILLISECOND, &error), KVM_PENDING, "");
}

START_TEST(a_long_chain_runs_in_order)
{
    start_on_cuda();
    kvm_buffer *x = counting(40, 1), *y = zeros(40);
    uint32_t expected = 0;
    for (uint32_t k = 0; k < 1500; k++) {
        queue("mix", k, x, y);
        expected = 3 * expected + 40 + k;
    }
    ck_assert_uint_eq(element(y, 39), expected);
}
END_TEST

START_TEST(unrelated_work_behind_a_trap_runs_once)
{
    start_on_cuda();
    kvm_buffer *x = counting(100, 1), *spoilt = zeros(100), *y = zeros(100);
    uint32_t expected = 0;
    for (uint32_t k = 0; k < 60; k++) {
        queue("mix", k, x, y);
        expected = 3 * expected + 100 + k;
        if (k == 30) queue("stray", 1, x, spoilt);
    }
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_TRAP, "x[100] is out of bounds");
    ck_assert_uint_eq(error.at.line, STRAY_LINE);
    ck_assert_uint_eq(error.thread[0], 99);
    ck_assert_uint_eq(element(y, 99), expected);
}
END_TEST

START_TEST(an_endless_kernel_stops_and_the_device_goes_on)
{
    if (_i) setenv("CUDA_STANDIN_TIME_LIMIT", "2000000000", 1);
    start_on_cuda();
    kvm_buffer *x = counting(4, 1), *y = zeros(4);
    kvm_event *endless = launch("endless", 0, x, zeros(4));
    await_running(endless);
    kvm_event_cancel(endless);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "");
    queue("mix", 10, x, y);
    ck_assert_uint_eq(element(y, 3), 14);
}
END_TEST

START_TEST(other_work_overtakes_an_endless_kernel)
{
    start_on_cuda();
    kvm_event *endless = launch("endless", 0, zeros(1), zeros(1));
    await_running(endless);
    kvm_buffer *y = zeros(4);
    queue("mix", 10, counting(4, 1), y);
    ck_assert_uint_eq(element(y, 3), 14);
    kvm_event_cancel(endless);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "");
}
END_TEST

/* The driver's free and unload wait for every kernel. */
START_TEST(freeing_does_not_wait_for_an_endless_kernel)
{
    setenv("CUDA_STANDIN_MEMORY", "16000000", 1);
    start_on_cuda();
    kvm_module *other;
    kvm_buffer *big;
    OK(kvm_module_from_source(vm, kernels, NULL, &other, &error));
    OK(kvm_buffer_create(vm, 4000000, &big, &error));
    kvm_value args[] = {kvm_u32(0), whole(zeros(1)), whole(big)};
    OK(kvm_launch(kvm_module_find(other, "mix"), kvm_threads(1, 1, 1), args, 3, NULL, NULL, &error));
    OK(kvm_vm_sync(vm, NULL, &error));
    kvm_event *endless = launch("endless", 0, zeros(1), zeros(1));
    await_running(endless);
    kvm_buffer_release(big);
    kvm_module_release(other);
    kvm_event_cancel(endless);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "");
}
END_TEST

static kvm_status touch_new_buffer(uint64_t size) {
    kvm_buffer *buffer;
    kvm_event *event;
    OK(kvm_buffer_create(vm, size, &buffer, &error));
    kvm_value args[] = {kvm_u32(1), kvm_array(buffer, KVM_U32, 1), kvm_array(buffer, KVM_U32, 1)};
    args[2].as.array.offset = sizeof(uint32_t);
    OK(kvm_launch(kvm_module_find(module, "mix"), kvm_threads(1, 1, 1), args, 3, NULL, &event, &error));
    kvm_status status = finish(event);
    kvm_buffer_release(buffer);
    return status;
}

START_TEST(pooled_memory_makes_way_and_a_shortage_is_named)
{
    setenv("CUDA_STANDIN_MEMORY", "8500000", 1);
    start_on_cuda();
    OK(touch_new_buffer(500000));
    OK(touch_new_buffer(8300000));
    FAILS(touch_new_buffer(9000000), KVM_ERROR_MEMORY, "cuMemAlloc of 9000000 bytes on cuda:0 failed");
    OK(touch_new_buffer(500000));
}
END_TEST

START_TEST(transfers_longer_than_the_staging_area)
{
    start_on_cuda();
    size_t size = LONG_LENGTH * sizeof(uint32_t) - 8;
    unsigned char *sent = malloc(size), *back = malloc(size);
    ck_assert(sent && back);
    for (size_t i = 0; i < size; i++) sent[i] = (unsigned char)(i % 251);
    kvm_buffer *first = zeros_on_device(LONG_LENGTH), *second = zeros_on_device(LONG_LENGTH);
    OK(kvm_buffer_upload(first, 3, sent, size, NULL, &error));
    OK(kvm_buffer_copy(second, 5, first, 3, size, NULL, &error));
    OK(kvm_buffer_download(second, 5, back, size, NULL, &error));
    ck_assert(memcmp(sent, back, size) == 0);
    ck_assert_uint_eq(element(second, 0), 0);
    free(sent);
    free(back);
}
END_TEST

START_TEST(every_pattern_size_fills_its_range_alone)
{
    enum { WORDS = 10000, REPEATS = 1111 };
    static unsigned char got[WORDS * sizeof(uint32_t)], expected[sizeof got];
    start_on_cuda();
    kvm_buffer *buffer = zeros_on_device(WORDS);
    for (size_t size = 1; size <= 32; size++) {
        for (size_t period = 1; period <= 64; period *= 4) {
            unsigned char pattern[32];
            size_t offset = size % 3 ? 8 : 9;
            for (size_t i = 0; i < size; i++) pattern[i] = (unsigned char)(size + period + i % period);
            for (size_t i = 0; i < size * REPEATS; i++) expected[offset + i] = pattern[i % size];
            OK(kvm_buffer_fill(buffer, offset, size * REPEATS, pattern, size, NULL, &error));
            OK(kvm_buffer_download(buffer, 0, got, sizeof got, NULL, &error));
            ck_assert_msg(memcmp(got, expected, sizeof got) == 0, "size %zu, period %zu", size, period);
        }
    }
}
END_TEST

START_TEST(vectors_may_lie_at_any_word)
{
    start_with(&(kvm_vm_options){.device = "cuda"}, vectors);
    kvm_buffer *x = counting(16, 100), *y = zeros(16);
    for (uint32_t skew = 0; skew < 4; skew++) {
        kvm_value args[] = {kvm_array(x, KVM_U32, 3), kvm_array(y, KVM_U32, 3)};
        args[0].type.components = args[1].type.components = 4;
        args[0].as.array.offset = skew * sizeof(uint32_t);
        OK(kvm_launch(kvm_module_find(module, "reverse"), kvm_threads(3, 1, 1), args, 2, NULL, NULL, &error));
        for (uint32_t i = 0; i < 12; i++) ck_assert_uint_eq(element(y, i), 100 + skew + (i ^ 3));
    }
}
END_TEST

/* Before Ampere, bf16 moves as u16. */
START_TEST(bf16_vectors_may_lie_at_any_half_word)
{
    static const char source[] = "kernel k(y: out bf16x4[])\n"
                                 "    v = vec 1.0, 2.0, 4.0, 8.0\n"
                                 "    store y[gid.x], v\n"
                                 "end\n";
    setenv("CUDA_STANDIN_DEVICES", "75", 1);
    start_with(&(kvm_vm_options){.device = "cuda"}, source);
    kvm_buffer *y = zeros(4);
    for (uint32_t skew = 0; skew < 4; skew++) {
        uint16_t got[4];
        kvm_value arg = kvm_array(y, KVM_BF16, 1);
        arg.type.components = 4;
        arg.as.array.offset = skew * sizeof *got;
        OK(kvm_launch(kvm_module_find(module, "k"), kvm_threads(1, 1, 1), &arg, 1, NULL, NULL, &error));
        OK(kvm_buffer_download(y, arg.as.array.offset, got, sizeof got, NULL, &error));
        for (uint32_t i = 0; i < 4; i++) ck_assert_uint_eq(got[i], (127 + i) << 7);
    }
}
END_TEST

START_TEST(buffers_move_between_gpus)
{
    setenv("CUDA_STANDIN_DEVICES", "60,120", 1);
    start();
    kvm_buffer *x = counting(70, 1), *y = zeros(70);
    static const char *const names[] = {"cuda:0", "cuda:1", "cpu", "cuda:1", "cuda:0"};
    for (size_t i = 0; i < COUNT(names); i++)
        OK(submit(device_named(names[i]), "mix", 0, x, y, NULL, &error));
    ck_assert_uint_eq(element(y, 69), UINT64_C(70) * (81 + 27 + 9 + 3 + 1));
}
END_TEST

START_TEST(a_lost_gpu_leaves_the_others_working)
{
    setenv("CUDA_STANDIN_DEVICES", "90,90", 1);
    setenv("CUDA_STANDIN_FAIL", "cuStreamQuery", 1);
    setenv("CUDA_STANDIN_FAIL_WITH", "702", 1);
    start_on_cuda();
    kvm_buffer *x = counting(4, 1), *y = zeros(4);
    for (int attempt = 0; attempt < 2; attempt++)
        FAILS(finish(launch("mix", 0, x, zeros(4))), KVM_ERROR_DEVICE,
              "device 'cuda:0' is lost: cuStreamQuery failed with CUDA_ERROR_LAUNCH_TIMEOUT");
    OK(submit(device_named("cuda:1"), "mix", 10, x, y, NULL, &error));
    ck_assert_uint_eq(element(y, 3), 14);
}
END_TEST

START_TEST(every_host_allocation_may_fail)
{
    static const char source[] = "kernel k(y: out u32[])\n"
                                 "    store y[gid.x], 7\n"
                                 "    print \"{}\", gid.x\n"
                                 "end\n"
                                 "host main()\n"
                                 "    y = alloc u32[2]\n"
                                 "    launch k(y) threads 2\n"
                                 "    v = load y[1]\n"
                                 "    print \"{}\", v\n"
                                 "end\n";
    unsigned skipped = 0;
    do {
        failing = 0;
        start_with(&(kvm_vm_options){.device = "cuda", .allocator.resize = resize}, source);
        failing = requests + ++skipped;
        if (call("main", NULL, 0) == KVM_OK)
            ck_assert_str_eq(output, "0\n1\n7\n");
        else
            ck_assert_msg(error.status == KVM_ERROR_MEMORY, "allocation %u: %s", skipped, error.message);
        stop();
        ck_assert_msg(!live_blocks, "failing allocation %u leaks %u blocks", skipped, live_blocks);
    } while (requests >= failing);
    ck_assert_uint_gt(skipped, 20);
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "cuda");
    tcase_add_test(tests, a_long_chain_runs_in_order);
    tcase_add_test(tests, unrelated_work_behind_a_trap_runs_once);
    tcase_add_loop_test(tests, an_endless_kernel_stops_and_the_device_goes_on, 0, 2);
    tcase_add_test(tests, other_work_overtakes_an_endless_kernel);
    tcase_add_test(tests, freeing_does_not_wait_for_an_endless_kernel);
    tcase_add_test(tests, pooled_memory_makes_way_and_a_shortage_is_named);
    tcase_add_test(tests, transfers_longer_than_the_staging_area);
    tcase_add_test(tests, every_pattern_size_fills_its_range_alone);
    tcase_add_test(tests, vectors_may_lie_at_any_word);
    tcase_add_test(tests, bf16_vectors_may_lie_at_any_half_word);
    tcase_add_test(tests, buffers_move_between_gpus);
    tcase_add_test(tests, a_lost_gpu_leaves_the_others_working);
    tcase_add_test(tests, every_host_allocation_may_fail);
    return run_suite(suite);
}
