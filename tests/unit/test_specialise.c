/* Which launches get constants, and what the passes make of them. */
#include "bytecode/specialise.h"
#include "exec_cpu/interp/program.h"
#include "exec_cpu/isa.h"
#include "tests/unit/assembling.h"

enum { PATIENCE = 100, LAUNCHES = 4, MANY = 10000 };

static const char kernel[] = "kernel k(a: u32, b: u32, f: f32, x: inout f32[,], checked: in f32[])\n"
                             "    for i in 0, a\n"
                             "        x[i, gid.x % b] = f * checked[i]\n"
                             "    end\n"
                             "end\n";

typedef struct trial {
    const bc_module *module;
    const bc_constants *constants;
    const bc_kernel *kernel;
    bc_specialiser *specialiser;
    uint64_t time;
} trial;

static void compile(void *context) {
    trial *t = context;
    bc_settings settings = {.checks = true};
    kvm_kernel_source source = {.internal = t->module, .settings = &settings};
    cpu_variant variant = {.constants = t->constants};
    t->kernel = cpu_compile(test_arena, &source, variant, &cpu_isa_generic, NULL)->kernel;
    t->specialiser = bc_new_specialiser(t->kernel, (bc_patience){PATIENCE, LAUNCHES});
}

static trial start(const char *source, const bc_constants *constants) {
    trial t = {.module = accepted(assemble(source)).module, .constants = constants};
    ck_assert_int_eq(bc_try(test_arena, compile, &t), KVM_OK);
    return t;
}

/* A launch of the general variant takes one unit of time. The float and the checked length always change. */
static const bc_constants *launch(trial *t, uint64_t a, uint64_t b, uint32_t columns) {
    static uint32_t count;
    const bc_argument args[] = {{.bits = &a},
                                {.bits = &b},
                                {.bits = (uint64_t[]){++count}},
                                {.shape = (uint32_t[]){50, columns}},
                                {.shape = &count}};
    const bc_constants *chosen = bc_choose_constants(t->specialiser, (uint32_t[]){64, 1, 1}, args, t->time);
    t->time += !chosen;
    return chosen;
}

static bool divides_by_constant(const bc_code *code) {
    BC_EACH (const bc_inst, inst, code->insts)
        if ((inst->op == BC_REM || inst->op == BC_MOD) && bc_is_constant(code, inst->src[1])) return true;
    return false;
}

START_TEST(a_hot_kernel_gets_what_its_launches_repeat)
{
    trial t = start(kernel, NULL);
    ck_assert_ptr_null(launch(&t, 1, 1, 1));
    while (t.time < PATIENCE) ck_assert_ptr_null(launch(&t, 3, 7, 640));
    const bc_constants *set = launch(&t, 3, 7, 640);
    ck_assert_uint_eq(set->count, 4); /* a, b and both lengths of x */
    ck_assert_ptr_null(launch(&t, 4, 7, 640));
    ck_assert_ptr_null(launch(&t, 3, 8, 640));
    ck_assert_ptr_null(launch(&t, 3, 7, 641));
    ck_assert_ptr_eq(launch(&t, 3, 7, 640), set);

    const bc_code *general = &t.kernel->code, *specialised = &start(kernel, set).kernel->code;
    ck_assert(bc_contains(general, BC_CHECK_DIVISOR) && !divides_by_constant(general));
    ck_assert(!bc_contains(specialised, BC_CHECK_DIVISOR) && divides_by_constant(specialised));
}
END_TEST

START_TEST(one_long_launch_repeats_nothing)
{
    trial t = start(kernel, NULL);
    for (int k = 1; k < LAUNCHES; k++, t.time += MANY) ck_assert_ptr_null(launch(&t, 3, 7, 640));
    ck_assert_ptr_nonnull(launch(&t, 3, 7, 640));
}
END_TEST

/* However slowly a time step changes, the kernel ends with one variant that leaves it out. */
START_TEST(a_value_that_keeps_changing_is_left_out)
{
    static const unsigned periods[] = {1, 7, PATIENCE - 1, 10 * PATIENCE};
    trial t = start(kernel, NULL);
    for (unsigned k = 0; k < MANY; k++) launch(&t, k / periods[_i], 7, 640);
    const bc_constants *set = launch(&t, MANY, 7, 640);
    ck_assert_uint_eq(set->count, 3);
    ck_assert_ptr_eq(launch(&t, MANY + 1, 7, 640), set);
}
END_TEST

START_TEST(the_variants_are_capped)
{
    trial t = start(kernel, NULL);
    const bc_constants *last = NULL;
    unsigned count = 0;
    for (unsigned k = 0; k < MANY; k++) {
        unsigned phase = k / (10 * PATIENCE);
        const bc_constants *set = launch(&t, (phase + 2) / 3, (phase + 1) / 3, phase / 3);
        count += set && set != last;
        if (set) last = set;
    }
    ck_assert_uint_eq(count, BC_MOST_SPECIALISED);
}
END_TEST

START_TEST(floats_and_bounds_checks_are_no_reason)
{
    ck_assert_ptr_null(
        start("kernel k(f: f32, at: in u32[], x: inout f32[])\nx[at[gid.x]] *= f\nend\n", NULL).specialiser);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("specialise");
    TCase *tests = add_case_with_arena(suite, "launches");
    tcase_add_test(tests, a_hot_kernel_gets_what_its_launches_repeat);
    tcase_add_test(tests, one_long_launch_repeats_nothing);
    tcase_add_loop_test(tests, a_value_that_keeps_changing_is_left_out, 0, 4);
    tcase_add_test(tests, the_variants_are_capped);
    tcase_add_test(tests, floats_and_bounds_checks_are_no_reason);
    return run_suite(suite);
}
