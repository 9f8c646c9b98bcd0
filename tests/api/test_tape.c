/* The tape's C API. tests/python/test_tape.py has the kinds of work that it records. */
#include "tests/api/failing_allocator.h"
#include "tests/api/mock.h"

#include <kvmrt/tape.h>

static const char source[] = "kernel square(c: f32, x: inout f32[])\n"
                             "    x[gid.x] = c * x[gid.x] * x[gid.x]\n"
                             "end\n"
                             "host main(x: inout f32[], c: f32x2) -> f32\n"
                             "    for step in 0, 3\n"
                             "        launch square(c.x, x) threads 2\n"
                             "    end\n"
                             "    return c.y * (x[0] + x[1])\n"
                             "end\n"
                             "kernel mix(k: u32, x: in u32[], y: inout u32[])\n"
                             "    y[gid.x] = x[gid.x] + k\n"
                             "end\n"
                             "kernel weigh(k: in u32[], x: inout f32[])\n"
                             "    x[gid.x] = min(x[gid.x], 4) * f32(k[gid.x])\n"
                             "end\n";

static void begin(void) {
    start_with(NULL, source);
}

static kvm_value floats(kvm_buffer *buffer) {
    return kvm_array(buffer, KVM_F32, 2);
}

typedef struct scene {
    kvm_vm *vm;
    kvm_module *module;
    kvm_buffer *x;
    kvm_tape *tape;
    kvm_event *event;
    kvm_value loss, gradients[2];
    float memory[2], d_x[2];
} scene;

static bool differentiating_fails(scene *s) {
    kvm_value args[] = {floats(s->x), {.type = {KVM_F32, 2, 0, 0}, .as.f32 = {1, 3}}};
    kvm_tape_options options = {.size = sizeof options, .ample_bytes = 1};
    if (kvm_tape_begin(s->vm, &options, &s->tape, &error) ||
        kvm_call(kvm_module_find(s->module, "main"), args, 2, &s->loss, 1, NULL, &s->event, &error) ||
        kvm_tape_end(s->tape, &error) || kvm_event_wait(s->event, KVM_FOREVER, &error))
        return true;
    kvm_seed seed = {.output.call = kvm_event_id(s->event), .adjoint = kvm_f32(2)};
    kvm_variable inputs[] = {{.array = args[0]}, {.index = 1}};
    return kvm_tape_gradient(s->tape, &seed, 1, inputs, s->gradients, 2, NULL, &error) ||
           kvm_buffer_download(s->gradients[0].as.array.buffer, 0, s->d_x, sizeof s->d_x, NULL, &error);
}

/* The loss is c.y * c.x^7 * (x[0]^8 + x[1]^8), on the caller's own memory. */
static bool play(void) {
    scene s = {.memory = {1, 2}};
    kvm_vm_options options = {.size = sizeof options,
                              .device = "cpu:interp",
                              .cpu_threads = 1,
                              .allocator.resize = resize,
                              .cache_dir = ""};
    unsigned wanted = failing;
    failing = UINT32_MAX;
    OK(kvm_vm_create(&options, &s.vm, &error));
    OK(kvm_module_from_source(s.vm, source, NULL, &s.module, &error));
    OK(kvm_buffer_wrap(s.vm, s.memory, sizeof s.memory, &s.x, &error));
    requests = 0;
    failing = wanted;
    bool failed = differentiating_fails(&s);
    kvm_vm_release(s.vm);
    kvm_buffer_release(s.gradients[0].as.array.buffer);
    kvm_buffer_release(s.x);
    kvm_event_release(s.event);
    kvm_module_release(s.module);
    kvm_tape_release(s.tape);
    const float *d_c = s.gradients[1].as.f32;
    ck_assert_msg(failed || (s.d_x[0] == 48 && s.d_x[1] == 48 * 128 && d_c[0] == 42 * 257 &&
                             d_c[1] == 2 * 257 && s.memory[1] == 256),
                  "failing allocation %u spoils the gradient", failing);
    return failed;
}

START_TEST(every_allocation_may_fail)
{ ck_assert_uint_gt(refuse_each_allocation(play, _i), 30); }
END_TEST

static kvm_status differentiate(kvm_tape *tape, kvm_buffer *x, float *d_x) {
    kvm_seed seed = {.output.array = kvm_array(x, KVM_F32, 1)};
    kvm_value gradient;
    kvm_status status = kvm_tape_gradient(tape, &seed, 1, &seed.output, &gradient, 1, NULL, &error);
    if (!status) OK(kvm_buffer_download(gradient.as.array.buffer, 0, d_x, sizeof *d_x, NULL, &error));
    kvm_buffer_release(gradient.as.array.buffer);
    return status;
}

static void square(kvm_buffer *x) {
    OK(kvm_launch(kvm_module_find(module, "square"), kvm_threads(2, 1, 1),
                  (kvm_value[]){kvm_f32(1), floats(x)}, 2, NULL, NULL, &error));
}

static void write_by_map(kvm_buffer *x, kvm_access access) {
    void *memory;
    OK(kvm_buffer_map(x, access, &memory, &error));
    memcpy(memory, (float[]){3, 3}, 2 * sizeof(float));
    OK(kvm_buffer_unmap(x, &error));
}

START_TEST(a_map_that_may_keep_some_values_is_refused)
{
    kvm_buffer *x = zeros(2);
    kvm_tape *first, *kept, *replaced;
    float d_x = -1;
    OK(kvm_tape_begin(vm, NULL, &first, &error));
    OK(kvm_tape_begin(vm, NULL, &kept, &error));
    OK(kvm_tape_begin(vm, NULL, &replaced, &error));
    write_by_map(x, KVM_INOUT);
    square(x);
    FAILS(differentiate(first, x, &d_x), KVM_ERROR_STATE, "still recording");
    OK(kvm_tape_end(first, &error));
    write_by_map(x, KVM_INOUT);
    OK(kvm_tape_end(kept, &error));
    write_by_map(x, KVM_OUT);
    OK(kvm_tape_end(replaced, &error));
    OK(differentiate(first, x, &d_x));
    ck_assert(d_x == 6);
    FAILS(differentiate(kept, x, &d_x), KVM_ERROR_REFUSED, "other code could write");
    OK(differentiate(replaced, x, &d_x));
    ck_assert(d_x == 0);
    kvm_tape_release(first);
    kvm_tape_release(kept);
    kvm_tape_release(replaced);
}
END_TEST

START_TEST(a_detour_is_refused_only_between_an_input_and_the_loss)
{
    kvm_value x = floats(zeros(2)), y = floats(zeros(2)), number = kvm_f32(1), beyond = x;
    beyond.as.array.offset = 4;
    kvm_tape *one_way, *and_back;
    OK(kvm_tape_begin(vm, NULL, &one_way, &error));
    OK(kvm_tape_begin(vm, NULL, &and_back, &error));
    FAILS(kvm_tape_note_detour(&y, &number, NULL, &error), KVM_ERROR_ARGUMENT, "from an array to an array");
    FAILS(kvm_tape_note_detour(&y, &beyond, NULL, &error), KVM_ERROR_ARGUMENT, "its buffer has 8");
    OK(kvm_tape_note_detour(&y, &x, NULL, &error));
    OK(kvm_tape_end(one_way, &error));
    OK(kvm_tape_note_detour(
        &x, &y, &(kvm_run_options){.size = sizeof(kvm_run_options), .file = "a.c", .line = 7}, &error));
    OK(kvm_tape_end(and_back, &error));
    float d_x = 0;
    OK(differentiate(one_way, x.as.array.buffer, &d_x));
    FAILS(differentiate(and_back, x.as.array.buffer, &d_x), KVM_ERROR_REFUSED, "come back here");
    ck_assert(d_x == 1 && error.at.line == 7 && !strcmp(error.at.file, "a.c"));
    kvm_tape_release(one_way);
    kvm_tape_release(and_back);
}
END_TEST

/* With t = 4 x[1], which is 1, the loss is 2 t ((t x[0]^2)^8 + t^8). */
START_TEST(numbers_carry_a_gradient_through_the_callers_code)
{
    kvm_value x = floats(zeros(2)), second = kvm_array(x.as.array.buffer, KVM_F32, 1), result, d_x;
    second.as.array.offset = sizeof(float);
    OK(kvm_buffer_upload(x.as.array.buffer, 0, (float[]){1, 1 / 4.f}, 2 * sizeof(float), NULL, &error));
    uint64_t t = 1, loss;
    OK(kvm_tape_note_number(vm, NULL, 0, &t, &error));
    ck_assert(!t);
    kvm_tape *tape;
    OK(kvm_tape_begin(vm, NULL, &tape, &error));
    FAILS(kvm_tape_note_number(vm, &(kvm_term){.from.array = x}, 1, &t, &error), KVM_ERROR_ARGUMENT,
          "one float");
    FAILS(kvm_tape_note_store(&second, NULL, t, &error), KVM_ERROR_ARGUMENT, "an array and a value");
    OK(kvm_tape_note_number(vm, &(kvm_term){.from.array = second, .slope = 4}, 1, &t, &error));
    kvm_run_options options = {.size = sizeof options, .numbers = &t, .number_count = 1};
    OK(kvm_launch(kvm_module_find(module, "square"), kvm_threads(2, 1, 1), (kvm_value[]){kvm_f32(1), x}, 2,
                  &options, NULL, &error));
    OK(kvm_buffer_upload(x.as.array.buffer, sizeof(float), &(float){1}, sizeof(float), NULL, &error));
    OK(kvm_tape_note_store(&second, &(float){1}, t, &error));
    options.numbers = (uint64_t[]){0, 0, t};
    options.number_count = 3;
    kvm_value args[] = {x, {.type = {KVM_F32, 2, 0, 0}, .as.f32 = {1, 1}}};
    OK(kvm_call(kvm_module_find(module, "main"), args, 2, &result, 1, &options, NULL, &error));
    OK(kvm_tape_note_number(vm, &(kvm_term){.slope = 2}, 1, &loss, &error));
    OK(kvm_tape_end(tape, &error));
    kvm_seed seed = {.output.number = loss};
    FAILS(kvm_tape_gradient(tape, &seed, 1, &seed.output, &d_x, 1, NULL, &error), KVM_ERROR_ARGUMENT,
          "not a number");
    OK(kvm_tape_gradient(tape, &seed, 1, &(kvm_variable){.array = x}, &d_x, 1, NULL, &error));
    float found[2];
    OK(kvm_buffer_download(d_x.as.array.buffer, 0, found, sizeof found, NULL, &error));
    ck_assert(found[0] == 2 * 16 && found[1] == 4 * 4 * 9);
    kvm_buffer_release(d_x.as.array.buffer);
    kvm_tape_release(tape);
}
END_TEST

/* A device on which no two launches give the same, as if the kernel had a race. */
static kvm_status execute_unsteadily(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                                     size_t *done, kvm_error *why) {
    static uint32_t launches;
    for (size_t i = 0; i < count; i++)
        if (commands[i]->kind == KVM_COMMAND_LAUNCH)
            ((kvm_kernel_arg *)commands[i]->job->args)->bits[0] = ++launches;
    return kvm_executor_entry()->execute(device, queue, commands, count, done, why);
}

START_TEST(work_that_does_not_repeat_is_refused_only_if_it_must_run_again)
{
    static kvm_executor unsteady;
    unsteady = *mock_executor();
    unsteady.execute = execute_unsteadily;
    OK(kvm_executor_register(vm, &unsteady, &error));
    kvm_buffer *x = zeros(2), *none = zeros(2), *counts = zeros(2);
    write_by_map(x, KVM_OUT);
    kvm_tape *ample, *tight;
    OK(kvm_tape_begin(vm, NULL, &ample, &error));
    OK(kvm_tape_begin(vm, &(kvm_tape_options){sizeof(kvm_tape_options), 100}, &tight, &error));
    OK(submit(device_named("mock:0"), "mix", 0, none, counts, NULL, &error));
    for (int step = 0; step < 40; step++)
        OK(kvm_launch(kvm_module_find(module, "weigh"), kvm_threads(2, 1, 1),
                      (kvm_value[]){whole(counts), floats(x)}, 2, NULL, NULL, &error));
    OK(kvm_tape_end(ample, &error));
    OK(kvm_tape_end(tight, &error));
    float d_x = 0;
    OK(differentiate(ample, x, &d_x));
    ck_assert(d_x == 1);
    FAILS(differentiate(tight, x, &d_x), KVM_ERROR_REFUSED, "other values the second time");
    kvm_tape_release(ample);
    kvm_tape_release(tight);
}
END_TEST

static void submit_from_callback(void *user, const kvm_error *unused) {
    (void)unused;
    kvm_error why;
    kvm_buffer *x = user;
    ck_assert_int_eq(kvm_buffer_fill(x, 0, 4, "", 1, NULL, &why), KVM_ERROR_STATE);
}

START_TEST(bad_calls_are_refused)
{
    kvm_buffer *x = zeros(2);
    kvm_tape *tape;
    kvm_event *event;
    kvm_value gradient;
    FAILS(kvm_tape_begin(NULL, NULL, &tape, &error), KVM_ERROR_ARGUMENT, "the VM is NULL");
    FAILS(kvm_tape_end(NULL, &error), KVM_ERROR_ARGUMENT, "the tape is NULL");
    OK(kvm_tape_begin(vm, NULL, &tape, &error));
    square(x);
    OK(kvm_vm_sync(vm, &event, &error));
    OK(kvm_event_wait(event, KVM_FOREVER, &error));
    OK(kvm_event_on_end(event, submit_from_callback, x, &error));
    OK(kvm_vm_sync(vm, NULL, &error));
    kvm_event_release(event);
    OK(kvm_tape_end(tape, &error));
    kvm_seed seed = {.output.array = floats(x), .adjoint = kvm_array(x, KVM_F32, 1)};
    FAILS(kvm_tape_gradient(tape, &seed, 1, NULL, NULL, 0, NULL, &error), KVM_ERROR_ARGUMENT,
          "another shape");
    FAILS(kvm_tape_gradient(tape, NULL, 1, NULL, NULL, 0, NULL, &error), KVM_ERROR_ARGUMENT, "NULL");
    const struct {
        kvm_variable input;
        const char *message;
    } cases[] = {{{.array = whole(x)}, "does not hold floats"},
                 {{.array = kvm_array(x, KVM_F32, 3)}, "its buffer has 8"},
                 {{.array = floats(NULL)}, "is NULL"},
                 {{.index = 0}, "no such call"}};
    for (size_t i = 0; i < COUNT(cases); i++)
        FAILS(kvm_tape_gradient(tape, NULL, 0, &cases[i].input, &gradient, 1, NULL, &error),
              KVM_ERROR_ARGUMENT, cases[i].message);
    kvm_tape_release(tape);
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "tape");
    tcase_add_checked_fixture(tests, begin, stop);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, 2);
    tcase_add_test(tests, a_map_that_may_keep_some_values_is_refused);
    tcase_add_test(tests, a_detour_is_refused_only_between_an_input_and_the_loss);
    tcase_add_test(tests, numbers_carry_a_gradient_through_the_callers_code);
    tcase_add_test(tests, work_that_does_not_repeat_is_refused_only_if_it_must_run_again);
    tcase_add_test(tests, bad_calls_are_refused);
    return run_suite(suite);
}
