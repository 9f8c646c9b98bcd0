/* The option that checks launches: where it applies, and running out of memory at each allocation in turn. */
#include "tests/api/failing_allocator.h"
#include "tests/api/fixture.h"

static const char source[] = "kernel shift(y: inout u32[], total: out f32[]) block 4\n"
                             "    v = y[gid.x]\n"
                             "    total[0] += exp2(f32(gid.x) * 100 - 100)\n"
                             "    nothing = sqrt(-1.0 - v)\n"
                             "    print \"{}\", nothing\n"
                             "    warp.sync\n"
                             "    fence\n"
                             "    atomic.add y[(gid.x + 1) % len(y)], 1\n"
                             "end\n"
                             "kernel endless(y: inout u32[], total: out f32[])\n"
                             "    while y[0] == 0\n"
                             "    end\n"
                             "end\n";

/* `shift` races only if it has more than one block. */
static kvm_status run(const char *kernel, uint32_t threads, uint64_t checks, kvm_event **event) {
    kvm_value args[] = {whole(zeros(8)), kvm_array(zeros(1), KVM_F32, 1)};
    kvm_run_options options = {.size = sizeof options, .checks = checks};
    kvm_status status = kvm_launch(kvm_module_find(module, kernel), kvm_threads(threads, 1, 1), args, 2,
                                   &options, event, &error);
    return status || event ? status : kvm_vm_sync(vm, NULL, &error);
}

START_TEST(a_launch_or_the_vm_asks_for_it)
{
    start_with(NULL, source);
    OK(run("shift", 4, KVM_CHECK_ALL, NULL));
    OK(run("shift", 8, KVM_CHECK_NAN, NULL));
    FAILS(run("shift", 8, KVM_CHECK_RACES, NULL), KVM_ERROR_TRAP, "a race on y[4]");
    ck_assert(error.at.line == 2 && error.has_thread && error.thread[0] == 4);
    FAILS(run("shift", 4, KVM_CHECK_ALL + 1, NULL), KVM_ERROR_ARGUMENT, "no kvm_check");
    kvm_device *device;
    FAILS(kvm_device_find(vm, "check", NULL, &device, &error), KVM_ERROR_ARGUMENT, "no device is called");
    stop();

    start_with(&(kvm_vm_options){.checks = KVM_CHECK_RACES}, source);
    FAILS(run("shift", 8, 0, NULL), KVM_ERROR_TRAP, "a race on y[4]");
    stop();
}
END_TEST

START_TEST(a_checked_launch_can_be_cancelled)
{
    start_with(NULL, source);
    kvm_event *event;
    OK(run("endless", 1, KVM_CHECK_ALL, &event));
    FAILS(kvm_event_wait(event, 20000000, &error), KVM_PENDING, "");
    kvm_event_cancel(event);
    FAILS(finish(event), KVM_ERROR_CANCELLED, "");
    stop();
}
END_TEST

START_TEST(any_allocation_may_fail)
{
    kvm_status status = KVM_ERROR_MEMORY;
    for (unsigned later = 1; status; later++) {
        failing = 0;
        start_with(&(kvm_vm_options){.allocator.resize = resize}, source);
        kvm_value args[] = {whole(zeros(8)), kvm_array(zeros(1), KVM_F32, 1)};
        kvm_run_options options = {.size = sizeof options, .checks = KVM_CHECK_ALL};
        failing = requests + later;
        status = kvm_launch(kvm_module_find(module, "shift"), kvm_threads(4, 1, 1), args, 2, &options, NULL,
                            &error);
        if (!status) status = kvm_vm_sync(vm, NULL, &error);
        ck_assert_int_eq(status, requests >= failing ? KVM_ERROR_MEMORY : KVM_OK);
        failing = 0;
        stop();
        ck_assert_uint_eq(live_blocks, 0);
    }
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "checks");
    tcase_add_test(tests, a_launch_or_the_vm_asks_for_it);
    tcase_add_test(tests, a_checked_launch_can_be_cancelled);
    tcase_add_test(tests, any_allocation_may_fail);
    return run_suite(suite);
}
