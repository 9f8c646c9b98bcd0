/* What whole programs cannot show of the GPU passes: floats over their whole domain, which launches count as
 * short, how a grid is sliced, and lines that have no room. */
#include "bytecode/eval.h"
#include "tests/gpu_model/model.h"
#include "tests/unit/assembling.h"

typedef struct trial {
    const char *source;
    bc_gpu_target target;
    bc_gpu_variant variant;
    const bc_module *module;
    const bc_gpu_kernel *kernel;

    bc_gpu_launch launch;
    bc_gpu_dispatch dispatch;
    uint64_t array_bytes;
    kvm_error error;
} trial;

static void lower_kernel(void *context) {
    trial *t = context;
    t->kernel = bc_lower_for_gpu(test_arena, t->module, 0, &t->target, t->variant, &t->error);
}

static trial lowered(trial t) {
    t.module = accepted(assemble(t.source)).module;
    static const bc_settings checking = {.checks = true};
    t.target.settings = &checking;
    ck_assert_msg(bc_try(test_arena, lower_kernel, &t) == KVM_OK, "%s", t.error.message);
    t.launch.function = t.kernel->function;
    return t;
}

static void run_kernel(void *context) {
    trial *t = context;
    const bc_gpu_interface *interface = t->kernel->interface;
    uint64_t *bytes = BC_NEW(test_arena, uint64_t, interface->inputs.count);
    for (uint32_t k = 0; k < interface->inputs.count; k++) bytes[k] = t->array_bytes;
    void *arguments = bc_alloc(test_arena, interface->argument_bytes, 1);
    bc_gpu_write_arguments(interface, &t->launch, &t->dispatch, arguments);
    model_run(test_arena,
              &(model_dispatch){t->kernel, &t->target, arguments, bytes, t->dispatch.slice.count, UINT64_MAX},
              &t->error);
}

/* One dispatch of blocks of one thread. Every array is `array_bytes` long. */
static void run(trial *t, uint32_t threads) {
    uint32_t status[BC_GPU_STATUS_WORDS] = {0}, ticket;
    t->launch.threads = (const uint32_t[]){threads, 1, 1};
    t->dispatch.slice = (bc_gpu_slice){.count = {threads, 1, 1}};
    t->dispatch.status = (uintptr_t)status;
    t->dispatch.ticket = 1;
    ck_assert_msg(bc_try(test_arena, run_kernel, t) == KVM_OK, "%s", t->error.message);
    ck_assert_int_eq(bc_gpu_read_status(status, &ticket),
                     t->kernel->interface->prints ? BC_GPU_PRINTED : BC_GPU_FINISHED);
    t->launch.threads = NULL;
    t->dispatch.status = 0;
}

static uint64_t draw(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

/* Exponents crowd at both ends and in the middle, and significands have long runs of zeros or ones. */
static uint64_t awkward_float(kvm_scalar type, uint64_t *state) {
    unsigned fraction_bits = type == KVM_F32 ? 23 : 52;
    uint64_t top = type == KVM_F32 ? 255 : 2047, choice = draw(state), fraction = draw(state),
             near = choice >> 8 & 31;
    const uint64_t exponents[] = {0,       near,       top / 2 - near,    top / 2 + near,
                                  top / 2, top - near, draw(state) & top, top / 4 - near};
    if (choice & 8) fraction <<= choice >> 16 & 63;
    if (choice & 16) fraction >>= choice >> 24 & 63;
    if (choice & 32) fraction = ~fraction;
    fraction &= (UINT64_C(1) << fraction_bits) - 1;
    return ((choice >> 6 & 1) * (top + 1) + exponents[choice & 7]) << fraction_bits | fraction;
}

/* Half of the time the result is nearly exact, nearly a tie, or cancels. */
static void draw_operands(bc_op op, kvm_scalar type, uint64_t *state, uint64_t x[3]) {
    for (unsigned k = 0; k < 3; k++) x[k] = awkward_float(type, state);
    uint64_t choice = draw(state), nudge = (choice >> 8) % 5 - 2, mask = bc_type_mask(type);
    if (choice & 1) return;
    uint64_t other = op == BC_SQRT ? x[0] : x[1], product = bc_eval(BC_MUL, type, type, x[0], other, 0);
    if (op == BC_FMA)
        x[2] = (bc_eval(BC_NEG, type, type, product, 0, 0) + nudge) & mask;
    else
        x[0] = (product + nudge) & mask;
}

static bool has_fma(const void *device, bc_gpu_need need) {
    (void)device;
    return need.op == BC_FMA;
}

static const struct {
    bc_op op;
    kvm_scalar type;
    bc_gpu_target target;
} float_cases[] = {
    {BC_DIV, KVM_F32, {0}},
    {BC_DIV, KVM_F64, {0}},
    {BC_DIV, KVM_F32, {.has = has_fma}},
    {BC_DIV, KVM_F64, {.has = has_fma}},
    {BC_SQRT, KVM_F32, {0}},
    {BC_SQRT, KVM_F64, {0}},
    {BC_FMA, KVM_F32, {0}},
    {BC_FMA, KVM_F64, {0}},
    {BC_FMA, KVM_F32, {.has_f64 = true}},
    {BC_DIV, KVM_F32, {.never_skips_arms = true}},
    {BC_FMA, KVM_F64, {.never_skips_arms = true}},
    {BC_ROUND, KVM_F32, {0}},
    {BC_ROUND, KVM_F64, {0}},
    {BC_MIN, KVM_F32, {0}},
    {BC_MAX, KVM_F64, {0}},
};

START_TEST(floats_are_exact_from_inexact_estimates)
{
    const char *scale = getenv("KVM_FLOAT_TRIALS");
    uint32_t count = scale ? (uint32_t)strtoul(scale, NULL, 10) : 50000, shape = 3 * count;
    bc_op op = float_cases[_i].op;
    kvm_scalar type = float_cases[_i].type;
    const char *operands = op == BC_FMA ? "x, y, z" : op == BC_SQRT || op == BC_ROUND ? "x" : "x, y";
    trial t = lowered(
        (trial){.source = bc_sprintf(test_arena,
                                     "kernel k(a: inout %s[]) block 1\ni = mul gid.x, 3\nx = load a[i]\n"
                                     "y = load a[i + 1]\nz = load a[i + 2]\nr = %s %s\nstore a[i], r\nend\n",
                                     bc_scalar_name(type), bc_ops[op].mnemonic, operands),
                .target = float_cases[_i].target});
    uint64_t state = (uint64_t)_i, *x = BC_NEW(test_arena, uint64_t, shape);
    void *memory = bc_alloc(test_arena, shape, bc_scalar_size(type));
    for (size_t n = 0; n < shape; n += 3) draw_operands(op, type, &state, &x[n]);
    for (size_t n = 0; n < shape; n++) bc_store_scalar(type, memory, n, x[n]);
    t.launch.args = &(bc_argument){.shape = &shape, .address = (uintptr_t)memory};
    t.array_bytes = (uint64_t)shape * bc_scalar_size(type);
    run(&t, count);
    for (size_t n = 0; n < shape; n += 3) {
        uint64_t expected = bc_eval(op, type, type, x[n], x[n + 1], x[n + 2]),
                 got = bc_load_scalar(type, memory, n);
        if (got != expected && !(bc_eval(BC_ISNAN, type, KVM_BOOL, expected, 0, 0) &&
                                 bc_eval(BC_ISNAN, type, KVM_BOOL, got, 0, 0)))
            ck_abort_msg("%s of %jx, %jx, %jx is %jx, not %jx", bc_ops[op].mnemonic, (uintmax_t)x[n],
                         (uintmax_t)x[n + 1], (uintmax_t)x[n + 2], (uintmax_t)got, (uintmax_t)expected);
    }
}
END_TEST

#define WORK "atomic.add a[0], 1\n"
enum { NEVER = 0 };

/* With n = 1000, m = -5, 64 threads and 300 elements. A loop takes two iterations beyond its trips. */
static const struct {
    const char *body;
    uint64_t iterations;
} loop_cases[] = {
    {"for i in 0, n\n" WORK "end", 1002},
    {"for i in m, 20\n" WORK "end", 27},
    {"for i in 0, m\n" WORK "end", 2},
    {"for i in n, 0, -3\n" WORK "end", 336},
    {"for i in gid.x, n, gdim.x\n" WORK "end", 18},
    {"size = len a\nfor i in 0, size\nfor j in 0, n\n" WORK "end\nend", 302 * (1 + UINT64_C(1002))},
    {"for i in 0, n\n" WORK "end\nfor i in 0, 7\n" WORK "end", 1002 + 9},
    {"base = load a[1]\nlast = add base, 16\nfor i in base, last\n" WORK "end", 18},
    {"size = load a[1]\nsize = min size, n\nfor i in 0, size\n" WORK "end", 1002},
    {"for i in 0, n\nv = load a[1]\ncontinue if eq v, i\n" WORK "end", 1002},
    {"k: u32 = 0\nloop\nv = load a[1]\nbreak if eq v, 3\nk = add k, 1\nbreak if ge k, n\nend\nstore a[0], k",
     1001},
    {"s: u32 = 128\nwhile gt s, 0\n" WORK "s = shr s, 1\nend", 10},
    {"size = load a[1]\nfor i in 0, size\n" WORK "end", UINT32_MAX + UINT64_C(2)},
    {"loop\n" WORK "end", NEVER},
    {"k: u32 = 0\nwhile le k, 0xffffffff\n" WORK "k = add k, 1\nend", NEVER},
    {"k: u32 = 0\nwhile lt k, 0xffffffff\n" WORK "k = add k, 2\nend", NEVER},
    {"k: u32 = 0\nstep = sub n, 1000\nwhile lt k, n\n" WORK "k = add k, step\nend", NEVER},
    {"k: u32 = 0\nwhile lt k, n\nv = load a[1]\nif eq v, 0\nk = add k, 1\nend\nend", NEVER},
    {"k: u32 = 0\nwhile lt k, n\nv = load a[1]\ncontinue if eq v, 0\nk = add k, 1\nend", NEVER},
    {"k: u32 = 0\nwhile lt k, n\nk = load a[1]\nk = add k, 1\nend", NEVER},
    {"k: u32 = 0\ndone = ge k, n\nloop\nbreak if done\nk = add k, 1\nstore a[0], k\nend", NEVER},
    {"k: u32 = 0\nwhile lt k, n\nleft = sub 5, k\nleft = min left, 2\nk = add k, left\n" WORK "end", NEVER},
    {"s: u32 = 3\nwhile lt s, 0xffffffff\n" WORK "s = shl s, 1\nend", NEVER},
};

START_TEST(arguments_prove_a_launch_short)
{
    trial t = lowered((trial){
        .source = bc_sprintf(test_arena, "kernel k(a: inout u32[], n: u32, m: i32) block 32\n%s\nend\n",
                             loop_cases[_i].body)});
    const bc_argument args[] = {{.shape = (const uint32_t[]){300}},
                                {.bits = (const uint64_t[]){1000}},
                                {.bits = (const uint64_t[]){(uint32_t)-5}}};
    bc_gpu_launch launch = {t.kernel->function, (const uint32_t[]){64, 1, 1}, args};
    uint64_t iterations = loop_cases[_i].iterations;
    const bc_gpu_interface *first = t.kernel->interface;
    ck_assert_msg(bc_gpu_choose_variant(first, &launch, iterations - 1, BC_GPU_POLLED).pace == BC_GPU_POLLED,
                  "%s", loop_cases[_i].body);
    if (iterations != NEVER)
        ck_assert_msg(bc_gpu_choose_variant(first, &launch, iterations, BC_GPU_POLLED).pace == BC_GPU_SHORT,
                      "%s", loop_cases[_i].body);
}
END_TEST

/* Where a trip is a few instructions as written, and takes far longer. */
static const struct {
    const char *trip;
    uint64_t least_weight;
} costly_trips[] = {
    {"x = sqrt x\nx = div z, x\n", 8},
    {"x = fma x, z, x\n", 4},
    {"at = load next[at]\n", 4},
};

START_TEST(a_costly_trip_counts_as_many_iterations)
{
    enum { TRIPS = 1000 };
    trial t =
        lowered((trial){.source = bc_sprintf(test_arena,
                                             "kernel k(n: u32, z: f64, next: inout u32[], y: out f64[])\n"
                                             "x = z\nat = gid.x\nfor i in 0, n\n%send\n"
                                             "store y[0], x\nstore next[0], at\nend\n",
                                             costly_trips[_i].trip)});
    const uint32_t one[] = {1, 1, 1};
    const bc_argument args[] = {
        {.bits = (const uint64_t[]){TRIPS}}, {.bits = (const uint64_t[]){0}}, {.shape = one}, {.shape = one}};
    uint64_t iterations =
        bc_gpu_count_launch(t.kernel->interface, &(bc_gpu_launch){t.kernel->function, one, args});
    ck_assert_uint_ge(iterations, TRIPS * costly_trips[_i].least_weight);
    /* Nor is it far below the code that was written out in the end. */
    ck_assert_uint_ge(4 * iterations * t.kernel->interface->iteration_instructions,
                      (uint64_t)TRIPS * t.kernel->code.insts.count);
}
END_TEST

START_TEST(a_constant_number_of_costly_trips_can_pause)
{
    trial t = lowered((trial){
        .source = bc_sprintf(test_arena,
                             "kernel k(y: inout f64[])\nx = y[0]\nfor i in 0, 1000\n%send\ny[0] = x\nend\n",
                             repeated("x = sqrt x\n", _i ? 20 : 0)),
        .variant.pace = BC_GPU_RESUMABLE});
    ck_assert_int_eq(t.kernel->interface->saved_bytes > 0, _i);
}
END_TEST

static const bc_gpu_kernel *with_live_loops(unsigned count) {
    bc_buffer text = {0};
    bc_appendf(test_arena, &text, "kernel k(x: inout u32[]) block 1\nv = load x[0]\n");
    for (unsigned k = 0; k < count; k++) bc_appendf(test_arena, &text, "a%u = add v, %u\n", k, k);
    for (unsigned k = 0; k < count; k++)
        bc_appendf(test_arena, &text, "for i in 0:u32, v\na%u = xor a%u, i\nend\n", k, k);
    for (unsigned k = 0; k < count; k++) bc_appendf(test_arena, &text, "v = xor v, a%u\n", k);
    bc_appendf(test_arena, &text, "store x[0], v\nend\n");
    return lowered((trial){.source = text.at, .variant.pace = BC_GPU_RESUMABLE}).kernel;
}

START_TEST(pausing_grows_with_the_loops_and_not_with_their_square)
{
    const bc_gpu_kernel *few = with_live_loops(20), *many = with_live_loops(80);
    ck_assert_uint_le(many->code.insts.count, 5 * (uint64_t)few->code.insts.count);
    /* The loops' counters share their words. */
    ck_assert_uint_le(many->interface->saved_bytes, (80 + 8) * sizeof(uint32_t));
}
END_TEST

START_TEST(slices_take_each_block_once_and_in_order)
{
    uint64_t state = (uint64_t)_i, next = 0;
    uint32_t blocks[3], most[3];
    for (unsigned axis = 0; axis < 3; axis++) {
        blocks[axis] = 1 + draw(&state) % 6;
        most[axis] = 1 + draw(&state) % 8;
    }
    bc_gpu_slice s = {0};
    for (uint64_t budget = 1000; bc_gpu_next_slice(&s, blocks, most, budget);
         budget = 1 + draw(&state) % 60) {
        uint32_t count = s.count[0] * s.count[1] * s.count[2];
        ck_assert(count >= 1 && count <= budget && s.count[0] <= most[0] && s.count[1] <= most[1] &&
                  s.count[2] <= most[2]);
        for (uint32_t n = 0; n < count; n++) {
            uint32_t x = s.first[0] + n % s.count[0], y = s.first[1] + n / s.count[0] % s.count[1],
                     z = s.first[2] + n / s.count[0] / s.count[1];
            ck_assert_uint_eq(x + blocks[0] * (y + blocks[1] * z), next++);
        }
    }
    ck_assert_uint_eq(next, (uint64_t)blocks[0] * blocks[1] * blocks[2]);
}
END_TEST

START_TEST(the_longest_axis_is_sliced_without_wrapping)
{
    const uint32_t blocks[] = {UINT32_MAX, 2, 1}, most[] = {INT32_MAX, 65535, 65535};
    uint64_t total = 0, slices = 0;
    for (bc_gpu_slice s = {0}; bc_gpu_next_slice(&s, blocks, most, UINT64_MAX); slices++)
        total += (uint64_t)s.count[0] * s.count[1];
    ck_assert_uint_eq(total, 2 * (uint64_t)UINT32_MAX);
    ck_assert_uint_eq(slices, 6);
}
END_TEST

static void keep_line(void *user, const uint32_t gid[3], const char *line, size_t length) {
    bc_appendf(test_arena, user, "%u:%.*s", gid[0], (int)length, line);
}

START_TEST(lines_without_room_are_counted)
{
    enum { RECORD_WORDS = 6 };
    static const char lines[] = "0:line 0\n0:line 1\n0:line 2\n";
    uint32_t words[BC_GPU_STATUS_WORDS], size = BC_GPU_LINES_HEADER_WORDS + (uint32_t)_i,
                                         kept = (uint32_t)_i / RECORD_WORDS;
    memset(words, 1, sizeof words);
    memset(words, 0, BC_GPU_LINES_HEADER_WORDS * sizeof *words);
    trial t =
        lowered((trial){.source = "kernel k() block 1\nfor i: u64 in 0, 5\nprint \"line {}\", i\nend\nend\n",
                        .dispatch = {.lines = (uintptr_t)words, .lines_words = size},
                        .array_bytes = sizeof words});
    run(&t, 1);
    bc_buffer text = {0};
    uint64_t dropped;
    bc_append(test_arena, &text, "", 0);
    ck_assert_int_eq(
        bc_gpu_read_lines(t.kernel->interface, words, size, &bc_libc_allocator, keep_line, &text, &dropped),
        KVM_OK);
    ck_assert_str_eq(text.at, bc_strndup(test_arena, lines, kept * strlen("0:line 0\n")));
    ck_assert_uint_eq(dropped, 5 - kept);
    ck_assert_uint_eq(bc_gpu_lines_used(words, size), size);
    ck_assert_uint_eq(words[size], 0x01010101);
}
END_TEST

START_TEST(the_deepest_kernel_gains_few_levels)
{
    enum { PAIRS = BC_MAX_NESTING / 2 };
    const char *opened = repeated("v = load a[v]\nif lt v, n\nv = load a[v]\nwhile lt v, n\n", PAIRS);
    const char *core = _i & 1 ? "v = warp.add v\n" : "v = load a[v]\n";
    trial t =
        lowered((trial){.source = bc_sprintf(test_arena,
                                             "kernel k(a: inout u32[], b: inout f16[], n: u32)\nv = "
                                             "gid.x\n%s%sstore b[v], 1.0\nprint \"{}\", v\n%sbarrier\nend\n",
                                             opened, core, repeated("end\nv = load a[v]\nend\n", PAIRS)),
                        .variant.pace = _i / 2});
    ck_assert_uint_gt(t.kernel->interface->nesting, BC_MAX_NESTING);
    ck_assert_uint_le(t.kernel->interface->nesting, BC_MAX_NESTING + 12);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("gpu");
    TCase *tests = add_case_with_arena(suite, "passes");
    tcase_add_loop_test(tests, floats_are_exact_from_inexact_estimates, 0, BC_COUNT(float_cases));
    tcase_add_loop_test(tests, arguments_prove_a_launch_short, 0, BC_COUNT(loop_cases));
    tcase_add_loop_test(tests, a_costly_trip_counts_as_many_iterations, 0, BC_COUNT(costly_trips));
    tcase_add_loop_test(tests, a_constant_number_of_costly_trips_can_pause, 0, 2);
    tcase_add_test(tests, pausing_grows_with_the_loops_and_not_with_their_square);
    tcase_add_loop_test(tests, slices_take_each_block_once_and_in_order, 0, 40);
    tcase_add_test(tests, the_longest_axis_is_sliced_without_wrapping);
    tcase_add_loop_test(tests, lines_without_room_are_counted, 0, 20);
    tcase_add_loop_test(tests, the_deepest_kernel_gains_few_levels, 0, 2 * (BC_GPU_RESUMABLE + 1));
    return run_suite(suite);
}
