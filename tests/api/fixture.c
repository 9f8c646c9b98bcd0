/* What the API's tests share. */
#include "tests/api/fixture.h"

#include <uv.h>

const char kernels[] = "kernel mix(k: u32, x: in u32[], y: inout u32[])\n"
                       "    a = load x[gid.x]\n"
                       "    b = load y[gid.x]\n"
                       "    b = mul b, 3\n"
                       "    b = add b, a\n"
                       "    b = add b, k\n"
                       "    store y[gid.x], b\n"
                       "end\n"
                       "kernel stray(k: u32, x: in u32[], y: inout u32[])\n"
                       "    i = add gid.x, k\n"
                       "    a = load x[i]\n"
                       "    store y[gid.x], a\n"
                       "end\n"
                       "kernel endless(k: u32, x: in u32[], y: inout u32[])\n"
                       "    loop\n"
                       "        break if ne k, 0\n"
                       "    end\n"
                       "end\n"
                       "host mix_twice(k: u32, x: in u32[], y: inout u32[])\n"
                       "    n = len y\n"
                       "    t = alloc u32[n]\n"
                       "    launch stray(k, x, t) threads n\n"
                       "    launch mix(1, t, y) threads n\n"
                       "    first = load y[0]\n"
                       "    launch mix(first, x, y) threads n\n"
                       "end\n";

kvm_vm *vm;
kvm_module *module;
kvm_error error;
char *output;
size_t output_length;

static size_t output_room;
enum { MAX_BUFFERS = 32 };
static kvm_buffer *buffers[MAX_BUFFERS];
static size_t buffer_count;

static void on_output(void *user, const char *text, size_t length) {
    (void)user;
    if (output_length + length >= output_room) {
        output_room = 2 * (output_length + length) + 1;
        char *grown = realloc(output, output_room);
        if (!grown) abort();
        output = grown;
    }
    memcpy(output + output_length, text, length);
    output_length += length;
    output[output_length] = '\0';
}

void expect_status(kvm_status got, kvm_status wanted, const char *text, const char *file, int line) {
    if (got == wanted && (got <= KVM_PENDING || (error.status == got && strstr(error.message, text)))) return;
    ck_abort_msg("%s:%d: expected %s \"%s\", got %s \"%s\" (line %u)", file, line, kvm_status_name(wanted),
                 text, kvm_status_name(got), got > KVM_PENDING ? error.message : "", error.at.line);
}

void start_with(const kvm_vm_options *options, const char *source) {
    kvm_vm_options chosen = options ? *options : (kvm_vm_options){0};
    chosen.size = sizeof chosen;
    if (!chosen.device) chosen.device = "cpu";
    if (!chosen.on_output) chosen.on_output = on_output;
    on_output(NULL, "", 0);
    OK(kvm_vm_create(&chosen, &vm, &error));
    kvm_module_options named = {.size = sizeof named, .name = "test.kasm"};
    OK(kvm_module_from_source(vm, source, &named, &module, &error));
}

void start(void) {
    start_with(NULL, kernels);
}

void stop(void) {
    while (buffer_count) kvm_buffer_release(buffers[--buffer_count]);
    kvm_module_release(module);
    kvm_vm_release(vm);
    free(output);
    module = NULL;
    vm = NULL;
    output = NULL;
    output_length = output_room = 0;
}

kvm_buffer *zeros(uint32_t length) {
    ck_assert_uint_lt(buffer_count, MAX_BUFFERS);
    OK(kvm_buffer_create(vm, length * sizeof(uint32_t), &buffers[buffer_count], &error));
    return buffers[buffer_count++];
}

kvm_buffer *counting(uint32_t length, uint32_t first) {
    kvm_buffer *buffer = zeros(length);
    void *memory;
    OK(kvm_buffer_map(buffer, KVM_OUT, &memory, &error));
    for (uint32_t i = 0; i < length; i++) ((uint32_t *)memory)[i] = first + i;
    OK(kvm_buffer_unmap(buffer, &error));
    return buffer;
}

kvm_value whole(kvm_buffer *buffer) {
    return kvm_array(buffer, KVM_U32, (uint32_t)(kvm_buffer_size(buffer) / sizeof(uint32_t)));
}

uint32_t element(kvm_buffer *buffer, uint32_t index) {
    uint32_t value = 0;
    OK(kvm_buffer_download(buffer, index * sizeof value, &value, sizeof value, NULL, &error));
    return value;
}

kvm_device *device_named(const char *name) {
    kvm_device *device;
    OK(kvm_device_find(vm, name, NULL, &device, &error));
    return device;
}

kvm_status submit(kvm_device *device, const char *kernel, uint32_t k, kvm_buffer *x, kvm_buffer *y,
                  kvm_event **event, kvm_error *why) {
    kvm_value args[] = {kvm_u32(k), whole(x), whole(y)};
    kvm_run_options options = {.size = sizeof options, .device = device};
    return kvm_launch(kvm_module_find(module, kernel), kvm_threads(args[2].as.array.shape[0], 1, 1), args, 3,
                      &options, event, why);
}

kvm_event *launch(const char *kernel, uint32_t k, kvm_buffer *x, kvm_buffer *y) {
    kvm_event *event;
    OK(submit(NULL, kernel, k, x, y, &event, &error));
    return event;
}

kvm_status finish(kvm_event *event) {
    kvm_status status = kvm_event_wait(event, KVM_FOREVER, &error);
    kvm_event_release(event);
    return status;
}

kvm_status call(const char *name, const kvm_value *args, size_t arg_count) {
    return kvm_call(kvm_module_find(module, name), args, arg_count, NULL, 0, NULL, NULL, &error);
}

void await_count(atomic_uint *counter, unsigned count) {
    while (atomic_load(counter) < count) uv_sleep(1);
}

TCase *new_case(Suite **suite, const char *name) {
    *suite = suite_create(name);
    TCase *tests = tcase_create(name);
    tcase_add_checked_fixture(tests, NULL, stop);
    suite_add_tcase(*suite, tests);
    return tests;
}
