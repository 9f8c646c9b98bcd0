/* That the backward kernels keep their cheap forms. The other tests here check what they compute. */
#include "bytecode/gradient/gradient.h"
#include "tests/unit/assembling.h"

/* Each is the body of `kernel k(x: in f32[], y: inout f32[])`, with `i = i32(gid.x)` and `n = i32(len(x))`.
 */
static const struct {
    const char *body;
    uint32_t stages, loops, atomics, locals;
    uint64_t primals;
} forms[] = {
    /* Linear code needs no saved array. */
    {"y[i] = 2 * x[i] + y[i]", 1, 0, 0, 0, 0},
    {"y[i] *= x[i]", 1, 0, 0, 0, 3},
    /* Stencils gather. Only the edge of a clamped one has an atomic. */
    {"y[i] = x[i] - x[i + 2]", 2, 0, 0, 0, 0},
    {"return if i == 0\ny[i] = x[i - 1] * x[i]", 2, 0, 0, 0, 1},
    {"y[i] = x[i] - x[max(i - 1, 0)]", 2, 0, 1, 0, 0},
    /* A loop that accumulates runs once. What it reads in every trip gets one term. */
    {"s = 0.0\nfor j in 0, n\nbreak if s > 9\ns += sin(x[j] * j)\nend\ny[i] = s", 1, 1, 2, 0, 1},
    {"s = 0.0\nfor j in 0, n\ns = fma(x[0], f32(j), s)\nend\ny[i] = s", 1, 1, 1, 0, 0},
    {"for j in 0, n\ny[i] = y[i] + x[i] * j\nend", 1, 1, 0, 0, 0},
    /* A linear recurrence is counted and reversed. Only another needs checkpoints. */
    {"for j in 0, n\ny[i] = y[i] * 0.5 + j\nend", 1, 2, 0, 0, 0},
    {"for j in 0, n\ny[i] = sin(y[i])\nend", 1, 3, 0, 1, 2},
};

static bc_adjoint_request request_for_all(void) {
    return (bc_adjoint_request){.inputs = 3, .outputs = 2, .spread_axes = 1};
}

static const bc_module *module_of(const char *body) {
    const char *head = "kernel k(x: in f32[], y: inout f32[])\ni, n = i32(gid.x), i32(len(x))";
    return accepted(assemble(bc_sprintf(test_arena, "%s\n%s\nend\n", head, body))).module;
}

static uint32_t count(const bc_module *module, bc_op op) {
    uint32_t found = 0;
    BC_EACH (const bc_function, function, module->functions)
        BC_EACH (const bc_inst, inst, function->code.insts) found += inst->op == op;
    return found;
}

START_TEST(the_backward_code_has_its_form)
{
    const bc_adjoint *adjoint =
        bc_differentiate(test_arena, module_of(forms[_i].body), request_for_all(), NULL);
    ck_assert_uint_eq(adjoint->module->functions.count, forms[_i].stages);
    ck_assert_uint_eq(count(adjoint->module, BC_LOOP), forms[_i].loops);
    ck_assert_uint_eq(count(adjoint->module, BC_ATOMIC_ADD), forms[_i].atomics);
    ck_assert_uint_eq(count(adjoint->module, BC_LOCAL), forms[_i].locals);
    ck_assert_uint_eq(adjoint->primals, forms[_i].primals);
}
END_TEST

static const struct {
    const char *body;
    uint64_t sources;
    bool repeats;
} dependences[] = {
    {"y[i] = x[i]", 3, true},
    {"y[i] = floor(x[i]) + stop_gradient(x[i]) + f32(x[i] > 0)", 2, true},
    {"y[0] += x[i]", 3, true},
    {"y[i * n] += y[i * n] * x[i]", 3, true},
    {"y[i] = atomic.add(y[i], x[i])", 3, true},
    {"y[i + 1] = atomic.add(y[0], x[i])", 3, false},
    {"shared s: f32[1]\ns[0] += x[i]\nbarrier\ny[i] = s[0]", 3, false},
};

START_TEST(the_dependence_is_exact)
{
    const bc_dependence *found = bc_find_dependence(test_arena, module_of(dependences[_i].body), 0, 1);
    ck_assert_uint_eq(found->writes, 2);
    ck_assert_uint_eq(found->sources[1], dependences[_i].sources);
    ck_assert_int_eq(found->repeats, dependences[_i].repeats);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("gradient");
    TCase *tests = add_case_with_arena(suite, "gradient");
    tcase_add_loop_test(tests, the_backward_code_has_its_form, 0, BC_COUNT(forms));
    tcase_add_loop_test(tests, the_dependence_is_exact, 0, BC_COUNT(dependences));
    return run_suite(suite);
}
