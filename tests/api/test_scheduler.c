/* Order, failure marks, events, cancelling and lifetimes. */
#include "tests/api/fixture.h"

#include <fenv.h>
#include <poll.h>
#include <uv.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { LARGE = 20000, MILLISECOND = 1000000 };

static void start_on_threads(uint32_t cpu_threads) {
    start_with(&(kvm_vm_options){.cpu_threads = cpu_threads}, kernels);
}

START_TEST(dependent_launches_run_in_order)
{
    start_on_threads(_i);
    kvm_buffer *x = counting(LARGE, 0), *y = zeros(LARGE);
    uint32_t first = 0, last = 0;
    for (uint32_t k = 0; k < 100; k++) {
        OK(submit(NULL, "mix", k, x, y, NULL, &error));
        first = 3 * first + k;
        last = 3 * last + (LARGE - 1) + k;
    }
    ck_assert_uint_eq(element(y, 0), first);
    ck_assert_uint_eq(element(y, LARGE - 1), last);
}
END_TEST

static void expect_trap_of(kvm_status status, uint64_t id) {
    FAILS(status, KVM_ERROR_TRAP, "out of bounds");
    ck_assert_uint_eq(error.submission, id);
    ck_assert_str_eq(error.function, "stray");
    ck_assert_str_eq(error.at.file, "test.kasm");
    ck_assert_uint_eq(error.at.line, STRAY_LINE);
    ck_assert(error.has_thread && error.thread[0] == LARGE - 1);
}

START_TEST(a_trap_fails_its_dependents_alone)
{
    start();
    kvm_buffer *x = counting(LARGE, 0), *a = zeros(LARGE), *b = zeros(LARGE), *c = zeros(LARGE);
    kvm_event *trap = launch("stray", 1, x, a), *dependent = launch("mix", 0, a, b),
              *unrelated = launch("mix", 5, x, c);
    uint64_t id = kvm_event_id(trap);
    expect_trap_of(kvm_vm_sync(vm, NULL, &error), id);
    OK(kvm_vm_sync(vm, NULL, &error));
    expect_trap_of(finish(dependent), id);
    expect_trap_of(finish(trap), id);
    OK(finish(unrelated));
    ck_assert_uint_eq(element(c, 2), 7);

    uint32_t word = 9;
    void *memory;
    expect_trap_of(kvm_buffer_download(b, 0, &word, sizeof word, NULL, &error), id);
    expect_trap_of(kvm_buffer_map(a, KVM_IN, &memory, &error), id);
    expect_trap_of(kvm_buffer_upload(a, 0, &word, sizeof word, NULL, &error), id);
    OK(kvm_buffer_fill(a, 0, kvm_buffer_size(a), &word, sizeof word, NULL, &error));
    OK(kvm_buffer_copy(b, 0, c, 0, kvm_buffer_size(b), NULL, &error));
    OK(finish(launch("mix", 1, a, b)));
    ck_assert_uint_eq(element(b, 2), 3 * 7 + 9 + 1);
}
END_TEST

START_TEST(syncs_give_each_uncollected_error_once)
{
    start();
    kvm_buffer *x = counting(LARGE, 0);
    uint64_t ids[3];
    for (size_t i = 0; i < COUNT(ids); i++) {
        kvm_event *event = launch("stray", 1, x, zeros(LARGE));
        ids[i] = kvm_event_id(event);
        if (i == 1) expect_trap_of(kvm_event_wait(event, KVM_FOREVER, &error), ids[i]);
        kvm_event_release(event);
    }
    kvm_event *ignored, *later = NULL;
    OK(kvm_vm_sync(vm, &ignored, &error));
    int descriptor;
    OK(kvm_event_descriptor(ignored, &descriptor, &error));
    ck_assert_int_eq(poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, -1), 1);
    kvm_event_release(ignored);
    expect_trap_of(kvm_vm_sync(vm, NULL, &error), ids[0]);
    OK(kvm_vm_sync(vm, &later, &error));
    expect_trap_of(finish(later), ids[2]);
    OK(kvm_vm_sync(vm, NULL, &error));
}
END_TEST

START_TEST(independent_work_passes_an_endless_launch)
{
    start_on_threads(2);
    kvm_buffer *x = counting(LARGE, 0), *held = zeros(1), *y = zeros(LARGE), *z = zeros(1);
    kvm_event *endless = launch("endless", 0, x, held), *behind = launch("mix", 0, held, z);
    OK(finish(launch("mix", 1, x, y)));
    FAILS(kvm_event_wait(endless, 0, &error), KVM_PENDING, "");
    FAILS(kvm_event_wait(behind, MILLISECOND, &error), KVM_PENDING, "");
    uint64_t id = kvm_event_id(endless);
    kvm_event_cancel(endless);
    FAILS(finish(behind), KVM_ERROR_CANCELLED, "kernel 'endless' was cancelled");
    ck_assert_uint_eq(error.submission, id);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "endless");
}
END_TEST

START_TEST(one_thread_runs_one_kernel_but_copies_and_cancels_go_on)
{
    start_on_threads(1);
    kvm_buffer *x = counting(LARGE, 0), *y = zeros(LARGE), *z = zeros(LARGE);
    kvm_event *endless = launch("endless", 0, x, zeros(1)), *starved = launch("mix", 1, x, y), *copy;
    FAILS(kvm_event_wait(starved, 20 * (uint64_t)MILLISECOND, &error), KVM_PENDING, "");
    OK(kvm_buffer_copy(z, 0, x, 0, kvm_buffer_size(x), &copy, &error));
    OK(finish(copy));
    kvm_event_cancel(starved);
    FAILS(finish(starved), KVM_ERROR_CANCELLED, "mix");
    kvm_event_release(endless);
    kvm_event_release(launch("mix", 1, x, z));
    kvm_vm_cancel(vm);
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_CANCELLED, "endless");
    OK(kvm_vm_sync(vm, NULL, &error));
}
END_TEST

START_TEST(a_host_function_gets_a_thread_from_later_work_that_overtook_it)
{
    start_with(&(kvm_vm_options){.cpu_threads = (uint32_t)_i},
               "kernel endless()\nloop\nend\nend\n"
               "kernel brief(n: u32)\nfor i in 0, n\nfence\nend\nend\n"
               "host dawdle()\nfor i in 0, 3000000\nend\nlaunch brief(2) threads 1\nend\n");
    kvm_event *first, *endless;
    OK(kvm_call(kvm_module_find(module, "dawdle"), NULL, 0, NULL, 0, NULL, &first, &error));
    OK(kvm_launch(kvm_module_find(module, "endless"), kvm_cover(100000, 1, 1), NULL, 0, NULL, &endless,
                  &error));
    OK(finish(first));
    kvm_event_cancel(endless);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "endless");
}
END_TEST

START_TEST(a_map_for_writing_clears_a_mark_and_a_release_tells_of_a_lost_error)
{
    start();
    kvm_buffer *x = counting(LARGE, 0), *y = zeros(LARGE);
    void *memory;
    FAILS(finish(launch("stray", 1, x, y)), KVM_ERROR_TRAP, "");
    FAILS(kvm_buffer_map(y, KVM_INOUT, &memory, &error), KVM_ERROR_TRAP, "");
    OK(kvm_buffer_map(y, KVM_OUT, &memory, &error));
    memset(memory, 0, kvm_buffer_size(y));
    OK(kvm_buffer_unmap(y, &error));
    OK(finish(launch("mix", 1, x, y)));
    OK(submit(NULL, "stray", 1, x, y, NULL, &error));
    ck_assert_int_eq(kvm_vm_release(vm), KVM_ERROR_TRAP);
    vm = NULL;
}
END_TEST

START_TEST(later_work_never_starves_earlier_work)
{
    start_on_threads(_i);
    kvm_buffer *x = zeros(LARGE), *y = zeros(LARGE);
    for (int i = 0; i < 200; i++) OK(submit(NULL, "mix", 0, x, y, NULL, &error));
    kvm_event *last = launch("mix", 0, x, y), *endless = launch("endless", 0, x, zeros(LARGE));
    OK(finish(last));
    kvm_event_cancel(endless);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "endless");
}
END_TEST

static atomic_uint progress;

static void count_success(void *user, const kvm_error *why) {
    (void)user;
    if (!why) progress++;
}

START_TEST(work_starts_and_calls_back_with_nobody_waiting)
{
    start();
    progress = 0;
    kvm_buffer *x = counting(LARGE, 0), *y = zeros(LARGE);
    for (unsigned round = 1; round <= 3; round++) {
        uv_sleep(5); /* the threads fall asleep */
        kvm_event *event = launch("mix", 1, x, y);
        OK(kvm_event_on_end(event, count_success, NULL, &error));
        FAILS(kvm_event_on_end(event, count_success, NULL, &error), KVM_ERROR_STATE, "already");
        kvm_event_release(event);
        await_count(&progress, round);
    }
    kvm_event *ended = launch("mix", 1, x, y);
    OK(kvm_event_wait(ended, KVM_FOREVER, &error));
    kvm_event_cancel(ended);
    OK(kvm_event_on_end(ended, count_success, NULL, &error));
    OK(finish(ended));
    await_count(&progress, 4);
}
END_TEST

enum { CHAIN = 20000 };
static kvm_buffer *chain_x, *chain_y;

static void launch_next(void *user, const kvm_error *why) {
    kvm_event *event;
    if (why || ++progress == CHAIN || submit(NULL, "mix", 0, chain_x, chain_y, &event, NULL)) return;
    kvm_event_on_end(event, launch_next, user, NULL);
    kvm_event_release(event);
}

START_TEST(callbacks_may_chain_without_nesting)
{
    start();
    chain_x = zeros(1);
    chain_y = counting(1, 1);
    progress = 0;
    launch_next(NULL, NULL);
    await_count(&progress, CHAIN);
    uint32_t expected = 1;
    for (unsigned i = 1; i < CHAIN; i++) expected *= 3;
    ck_assert_uint_eq(element(chain_y, 0), expected);
}
END_TEST

START_TEST(a_descriptor_becomes_readable_and_stays_so)
{
    start();
    kvm_event *event = launch("endless", 0, zeros(1), zeros(1));
    struct pollfd watch = {.events = POLLIN};
    OK(kvm_event_descriptor(event, &watch.fd, &error));
    ck_assert_int_eq(poll(&watch, 1, 5), 0);
    kvm_event_cancel(event);
    ck_assert_int_eq(poll(&watch, 1, -1), 1);
    ck_assert_int_eq(poll(&watch, 1, 0), 1);
    FAILS(kvm_event_wait(event, 0, &error), KVM_ERROR_CANCELLED, "");
    kvm_event_release(event);
}
END_TEST

static void submit_ten(void *buffers) {
    kvm_buffer **pair = buffers;
    for (int i = 0; i < 10 && !submit(NULL, "mix", 0, pair[0], pair[1], NULL, NULL); i++) progress++;
}

START_TEST(a_full_queue_pushes_back)
{
    start_with(&(kvm_vm_options){.queue_length = 4}, kernels);
    progress = 0;
    kvm_buffer *pair[] = {zeros(1), zeros(1)};
    kvm_event *endless = launch("endless", 0, pair[0], pair[1]);
    uv_thread_t thread;
    ck_assert_int_eq(uv_thread_create(&thread, submit_ten, pair), 0);
    await_count(&progress, 3);
    uv_sleep(20);
    ck_assert_uint_eq(progress, 3);
    kvm_event_cancel(endless);
    ck_assert_int_eq(uv_thread_join(&thread), 0);
    ck_assert_uint_eq(progress, 10);
    kvm_event_release(endless);
}
END_TEST

START_TEST(handles_may_go_in_any_order_while_work_is_in_flight)
{
    start();
    static uint32_t memory[LARGE];
    memset(memory, 0, sizeof memory);
    kvm_buffer *x, *y;
    OK(kvm_buffer_create(vm, sizeof memory, &x, &error));
    OK(kvm_buffer_wrap(vm, memory, sizeof memory, &y, &error));
    for (int i = 0; i < 3; i++) OK(submit(NULL, "mix", 1, x, y, NULL, &error));
    kvm_event *event = launch("mix", 1, x, y);
    for (int i = 0; i < 5; i++) {
        switch ((i + _i) % 5) {
        case 0: kvm_vm_release(vm); break;
        case 1: kvm_buffer_release(x); break;
        case 2: kvm_module_release(module); break;
        case 3: kvm_event_release(event); break;
        default: kvm_buffer_release(y); ck_assert_uint_eq(memory[LARGE - 1], 27 + 9 + 3 + 1);
        }
    }
    vm = NULL;
    module = NULL;
}
END_TEST

static atomic_uint live_blocks;

static void *counting_resize(void *user, void *block, size_t size) {
    (void)user;
    if (!size) {
        free(block);
        live_blocks--;
        return NULL;
    }
    live_blocks += !block;
    return realloc(block, size);
}

static void release_vm(void *user, const kvm_error *why) {
    (void)why;
    await_count(&progress, 1);
    kvm_vm_release(user);
}

START_TEST(a_callback_may_release_the_last_handle)
{
    start_with(&(kvm_vm_options){.allocator.resize = counting_resize}, kernels);
    progress = 0;
    kvm_buffer *x, *y;
    OK(kvm_buffer_create(vm, 4, &x, &error));
    OK(kvm_buffer_create(vm, 4, &y, &error));
    kvm_event *event = launch("endless", 0, x, y);
    OK(kvm_event_on_end(event, release_vm, vm, &error));
    kvm_buffer_release(x);
    kvm_buffer_release(y);
    kvm_module_release(module);
    uv_sleep(20);
    progress = 1;
    kvm_event_cancel(event);
    kvm_event_release(event);
    vm = NULL;
    module = NULL;
    while (live_blocks) uv_sleep(1);
}
END_TEST

START_TEST(many_launches_hold_no_more_memory_than_a_full_queue)
{
    start_with(&(kvm_vm_options){.allocator.resize = counting_resize, .queue_length = 64}, kernels);
    kvm_buffer *x = zeros(1), *y = zeros(1);
    OK(finish(launch("endless", 1, x, y)));
    unsigned before = live_blocks, most = 0;
    for (int i = 0; i < 50000; i++) {
        OK(submit(NULL, "endless", 1, x, y, NULL, &error));
        if (live_blocks > most) most = live_blocks;
    }
    ck_assert_uint_le(most, before + 2 * 64);
}
END_TEST

static uint64_t cpu_microseconds(void) {
    uv_rusage_t usage;
    ck_assert_int_eq(uv_getrusage(&usage), 0);
    return (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
           usage.ru_stime.tv_usec;
}

START_TEST(an_idle_vm_sleeps)
{
    start_on_threads(4);
    OK(finish(launch("mix", 1, zeros(LARGE), zeros(LARGE))));
    uv_sleep(50);
    uint64_t before = cpu_microseconds();
    uv_sleep(300);
    ck_assert_uint_lt(cpu_microseconds() - before, 15000);
}
END_TEST

START_TEST(the_host_programs_float_environment_changes_nothing)
{
    ck_assert_int_eq(fesetround(FE_UPWARD), 0);
#ifdef __x86_64__
    enum { FLUSH_SUBNORMALS = 0x8040 };
    unsigned original = _mm_getcsr();
    _mm_setcsr(original | FLUSH_SUBNORMALS);
#endif
    start_with(NULL, "kernel halve(a: f32, b: f32)\n"
                     "    sum = add a, b\n"
                     "    tiny = mul b, 1e-30\n"
                     "    folded = add 1.0, 1e-10\n"
                     "    print \"{} {} {}\", sum, tiny, folded\n"
                     "end\n"
                     "host main(a: f32 = 1.0, b: f32 = 1e-10)\n"
                     "    launch halve(a, b) threads 1\n"
                     "    sum = add a, b\n"
                     "    tiny = mul b, 1e-30\n"
                     "    print \"{} {}\", sum, tiny\n"
                     "end\n");
    OK(call("main", NULL, 0));
    OK(kvm_launch(kvm_module_find(module, "halve"), kvm_threads(1, 1, 1),
                  (kvm_value[]){kvm_f32(1), kvm_f32(1e-10F)}, 2, NULL, NULL, &error));
    OK(kvm_vm_sync(vm, NULL, &error));
    ck_assert_str_eq(output, "1.0 1e-40 1.0\n1.0 1e-40\n1.0 1e-40 1.0\n");
    ck_assert_int_eq(fegetround(), FE_UPWARD);
#ifdef __x86_64__
    ck_assert_uint_eq(_mm_getcsr() & FLUSH_SUBNORMALS, FLUSH_SUBNORMALS);
    _mm_setcsr(original);
#endif
    ck_assert_int_eq(fesetround(FE_TONEAREST), 0);
}
END_TEST

START_TEST(large_transfers_reach_every_byte_and_no_other)
{
    start();
    enum { SIZE = 3 * 400001, MARGIN = 5 };
    kvm_buffer *a = zeros(SIZE), *b = zeros(SIZE);
    OK(kvm_buffer_fill(a, 1, SIZE, "abc", 3, NULL, &error));
    OK(kvm_buffer_copy(b, MARGIN, a, 1, SIZE, NULL, &error));
    void *memory;
    OK(kvm_buffer_map(b, KVM_IN, &memory, &error));
    ck_assert_uint_eq((uintptr_t)memory % 64, 0);
    size_t wrong = 0;
    for (size_t i = 0; i < SIZE + 2 * MARGIN; i++)
        wrong += ((char *)memory)[i] != (i < MARGIN || i >= MARGIN + SIZE ? 0 : "abc"[(i - MARGIN) % 3]);
    ck_assert_uint_eq(wrong, 0);
}
END_TEST

static kvm_span spans[64];
static size_t span_count;

static void on_span(void *user, const kvm_span *span) {
    (void)user;
    if (span_count < COUNT(spans)) spans[span_count++] = *span;
}

START_TEST(the_timeline_has_every_kind_of_span_on_tracks_that_never_overlap)
{
    span_count = 0;
    start_with(&(kvm_vm_options){.on_span = on_span}, kernels);
    kvm_buffer *x = zeros(LARGE), *y = zeros(LARGE);
    OK(kvm_buffer_fill(x, 0, 8, "", 1, NULL, &error));
    OK(call("mix_twice", (kvm_value[]){kvm_u32(0), whole(x), whole(y)}, 3));
    OK(kvm_buffer_copy(x, 0, y, 0, 12, NULL, &error));
    OK(kvm_vm_sync(vm, NULL, &error));
    stop();
    uint64_t counts[KVM_SPAN_HOST + 1] = {0}, amounts[KVM_SPAN_HOST + 1] = {0};
    for (const kvm_span *span = spans; span < spans + span_count; span++) {
        counts[span->kind]++;
        amounts[span->kind] += span->amount;
        for (const kvm_span *earlier = spans; earlier < span; earlier++)
            ck_assert(earlier->track != span->track ||
                      earlier->start_ns + earlier->duration_ns <= span->start_ns);
    }
    ck_assert_uint_ge(counts[KVM_SPAN_TRANSLATE], 2);
    ck_assert_uint_ge(counts[KVM_SPAN_WAIT], 1);
    ck_assert_uint_eq(counts[KVM_SPAN_HOST], 1);
    ck_assert_uint_eq(amounts[KVM_SPAN_LAUNCH], 3 * (uint64_t)LARGE);
    ck_assert_uint_eq(amounts[KVM_SPAN_FILL], 8);
    ck_assert_uint_eq(amounts[KVM_SPAN_COPY], 12);
}
END_TEST

START_TEST(each_thread_of_a_launch_runs_once_however_it_is_shared)
{
    static const uint32_t threads[] = {2, 3, 7, 70}, lengths[] = {1500, 5000, 12101, 400003};
    start_with(&(kvm_vm_options){.cpu_threads = threads[_i]}, kernels);
    for (size_t k = 0; k < COUNT(lengths); k++) {
        kvm_buffer *x = counting(lengths[k], 0), *y = zeros(lengths[k]);
        for (int repeat = 0; repeat < 3; repeat++) OK(submit(NULL, "mix", 1, x, y, NULL, &error));
        uint32_t *values, wrong = 0;
        OK(kvm_buffer_map(y, KVM_IN, (void **)&values, &error));
        for (uint32_t i = 0; i < lengths[k]; i++) wrong += values[i] != (9 + 3 + 1) * (i + 1);
        OK(kvm_buffer_unmap(y, &error));
        ck_assert_uint_eq(wrong, 0);
    }
}
END_TEST

START_TEST(a_loop_runs_on_the_submitting_thread_only_if_its_arguments_make_it_short)
{
    start_with(&(kvm_vm_options){.cpu_threads = 2}, "kernel churn(k: u32, x: in u32[], y: inout u32[])\n"
                                                    "for i in 0, k\nfor j in 0, k\n"
                                                    "y[gid.x] = y[gid.x] * 3 + x[gid.x]\n"
                                                    "end\nend\nend\n");
    kvm_buffer *x = zeros(64), *y = zeros(64);
    for (int repeat = 0; repeat < 100; repeat++) {
        kvm_event *brief = launch("churn", 6, x, y);
        OK(kvm_event_wait(brief, 0, &error));
        kvm_event_release(brief);
    }
    kvm_event *endless = launch("churn", UINT32_MAX, x, y);
    ck_assert_int_eq(kvm_event_wait(endless, 1000000, &error), KVM_PENDING);
    kvm_event_cancel(endless);
    FAILS(finish(endless), KVM_ERROR_CANCELLED, "churn");
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "scheduler");
    tcase_add_loop_test(tests, dependent_launches_run_in_order, 1, 5);
    tcase_add_test(tests, a_trap_fails_its_dependents_alone);
    tcase_add_test(tests, syncs_give_each_uncollected_error_once);
    tcase_add_test(tests, independent_work_passes_an_endless_launch);
    tcase_add_test(tests, one_thread_runs_one_kernel_but_copies_and_cancels_go_on);
    tcase_add_loop_test(tests, a_host_function_gets_a_thread_from_later_work_that_overtook_it, 1, 3);
    tcase_add_test(tests, a_map_for_writing_clears_a_mark_and_a_release_tells_of_a_lost_error);
    tcase_add_loop_test(tests, later_work_never_starves_earlier_work, 1, 4);
    tcase_add_test(tests, work_starts_and_calls_back_with_nobody_waiting);
    tcase_add_test(tests, callbacks_may_chain_without_nesting);
    tcase_add_test(tests, a_descriptor_becomes_readable_and_stays_so);
    tcase_add_test(tests, a_full_queue_pushes_back);
    tcase_add_loop_test(tests, handles_may_go_in_any_order_while_work_is_in_flight, 0, 5);
    tcase_add_test(tests, a_callback_may_release_the_last_handle);
    tcase_add_test(tests, many_launches_hold_no_more_memory_than_a_full_queue);
    tcase_add_test(tests, an_idle_vm_sleeps);
    tcase_add_test(tests, a_loop_runs_on_the_submitting_thread_only_if_its_arguments_make_it_short);
    tcase_add_test(tests, the_host_programs_float_environment_changes_nothing);
    tcase_add_test(tests, large_transfers_reach_every_byte_and_no_other);
    tcase_add_test(tests, the_timeline_has_every_kind_of_span_on_tracks_that_never_overlap);
    tcase_add_loop_test(tests, each_thread_of_a_launch_runs_once_however_it_is_shared, 0, 4);
    return run_suite(suite);
}
