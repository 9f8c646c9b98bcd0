/* Exact sums through the C API: reflection, and running out of memory at each allocation in turn. */
#include "tests/api/failing_allocator.h"
#include "tests/api/fixture.h"

static const char source[] = "func peek(y: in f32[]) -> f32\n"
                             "    v = load y[0]\n"
                             "    return v\n"
                             "end\n"
                             "kernel mixed(a: out f64x2[], n: out u32[], b: inout f32[], c: out f32[])\n"
                             "    shared tile: f32[4]\n"
                             "    atomic.add a[0].y, 1\n"
                             "    atomic.add n[0], 1\n"
                             "    atomic.add b[0], 1\n"
                             "    atomic.max c[0], 1\n"
                             "    atomic.add tile[0], 1\n"
                             "    if false\n"
                             "        v = call peek(b)\n"
                             "    end\n"
                             "end\n"
                             "kernel quick(y: out f32[]) fast\n"
                             "    atomic.add y[0], 1\n"
                             "end\n";

static void expect_sum(const char *kernel, uint32_t index, const char *array, uint32_t param,
                       const char *reason, uint32_t line) {
    kvm_sum_info sum = {.size = sizeof sum};
    OK(kvm_function_sum(kvm_module_find(module, kernel), index, &sum, &error));
    ck_assert_str_eq(sum.array, array);
    ck_assert_uint_eq(sum.param, param);
    ck_assert(sum.is_exact == !*reason);
    ck_assert_str_eq(sum.reason, reason);
    ck_assert_uint_eq(sum.at.line, line);
}

START_TEST(reflection_names_the_line)
{
    start_with(NULL, source);
    kvm_function_info info = {.size = sizeof info};
    OK(kvm_function_describe(kvm_module_find(module, "mixed"), &info, &error));
    ck_assert_uint_eq(info.sum_count, 3);
    expect_sum("mixed", 0, "a", 0, "", 7);
    expect_sum("mixed", 1, "b", 2, "it is also loaded", 2);
    expect_sum("mixed", 2, "tile", UINT32_MAX, "it is a shared array", 11);
    expect_sum("quick", 0, "y", 0, "the kernel is 'fast'", 16);
    kvm_sum_info sum = {.size = sizeof sum};
    FAILS(kvm_function_sum(kvm_module_find(module, "quick"), 1, &sum, &error), KVM_ERROR_ARGUMENT,
          "no sum 1");
    stop();
}
END_TEST

/* Its terms cancel but for a 1 in each element, and are wide enough to need every store of the accumulator.
 */
static const char scatter[] = "const TERMS: f32[5] = 1e30, 1, -1e30, 1e-30, -1e-30\n"
                              "kernel scatter(y: out f32[], own: out u32[,])\n"
                              "    v = load TERMS[gid.y]\n"
                              "    k = mul gid.x, 3\n"
                              "    atomic.add y[k], v\n"
                              "    atomic.add own[gid.y, gid.x], 1\n"
                              "end\n";

enum { THREADS = 700, TERMS = 5 };

static bool play(void) {
    static float y[3 * THREADS];
    static uint32_t own[TERMS * THREADS];
    memset(y, 0, sizeof y);
    kvm_vm_options options = {
        .size = sizeof options, .device = "cpu:interp", .cpu_threads = 2, .allocator.resize = resize};
    kvm_vm *own_vm = NULL;
    kvm_module *code = NULL;
    kvm_buffer *sums = NULL, *counts = NULL;
    bool failed = kvm_vm_create(&options, &own_vm, &error) ||
                  kvm_module_from_source(own_vm, scatter, NULL, &code, &error) ||
                  kvm_buffer_wrap(own_vm, y, sizeof y, &sums, &error) ||
                  kvm_buffer_wrap(own_vm, own, sizeof own, &counts, &error);
    kvm_value args[] = {kvm_array(sums, KVM_F32, COUNT(y)), kvm_array(counts, KVM_U32, TERMS)};
    args[1].type.rank = 2;
    args[1].as.array.shape[1] = THREADS;
    failed = failed ||
             kvm_launch(kvm_module_find(code, "scatter"), kvm_threads(THREADS, TERMS, 1), args, 2, NULL, NULL,
                        &error) ||
             kvm_vm_sync(own_vm, NULL, &error);
    kvm_buffer_release(sums);
    kvm_buffer_release(counts);
    kvm_module_release(code);
    kvm_vm_release(own_vm);
    unsigned wrong = 0;
    for (size_t k = 0; k < COUNT(y) && !failed; k++) wrong += y[k] != (k % 3 ? 0.0f : 1.0f);
    ck_assert_msg(!wrong, "failing allocation %u spoils %u sums", failing, wrong);
    return failed;
}

START_TEST(every_allocation_may_fail)
{ ck_assert_uint_gt(refuse_each_allocation(play, _i), 30); }
END_TEST

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "sums");
    tcase_add_test(tests, reflection_names_the_line);
    tcase_add_loop_test(tests, every_allocation_may_fail, 0, 2);
    return run_suite(suite);
}
