/* Host functions: arguments and results, running ahead, and the order of output and errors. */
#include "tests/api/fixture.h"

#include <stdio.h>
#include <uv.h>

/* `slow` traps on line 7, after a while. */
#define PRELUDE                           \
    "kernel slow(n: u32, a: out u32[])\n" \
    "    s: u32 = 1\n"                    \
    "    for i in 0, n\n"                 \
    "        s = mul s, 3\n"              \
    "    end\n"                           \
    "    print \"slow\"\n"                \
    "    store a[0], s\n"                 \
    "end\n"                               \
    "kernel endless(a: out u32[])\n"      \
    "    loop\n"                          \
    "    end\n"                           \
    "end\n"
enum { SLOW_TRAP_LINE = 7, PRELUDE_LINES = 12 };

static void start_on_two_threads(const char *source) {
    start_with(&(kvm_vm_options){.cpu_threads = 2}, source);
}

START_TEST(arguments_and_results_of_every_kind_pass)
{
    start_with(NULL,
               "const T: u32[2] = 5, 6\n"
               "host inner(v: f32x2, a: inout u32[]) -> (f32x2, u32[])\n"
               "    store a[1], 9\n"
               "    v = add v, 1.0\n"
               "    return v, a\n"
               "end\n"
               "host main(a: inout u32[], v: f32x2, flag: bool = true) -> (f32x2, u32[], u32[,], bool)\n"
               "    w, same = call inner(v, a)\n"
               "    call inner(v, a)\n"
               "    made = alloc u32[2, 3]\n"
               "    t = load T[1]\n"
               "    fill made, t\n"
               "    return w, same, made, flag\n"
               "end\n");
    kvm_buffer *a = zeros(4);
    kvm_value args[] = {kvm_array(a, KVM_U32, 2), {.type = {KVM_F32, 2, 0, 0}, .as.f32 = {1, 2}}}, results[4];
    args[0].as.array.offset = 8;
    kvm_event *event = NULL;
    OK(kvm_call(kvm_module_find(module, "main"), args, 2, results, 4, NULL, _i ? &event : NULL, &error));
    if (event) OK(finish(event));
    ck_assert(results[0].as.f32[0] == 2 && results[0].as.f32[1] == 3 && results[3].as.boolean[0]);
    kvm_view same = results[1].as.array, made = results[2].as.array;
    ck_assert(same.buffer == a && same.offset == 8 && made.shape[0] == 2 && made.shape[1] == 3);
    kvm_buffer_release(same.buffer);
    ck_assert_uint_eq(element(a, 3), 9);
    ck_assert_uint_eq(element(made.buffer, 5), 6);
    kvm_buffer_release(made.buffer);
}
END_TEST

START_TEST(the_host_runs_ahead_of_its_kernels)
{
    start_on_two_threads(PRELUDE "host main(seen: out u32[])\n"
                                 "    a = alloc u32[1]\n"
                                 "    print \"before\"\n"
                                 "    launch endless(a) threads 1\n"
                                 "    print \"after\"\n"
                                 "    store seen[0], 1\n"
                                 "    loop\n"
                                 "    end\n"
                                 "end\n");
    /* The store shows that the host passed the launch. A slow machine gets longer to reach it. */
    uint32_t seen = 0;
    kvm_buffer *buffer;
    for (unsigned wait_ms = 10; !seen; wait_ms *= 2) {
        output[output_length = 0] = '\0';
        OK(kvm_buffer_wrap(vm, &seen, sizeof seen, &buffer, &error));
        kvm_event *event;
        OK(kvm_call(kvm_module_find(module, "main"), (kvm_value[]){whole(buffer)}, 1, NULL, 0, NULL, &event,
                    &error));
        uv_sleep(wait_ms);
        kvm_event_cancel(event);
        FAILS(finish(event), KVM_ERROR_CANCELLED, "was cancelled");
        kvm_buffer_release(buffer);
    }
    ck_assert_str_eq(error.function, "endless");
    ck_assert_uint_eq(error.launch.line, PRELUDE_LINES + 4);
    ck_assert_str_eq(output, "before\n");
}
END_TEST

static const char *const endings[] = {
    "",
    "assert false, \"later\"\n",
    "loop\nend\n",
    "loop\nprint \"again\"\nend\n",
    "launch slow(1, none2) threads 1\n",
    "launch endless(one) threads 1\nx = load one[0]\n",
    "loop\nlaunch slow(1, one) threads 1\nend\n",
    "copy one, none2\n",
};

START_TEST(the_first_error_in_program_order_ends_the_call_and_its_output)
{
    char source[1024];
    snprintf(source, sizeof source,
             PRELUDE "host main()\n"
                     "    none = alloc u32[0]\n"
                     "    none2 = alloc u32[0]\n"
                     "    one = alloc u32[1]\n"
                     "    print \"first\"\n"
                     "    launch slow(300000, none) threads 1\n"
                     "    print \"too late\"\n"
                     "%send\n",
             endings[_i]);
    start_on_two_threads(source);
    FAILS(call("main", NULL, 0), KVM_ERROR_TRAP, "a[0]");
    ck_assert_uint_eq(error.at.line, SLOW_TRAP_LINE);
    ck_assert_uint_eq(error.launch.line, PRELUDE_LINES + 6);
    ck_assert_str_eq(output, "first\nslow\n");
    OK(kvm_vm_sync(vm, NULL, &error));
}
END_TEST

START_TEST(a_trap_of_the_host_comes_after_all_that_it_queued)
{
    start_on_two_threads(PRELUDE "host main(a: out u32[])\n"
                                 "    launch slow(300000, a) threads 1\n"
                                 "    print \"host\"\n"
                                 "    assert false, \"mine\"\n"
                                 "end\n");
    kvm_buffer *a = zeros(1);
    FAILS(call("main", (kvm_value[]){whole(a)}, 1), KVM_ERROR_TRAP, "mine");
    ck_assert(error.at.line == PRELUDE_LINES + 4 && !error.has_thread && !error.launch.line);
    ck_assert_str_eq(error.function, "main");
    ck_assert_str_eq(output, "slow\nhost\n");
    FAILS(kvm_buffer_download(a, 0, &(char){0}, 1, NULL, &error), KVM_ERROR_TRAP, "mine");
}
END_TEST

START_TEST(arrays_are_freed_with_their_last_use)
{
    start_with(&(kvm_vm_options){.max_memory = 10000}, "kernel k(n: u32, a: out u32[])\n"
                                                       "    for i in 0, n\n"
                                                       "        store a[0], i\n"
                                                       "    end\n"
                                                       "end\n"
                                                       "host main(length: u32)\n"
                                                       "    for i in 0, 50\n"
                                                       "        a = alloc u32[length]\n"
                                                       "        launch k(1000, a) threads 1\n"
                                                       "    end\n"
                                                       "end\n");
    OK(call("main", (kvm_value[]){kvm_u32(2500)}, 1));
    FAILS(call("main", (kvm_value[]){kvm_u32(2501)}, 1), KVM_ERROR_MEMORY, "10004 bytes");
    ck_assert(error.at.line == 8 && error.hint[0]);
}
END_TEST

START_TEST(calls_nest_deeply)
{
    enum { DEPTH = 5000, ROOM = 80 };
    static char source[(DEPTH + 1) * ROOM];
    char *end = source;
    for (int i = 0; i < DEPTH; i++)
        end += snprintf(end, ROOM, "host h%d(x: i32) -> i32\nx = call h%d(x)\nx = add x, 1\nreturn x\nend\n",
                        i, i + 1);
    snprintf(end, ROOM, "host h%d(x: i32) -> i32\nreturn x\nend\n", DEPTH);
    start_with(NULL, source);
    kvm_value result;
    OK(kvm_call(kvm_module_find(module, "h0"), (kvm_value[]){kvm_i32(1)}, 1, &result, 1, NULL, NULL, &error));
    ck_assert_int_eq(result.as.i32[0], DEPTH + 1);
}
END_TEST

START_TEST(lines_are_sorted_by_block_and_thread_and_launches_keep_their_order)
{
    start_on_two_threads(PRELUDE "kernel grid() block 2, 2\n"
                                 "    print \"{}{}\", gid.x, gid.y\n"
                                 "    if eq gid.x, 2\n"
                                 "        print \"+\"\n"
                                 "    end\n"
                                 "end\n");
    OK(kvm_launch(kvm_module_find(module, "slow"), kvm_threads(1, 1, 1),
                  (kvm_value[]){kvm_u32(300000), whole(zeros(1))}, 2, NULL, NULL, &error));
    kvm_event *event;
    OK(kvm_launch(kvm_module_find(module, "grid"), kvm_threads(3, 3, 1), NULL, 0, NULL, &event, &error));
    OK(finish(event));
    ck_assert_str_eq(output, "slow\n00\n10\n01\n11\n20\n+\n21\n+\n02\n12\n22\n+\n");
}
END_TEST

START_TEST(a_trap_shows_the_lines_of_its_thread_alone)
{
    start_on_two_threads("kernel k()\n"
                         "    print \"{}\", gid.x\n"
                         "    assert ne gid.x, 700, \"this one\"\n"
                         "    print \"past\"\n"
                         "end\n");
    OK(kvm_launch(kvm_module_find(module, "k"), kvm_threads(2000, 1, 1), NULL, 0, NULL, NULL, &error));
    FAILS(kvm_vm_sync(vm, NULL, &error), KVM_ERROR_TRAP, "this one");
    ck_assert_str_eq(output, "700\n");
}
END_TEST

START_TEST(a_launch_keeps_exactly_its_first_16_mib)
{
    enum { LINE = 1024, KEPT = (16 << 20) / LINE, EACH = 3 };
    static const uint32_t thread_counts[] = {KEPT / EACH, KEPT / EACH + 1, KEPT};
    start_on_two_threads("kernel k()\n"
                         "    for i in 0, 3\n"
                         "        print \"{:1021} {}\", gid.x, i\n"
                         "    end\n"
                         "end\n");
    uint32_t lines = EACH * thread_counts[_i], kept = lines < KEPT ? lines : KEPT, wrong = 0;
    OK(kvm_launch(kvm_module_find(module, "k"), kvm_threads(thread_counts[_i], 1, 1), NULL, 0, NULL, NULL,
                  &error));
    OK(kvm_vm_sync(vm, NULL, &error));
    ck_assert_uint_ge(output_length, (size_t)kept * LINE);
    char expected[LINE + 16] = "";
    for (uint32_t i = 0; i < kept; i++) {
        snprintf(expected, sizeof expected, "%1021u %u\n", i / EACH, i % EACH);
        wrong += memcmp(output + (size_t)i * LINE, expected, LINE) != 0;
    }
    ck_assert_uint_eq(wrong, 0);
    snprintf(expected, sizeof expected, "[%u more lines dropped: a launch prints at most 16 MiB]\n",
             lines - kept);
    ck_assert_str_eq(output + (size_t)kept * LINE, lines > kept ? expected : "");
}
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "host");
    tcase_add_loop_test(tests, arguments_and_results_of_every_kind_pass, 0, 2);
    tcase_add_test(tests, the_host_runs_ahead_of_its_kernels);
    tcase_add_loop_test(tests, the_first_error_in_program_order_ends_the_call_and_its_output, 0,
                        COUNT(endings));
    tcase_add_test(tests, a_trap_of_the_host_comes_after_all_that_it_queued);
    tcase_add_test(tests, arrays_are_freed_with_their_last_use);
    tcase_add_test(tests, calls_nest_deeply);
    tcase_add_test(tests, lines_are_sorted_by_block_and_thread_and_launches_keep_their_order);
    tcase_add_test(tests, a_trap_shows_the_lines_of_its_thread_alone);
    tcase_add_loop_test(tests, a_launch_keeps_exactly_its_first_16_mib, 0, 3);
    return run_suite(suite);
}
