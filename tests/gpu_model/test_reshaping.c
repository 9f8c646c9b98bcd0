/* The passes that reshape loops and checks for a GPU's compiler: that each does its work, and that a kernel
 * still leaves the same memory and names the same trap, on arguments at every edge. */
#include "bytecode/analysis/loops.h"
#include "bytecode/gpu/addresses.h"
#include "bytecode/listing.h"
#include "tests/gpu_model/model.h"
#include "tests/unit/assembling.h"

#define HEAD "kernel k(a: u32, n: u32, s: u32, c: u32, x: in u32[], m: in u32[,], y: inout u32[]) block 1\n"
enum { SCALARS = 4, PARAMS = 7, MOST_LENGTH = 80, COLUMNS = 4 };

typedef struct trial {
    const bc_module *module;
    bc_gpu_target target;
    bc_gpu_pace pace;
    const bc_gpu_kernel *kernel;
    bc_arena *scratch;
    const bc_argument *args;
    uint32_t status[BC_GPU_STATUS_WORDS];
    kvm_error error;
} trial;

static bool has_all(const void *device, bc_gpu_need need) {
    (void)device, (void)need;
    return true;
}

static void lower_kernel(void *context) {
    trial *t = context;
    bc_gpu_variant variant = {.checks = BC_CHECKED, .pace = t->pace};
    t->kernel = bc_lower_for_gpu(test_arena, t->module, 0, &t->target, variant, &t->error);
}

static trial lowered(const char *body, bool reshapes, bc_gpu_pace pace) {
    static const bc_settings checking = {.checks = true};
    const char *source = bc_sprintf(test_arena, HEAD "sum: u32 = 1\n%s\ny[0] = sum\nend\n", body);
    trial t = {.module = accepted(assemble(source)).module,
               .target = {.has = has_all,
                          .settings = &checking,
                          .overlaps_loads = reshapes,
                          .keeps_order = reshapes},
               .pace = pace};
    ck_assert_msg(bc_try(test_arena, lower_kernel, &t) == KVM_OK, "%s", t.error.message);
    return t;
}

static const char *listing_of(const trial *t) {
    bc_buffer text = {0};
    bc_list_code(test_arena, &t->kernel->code, &text);
    return text.at;
}

/* ---- What the passes achieve ---- */

static bool loads_argument(const bc_gpu_kernel *kernel, const bc_inst *inst) {
    for (uint32_t k = 0; inst->op == BC_LOAD && k < kernel->code.params.count; k++)
        if (kernel->code.params.at[k] == inst->src[0])
            return bc_gpu_inputs(kernel->interface)[k].kind == BC_GPU_ARRAY;
    return false;
}

/* The most loads of arguments with no branch between them, which a compiler can have in flight together. */
static unsigned most_loads_together(const bc_gpu_kernel *kernel) {
    unsigned most = 0, count = 0;
    BC_EACH (const bc_inst, inst, kernel->code.insts) {
        count = bc_op_is(inst->op, BC_IS_FLOW) ? 0 : count + loads_argument(kernel, inst);
        if (most < count) most = count;
    }
    return most;
}

static const struct {
    const char *body;
    unsigned loads_together;
} cases[] = {
    {"for i in a, n\nsum = sum * 3 + x[i]\nend", 16},
    {"for i in a, n, s\nsum = sum * 3 + x[i + c]\nend", 16},
    {"for i in a, n, 3\nsum = sum * 3 + x[c - i]\nend", 16},
    {"for i in a, n, -2\nsum = sum * 3 + x[i]\nend", 16},
    {"for i in i32(a), i32(n), i32(s)\nsum = sum * 3 + x[i + i32(c)]\nend", 16},
    {"for i in i32(a), i32(n), -1\nsum = sum * 3 + x[i - i32(c)]\nend", 16},
    {"for i in a, n\nsum = sum * 3 + x[i * s + c]\nend", 16},
    {"for i in a, n\nsum = sum * 3 + x[(i << 30) + c]\nend", 16},
    {"for i in a, n\nsum = sum * 3 + m[i, c]\nend", 16},
    {"j = c\nfor i in a, n\nsum += x[j]\nj += s\nend", 16},
    {"i = a\nwhile i < n\nsum = sum * 3 + x[i - c]\ni += s | 1\nend\nsum += i", 16},
    {"i = a\nwhile i > n\ni -= 7\nsum = sum * 3 + x[i + c]\nend\nsum += i", 16},
    {"for i in a, n\ny[i] += x[i] // c\nend", 8},
    {"for i in a, n, s\nsum = sum * 3 + x[x[i] + c]\nend", 16},
    {"for i in a, n\ny[i] = x[x[i] + c]\nend", 16},
    {"for i in a, n, s\nsum = sum * 3 + x[x[i] + c] * m[i, 1]\nend", 24},
    {"for i in a, n, s\nsum = sum * 3 + x[i - a]\nend", 16},
    {"for i in a, n, -5\nsum = sum * 3 + x[a - i]\nend", 16},
    {"for i in i32(a), i32(n), 3\nsum = sum * 3 + x[i - i32(a)]\nend", 16},
    {"for i in i32(a), i32(n), -3\nsum = sum * 3 + x[i32(a) - i]\nend", 16},
    {"for i in a, len(x), 3\nsum = sum * 3 + x[i + c]\nend", 16},
    {"for i in a, n\ny[i + 1] = y[i] + x[i]\nend", 8},
    {"for i in a, n\nv = x[i]\nif v > 9\nsum = sum * v\ny[0] = i\nend\nend", 8},
    {"for i in a, n\nif sum & 1 == 1\ny[0] = i\nend\nsum += y[0] + x[i]\nend", 8},
    {"for i in a, n\nv = x[i] + x[i + c]\nbreak if v == 9\nsum += v\nend", 2},
    {"for i in a, n, s\nv = x[i] + x[i + c]\ncontinue if v < 9\nsum += v\nend", 2},
    {"for k: u32 in 0, 6\nsum = sum * 3 + x[a + k * s]\nend", 6},
    {"for j: u32 in 0, 3\nfor k: u32 in 0, 3\nsum = sum * 3 + m[a + j, c + k]\nend\nend", 9},
    {"sum = x[a + 1] + x[a - 2] + x[a] + x[a + 3] + x[n]", 5},
    {"y[1] = x[a]\nj = a\nj += s\ny[j] = x[n]\nj += s\nsum = y[j] + x[c]", 3},
    {"v = x[a] + x[n]\nif s < 9\nv += x[c]\nelse\ny[c] = v\nend\nsum = v", 2},
    {"j = a + 5\nassert n != 1, \"\"\nsum = x[j + c] + x[c + a] + x[a - 1 + c] + x[c - j]", 4},
    {"j = x[a]\nsum = x[j + s] + x[j + c] + x[x[n]]", 3},
    {"j = y[a]\ny[1] = 7\nsum = x[j + s] + x[j + c] + x[n // s]", 2},
};

START_TEST(loads_are_in_flight_together)
{
    for (bc_gpu_pace pace = BC_GPU_SHORT; pace <= BC_GPU_RESUMABLE; pace++) {
        trial t = lowered(cases[_i].body, true, pace);
        unsigned found = most_loads_together(t.kernel);
        ck_assert_msg(found >= cases[_i].loads_together, "%u in\n%s", found, cases[_i].body);
    }
    ck_assert_uint_lt(most_loads_together(lowered(cases[_i].body, false, BC_GPU_SHORT).kernel),
                      cases[_i].loads_together);
}
END_TEST

START_TEST(a_group_starts_all_its_loads_before_it_uses_one)
{
    trial t = lowered("for i in a, n, 256\nsum = sum ^ x[i]\ny[i] = sum\nend", true, BC_GPU_SHORT);
    unsigned loads = 0;
    for (const bc_inst *inst = t.kernel->code.insts.at; inst->op != BC_XOR; inst++)
        loads += loads_argument(t.kernel, inst);
    ck_assert_msg(loads == 16, "%s", listing_of(&t));
}
END_TEST

START_TEST(the_first_load_does_not_wait_for_the_status)
{
    trial t = lowered("sum = x[a]", true, BC_GPU_SHORT);
    unsigned depth = 0, tests_before = 0, tests_behind = 0, *tests = &tests_before;
    BC_EACH (const bc_inst, inst, t.kernel->code.insts) {
        if (loads_argument(t.kernel, inst)) tests = &tests_behind;
        *tests += !depth && inst->op == BC_IF && inst[1].op == BC_RETURN && inst[2].op == BC_END;
        depth += (inst->op == BC_IF) - (inst->op == BC_END);
    }
    ck_assert_msg(tests_before == 0 && tests_behind == 1, "%s", listing_of(&t));
}
END_TEST

/* A compiler would wait for the status before a branch, or move a load down to its uses. */
START_TEST(the_status_is_first_read_behind_the_loads_and_their_uses)
{
    trial t = lowered("sum = x[a] ^ n", true, BC_GPU_SHORT);
    const bc_inst *status = t.kernel->code.insts.at;
    unsigned depth = 0;
    bool has_used_load = false;
    ck_assert_int_eq(status->op, BC_LOAD);
    BC_EACH (const bc_inst, inst, t.kernel->code.insts) {
        if (!depth && inst->src_count && inst->src[0] == status->dst[0]) break;
        has_used_load |= !depth && inst->op == BC_XOR;
        depth += (inst->op == BC_IF) - (inst->op == BC_END);
    }
    ck_assert_msg(has_used_load, "%s", listing_of(&t));
}
END_TEST

static const struct {
    const char *body;
    bool has_anchor, has_step;
    int32_t factor;
} neighbours[] = {
    {"sum = x[a] + x[a + 256]", true, false, 256},
    {"sum = x[a * 3 + 1] + x[(a - 1) * 3]", true, false, -4},
    {"sum = m[a, c] + m[a - 2, c]", true, true, -2},
    {"sum = x[a] + x[a + n + 1]", false, false, 0},
    {"sum = x[a] + x[a + 0x7fffff00]", false, false, 0},
    {"sum = y[a] + x[a + 1]", false, false, 0},
    {"if n == 0\nsum = x[a]\nend\nsum += x[a + 1]", false, false, 0},
    {"j = a\nsum = x[j]\nif n == 0\nj = c\nend\nsum += x[j + 1]", false, false, 0},
};

START_TEST(an_address_follows_from_an_earlier_one)
{
    trial t = lowered(neighbours[_i].body, false, BC_GPU_SHORT);
    const bc_code *code = &t.kernel->code;
    uint32_t last = code->insts.count - 1;
    while (!loads_argument(t.kernel, &code->insts.at[last])) last--;
    bc_address found = bc_find_addresses(test_arena, code, true)[last];
    ck_assert_int_eq(found.anchor != BC_NONE, neighbours[_i].has_anchor);
    ck_assert_int_eq(found.step != BC_NONE, neighbours[_i].has_step);
    ck_assert_int_eq(found.factor, neighbours[_i].factor);
}
END_TEST

/* In a block of 8 by 4. */
static const struct {
    const char *body;
    bool needs_zeros;
} tiles[] = {
    {"t[lid.y, lid.x] = 1\nbarrier\nv = t[lid.x & 3, lid.y]", false},
    {"t[lid.y, lid.x] = 1\nt[lid.y, 8] = 2\nbarrier\nv = t[n, n]", false},
    {"t[lid.y, lid.x] = 1\nbarrier\nv = t[lid.y, lid.x + 1]", true},
    {"t[lid.y, lid.x] = 1\nbarrier\nv = t[lid.y, n]", true},
    {"t[lid.y, lid.x] = 1\nv = t[0, 0]\nbarrier", true},
    {"t[lid.y, lid.x] += 1\nbarrier\nv = t[lid.y, lid.x]", true},
    {"t[lid.y, n] = 1\nbarrier\nv = t[lid.y, n]", true},
    {"if n > 3\nt[lid.y, lid.x] = 1\nend\nbarrier\nv = t[lid.y, lid.x]", true},
    {"t[0, 0] = 1\nbarrier\nv = t[lid.y, lid.x]\nbarrier\nt[lid.y, lid.x] = 1", true},
};

START_TEST(an_array_that_is_written_first_gets_no_zeros)
{
    const char *source = bc_sprintf(
        test_arena, "kernel k(n: u32, y: out u32[]) block 8, 4\nshared t: u32[4, 9]\n%s\ny[0] = v\nend\n",
        tiles[_i].body);
    trial t = {.module = accepted(assemble(source)).module,
               .target = {.has_3d_ids = _i % 2, .overlaps_loads = true}};
    ck_assert_msg(bc_try(test_arena, lower_kernel, &t) == KVM_OK, "%s", t.error.message);
    const bc_code *code = &t.kernel->code;
    bool stores_zero = false;
    BC_EACH (const bc_inst, inst, code->insts)
        stores_zero |= inst->op == BC_STORE && code->values.at[inst->src[0]].kind == BC_SHARED_ARRAY &&
                       bc_is_constant(code, inst->src[2]) && !code->values.at[inst->src[2]].bits;
    ck_assert_msg(stores_zero == tiles[_i].needs_zeros, "%s", tiles[_i].body);
}
END_TEST

/* ---- What they keep ---- */

static uint32_t draw(uint64_t *state, uint32_t limit) {
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(*state >> 33) % limit;
}

/* Small, or near a point where 32 bits wrap. */
static uint32_t draw_edge(uint64_t *state, uint32_t length) {
    const uint32_t near[] = {0, 0, 0, 0, length, length, length / 2, 1u << 31, 1u << 30, UINT32_MAX / 15};
    uint32_t choice = draw(state, BC_COUNT(near));
    return near[choice] + draw(state, 5) - (choice < 3 ? 0 : 3);
}

static void dispatch(void *context) {
    trial *t = context;
    const bc_gpu_interface *interface = t->kernel->interface;
    const uint32_t one[] = {1, 1, 1};
    uint64_t *bytes = BC_NEW(t->scratch, uint64_t, interface->inputs.count);
    for (uint32_t k = 0; k < interface->inputs.count; k++) {
        bc_gpu_input input = bc_gpu_inputs(interface)[k];
        const uint32_t *shape = input.kind == BC_GPU_ARRAY ? t->args[input.index].shape : NULL;
        bytes[k] = shape ? sizeof(uint32_t) * shape[0] * shape[1] : sizeof t->status;
    }
    void *arguments = bc_alloc(t->scratch, interface->argument_bytes, 1);
    bc_gpu_write_arguments(
        interface, &(bc_gpu_launch){t->kernel->function, one, t->args},
        &(bc_gpu_dispatch){.slice.count = {1, 1, 1}, .ticket = 2, .status = (uintptr_t)t->status}, arguments);
    model_run(t->scratch, &(model_dispatch){t->kernel, &t->target, arguments, bytes, one, UINT64_MAX},
              &t->error);
}

/* Returns the trap's line and message, or nothing. */
static const char *run(trial *t, const bc_argument *args, const uint32_t *status) {
    uint32_t ticket;
    memcpy(t->status, status, sizeof t->status);
    t->args = args;
    t->scratch = bc_arena_child(test_arena);
    if (bc_try(t->scratch, dispatch, t)) ck_abort_msg("%s", t->error.message);
    bc_arena_free(t->scratch);
    if (bc_gpu_read_status(t->status, &ticket) != BC_GPU_TRAPPED) return "";
    bc_gpu_describe_trap(t->kernel->interface, t->module, t->status, &t->error);
    return bc_sprintf(test_arena, "%u:%u: %s", t->error.at.line, t->error.at.column, t->error.message);
}

typedef struct inputs {
    uint64_t scalars[SCALARS];
    uint32_t shape[2], matrix_shape[2], x[MOST_LENGTH * COLUMNS], y[MOST_LENGTH];
    bc_argument args[PARAMS];
} inputs;

static void draw_inputs(inputs *in, uint64_t seed) {
    uint32_t length = 1 + draw(&seed, MOST_LENGTH);
    *in = (inputs){.shape = {length, 1}, .matrix_shape = {length, COLUMNS}};
    for (unsigned k = 0; k < SCALARS; k++) {
        in->scalars[k] = k >= 2 && draw(&seed, 2) ? k == 2 : draw_edge(&seed, length);
        in->args[k].bits = &in->scalars[k];
    }
    for (size_t k = 0; k < BC_COUNT(in->x); k++) in->x[k] = draw(&seed, length + 1);
    in->args[SCALARS] = (bc_argument){.shape = in->shape, .address = (uintptr_t)in->x};
    in->args[SCALARS + 1] = (bc_argument){.shape = in->matrix_shape, .address = (uintptr_t)in->x};
    in->args[SCALARS + 2] = (bc_argument){.shape = in->shape, .address = (uintptr_t)in->y};
}

/* An index that stands still, or comes round again, lets a loop go on for billions of trips. */
static bool may_run_long(const char *body, const inputs *in) {
    bool is_far = in->scalars[1] > in->scalars[0] + 200;
    return is_far && in->scalars[2] == 0 && (strstr(body, "* s") || strstr(body, "j += s"));
}

START_TEST(memory_and_traps_stay_the_same)
{
    enum { TRIALS = 1500 };
    const uint32_t clear[BC_GPU_STATUS_WORDS] = {0};
    const char *body = cases[_i].body;
    trial plain = lowered(body, false, BC_GPU_SHORT), reshaped = lowered(body, true, BC_GPU_SHORT);
    unsigned traps = 0, runs = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        inputs before, after;
        draw_inputs(&before, seed * 0x9e3779b97f4a7c15);
        draw_inputs(&after, seed * 0x9e3779b97f4a7c15);
        if (may_run_long(body, &before)) continue;
        const char *expected = run(&plain, before.args, clear), *found = run(&reshaped, after.args, clear);
        if (strcmp(found, expected) != 0 || memcmp(before.y, after.y, sizeof after.y) != 0)
            ck_abort_msg("%s\nwith seed %ju gives \"%s\" for \"%s\", or other memory", body, (uintmax_t)seed,
                         found, expected);
        traps += *expected != 0;
        runs++;
    }
    ck_assert_msg(traps > 20 && traps + 20 < runs, "%u of %u trap", traps, runs);
}
END_TEST

START_TEST(a_dispatch_behind_a_halt_does_nothing)
{
    const uint32_t halted[BC_GPU_STATUS_WORDS] = {1}, zeros[MOST_LENGTH] = {0};
    trial t = lowered(cases[_i].body, true, BC_GPU_SHORT);
    for (uint64_t seed = 0; seed < 50; seed++) {
        inputs in;
        draw_inputs(&in, seed * 0x9e3779b97f4a7c15);
        run(&t, in.args, halted);
        ck_assert(memcmp(t.status, halted, sizeof halted) == 0 && memcmp(in.y, zeros, sizeof zeros) == 0);
    }
}
END_TEST

int main(void) {
    Suite *suite = suite_create("reshaping");
    TCase *tests = add_case_with_arena(suite, "passes");
    tcase_add_loop_test(tests, loads_are_in_flight_together, 0, BC_COUNT(cases));
    tcase_add_test(tests, a_group_starts_all_its_loads_before_it_uses_one);
    tcase_add_test(tests, the_first_load_does_not_wait_for_the_status);
    tcase_add_test(tests, the_status_is_first_read_behind_the_loads_and_their_uses);
    tcase_add_loop_test(tests, an_address_follows_from_an_earlier_one, 0, BC_COUNT(neighbours));
    tcase_add_loop_test(tests, an_array_that_is_written_first_gets_no_zeros, 0, BC_COUNT(tiles));
    tcase_add_loop_test(tests, memory_and_traps_stay_the_same, 0, BC_COUNT(cases));
    tcase_add_loop_test(tests, a_dispatch_behind_a_halt_does_nothing, 0, BC_COUNT(cases));
    return run_suite(suite);
}
