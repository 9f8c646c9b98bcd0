/* Losing a Vulkan device and opening it again in the same VM, behind the loader of meddler.c. */
#include "tests/api/fixture.h"

#include <stdio.h>

#define LOSS "device 'vulkan:0' is lost: "

/* The meddler reads it at each call. It names no call until `lose` mends its first letter. */
static char plan[64];
static kvm_device *old;
static kvm_buffer *x, *only_there;

static void lose(void) {
    plan[strlen("MEDDLER_FAIL=")] = 'v';
}

static kvm_status mix(kvm_device *device, uint32_t k, kvm_buffer *from, kvm_buffer *to) {
    kvm_event *event;
    OK(submit(device, "mix", k, from, to, &event, &error));
    return finish(event);
}

static void start_doomed(const char *call) {
    (void)snprintf(plan, sizeof plan, "MEDDLER_FAIL=-k%s:1:-4", call);
    ck_assert_int_eq(putenv(plan), 0);
    start_with(&(kvm_vm_options){.device = "vulkan"}, kernels);
    old = device_named("vulkan");
    x = counting(100, 0);
    only_there = zeros(100);
    OK(mix(NULL, 1, x, only_there));
}

static void start_lost(void) {
    start_doomed("QueueSubmit");
    lose();
    FAILS(mix(NULL, 0, x, zeros(100)), KVM_ERROR_DEVICE,
          LOSS "vkQueueSubmit failed with VK_ERROR_DEVICE_LOST");
}

START_TEST(all_in_flight_fails_with_one_error)
{
    start_doomed(_i ? "WaitSemaphores" : "QueueSubmit");
    kvm_buffer *queued[2] = {zeros(100), zeros(100)}, *on_cpu = zeros(100);
    OK(submit(old, "endless", 0, x, zeros(100), NULL, &error));
    for (size_t i = 0; i < 2; i++) OK(submit(old, "mix", 0, x, queued[i], NULL, &error));
    OK(submit(device_named("cpu"), "mix", 2, x, on_cpu, NULL, &error));
    lose();
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_DEVICE, LOSS);
    OK(kvm_vm_sync(vm, NULL, &error));
    for (size_t i = 0; i < 2; i++)
        FAILS(mix(device_named("cpu"), 0, queued[i], zeros(100)), KVM_ERROR_DEVICE, LOSS);
    ck_assert_uint_eq(element(on_cpu, 99), 101);
    stop();
}
END_TEST

START_TEST(it_is_found_again_and_the_old_handle_stays_lost)
{
    start_lost();
    kvm_device *fresh = device_named("vulkan");
    ck_assert_ptr_ne(fresh, old);
    kvm_buffer *y = zeros(100);
    OK(mix(fresh, 5, x, y));
    OK(mix(NULL, 1, x, y));
    ck_assert_uint_eq(element(y, 10), 3 * 15 + 10 + 1);
    ck_assert_ptr_eq(device_named("vulkan"), fresh);
    OK(submit(old, "mix", 0, x, zeros(100), NULL, &error));
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_DEVICE, LOSS);
    stop();
}
END_TEST

START_TEST(what_only_it_had_fails_until_overwritten)
{
    start_lost();
    uint32_t seven = 7, *mapped;
    FAILS(kvm_buffer_download(only_there, 0, &seven, sizeof seven, NULL, &error), KVM_ERROR_DEVICE, LOSS);
    FAILS(mix(NULL, 0, only_there, zeros(100)), KVM_ERROR_DEVICE, LOSS);
    if (_i) {
        OK(kvm_buffer_map(only_there, KVM_OUT, (void **)&mapped, &error));
        for (size_t i = 0; i < 100; i++) mapped[i] = seven;
        OK(kvm_buffer_unmap(only_there, &error));
    } else {
        OK(kvm_buffer_fill(only_there, 0, 100 * sizeof seven, &seven, sizeof seven, NULL, &error));
    }
    OK(mix(NULL, 1, x, only_there));
    ck_assert_uint_eq(element(only_there, 10), 3 * 7 + 10 + 1);
    stop();
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *all = new_case(&suite, "vulkan loss");
    tcase_add_loop_test(all, all_in_flight_fails_with_one_error, 0, 2);
    tcase_add_test(all, it_is_found_again_and_the_old_handle_stays_lost);
    tcase_add_loop_test(all, what_only_it_had_fails_until_overwritten, 0, 2);
    return run_suite(suite);
}
