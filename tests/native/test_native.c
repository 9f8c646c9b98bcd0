/* The CPU's native tier inside a host program: its threads, its memory and its child processes. */
#include "tests/api/failing_allocator.h"
#include "tests/api/fixture.h"

#include <errno.h>
#include <sys/wait.h>

enum { LENGTH = 100000 };

static atomic_uint translations;

static void count_translation(void *user, const kvm_span *span) {
    (void)user;
    translations += span->kind == KVM_SPAN_TRANSLATE;
}

static void expect_no_child(void) {
    ck_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

START_TEST(a_busy_kernel_changes_tier_and_loses_no_launch)
{
    start_with(&(kvm_vm_options){.cpu_threads = 3, .on_span = count_translation, .cache_dir = ""}, kernels);
    kvm_buffer *x = counting(LENGTH, 0), *y = zeros(LENGTH), *other = zeros(LENGTH);
    uint32_t last = 0;
    for (unsigned native_launches = 0; native_launches < 10; native_launches += translations == 2) {
        kvm_event *first = launch("mix", 5, x, y), *second = launch("mix", 5, x, other);
        OK(finish(first));
        OK(finish(second));
        last = 3 * last + LENGTH - 1 + 5;
    }
    ck_assert_uint_eq(element(y, LENGTH - 1), last);
    ck_assert_uint_eq(element(other, LENGTH - 1), last);
    stop();
    expect_no_child();
}
END_TEST

START_TEST(native_code_traps_and_is_cancelled)
{
    start_with(&(kvm_vm_options){.device = "cpu:native"}, kernels);
    kvm_buffer *x = counting(LENGTH, 0);
    FAILS(finish(launch("stray", 1, x, zeros(LENGTH))), KVM_ERROR_TRAP, "x[100000]");
    ck_assert_uint_eq(error.at.line, STRAY_LINE);
    ck_assert_uint_eq(error.thread[0], LENGTH - 1);
    /* The first is cancelled while it compiles, and the last while it runs. */
    for (uint32_t k = 0; k < 3; k++) {
        kvm_event *event = launch("endless", k % 2, x, zeros(LENGTH));
        if (k % 2 == 0) {
            ck_assert_int_eq(kvm_event_wait(event, 5000000, &error), KVM_PENDING);
            kvm_event_cancel(event);
        }
        ck_assert_int_eq(finish(event), k % 2 ? KVM_OK : KVM_ERROR_CANCELLED);
    }
    stop();
    expect_no_child();
}
END_TEST

/* Returns how many allocations the launch asked for. */
static unsigned launch_failing(unsigned number) {
    failing = 0;
    start_with(&(kvm_vm_options){.device = "cpu:native", .cpu_threads = 1, .allocator.resize = resize},
               kernels);
    kvm_buffer *x = counting(100, 0), *y = zeros(100);
    kvm_event *event = NULL;
    unsigned before = requests;
    failing = before + number;
    kvm_status status = submit(NULL, "mix", 5, x, y, &event, &error);
    if (!status) status = finish(event);
    unsigned asked = requests - before;
    failing = 0;
    if (status)
        ck_assert_msg(status == KVM_ERROR_MEMORY && asked >= number, "allocation %u: %s", number,
                      error.message);
    else
        ck_assert_uint_eq(element(y, 99), 99 + 5);
    stop();
    ck_assert_msg(!live_blocks, "failing allocation %u leaks %u blocks", number, live_blocks);
    expect_no_child();
    return asked;
}

START_TEST(every_allocation_may_fail)
{
    unsigned number = 1;
    while (launch_failing(number) >= number) number++;
    ck_assert_uint_gt(number, 10);
}
END_TEST

int main(void) {
    enum { SKIPPED = 77 };
    kvm_device *device;
    if (kvm_vm_create(NULL, &vm, &error)) return EXIT_FAILURE;
    kvm_status status = kvm_device_find(vm, "cpu:native", NULL, &device, &error);
    kvm_vm_release(vm);
    if (status) return strstr(error.message, "needs AVX2") ? SKIPPED : EXIT_FAILURE;

    Suite *suite;
    TCase *tests = new_case(&suite, "native");
    tcase_add_test(tests, a_busy_kernel_changes_tier_and_loses_no_launch);
    tcase_add_test(tests, native_code_traps_and_is_cancelled);
    tcase_add_test(tests, every_allocation_may_fail);
    return run_suite(suite);
}
