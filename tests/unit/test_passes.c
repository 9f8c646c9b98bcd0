/* What the passes achieve. That they keep a program's meaning is the business of the conformance suite and
 * the generator, which run with them and without. */
#include "bytecode/analysis/lanes.h"
#include "bytecode/analysis/loops.h"
#include "bytecode/listing.h"
#include "bytecode/passes/passes.h"
#include "bytecode/pipeline.h"
#include "tests/unit/assembling.h"

typedef struct lowering {
    const bc_module *module;
    bc_target target;
    bc_kernel *kernel;
    bc_buffer listing;
    kvm_error error;
} lowering;

static void lower_last_function(void *context) {
    lowering *l = context;
    const bc_target *target = &l->target;
    bc_pipeline pipeline = bc_start_pipeline(test_arena, l->module, l->module->functions.count - 1, target,
                                             &l->error),
                *p = &pipeline;
    bc_kernel *kernel = l->kernel = p->kernel;
    bc_code *code = &kernel->code;
#define BC_PASS BC_RUN_PASS
#include "bytecode/passes/kernel.def"
#undef BC_PASS
    bc_append(test_arena, &l->listing, "\n", 1);
    bc_list_code(test_arena, code, &l->listing);
}

static lowering try_to_lower(const char *body, bc_target target) {
    const char *source = bc_sprintf(test_arena,
                                    "const T: u32[6] = 1, 2, 3, 4, 5, 6\n"
                                    "kernel k(n: u32, x: in u32[], y: inout u32[]) block 64\n%s\nend\n",
                                    body);
    bc_settings settings = target.settings ? *target.settings : (bc_settings){0};
    settings.checks = true;
    lowering l = {.module = accepted(assemble(source)).module, .target = target};
    l.target.settings = &settings;
    l.error.status = bc_try(test_arena, lower_last_function, &l);
    l.target.settings = NULL;
    return l;
}

static lowering lower(const char *body, bc_target target) {
    lowering l = try_to_lower(body, target);
    ck_assert_msg(l.error.status == KVM_OK, "%s", l.error.message);
    return l;
}

static unsigned count_at_depth(const lowering *l, bc_op op, int least_depth) {
    unsigned count = 0;
    int depth = 0;
    BC_EACH (const bc_inst, inst, l->kernel->code.insts) {
        count += inst->op == op && depth >= least_depth;
        depth += (inst->op == BC_IF || inst->op == BC_LOOP) - (inst->op == BC_END);
    }
    return count;
}

static const struct {
    const char *body;
    bc_op op;
    unsigned count;
} leftovers[] = {
    {"i = mulhi n, 6\nv = load T[i]", BC_CHECK_INDEX, 0},
    {"i = mulhi n, 7\nv = load T[i]", BC_CHECK_INDEX, 1},
    {"shared s: u32[64]\nstore s[lid.x], 1", BC_CHECK_INDEX, 0},
    {"shared s: u32[64]\nstore s[lid.x + 1], 1", BC_CHECK_INDEX, 1},
    {"shared s: u32[64]\nif lt lid.x, 32\nstore s[lid.x + 32], 1\nend", BC_CHECK_INDEX, 0},
    {"shared s: u32[64]\nif le lid.x, 32\nstore s[lid.x + 32], 1\nend", BC_CHECK_INDEX, 1},
    {"shared s: u32[16]\ni = load x[0]\ni = add i, lane\nstore s[i], 1\nj = warp.shfl i, 31\nstore s[j], 2",
     BC_CHECK_INDEX, 3},
    {"for i in 0, 6\nv = load T[i]\nend", BC_CHECK_INDEX, 0},
    {"for i in -1, 6\nv = load T[i]\nend", BC_CHECK_INDEX, 1},
    {"m = len x\nfor i in 0, m\nv = load x[i]\nend", BC_CHECK_INDEX, 0},
    {"m = len y\nreturn if ge n, m\nstore y[n], 1", BC_CHECK_INDEX, 0},
    {"m = len y\nif lt n, m\nstore y[n], 1\nelse\nstore y[n], 2\nend", BC_CHECK_INDEX, 1},
    {"v = load y[n]\nstore y[n], v", BC_CHECK_INDEX, 1},
    {"return if eq n, 0\na = load x[n]\nb = load x[n - 1]", BC_CHECK_INDEX, 1},
    {"return if eq n, 1\na = load x[n]\nb = load x[n - 1]", BC_CHECK_INDEX, 2},
    {"return if eq n, 0\na = load x[n]\nb = load x[n - 2]", BC_CHECK_INDEX, 2},
    {"m = len x\nm = sub m, 1\nreturn if ge n, m\na = load x[n]\nb = load x[n + 1]", BC_CHECK_INDEX, 1},
    {"m = len x\nm = sub m, 1\nreturn if gt n, m\na = load x[n]\nb = load x[n + 1]", BC_CHECK_INDEX, 2},
    {"m = len x\nm = sub m, 1\nreturn if ge n, m\nb = load x[n + 1]", BC_CHECK_INDEX, 1},
    {"a = lt n, 5\nif a\nc = lt lane, 3\nelse\nc = a\nend\nassert c, \"\"", BC_IF, 0},
    {"a = lt n, 5\nif not a\nc = lt lane, 3\nelse\nc = a\nend\nassert c, \"\"", BC_OR, 1},
    {"a = ne n, 0\nif a\nq = div 9, n\nc = lt q, 3\nelse\nc = a\nend\nassert c, \"\"", BC_IF, 1},
    {"i = mul bdim.x, bid.x\ni = add lid.x, i\nstore y[i], 1", BC_MUL, 0},
    {"i = mul bid.x, 32\ni = add lid.x, i\nstore y[i], 1", BC_MUL, 1},
    {"i = mul bid.y, 64\ni = add lid.x, i\nstore y[i], 1", BC_MUL, 1},
    {"i = to.i32 n\ni = mod i, 6\nv = load T[i]", BC_CHECK_INDEX, 0},
    {"i = to.i32 n\ni = rem i, 6\nv = load T[i]", BC_CHECK_INDEX, 1},
    {"a = load x[n]\nb = load x[n]\nc = add a, b\nstore y[0], c", BC_LOAD, 1},
    {"a = load y[n]\nstore y[0], 1\nb = load y[n]\nc = add a, b\nstore y[0], c", BC_LOAD, 2},
    {"q = div n, 7\nstore y[0], q", BC_DIV, 0},
    {"q = div n, 7", BC_CHECK_DIVISOR, 0},
    {"q = div 7, n", BC_CHECK_DIVISOR, 1},
    {"f = to.f32 n\nf = sin f\nf = pow f, f\nc = gt f, 1.0\nprint \"{}\", c", BC_GT, 0},
    {"if gt 1, 2\nprint \"never\"\nend", BC_PRINT, 0},
    {"f = to.f32 n\nf = add f, 0.0\nprint \"{}\", f", BC_ADD, 1},
};

START_TEST(only_what_is_needed_is_left)
{
    lowering l = lower(leftovers[_i].body, (bc_target){0});
    ck_assert_msg(count_at_depth(&l, leftovers[_i].op, 0) == leftovers[_i].count, "%s", l.listing.at);
}
END_TEST

/* Each has one check more, or as many, where a driver's arithmetic is not trusted. */
static const struct {
    const char *body;
    unsigned more;
} distrusted[] = {
    {"i = mulhi n, 6\nv = load T[i]", 1},
    {"i = to.i32 n\ni = mod i, 6\nv = load T[i]", 1},
    {"i = shr n, 30\nv = load T[i]", 1},
    {"w = to.u64 n\nif lt w, 6\nv = load T[w]\nend", 1},
    {"return if eq n, 0\na = load x[n]\nb = load x[n - 1]", 1},
    {"shared s: u32[64]\nstore s[lid.x], 1", 0},
    {"i = and n, 3\nv = load T[i]", 0},
    {"i = and n, 1\ni = mul i, 4\nv = load T[i + 1]", 0},
    {"i = min n, 5\nv = load T[i]", 1},
    {"for i in 0, 6\nv = load T[i]\nend", 0},
    {"v = load y[n]\nstore y[n], v", 0},
};

START_TEST(checks_that_arithmetic_proves_needless_stay_for_a_faulty_driver)
{
    lowering sound = lower(distrusted[_i].body, (bc_target){0}),
             faulty = lower(distrusted[_i].body,
                            (bc_target){.distrusts_arithmetic = BC_DISTRUSTS_RANGES_AND_EDGES});
    unsigned expected = count_at_depth(&sound, BC_CHECK_INDEX, 0) + distrusted[_i].more;
    ck_assert_msg(count_at_depth(&faulty, BC_CHECK_INDEX, 0) == expected, "%s", faulty.listing.at);
}
END_TEST

START_TEST(a_launch_decides_the_checks_of_gid_plus_a_constant)
{
    const char *body = "a = load x[gid.x]\nb = load x[gid.x + 2]\nc = load x[gid.x - 1]\nstore y[gid.x], a";
    lowering checked = lower(body, (bc_target){0}), unchecked = lower(body, (bc_target){.guards_hold = true});
    ck_assert_uint_eq(count_at_depth(&checked, BC_CHECK_INDEX, 0), 4);
    ck_assert_uint_eq(count_at_depth(&unchecked, BC_CHECK_INDEX, 0), 1);
    ck_assert_uint_eq(unchecked.kernel->guards.count, 2);
    bc_guard guard = unchecked.kernel->guards.at[0];
    ck_assert_uint_eq(guard.param, 1);
    ck_assert(bc_guard_holds(guard, (uint32_t[]){10, 1, 1}, (uint32_t[]){12}));
    ck_assert(!bc_guard_holds(guard, (uint32_t[]){10, 1, 1}, (uint32_t[]){11}));
}
END_TEST

START_TEST(a_guard_adds_up_constants_but_leaves_an_edge_that_the_kernel_tests)
{
    lowering sum = lower("i = add gid.x, 3\nstore y[i - 1], 1", (bc_target){.guards_hold = true});
    ck_assert_uint_eq(count_at_depth(&sum, BC_CHECK_INDEX, 0), 0);
    ck_assert_uint_eq(sum.kernel->guards.at[0].offset, 2);
    lowering edge = lower("m = len x\nreturn if gid.x >= m - 2\ny[gid.x] = x[gid.x + 2]",
                          (bc_target){.guards_hold = true});
    ck_assert_uint_eq(count_at_depth(&edge, BC_CHECK_INDEX, 0), 1);
    ck_assert_uint_eq(edge.kernel->guards.count, 1);
    ck_assert_uint_eq(edge.kernel->guards.at[0].offset, 0);
}
END_TEST

START_TEST(a_launch_decides_the_checks_of_a_constant_or_masked_index)
{
    const char *body = "a = load x[3]\na = and a, 0xffffff\nb = load x[a]\nb = and b, 255\nstore y[b], 1";
    lowering unchecked = lower(body, (bc_target){.guards_hold = true});
    ck_assert_uint_eq(count_at_depth(&unchecked, BC_CHECK_INDEX, 0), 1);
    ck_assert_uint_eq(unchecked.kernel->guards.count, 2);
    const uint32_t threads[] = {1000, 1000, 1000}, shortest[] = {4, 256};
    for (unsigned k = 0; k < 2; k++) {
        ck_assert(bc_guard_holds(unchecked.kernel->guards.at[k], threads, &shortest[k]));
        ck_assert(!bc_guard_holds(unchecked.kernel->guards.at[k], threads, &(uint32_t){shortest[k] - 1}));
    }
}
END_TEST

START_TEST(invariant_work_leaves_a_loop_unless_its_pass_is_skipped)
{
    const char *body = "for i in 0, n\nv = mul gid.x, n\nstore y[i], v\nend";
    lowering hoisted = lower(body, (bc_target){0}),
             plain = lower(body, (bc_target){.settings = &(bc_settings){.skipped = "guards,hoist"}});
    ck_assert_uint_eq(count_at_depth(&hoisted, BC_MUL, 1), 0);
    ck_assert_uint_eq(count_at_depth(&plain, BC_MUL, 1), 1);
}
END_TEST

static const struct {
    const char *body;
    bool moves;
} invariant_loads[] = {
    {"for i in 0, 3\nfor j in 0, 3\ny[i + j] = x[n]\nend\nend", true},
    {"for i in 0, n\ny[i] = x[n]\nend", false},
    {"for i: u32 in 0, 3\nbreak if i >= n\ny[i] = x[n]\nend", false},
    {"for i in 0, 3\nprint \"first\"\ny[i] = x[n]\nend", false},
    {"for i in 0, 3\ny[i] = x[i] + x[n]\nend", false},
    {"for i in 0, 3\ny[i] = y[n] + 1\nend", false},
};

START_TEST(a_load_leaves_a_loop_only_if_the_first_trip_starts_with_it)
{
    lowering l = lower(invariant_loads[_i].body, (bc_target){0});
    ck_assert_uint_eq(count_at_depth(&l, BC_LOAD, 0) - count_at_depth(&l, BC_LOAD, 1),
                      invariant_loads[_i].moves);
}
END_TEST

static const struct {
    const char *start, *test, *body;
    unsigned loops, shuffles;
} cooperative_loops[] = {
    {"16", "gt d, 0", "d = shr d, 1", 0, 5},
    {"16", "gt d, 0", "d = shr d, 1\nv = block.add v", 1, 1},
    {"n", "gt d, 0", "d = shr d, 1", 1, 1},
    {"16", "gt d, n", "d = shr d, 1", 1, 1},
    {"16", "gt d, 0", "d = sub d, 1", 1, 1},
    {"16", "gt d, 0", "if lt v, 9\nd = shr d, 1\nend\nd = shr d, 1", 1, 1},
    {"16", "gt d, 0", "d = shr d, 1\nbreak if lt v, 9", 1, 1},
    {"16", "gt d, 0", "d = shr d, 1\ncontinue if lt v, 9\nv = add v, 1", 1, 1},
};

START_TEST(a_loop_of_shuffles_is_written_out_if_constants_decide_a_few_trips)
{
    const char *body = bc_sprintf(
        test_arena,
        "v = load x[gid.x]\nd: u32 = %s\nwhile %s\nv = warp.shfl_xor v, d\n%s\nend\nstore y[gid.x], v",
        cooperative_loops[_i].start, cooperative_loops[_i].test, cooperative_loops[_i].body);
    lowering l = lower(body, (bc_target){.unrolls = true});
    ck_assert_msg(count_at_depth(&l, BC_LOOP, 0) == cooperative_loops[_i].loops, "%s", l.listing.at);
    ck_assert_msg(count_at_depth(&l, BC_WARP_SHFL, 0) == cooperative_loops[_i].shuffles, "%s", l.listing.at);
}
END_TEST

static const struct {
    const char *body;
    bool is_counted;
    uint64_t most_trips;
} counted_loops[] = {
    {"for i in 3, 10, 2\nstore y[i], 1\nend", true, 4},
    {"for i in -1, 2\nstore y[i], 1\nend", true, 3},
    {"for i: u32 in 10, 0, -3\nstore y[i], 1\nend", true, 4},
    {"for i in lid.x, 256, 64\nstore y[i], 1\nend", true, 4},
    {"for i in lid.x, n, 64\nstore y[i], 1\nend", true, 1 << 26},
    {"for i in lid.x, n, gdim.x\nstore y[i], 1\nend", true, BC_ENDLESS},
    {"for i in 0, 5\ncontinue if eq n, 1\nstore y[i], 1\nend", true, 5},
    {"for i in 0, 5\nv = load x[i + 1]\nstore y[i], v\nend", true, 5},
    {"for i: u64 in 0, 0xffffffffffffffff, 0x4000000000000000\nstore y[i], 1\nend", true, 4},
    {"d: u32 = 16\nwhile gt d, 0\nstore y[d], 1\nd = shr d, 1\nend", true, 5},
    {"i = 0\nloop\ni = add i, 1\nstore y[i], 1\nbreak if ge i, 7\nend", true, 6},
    {"i = 0\nloop\nif ge i, 7\nstore y[0], 2\nbreak\nend\ni = add i, 1\nend", true, 7},
    {"i: u32 = 0\nwhile le i, 0xffffffff\nstore y[i], 1\ni = add i, 1\nend", true, BC_ENDLESS},
    {"i: u32 = 0\nwhile lt i, 0xffffffff\nstore y[i], 1\ni = add i, 2\nend", true, BC_ENDLESS},
    {"i: u32 = 0\nif eq n, 1\ni = 5\nend\nwhile lt i, 9\nstore y[i], 1\ni = add i, 1\nend", true, 9},
    {"i = 0\nwhile lt i, 9\nv = load y[i]\ncontinue if eq v, 0\ni = add i, 1\nend", false, BC_ENDLESS},
    {"i = 0\nwhile lt i, 9\nv = load y[i]\nif eq v, 0\ni = add i, 1\nend\nend", false, BC_ENDLESS},
    {"i: u32 = 0\nwhile lt i, 9\nv = load y[i]\ni = add i, v\nend", false, BC_ENDLESS},
    {"i: u32 = 0\nwhile lt i, 9\ni = add i, 1\nv = load y[i]\ni = sub i, v\nend", false, BC_ENDLESS},
    {"i = 0\nloop\nv = load y[i]\nif eq v, 0\nbreak if ge i, 9\nend\ni = add i, 1\nend", false, BC_ENDLESS},
    {"i = 0\nloop\ni = add i, 1\nif ge i, 9\ncontinue if eq n, 1\nbreak\nend\nend", false, BC_ENDLESS},
    {"i: u32 = 0xbf800000\nloop\nbreak if bits.f32(i) >= 1.0\nstore y[0], 1\ni += 1\nend", false, BC_ENDLESS},
};

START_TEST(one_analysis_counts_the_trips_of_a_loop)
{
    lowering l = lower(counted_loops[_i].body, (bc_target){0});
    bc_loops loops = bc_find_loops(test_arena, &l.kernel->code);
    ck_assert_uint_eq(loops.all.count, 1);
    const bc_loop_facts *loop = loops.all.at;
    ck_assert_msg((loop->counter != NULL) == counted_loops[_i].is_counted, "%s", l.listing.at);
    ck_assert_uint_eq(loop->most_trips, counted_loops[_i].most_trips);
    ck_assert(bc_is_invariant(&loops, loop, l.kernel->code.params.at[0]));
    ck_assert(!loop->counter || !bc_is_invariant(&loops, loop, loop->counter->variable));
}
END_TEST

START_TEST(a_counter_that_cannot_wrap_takes_a_plain_add)
{
    lowering masked =
                 lower("m = and n, 0xffff\nfor i in lid.x, m, bdim.x\nstore y[i], 1\nend", (bc_target){0}),
             any = lower("for i in lid.x, n, bdim.x\nstore y[i], 1\nend", (bc_target){0});
    ck_assert_uint_eq(count_at_depth(&masked, BC_STEP_UP, 0), 0);
    ck_assert_uint_eq(count_at_depth(&any, BC_STEP_UP, 0), 1);
}
END_TEST

/* A pass goes wrong: the first instruction with one opcode gets another, or its first operand changes. */
static const struct fault {
    const char *pass;
    bc_op op, becomes;
    enum { SAME, A_FLOAT, A_NEW_REGISTER } operand;
    const char *complaint;
} faults[] = {
    {"expand", BC_LT, BC_GT, SAME, "an instruction that should be gone"},
    {"checks", BC_MUL, BC_FMA, SAME, "operands of the wrong number or type"},
    {"flatten", BC_MUL, BC_MUL, A_FLOAT, "operands of the wrong number or type"},
    {"hoist", BC_MUL, BC_MUL, A_NEW_REGISTER, "a register that some path leaves unassigned"},
    {"divisions", BC_END, BC_FENCE, SAME, "a missing `end`"},
    {"ids", BC_LOOP, BC_FENCE, SAME, "a jump outside any loop"},
    {"guards", BC_BREAK, BC_CONTINUE, SAME, "a `for` that is no longer counted"},
};

static void plant_fault(void *user, const char *pass, bool has_run, bc_code *code) {
    const struct fault *fault = user;
    if (!has_run || strcmp(pass, fault->pass) != 0) return;
    bc_inst *inst = code->insts.at;
    while (inst->op != fault->op) inst++;
    inst->op = fault->becomes;
    if (fault->operand == A_FLOAT) inst->src[0] = bc_constant(code, KVM_F32, 0);
    if (fault->operand == A_NEW_REGISTER) inst->src[0] = bc_add_register(code, bc_scalar_type(KVM_U32), NULL);
}

START_TEST(a_fault_in_a_pass_is_reported_under_its_name)
{
    bc_settings settings = {.observer = plant_fault, .user = (void *)&faults[_i]};
    lowering l = try_to_lower("for i in 0, n\nv = mul i, n\nstore y[i], v\nassert lt v, 9\nend",
                              (bc_target){.settings = &settings});
    ck_assert_int_eq(l.error.status, KVM_ERROR_STATE);
    const char *expected =
        bc_sprintf(test_arena, "pass '%s' left 'k' with %s", faults[_i].pass, faults[_i].complaint);
    ck_assert_msg(strstr(l.error.message, expected), "%s", l.error.message);
}
END_TEST

START_TEST(a_long_chain_of_else_ifs_stays_shallow)
{
    lowering l = lower(
        bc_sprintf(test_arena, "if eq n, 0\n%send", repeated("else if eq n, gid.x\nstore y[0], 1\n", 500)),
        (bc_target){0});
    ck_assert_uint_eq(count_at_depth(&l, BC_STORE, 0), 500);
    ck_assert_uint_eq(count_at_depth(&l, BC_STORE, 3), 0);
}
END_TEST

static bool every_builtin_varies(const bc_value *builtin, const void *context) {
    (void)builtin, (void)context;
    return true;
}

/* Each has one `mul`, whose result is judged. */
static const struct {
    const char *body;
    bool varies, masked;
} lane_cases[] = {
    {"v = n\nloop\nv = mul v, 3\nbreak if eq v, gid.x\nend", false, false},
    {"v = n\nloop\nv = mul v, 3\nbreak if eq v, gid.x\nend\nstore y[0], v", true, true},
    {"v = gid.x\nloop\nv = mul v, 3\nbreak if eq v, n\nend", true, false},
    {"v = gid.x\nfor i in 0, n\nv = mul v, 3\nend\nstore y[0], v", true, false},
    {"for i in 0, n\ncontinue if eq i, gid.x\nv = mul i, 3\nstore y[0], v\nend", false, false},
    {"v = n\nif eq n, gid.x\nv = mul v, 3\nend\nstore y[0], v", true, true},
};

START_TEST(lanes_share_what_they_can_and_are_masked_only_where_they_must)
{
    lowering l = lower(lane_cases[_i].body, (bc_target){0});
    const bc_code *code = &l.kernel->code;
    bc_lanes lanes = bc_analyse_lanes(test_arena, code, every_builtin_varies, NULL, NULL);
    ck_assert_uint_eq(count_at_depth(&l, BC_MUL, 0), 1);
    for (uint32_t i = 0; i < code->insts.count; i++) {
        if (code->insts.at[i].op != BC_MUL) continue;
        ck_assert_msg(lanes.varies[code->insts.at[i].dst[0]] == lane_cases[_i].varies, "%s", l.listing.at);
        ck_assert_msg((lanes.masked_results[i] != 0) == lane_cases[_i].masked, "%s", l.listing.at);
    }
}
END_TEST

int main(void) {
    Suite *suite = suite_create("passes");
    TCase *tests = add_case_with_arena(suite, "passes");
    tcase_add_loop_test(tests, only_what_is_needed_is_left, 0, BC_COUNT(leftovers));
    tcase_add_loop_test(tests, checks_that_arithmetic_proves_needless_stay_for_a_faulty_driver, 0,
                        BC_COUNT(distrusted));
    tcase_add_test(tests, a_launch_decides_the_checks_of_gid_plus_a_constant);
    tcase_add_test(tests, a_guard_adds_up_constants_but_leaves_an_edge_that_the_kernel_tests);
    tcase_add_test(tests, a_launch_decides_the_checks_of_a_constant_or_masked_index);
    tcase_add_test(tests, invariant_work_leaves_a_loop_unless_its_pass_is_skipped);
    tcase_add_loop_test(tests, a_load_leaves_a_loop_only_if_the_first_trip_starts_with_it, 0,
                        BC_COUNT(invariant_loads));
    tcase_add_loop_test(tests, a_loop_of_shuffles_is_written_out_if_constants_decide_a_few_trips, 0,
                        BC_COUNT(cooperative_loops));
    tcase_add_loop_test(tests, one_analysis_counts_the_trips_of_a_loop, 0, BC_COUNT(counted_loops));
    tcase_add_test(tests, a_counter_that_cannot_wrap_takes_a_plain_add);
    tcase_add_loop_test(tests, a_fault_in_a_pass_is_reported_under_its_name, 0, BC_COUNT(faults));
    tcase_add_test(tests, a_long_chain_of_else_ifs_stays_shallow);
    tcase_add_loop_test(tests, lanes_share_what_they_can_and_are_masked_only_where_they_must, 0,
                        BC_COUNT(lane_cases));
    return run_suite(suite);
}
