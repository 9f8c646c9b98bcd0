/* Finding devices, and moving buffers and batches to one that executes commands. */
#include "tests/api/mock.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static kvm_device *start_mock(void) {
    start();
    OK(kvm_executor_register(vm, mock_executor(), &error));
    return device_named("mock");
}

START_TEST(names_are_found_or_refused_but_never_replaced)
{
    kvm_device *first = start_mock(), *device;
    ck_assert_ptr_eq(device_named("mock:0"), first);
    ck_assert_ptr_ne(device_named("mock:1"), first);
    ck_assert_ptr_ne(device_named("cpu:interp"), device_named("cpu"));
    FAILS(kvm_device_find(vm, "cpu:1", NULL, &device, &error), KVM_ERROR_NO_DEVICE, "cpu:0");
    ck_assert_ptr_eq(device_named("auto"), device_named(NULL));
    FAILS(kvm_device_find(vm, "mock:2", NULL, &device, &error), KVM_ERROR_NO_DEVICE, "mock:1");
    FAILS(kvm_device_find(vm, "cuda:99", NULL, &device, &error), KVM_ERROR_NO_DEVICE, "absent");
    FAILS(kvm_device_find(vm, "mock:", NULL, &device, &error), KVM_ERROR_ARGUMENT, "'mock:'");
    FAILS(kvm_device_find(vm, "abacus", NULL, &device, &error), KVM_ERROR_ARGUMENT, "'abacus'");
    ck_assert(!device && strstr(error.hint, "cpu") && strstr(error.hint, "mock"));

    kvm_device_info info = {.size = sizeof info};
    OK(kvm_device_list(vm, 0, &info, &error));
    ck_assert_str_eq(info.name, "cpu");
    uint32_t index = 0;
    while (!kvm_device_list(vm, index, &info, &error)) index++;
    ck_assert_int_eq(error.status, KVM_ERROR_NO_DEVICE);
    ck_assert_str_eq(info.name, "mock:1");
}
END_TEST

START_TEST(auto_takes_a_gpu_only_if_it_can_run_the_module)
{
    kvm_device *gpu = start_mock(), *device;
    mock.kind = KVM_DEVICE_GPU;
    kvm_module *doubles;
    OK(kvm_module_from_source(vm, "kernel k(a: out f64[])\nstore a[0], 1.0\nend\n", NULL, &doubles, &error));
    OK(kvm_device_find(vm, "auto", module, &device, &error));
    ck_assert_ptr_eq(device, gpu);
    OK(kvm_device_find(vm, "auto", doubles, &device, &error));
    ck_assert_ptr_eq(device, device_named("cpu"));
    FAILS(kvm_device_find(vm, "mock", doubles, &device, &error), KVM_ERROR_UNSUPPORTED, "needs f64");
    kvm_module_release(doubles);
    FAILS(submit(gpu, "endless", 1, zeros(1), zeros(1), NULL, &error), KVM_ERROR_UNSUPPORTED, "lacks 'loop'");
}
END_TEST

START_TEST(a_faulty_table_is_refused)
{
    start_mock();
    kvm_executor table = *kvm_executor_entry();
    table.version++;
    FAILS(kvm_executor_register(vm, &table, &error), KVM_ERROR_VERSION,
          "version 4, and this library knows 2 to 3");
    table.version = 1;
    FAILS(kvm_executor_register(vm, &table, &error), KVM_ERROR_VERSION,
          "version 1, and this library knows 2 to 3");
    table.version = KVM_EXECUTOR_VERSION;
    table.free = NULL;
    FAILS(kvm_executor_register(vm, &table, &error), KVM_ERROR_ARGUMENT, "'free'");
    table.name = "cpu";
    FAILS(kvm_executor_register(vm, &table, &error), KVM_ERROR_ARGUMENT, "taken");
    FAILS(kvm_executor_register(vm, NULL, &error), KVM_ERROR_ARGUMENT, "NULL");
}
END_TEST

START_TEST(buffers_move_only_when_they_must)
{
    kvm_device *device = start_mock();
    kvm_buffer *x = counting(8, 1), *y = zeros(8);
    OK(submit(device, "mix", 0, x, y, NULL, &error));
    OK(submit(device, "mix", 0, x, y, NULL, &error));
    OK(finish(launch("mix", 0, y, zeros(8))));
    ck_assert_uint_eq(element(y, 7), 3 * 8 + 8);
    ck_assert_uint_eq(element(x, 7), 8);
    ck_assert_uint_eq(mock.commands[KVM_COMMAND_UPLOAD], 1);
    ck_assert_uint_eq(mock.commands[KVM_COMMAND_FILL], 1);
    ck_assert_uint_eq(mock.commands[KVM_COMMAND_DOWNLOAD], 1);

    OK(submit(device_named("mock:1"), "mix", 0, y, x, NULL, &error));
    OK(submit(device, "mix", 0, x, y, NULL, &error));
    ck_assert_uint_eq(element(y, 7), 3 * 32 + (3 * 8 + 32));
}
END_TEST

static const char peeking[] =
    "kernel bump(x: inout u32[])\nv = load x[gid.x]\nv = add v, 1\nstore x[gid.x], v\nend\n"
    "host rounds(reads: u32)\nx = alloc u32[1048576]\n"
    "for round in 0, 3\nlaunch bump(x) threads 2\nsum: u32 = 0\n"
    "for i in 0, reads\nv = load x[i]\nsum = add sum, v\nend\n"
    "store x[1], sum\nprint \"{}\", sum\nend\nend\n"
    "host fill_row()\na = alloc f32x3x3[4, 50001]\nfill a[2], eye(3)\n"
    "print \"{} {} {} {}\", a[1, 50000][2, 2], a[2, 50000][2, 2], a[2, 777][1, 2], a[3, 0][0, 0]\nend\n"
    "host add_one()\nx = alloc u32[1048576]\nlaunch bump(x) threads 2\n"
    "old = atomic.add x[1], 4\nlaunch bump(x) threads 2\nprint \"{} {}\", old, x[1]\nend\n";

START_TEST(a_host_function_moves_the_few_elements_that_it_touches)
{
    enum { BYTES = 4 << 20, FEW = 16 };
    start_with(&(kvm_vm_options){.device = "mock"}, peeking);
    OK(kvm_executor_register(vm, mock_executor(), &error));
    OK(call("rounds", (kvm_value[]){kvm_u32(2)}, 1));
    ck_assert_uint_eq(mock.moved_bytes, sizeof(uint32_t) * 3 * 2);
    OK(call("rounds", (kvm_value[]){kvm_u32(BYTES / 4)}, 1));
    ck_assert_uint_eq(mock.commands[KVM_COMMAND_DOWNLOAD], 3 * 2 + 3 * (FEW + 1));
    ck_assert_str_eq(output, "2\n5\n9\n2\n5\n9\n");
    mock.moved_bytes = 0;
    OK(call("add_one", NULL, 0));
    ck_assert_uint_eq(mock.moved_bytes, sizeof(uint32_t) * 2);
    ck_assert_ptr_nonnull(strstr(output, "1 6\n"));
    mock.moved_bytes = 0;
    OK(call("fill_row", NULL, 0));
    ck_assert_uint_lt(mock.moved_bytes, 200);
    ck_assert_ptr_nonnull(strstr(output, "0.0 1.0 0.0 0.0\n"));
}
END_TEST

enum { LARGE = 4 << 20 };
static _Atomic(void *) large_block;
static atomic_bool refuses_large;

/* Watches the one block that is as large as a buffer. */
static void *resize_watching(void *user, void *block, size_t size) {
    (void)user;
    if (block && block == large_block) large_block = NULL;
    if (!size) {
        free(block);
        return NULL;
    }
    if (size < LARGE) return realloc(block, size);
    if (refuses_large) return NULL;
    large_block = realloc(block, size);
    return large_block;
}

/* Multiplies the first two elements by 3. */
static void triple(kvm_device *device, kvm_buffer *y) {
    kvm_value args[] = {kvm_u32(0), whole(zeros(2)), whole(y)};
    OK(kvm_launch(kvm_module_find(module, "mix"), kvm_threads(2, 1, 1), args, 3,
                  &(kvm_run_options){.size = sizeof(kvm_run_options), .device = device}, NULL, &error));
    OK(kvm_vm_sync(vm, NULL, &error));
}

START_TEST(a_buffer_on_a_device_takes_host_memory_only_while_it_is_needed_there)
{
    start_with(&(kvm_vm_options){.allocator.resize = resize_watching}, kernels);
    OK(kvm_executor_register(vm, mock_executor(), &error));
    kvm_run_options on_mock = {.size = sizeof on_mock, .device = device_named("mock")};
    kvm_buffer *y;
    OK(kvm_buffer_create_on(on_mock.device, LARGE, &y, &error));
    ck_assert(!large_block && !mock.allocations);
    OK(kvm_buffer_upload(y, 4, &(uint32_t){5}, 4, NULL, &error));
    OK(kvm_buffer_download(y, 8, NULL, 0, NULL, &error));
    ck_assert(element(y, 0) == 0 && element(y, 1) == 5 && mock.moved_bytes == 12);
    large_block = NULL; /* the mock's own memory */

    void *memory;
    refuses_large = true;
    FAILS(kvm_buffer_map(y, KVM_INOUT, &memory, &error), KVM_ERROR_MEMORY, "cannot allocate 4194304 bytes");
    refuses_large = false;
    for (uint32_t expected = 15; expected <= 135; expected *= 9) {
        triple(device_named("cpu"), y);
        ck_assert(large_block && element(y, 1) == expected);
        triple(on_mock.device, y);
        ck_assert(!large_block);
    }
    kvm_buffer_release(y);
}
END_TEST

START_TEST(every_map_gives_the_same_address)
{
    start_with(&(kvm_vm_options){.allocator.resize = _i ? resize_watching : NULL}, kernels);
    OK(kvm_executor_register(vm, mock_executor(), &error));
    kvm_buffer *y = zeros(LARGE / 4);
    void *first, *again;
    OK(kvm_buffer_map(y, KVM_INOUT, &first, &error));
    ((uint32_t *)first)[1] = 5;
    OK(kvm_buffer_unmap(y, &error));
    for (uint32_t expected = 15; expected <= 45; expected *= 3) {
        triple(device_named("mock"), y);
        unsigned char is_resident = 0;
        if (!_i) ck_assert(!mincore(first, 1, &is_resident) && !(is_resident & 1));
        refuses_large = true;
        OK(kvm_buffer_map(y, KVM_IN, &again, &error));
        refuses_large = false;
        ck_assert(again == first && ((uint32_t *)first)[1] == expected);
        OK(kvm_buffer_unmap(y, &error));
    }
}
END_TEST

START_TEST(an_export_to_the_host_keeps_its_address)
{
    kvm_device *device = start_mock(), *cpu = device_named("cpu");
    kvm_buffer *y = zeros(LARGE / 4);
    uint64_t first, second;
    FAILS(kvm_buffer_export(y, device, 0, &first, &error), KVM_ERROR_UNSUPPORTED, "cannot share");
    OK(kvm_buffer_export(y, cpu, 0, &first, &error));
    uint32_t *memory = (uint32_t *)(uintptr_t)first; /* NOLINT(performance-no-int-to-ptr) */
    *memory = 2;
    OK(kvm_buffer_acquire(y, cpu, 0, NULL, &error));
    kvm_value args[] = {kvm_u32(1), whole(zeros(1)), whole(y)};
    OK(kvm_launch(kvm_module_find(module, "mix"), kvm_threads(1, 1, 1), args, 3,
                  &(kvm_run_options){.size = sizeof(kvm_run_options), .device = device}, NULL, &error));
    OK(kvm_buffer_export(y, cpu, 0, &second, &error));
    ck_assert(first == second && *memory == 7);
}
END_TEST

/* Keeps the device busy, so that what follows is queued before any of it runs. */
static void hold(kvm_device *device) {
    mock.holds = true;
    OK(submit(device, "mix", 0, zeros(1), zeros(1), NULL, &error));
    await_count(&mock.batches, 1);
}

START_TEST(a_chain_of_launches_is_one_batch)
{
    kvm_device *device = start_mock();
    kvm_buffer *x = zeros(4), *y = zeros(4);
    hold(device);
    uint32_t expected = 0;
    for (uint32_t k = 0; k < 100; k++) {
        OK(submit(device, "mix", k, x, y, NULL, &error));
        expected = 3 * expected + k;
    }
    mock.holds = false;
    OK(kvm_vm_sync(vm, NULL, &error));
    ck_assert_uint_eq(mock.batches, 2);
    ck_assert_uint_eq(element(y, 3), expected);
}
END_TEST

START_TEST(after_a_trap_the_rest_of_a_batch_is_replayed_or_failed)
{
    kvm_device *device = start_mock();
    kvm_buffer *x = counting(4, 1), *a = zeros(4), *b = zeros(4), *c = zeros(4);
    hold(device);
    OK(submit(device, "mix", 1, x, c, NULL, &error));
    OK(submit(device, "stray", 1, x, a, NULL, &error));
    OK(submit(device, "mix", 1, a, b, NULL, &error));
    OK(submit(device, "mix", 1, x, c, NULL, &error));
    mock.holds = false;
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_TRAP, "x[4]");
    ck_assert(error.at.line == STRAY_LINE && error.thread[0] == 3);
    ck_assert_uint_eq(mock.commands[KVM_COMMAND_LAUNCH], 4);
    ck_assert_uint_eq(element(c, 0), 3 * 2 + 2);
    FAILS(kvm_buffer_download(b, 0, &(char){0}, 1, NULL, &error), KVM_ERROR_TRAP, "x[4]");
}
END_TEST

START_TEST(a_failed_move_fails_what_needed_it_and_loses_nothing)
{
    kvm_device *device = start_mock();
    kvm_buffer *y = zeros(4);
    OK(submit(device, "mix", 7, zeros(4), y, NULL, &error));
    mock.fails_downloads = true;
    FAILS(finish(launch("mix", 0, y, zeros(4))), KVM_ERROR_DEVICE, "the download failed");
    mock.fails_downloads = false;
    ck_assert_uint_eq(element(y, 0), 7);
}
END_TEST

START_TEST(a_full_device_first_frees_what_earlier_work_held)
{
    kvm_device *device = start_mock();
    kvm_buffer *x = counting(4, 1);
    hold(device);
    mock.allocation_limit = 4;
    for (int i = 0; i < 10; i++) {
        kvm_buffer *y;
        OK(kvm_buffer_create(vm, kvm_buffer_size(x), &y, &error));
        OK(submit(device, "mix", 0, x, y, NULL, &error));
        kvm_buffer_release(y);
    }
    mock.holds = false;
    OK(kvm_vm_sync(vm, NULL, &error));
    OK(submit(device, "mix", 0, zeros(4), zeros(4), NULL, &error));
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_MEMORY, "the mock is full");
}
END_TEST

START_TEST(wrapped_memory_gets_its_results_back_at_the_release)
{
    kvm_device *device = start_mock();
    uint32_t memory[2] = {1, 2};
    kvm_buffer *y;
    OK(kvm_buffer_wrap(vm, memory, sizeof memory, &y, &error));
    OK(submit(device, "mix", 10, zeros(2), y, NULL, &error));
    kvm_buffer_release(y);
    ck_assert(memory[0] == 13 && memory[1] == 16);
}
END_TEST

START_TEST(a_caller_can_wait_for_room_with_a_time_out)
{
    start_with(&(kvm_vm_options){.queue_length = 2}, kernels);
    OK(kvm_executor_register(vm, mock_executor(), &error));
    kvm_device *device = device_named("mock");
    kvm_buffer *scratch;
    OK(kvm_buffer_create(vm, 64, &scratch, &error));
    mock.holds = true;
    OK(submit(device, "mix", 0, scratch, zeros(1), NULL, &error));
    OK(kvm_vm_wait_for_room(vm, 0, 0, &error));
    kvm_buffer_release(scratch);
    ck_assert_int_eq(kvm_vm_wait_for_room(vm, 63, 1000000, &error), KVM_PENDING);
    OK(kvm_vm_wait_for_room(vm, 64, 0, &error));
    OK(submit(device, "mix", 0, zeros(1), zeros(1), NULL, &error));
    ck_assert_int_eq(kvm_vm_wait_for_room(vm, 64, 1000000, &error), KVM_PENDING);
    mock.holds = false;
    OK(kvm_vm_wait_for_room(vm, 0, KVM_FOREVER, &error));
}
END_TEST

START_TEST(an_error_names_the_line_that_its_launch_gave)
{
    start();
    kvm_value args[] = {kvm_u32(1), whole(zeros(1)), whole(zeros(1))};
    kvm_run_options options = {.size = sizeof options, .file = "app.c", .line = 12};
    OK(kvm_launch(kvm_module_find(module, "stray"), kvm_threads(1, 1, 1), args, 3, &options, NULL, &error));
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_TRAP, "out of bounds");
    ck_assert(!strcmp(error.launch.file, "app.c") && error.launch.line == 12);
}
END_TEST

static bool child_uses_the_cpu_instead(void) {
    kvm_vm *own;
    kvm_device *device;
    kvm_device_info info = {.size = sizeof info};
    if (kvm_vm_create(NULL, &own, NULL) || kvm_executor_register(own, mock_executor(), NULL)) return false;
    mock.kind = KVM_DEVICE_GPU;
    return kvm_device_find(own, "mock", NULL, &device, &error) == KVM_ERROR_NO_DEVICE &&
           strstr(error.message, "forked") && !kvm_device_find(own, "auto", NULL, &device, NULL) &&
           !kvm_device_describe(device, &info, NULL) && info.kind == KVM_DEVICE_CPU;
}

static bool in_child(bool (*test)(void)) {
    pid_t child = fork();
    if (!child) _exit(test());
    int status;
    ck_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

START_TEST(a_child_that_is_forked_inside_a_driver_keeps_out_of_it)
{
    kvm_device *device = start_mock();
    kvm_event *event;
    mock.holds = true;
    OK(submit(device, "mix", 1, zeros(2), zeros(2), &event, &error));
    await_count(&mock.batches, 1);
    ck_assert(in_child(child_uses_the_cpu_instead));
    mock.holds = false;
    OK(finish(event));
    ck_assert(!in_child(child_uses_the_cpu_instead));
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "devices");
    tcase_add_test(tests, names_are_found_or_refused_but_never_replaced);
    tcase_add_test(tests, auto_takes_a_gpu_only_if_it_can_run_the_module);
    tcase_add_test(tests, a_faulty_table_is_refused);
    tcase_add_test(tests, buffers_move_only_when_they_must);
    tcase_add_test(tests, a_host_function_moves_the_few_elements_that_it_touches);
    tcase_add_test(tests, a_buffer_on_a_device_takes_host_memory_only_while_it_is_needed_there);
    tcase_add_loop_test(tests, every_map_gives_the_same_address, 0, 2);
    tcase_add_test(tests, an_export_to_the_host_keeps_its_address);
    tcase_add_test(tests, a_chain_of_launches_is_one_batch);
    tcase_add_test(tests, after_a_trap_the_rest_of_a_batch_is_replayed_or_failed);
    tcase_add_test(tests, a_failed_move_fails_what_needed_it_and_loses_nothing);
    tcase_add_test(tests, a_full_device_first_frees_what_earlier_work_held);
    tcase_add_test(tests, wrapped_memory_gets_its_results_back_at_the_release);
    tcase_add_test(tests, a_child_that_is_forked_inside_a_driver_keeps_out_of_it);
    tcase_add_test(tests, a_caller_can_wait_for_room_with_a_time_out);
    tcase_add_test(tests, an_error_names_the_line_that_its_launch_gave);
    return run_suite(suite);
}
