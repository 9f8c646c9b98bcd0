/* How many instructions a thread can run, which decides whether a launch runs on the thread that submits it.
 */
#include "bytecode/analysis/footprint.h"
#include "tests/unit/assembling.h"

#include <math.h>

/* With n = 10, m = -1 and len(x) = 20. A trip of these loops has fewer than MOST_PER_TRIP instructions. */
enum { MOST_PER_TRIP = 12 };
static const struct {
    const char *body;
    double trips;
} kernels[] = {
    {"for i in 0, n\nx[0] = i\nend", 10},
    {"for i in 0, len(x)\nx[i] = i\nend", 20},
    {"for i in 1, len(x) - 1\nx[i] = i\nend", 18},
    {"for i in 0, n + 990\nx[0] = i\nend", 1000},
    {"for i: u32 in 0, 6400, 64\nx[0] = i\nend", 100},
    {"for i in 0, n\nfor j in 0, len(x)\nx[j] = i\nend\nend", 200},
    {"for i in 0, n\nfill_up(x, len(x))\nend", 200},
    {"local a: u32[4000]\nfor i in 0, n\na[i] = i\nend", 4000},
    {"for i in 0, n - 11\nx[0] = i\nend", UINT32_MAX},
    {"for i: u64 in 0, u64(m), 0x80000000\nx[0] = 1\nend", INFINITY},
    {"for i in 0, x[0]\nx[1] = i\nend", INFINITY},
    {"n = x[0]\nfor i in 0, n\nx[1] = i\nend", INFINITY},
    {"while x[0] != 0\nend", INFINITY},
    {"for i in 0, n\nprint \"{}\", i\nend", INFINITY},
};

typedef struct counting {
    const bc_module *module;
    double count;
} counting;

static void count_first_function(void *context) {
    counting *c = context;
    const bc_argument args[] = {
        {.bits = (uint64_t[]){10}}, {.bits = (uint64_t[]){UINT32_MAX}}, {.shape = (uint32_t[]){20}}};
    c->count =
        bc_count_instructions(bc_find_footprint(test_arena, c->module, 0), (uint32_t[]){1, 1, 1}, args);
}

START_TEST(the_count_follows_the_trips)
{
    const char *source =
        bc_sprintf(test_arena,
                   "kernel k(n: u32, m: i32, x: inout u32[])\n%s\nend\n"
                   "func fill_up(x: inout u32[], n: u32)\nfor i in 0, n\nx[i] = i\nend\nend\n",
                   kernels[_i].body);
    counting c = {.module = accepted(assemble(source)).module};
    ck_assert_int_eq(bc_try(test_arena, count_first_function, &c), KVM_OK);
    ck_assert_msg(c.count >= kernels[_i].trips && c.count <= kernels[_i].trips * MOST_PER_TRIP, "%g for\n%s",
                  c.count, kernels[_i].body);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("cost");
    tcase_add_loop_test(add_case_with_arena(suite, "counts"), the_count_follows_the_trips, 0,
                        BC_COUNT(kernels));
    return run_suite(suite);
}
