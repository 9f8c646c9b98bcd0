/* kvm_vm_progress, for work in the pool and in a device's queue. */
#include "tests/api/fixture.h"

#include <uv.h>

enum { PIECES = 1024, HELD_PIECE = 256 };

static const kvm_services *services;
static atomic_uint arrivals, releases;

static void hold(void) {
    await_count(&releases, ++arrivals);
}

static kvm_status open_driver(const kvm_services *given, void **self, uint32_t *count, kvm_error *why) {
    services = given;
    return kvm_executor_entry()->open(given, self, count, why);
}

static kvm_status plan(void *device, const kvm_job *job, kvm_plan *planned, kvm_error *why) {
    (void)device, (void)job, (void)why;
    planned->pieces = PIECES;
    return KVM_OK;
}

static kvm_status run(kvm_job *job, void *state, uint64_t first, uint64_t count, void *scratch,
                      kvm_error *why) {
    (void)job, (void)state, (void)scratch, (void)why;
    uv_sleep(1);
    if (HELD_PIECE - first < count) hold();
    return KVM_OK;
}

static kvm_status execute(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *why) {
    for (size_t i = 0; i < count; i++) {
        if (commands[i]->kind != KVM_COMMAND_LAUNCH) continue;
        services->progress(commands[i]->job, 0.25);
        hold();
    }
    return kvm_executor_entry()->execute(device, queue, commands, count, done, why);
}

static kvm_device *start_device(bool in_queue) {
    static kvm_executor table;
    table = *kvm_executor_entry();
    table.name = "held";
    table.open = open_driver;
    table.execute = in_queue ? execute : NULL;
    table.plan = plan;
    table.run = run;
    arrivals = releases = 0;
    start_with(&(kvm_vm_options){.cpu_threads = 1}, kernels);
    OK(kvm_executor_register(vm, &table, &error));
    return device_named("held");
}

static kvm_progress progress_of(kvm_event *event) {
    kvm_progress now = {.size = sizeof now};
    OK(kvm_vm_progress(vm, event, &now, &error));
    return now;
}

START_TEST(one_thread_counts_a_long_launch_in_steps)
{
    kvm_device *device = start_device(false);
    ck_assert_uint_eq(progress_of(NULL).submission, 0);
    kvm_buffer *x = zeros(1 << 20), *y = zeros(1 << 20);
    kvm_event *event, *later;
    OK(submit(device, "mix", 0, x, y, &event, &error));
    OK(submit(NULL, "stray", 0, x, y, &later, &error));
    await_count(&arrivals, 1);
    kvm_progress now = progress_of(event);
    ck_assert_str_eq(now.function, "mix");
    ck_assert(now.kind == KVM_KERNEL && now.share > 0.24 && now.share <= 0.25);
    ck_assert_uint_eq(progress_of(NULL).submission, kvm_event_id(event));
    now = progress_of(later);
    ck_assert(!now.submission && !*now.function && now.share == 0);

    releases++;
    OK(finish(later));
    now = progress_of(event);
    ck_assert(!now.submission && now.share == 1);
    OK(finish(event));
}

START_TEST(a_host_function_shows_the_launch_that_its_device_reports)
{
    kvm_run_options options = {.size = sizeof options, .device = start_device(true)};
    kvm_value args[] = {kvm_u32(0), whole(zeros(4)), whole(zeros(4))};
    kvm_event *event;
    OK(kvm_call(kvm_module_find(module, "mix_twice"), args, 3, NULL, 0, &options, &event, &error));
    const char *const launched[] = {"stray", "mix", "mix"};
    for (unsigned i = 0; i < COUNT(launched); i++, releases++) {
        await_count(&arrivals, i + 1);
        kvm_progress now = progress_of(event);
        ck_assert_str_eq(now.function, launched[i]);
        ck_assert(now.submission == kvm_event_id(event) && now.share == 0.25);
    }
    OK(finish(event));
}

START_TEST(misuse_is_refused)
{
    start();
    kvm_vm *other;
    kvm_progress now = {.size = sizeof now};
    kvm_event *event = launch("mix", 0, zeros(1), zeros(1));
    OK(kvm_vm_create(NULL, &other, &error));
    FAILS(kvm_vm_progress(other, event, &now, &error), KVM_ERROR_ARGUMENT, "another VM");
    FAILS(kvm_vm_progress(NULL, event, &now, &error), KVM_ERROR_ARGUMENT, "VM is NULL");
    FAILS(kvm_vm_progress(vm, event, NULL, &error), KVM_ERROR_ARGUMENT, "kvm_progress is NULL");
    kvm_vm_release(other);
    OK(finish(event));
}

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "progress");
    tcase_add_test(tests, one_thread_counts_a_long_launch_in_steps);
    tcase_add_test(tests, a_host_function_shows_the_launch_that_its_device_reports);
    tcase_add_test(tests, misuse_is_refused);
    return run_suite(suite);
}
