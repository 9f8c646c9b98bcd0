/* Makes each allocation fail in turn: alone, and with all that follow it. Either every result is right, or a
 * call says that memory ran out; and nothing is left allocated. */
#include "tests/api/failing_allocator.h"
#include "tests/api/mock.h"

enum { LENGTH = 3000 };

static const char source[] = "const T: u32[2] = 5, 6\n"
                             "kernel add(k: u32, x: in u32[], y: inout u32[])\n"
                             "    a = load x[k]\n"
                             "    b = load y[gid.x]\n"
                             "    b = add a, b\n"
                             "    store y[gid.x], b\n"
                             "end\n"
                             "kernel show(y: in u32[])\n"
                             "    v = load y[gid.x]\n"
                             "    print \"{}\", v\n"
                             "end\n"
                             "host more(y: inout u32[]) -> u32[]\n"
                             "    n = len y\n"
                             "    launch add(1, T, y) threads n\n"
                             "    z = alloc u32[n]\n"
                             "    copy z, y\n"
                             "    return z\n"
                             "end\n"
                             "host main(y: inout u32[]) -> u32[]\n"
                             "    z = call more(y)\n"
                             "    launch show(z) threads 2\n"
                             "    v = load z[0]\n"
                             "    print \"host {}\", v\n"
                             "    return z\n"
                             "end\n";

typedef struct scene {
    kvm_vm *vm;
    kvm_module *text, *binary;
    kvm_buffer *x, *y;
    kvm_event *event;
    kvm_value result;
    uint32_t memory[LENGTH], last;
    char file[4096], printed[64];
    size_t file_size;
} scene;

static bool write_file(void *user, const void *bytes, size_t size) {
    scene *s = user;
    if (size > sizeof s->file - s->file_size) return false;
    memcpy(s->file + s->file_size, bytes, size);
    s->file_size += size;
    return true;
}

static void print(void *user, const char *text, size_t length) {
    scene *s = user;
    if (strlen(s->printed) + length < sizeof s->printed) strncat(s->printed, text, length);
}

static void drop_span(void *user, const kvm_span *span) {
    (void)user;
    (void)span;
}

static bool load_fails(scene *s) {
    kvm_vm_options options = {.size = sizeof options,
                              .device = "cpu",
                              .cpu_threads = 2,
                              .allocator.resize = resize,
                              .on_output = print,
                              .on_span = drop_span,
                              .user = s};
    return kvm_vm_create(&options, &s->vm, &error) ||
           kvm_module_from_source(s->vm, source, NULL, &s->text, &error) ||
           kvm_module_write(s->text, KVM_FORM_BYTECODE, write_file, s, &error) ||
           kvm_module_from_memory(s->vm, s->file, s->file_size, NULL, &s->binary, &error) ||
           kvm_buffer_create(s->vm, sizeof(uint32_t), &s->x, &error) ||
           kvm_buffer_wrap(s->vm, s->memory, sizeof s->memory, &s->y, &error);
}

static bool run_fails(scene *s) {
    kvm_run_options on_mock = {.size = sizeof on_mock};
    const kvm_function *add = kvm_module_find(s->binary, "add");
    kvm_value args[] = {kvm_u32(0), whole(s->x), whole(s->y)};
    kvm_grid grid = kvm_threads(LENGTH, 1, 1);
    return kvm_executor_register(s->vm, mock_executor(), &error) ||
           kvm_device_find(s->vm, "mock:1", NULL, &on_mock.device, &error) ||
           kvm_buffer_fill(s->x, 0, sizeof(uint32_t), &(uint32_t){7}, sizeof(uint32_t), NULL, &error) ||
           kvm_launch(add, grid, args, 3, &on_mock, NULL, &error) ||
           kvm_launch(add, grid, args, 3, NULL, NULL, &error) ||
           kvm_call(kvm_module_find(s->binary, "main"), &args[2], 1, &s->result, 1, NULL, &s->event,
                    &error) ||
           kvm_event_wait(s->event, KVM_FOREVER, &error) ||
           kvm_buffer_download(s->result.as.array.buffer, sizeof s->memory - sizeof s->last, &s->last,
                               sizeof s->last, NULL, &error) ||
           kvm_launch(add, grid, args, 3, &on_mock, NULL, &error) || kvm_vm_sync(s->vm, NULL, &error);
}

static bool play(void) {
    static scene s;
    memset(&s, 0, sizeof s);
    bool failed = load_fails(&s) || run_fails(&s);
    kvm_event_release(s.event);
    kvm_buffer_release(s.result.as.array.buffer);
    kvm_buffer_release(s.x);
    kvm_buffer_release(s.y);
    kvm_module_release(s.text);
    kvm_module_release(s.binary);
    kvm_vm_release(s.vm);
    if (failed) return true;
    ck_assert_str_eq(s.printed, "20\n20\nhost 20\n");
    ck_assert_uint_eq(s.last, 7 + 7 + 6);
    ck_assert_uint_eq(s.memory[LENGTH - 1], 7 + 7 + 6 + 7);
    return false;
}

START_TEST(every_allocation_may_fail)
{ ck_assert_uint_gt(refuse_each_allocation(play, _i), 50); }
END_TEST

int main(void) {
    Suite *suite;
    tcase_add_loop_test(new_case(&suite, "allocation"), every_allocation_may_fail, 0, 2);
    return run_suite(suite);
}
