/* Every mistake of a host program gets an error status at once. */
#include "tests/api/fixture.h"

#include <sys/wait.h>
#include <unistd.h>

#define REFUSES(call, text) FAILS(call, KVM_ERROR_ARGUMENT, text)

static bool discard(void *user, const void *bytes, size_t size) {
    (void)user;
    (void)bytes;
    return size != 0;
}

static void ignore(void *user, const kvm_error *why) {
    (void)user;
    (void)why;
}

START_TEST(null_handles)
{
    kvm_buffer *buffer = (kvm_buffer *)&error;
    kvm_event *event = (kvm_event *)&error;
    kvm_device *device;
    void *memory;
    char byte = 0;
    REFUSES(kvm_vm_create(NULL, NULL, &error), "NULL");
    REFUSES(kvm_vm_sync(NULL, &event, &error), "the VM is NULL");
    REFUSES(kvm_buffer_create(NULL, 1, &buffer, &error), "the VM is NULL");
    ck_assert(!event && !buffer);
    REFUSES(kvm_executor_register(NULL, NULL, &error), "VM");
    REFUSES(kvm_device_list(NULL, 0, NULL, &error), "VM");
    REFUSES(kvm_device_find(NULL, "cpu", NULL, &device, &error), "VM");
    REFUSES(kvm_device_describe(NULL, NULL, &error), "device");
    REFUSES(kvm_module_from_file(NULL, "a", NULL, &module, &error), "VM");
    REFUSES(kvm_module_from_memory(NULL, "a", 1, NULL, &module, &error), "VM");
    REFUSES(kvm_module_from_source(NULL, "a", NULL, &module, &error), "VM");
    REFUSES(kvm_module_write(NULL, KVM_FORM_TEXT, discard, NULL, &error), "module");
    REFUSES(kvm_function_describe(NULL, NULL, &error), "function");
    REFUSES(kvm_function_param(NULL, 0, NULL, &error), "function");
    REFUSES(kvm_function_result(NULL, 0, NULL, &error), "function");
    REFUSES(kvm_buffer_wrap(NULL, &byte, 1, &buffer, &error), "VM");
    REFUSES(kvm_buffer_map(NULL, KVM_IN, &memory, &error), "buffer");
    REFUSES(kvm_buffer_unmap(NULL, &error), "buffer");
    REFUSES(kvm_buffer_upload(NULL, 0, &byte, 1, NULL, &error), "buffer");
    REFUSES(kvm_buffer_download(NULL, 0, &byte, 1, NULL, &error), "buffer");
    REFUSES(kvm_buffer_copy(NULL, 0, NULL, 0, 1, NULL, &error), "buffer");
    REFUSES(kvm_buffer_fill(NULL, 0, 1, &byte, 1, NULL, &error), "buffer");
    REFUSES(kvm_launch(NULL, kvm_threads(1, 1, 1), NULL, 0, NULL, NULL, &error), "function");
    REFUSES(kvm_call(NULL, NULL, 0, NULL, 0, NULL, NULL, &error), "function");
    REFUSES(kvm_event_wait(NULL, 0, &error), "event");
    REFUSES(kvm_event_on_end(NULL, ignore, NULL, &error), "event");
    REFUSES(kvm_event_descriptor(NULL, &(int){0}, &error), "event");
    REFUSES(kvm_parse_scalar(NULL, KVM_U8, &byte, &error), "NULL");
    ck_assert_int_eq(kvm_vm_sync(NULL, NULL, NULL), KVM_ERROR_ARGUMENT);
    ck_assert(!kvm_module_find(NULL, "a") && !kvm_module_function(NULL, 0) &&
              !kvm_module_format_version(NULL));
    ck_assert(!kvm_buffer_size(NULL) && !kvm_event_id(NULL));
    kvm_vm_cancel(NULL);
    kvm_event_cancel(NULL);
    kvm_event_release(NULL);
    kvm_buffer_release(NULL);
}
END_TEST

START_TEST(null_pointers_and_bad_sizes)
{
    start();
    kvm_buffer *buffer = zeros(4), *other;
    kvm_module *loaded;
    char bytes[64] = "";
    REFUSES(kvm_module_from_file(vm, NULL, NULL, &loaded, &error), "path");
    REFUSES(kvm_module_from_source(vm, NULL, NULL, &loaded, &error), "text");
    REFUSES(kvm_module_from_memory(vm, NULL, 1, NULL, &loaded, &error), "bytes");
    REFUSES(kvm_module_from_source(vm, "", &(kvm_module_options){0}, &loaded, &error), "'size'");
    REFUSES(kvm_module_from_source(vm, "", &(kvm_module_options){.size = 12}, &loaded, &error), "'size'");
    FAILS(kvm_module_from_source(vm, "include \"any.kasm\"", NULL, &loaded, &error), KVM_ERROR_MODULE,
          "reads no files");
    REFUSES(kvm_module_write(module, KVM_FORM_TEXT, NULL, NULL, &error), "writer");
    REFUSES(kvm_function_describe(kvm_module_function(module, 0), NULL, &error), "NULL");
    REFUSES(kvm_buffer_wrap(vm, NULL, 1, &other, &error), "NULL");
    REFUSES(kvm_buffer_map(buffer, 0, &(void *){0}, &error), "access");
    REFUSES(kvm_buffer_upload(buffer, 0, NULL, 1, NULL, &error), "NULL");
    REFUSES(kvm_buffer_upload(buffer, 1, bytes, 16, NULL, &error), "do not fit");
    REFUSES(kvm_buffer_download(buffer, UINT64_MAX, bytes, 2, NULL, &error), "do not fit");
    REFUSES(kvm_buffer_copy(buffer, 0, buffer, 7, 8, NULL, &error), "overlap");
    OK(kvm_buffer_copy(buffer, 0, buffer, 8, 8, NULL, &error));
    REFUSES(kvm_buffer_fill(buffer, 0, 16, bytes, 3, NULL, &error), "multiple");
    REFUSES(kvm_buffer_fill(buffer, 0, 0, bytes, 33, NULL, &error), "1 to 32");
    FAILS(kvm_buffer_create(vm, UINT64_C(1) << 60, &other, &error), KVM_ERROR_MEMORY, "this machine has");
}
END_TEST

START_TEST(older_and_newer_structs)
{
    struct {
        kvm_vm_options known;
        uint64_t later;
    } options = {.known.size = sizeof options, .later = 1};
    FAILS(kvm_vm_create(&options.known, &vm, &error), KVM_ERROR_VERSION, "newer");
    start();
    kvm_function_info info = {.size = offsetof(kvm_function_info, param_count), .param_count = 77};
    OK(kvm_function_describe(kvm_module_find(module, "mix"), &info, &error));
    ck_assert(info.kind == KVM_KERNEL && info.param_count == 77);
}
END_TEST

static kvm_status mix(kvm_value k, kvm_value x, kvm_value y, size_t count) {
    return kvm_launch(kvm_module_find(module, "mix"), kvm_threads(1, 1, 1), (kvm_value[]){k, x, y, k}, count,
                      NULL, NULL, &error);
}

START_TEST(wrong_arguments)
{
    start();
    kvm_buffer *buffer = zeros(4);
    kvm_value k = kvm_u32(0), x = whole(zeros(4)), y = whole(buffer), view = kvm_array(buffer, KVM_U32, 2);
    REFUSES(mix(kvm_i32(0), x, y, 3), "'k' of 'mix' is u32, and the argument is i32");
    REFUSES(mix(k, kvm_array(buffer, KVM_F32, 4), y, 3), "is u32[], and the argument is f32[]");
    REFUSES(mix(k, x, k, 3), "'y'");
    REFUSES(mix(k, x, y, 2), "'y: u32[]'");
    REFUSES(mix(k, x, y, 4), "takes 3 arguments");
    REFUSES(mix(k, x, kvm_array(NULL, KVM_U32, 0), 3), "NULL");
    REFUSES(mix(k, x, kvm_array(buffer, KVM_U32, 5), 3), "20 bytes");
    view.as.array.offset = 2;
    REFUSES(mix(k, x, view, 3), "aligned");
    view.as.array.offset = 8;
    view.as.array.has_strides = true;
    REFUSES(mix(k, x, view, 3), "contiguous");
    view.as.array.strides[0] = 8;
    REFUSES(mix(k, x, view, 3), "contiguous");
    view.as.array.strides[0] = 4;
    FAILS(mix(k, kvm_array(buffer, KVM_U32, 3), view, 3), KVM_ERROR_REFUSED, "overlaps");
    OK(mix(k, kvm_array(buffer, KVM_U32, 2), view, 3));
    REFUSES(call("mix", NULL, 0), "is a kernel");
    REFUSES(
        kvm_launch(kvm_module_find(module, "mix_twice"), kvm_threads(1, 1, 1), NULL, 0, NULL, NULL, &error),
        "is a host function");
    FAILS(kvm_launch(kvm_module_find(module, "mix"), kvm_blocks(1 << 24, 1, 1), (kvm_value[]){k, x, y}, 3,
                     NULL, NULL, &error),
          KVM_ERROR_REFUSED, "4294967296 threads");

    kvm_vm *other;
    kvm_buffer *foreign;
    OK(kvm_vm_create(NULL, &other, &error));
    OK(kvm_buffer_create(other, 16, &foreign, &error));
    REFUSES(mix(k, whole(foreign), y, 3), "another VM");
    REFUSES(kvm_buffer_copy(buffer, 0, foreign, 0, 1, NULL, &error), "different VMs");
    kvm_vm_release(other);
    kvm_buffer_release(foreign);
    OK(kvm_vm_sync(vm, NULL, &error));
}
END_TEST

START_TEST(mapped_buffers)
{
    start();
    kvm_buffer *x = zeros(1), *y = zeros(1);
    void *memory;
    FAILS(kvm_buffer_unmap(x, &error), KVM_ERROR_STATE, "not mapped");
    OK(kvm_buffer_map(x, KVM_IN, &memory, &error));
    OK(finish(launch("mix", 0, x, y)));
    FAILS(submit(NULL, "mix", 0, y, x, NULL, &error), KVM_ERROR_STATE, "mapped for reading");
    FAILS(kvm_buffer_map(x, KVM_OUT, &memory, &error), KVM_ERROR_STATE, "mapped for reading");
    OK(kvm_buffer_unmap(x, &error));
    OK(kvm_buffer_map(x, KVM_INOUT, &memory, &error));
    FAILS(submit(NULL, "mix", 0, x, y, NULL, &error), KVM_ERROR_STATE, "mapped for writing");
}
END_TEST

enum { WAITING_CALLS = 6 };
static kvm_buffer *pair[2];

/* Makes each call that would wait, and counts those that say they cannot. */
static int count_refusals(kvm_event *event) {
    char byte = 0;
    kvm_value args[] = {kvm_u32(0), whole(pair[0]), whole(pair[1])};
    kvm_status statuses[WAITING_CALLS] = {
        kvm_event_wait(event, KVM_FOREVER, NULL),
        kvm_vm_sync(vm, NULL, NULL),
        kvm_buffer_map(pair[0], KVM_IN, &(void *){0}, NULL),
        kvm_buffer_upload(pair[0], 0, &byte, 1, NULL, NULL),
        kvm_buffer_download(pair[0], 0, &byte, 1, NULL, NULL),
        kvm_call(kvm_module_find(module, "mix_twice"), args, 3, NULL, 0, NULL, NULL, NULL),
    };
    int count = 0;
    for (size_t i = 0; i < WAITING_CALLS; i++) count += statuses[i] == KVM_ERROR_STATE;
    return count;
}

static int refusals;

static void wait_in_callback(void *event, const kvm_error *why) {
    if (!why && kvm_event_wait(event, 0, NULL) == KVM_OK) refusals = count_refusals(event);
}

static kvm_event *start_pair(void) {
    start();
    pair[0] = zeros(1);
    pair[1] = zeros(1);
    return launch("endless", 1, pair[0], pair[1]);
}

START_TEST(a_wait_in_a_callback)
{
    kvm_event *event = start_pair();
    OK(kvm_event_on_end(event, wait_in_callback, event, &error));
    OK(kvm_vm_sync(vm, NULL, &error));
    ck_assert_int_eq(refusals, WAITING_CALLS);
    kvm_event_release(event);
}
END_TEST

START_TEST(a_forked_child)
{
    kvm_event *event = start_pair();
    pid_t child = fork();
    if (!child) {
        kvm_buffer *buffer;
        int count = count_refusals(event) +
                    (submit(NULL, "mix", 0, pair[0], pair[1], NULL, NULL) == KVM_ERROR_STATE) +
                    (kvm_buffer_create(vm, 1, &buffer, NULL) == KVM_ERROR_STATE);
        kvm_vm_cancel(vm);
        kvm_vm_release(vm);
        _exit(count);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFEXITED(status));
    ck_assert_int_eq(WEXITSTATUS(status), WAITING_CALLS + 2);
    OK(finish(event));
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "misuse");
    tcase_add_test(tests, null_handles);
    tcase_add_test(tests, null_pointers_and_bad_sizes);
    tcase_add_test(tests, older_and_newer_structs);
    tcase_add_test(tests, wrong_arguments);
    tcase_add_test(tests, mapped_buffers);
    tcase_add_test(tests, a_wait_in_a_callback);
    tcase_add_test(tests, a_forked_child);
    return run_suite(suite);
}
