/* The batch loop on a simulated device, whose clock moves by what each dispatch would cost. It runs no code:
 * a kernel is a number of loop trips for each block. */
#include "bytecode/gpu/gpu.h"
#include "bytecode/gpu/records.h"
#include "tests/unit/assembling.h"
#include "vm/gpu/queue.h"

#include <math.h>

enum {
    BLOCK = 256,
    WAVE = 600,
    ROUND_TRIP_NS = 100000,
    DISPATCH_NS = 5000,
    MS = 1000000,
    FILLED_BYTES_A_NS = 16,
    MOST_LAUNCHES = 500
};

/* Its loop is bounded by `n`, and may end sooner. */
static const char source[] = "kernel k(n: u32, y: inout u32[]) block 256\n"
                             "for i in 0, n\n"
                             "v = atomic.add y[0], 1\n"
                             "break if eq v, i\n"
                             "print \"{}\", v\n"
                             "end\n"
                             "end\n";

typedef struct simulation {
    gpu_queue queue;
    gpu_traits traits;
    gpu_kernel kernel;
    gpu_program programs[BC_GPU_RESUMABLE + 1], specialised;

    /* The device and the kernel. */
    uint32_t wave;            /* blocks that take as long as one */
    double trip_ns, pause_ns; /* for a wave */
    uint32_t trips;           /* of each block */
    uint64_t change_at;       /* after so many blocks of all launches, trips take `factor` times as long */
    double factor;
    double cold_ns;        /* the first dispatch takes this longer */
    double stop_ns;        /* not 0: when the launch is cancelled */
    uint32_t false_ticket; /* not 0: what the status says */

    const gpu_program *latest;
    double now, round_start, longest_round;
    uint32_t status[BC_GPU_STATUS_WORDS], trips_left, stop;
    uint64_t blocks_done, dispatches, rounds, long_rounds, widest;
    uint64_t specialised_dispatches, compilations, moved;
    double compiled_at;
    bool is_lost, cannot_compile;
} simulation;

static simulation *of(gpu_queue *queue) {
    return (simulation *)queue;
}

static uint64_t now(gpu_queue *queue) {
    return (uint64_t)of(queue)->now;
}

/* Only the status is ever touched. */
static kvm_status allocate(gpu_queue *queue, uint64_t size, void **memory, kvm_error *error) {
    (void)error;
    *memory = size == sizeof of(queue)->status ? (void *)of(queue)->status : queue;
    return KVM_OK;
}

static void release(gpu_queue *queue, void *memory) {
    (void)queue, (void)memory;
}

static uint64_t address(const void *memory) {
    return (uintptr_t)memory;
}

static gpu_program *find(gpu_kernel *kernel, bc_gpu_variant variant) {
    simulation *s = (simulation *)((char *)kernel - offsetof(simulation, kernel));
    if (!variant.constants) return &s->programs[variant.pace];
    return s->specialised.interface ? &s->specialised : NULL;
}

static kvm_status compile(gpu_queue *queue, gpu_kernel *kernel, bc_gpu_variant variant, kvm_error *error) {
    (void)kernel, (void)error;
    simulation *s = of(queue);
    s->compilations++;
    s->compiled_at = s->now;
    if (s->cannot_compile) return KVM_ERROR_MEMORY;
    s->specialised.interface = s->programs[variant.pace].interface;
    return KVM_OK;
}

static kvm_status dispatch(gpu_queue *queue, const gpu_launch *launch, bc_gpu_dispatch *d, kvm_error *error) {
    (void)error;
    simulation *s = of(queue);
    s->specialised_dispatches += launch->program == &s->specialised;
    s->now += DISPATCH_NS + (s->dispatches++ ? 0 : s->cold_ns);
    if (s->status[BC_GPU_STATUS_HALTED]) return KVM_OK;
    uint32_t blocks = d->slice.count[0];
    if (s->widest < blocks) s->widest = blocks;
    if (d->resumes != (s->trips_left > 0)) ck_abort_msg("a pause was lost or made up");
    if (d->resumes && launch->program != s->latest) ck_abort_msg("another variant has resumed a pause");
    s->latest = launch->program;
    if (!d->resumes) s->trips_left = s->trips;
    uint32_t trips = d->fuel && d->fuel < s->trips_left ? d->fuel : s->trips_left;
    s->trips_left -= trips;
    double factor = s->change_at && s->blocks_done >= s->change_at ? s->factor : 1;
    s->now +=
        ceil((double)blocks / s->wave) * (trips * s->trip_ns * factor + (s->trips_left ? s->pause_ns : 0));
    if (!s->trips_left) s->blocks_done += blocks;
    s->status[BC_GPU_STATUS_HALTED] = s->trips_left ? d->ticket : s->false_ticket;
    s->status[BC_GPU_STATUS_CAUSE] = s->status[BC_GPU_STATUS_HALTED] ? BC_GPU_PAUSED : 0;
    return KVM_OK;
}

static kvm_status transfer(gpu_queue *queue, const kvm_command *command, kvm_error *error) {
    (void)error;
    if (command->to.memory == &of(queue)->moved) {
        ck_assert(command->to.offset == of(queue)->moved && command->size % command->pattern_size == 0);
        of(queue)->moved += command->size;
        of(queue)->now += (double)command->size / FILLED_BYTES_A_NS;
    }
    if (command->kind == KVM_COMMAND_DOWNLOAD) memset(command->host, 0, command->size);
    if (command->to.memory == of(queue)->status) memset(of(queue)->status, 0, command->size);
    return KVM_OK;
}

static kvm_status await_round(gpu_queue *queue, uint32_t *words, kvm_error *error) {
    (void)error;
    simulation *s = of(queue);
    if (words) memcpy(words, s->status, sizeof s->status);
    s->now += ROUND_TRIP_NS;
    s->longest_round = fmax(s->longest_round, s->now - s->round_start);
    s->long_rounds += s->now - s->round_start > 1.2 * GPU_ROUND_NS;
    s->round_start = s->now;
    s->stop = s->stop_ns && s->now >= s->stop_ns;
    s->rounds++;
    return KVM_OK;
}

static void lose(gpu_queue *queue, kvm_error *error) {
    (void)error;
    of(queue)->is_lost = true;
}

static void ignore_progress(kvm_job *job, double share) {
    (void)job, (void)share;
}

static bool prints;

static void lower_variants(void *context) {
    simulation *s = context;
    const char *print = strstr(source, "print");
    const char *text =
        prints ? source : bc_sprintf(test_arena, "%.*send\nend\n", (int)(print - source), source);
    const bc_module *module = accepted(assemble(text)).module;
    for (bc_gpu_pace pace = BC_GPU_SHORT; pace <= BC_GPU_RESUMABLE; pace++)
        s->programs[pace].interface =
            bc_lower_for_gpu(test_arena, module, 0, &(bc_gpu_target){0}, (bc_gpu_variant){.pace = pace}, NULL)
                ->interface;
    s->kernel = (gpu_kernel){module, &module->functions.at[0], s->programs[BC_GPU_SHORT].interface};
}

/* A GPU that understates its width by ten, as under Vulkan. */
static simulation *new_gpu(uint32_t trips, double trip_ns) {
    static const gpu_driver driver = {.now = now,
                                      .allocate = allocate,
                                      .free = release,
                                      .address = address,
                                      .find = find,
                                      .compile = compile,
                                      .dispatch = dispatch,
                                      .transfer = transfer,
                                      .wait = await_round,
                                      .lose = lose};
    static kvm_services services = {.progress = ignore_progress};
    simulation *s = BC_NEW(test_arena, simulation, 1);
    s->traits = (gpu_traits){.policy = GPU_VULKAN_POLICY,
                             .max_grid = {INT32_MAX, 1, 1},
                             .memory_bytes = UINT64_C(8) << 30,
                             .processors = 15,
                             .processor_threads = 4 * BLOCK,
                             .processor_blocks = 16,
                             .may_be_wider = true};
    s->queue = (gpu_queue){.driver = &driver, .traits = &s->traits, .services = &services};
    s->wave = WAVE;
    s->trips = trips;
    s->trip_ns = trip_ns;
    ck_assert_int_eq(bc_try(test_arena, lower_variants, s), KVM_OK);
    return s;
}

/* One that says how wide it is, as under CUDA. */
static simulation *new_stated_gpu(uint32_t trips, double trip_ns) {
    simulation *s = new_gpu(trips, trip_ns);
    s->traits.processors = WAVE / 4;
    s->traits.may_be_wider = false;
    return s;
}

static simulation *new_either_gpu(int which, uint32_t trips, double trip_ns) {
    return (which % 2 ? new_stated_gpu : new_gpu)(trips, trip_ns);
}

/* A batch of like launches, whose loops are bounded by `bound`. */
static kvm_status try_batch(simulation *s, size_t launches, uint32_t blocks, uint32_t bound) {
    kvm_kernel_arg args[] = {{.bits = {bound}}, {.array = {s, 0}, .shape = {1}}};
    kvm_job job = {&s->kernel, {blocks * BLOCK, 1, 1}, {blocks, 1, 1}, args, &s->stop, false};
    kvm_command command = {.kind = KVM_COMMAND_LAUNCH, .job = &job}, *commands[MOST_LAUNCHES];
    for (size_t i = 0; i < launches; i++) commands[i] = &command;
    size_t done;
    kvm_error error;
    return gpu_execute(&s->queue, commands, launches, &done, &error);
}

/* Returns the share of the time that the same work would have taken in one dispatch for each launch. */
static double run_batch(simulation *s, size_t launches, uint32_t blocks) {
    double start = s->now;
    uint64_t before = s->blocks_done;
    ck_assert_int_eq(try_batch(s, launches, blocks, s->trips), KVM_OK);
    ck_assert_uint_eq(s->blocks_done - before, launches * blocks);
    return (double)launches * ceil((double)blocks / s->wave) * s->trips * s->trip_ns / (s->now - start);
}

START_TEST(rounds_grow_to_the_target_and_stay_there)
{
    const double wave_ns[] = {2e4, 3e5, 4e6};
    simulation *s = new_either_gpu(_i, 100, wave_ns[_i / 2] / 100);
    ck_assert_double_ge(run_batch(s, 1, (uint32_t)(WAVE * 5e8 / wave_ns[_i / 2])), 0.85);
    /* Where the width is a guess, one round may try twice the blocks. */
    ck_assert_uint_le(s->long_rounds, s->traits.may_be_wider);
    ck_assert_double_le(s->longest_round, 2.1 * GPU_ROUND_NS);
}
END_TEST

START_TEST(slow_blocks_still_fill_the_device)
{
    const double wave_ns[] = {30 * MS, 49 * MS, 60 * MS, 300 * MS};
    simulation *s = new_either_gpu(_i, 10000, wave_ns[_i / 2] / 10000);
    ck_assert_double_ge(run_batch(s, 1, 100 * WAVE), s->traits.may_be_wider ? 0.7 : 0.99);
    ck_assert_double_le(s->longest_round, 2.1 * wave_ns[_i / 2]);
}
END_TEST

START_TEST(a_launch_of_one_wave_is_one_dispatch_from_the_start)
{
    simulation *s = new_either_gpu(_i, 10000, 3000);
    run_batch(s, 1, s->traits.processors * 4);
    ck_assert_uint_eq(s->dispatches, 1);
}
END_TEST

START_TEST(costs_that_rise_midway_make_one_long_round)
{
    simulation *s = new_either_gpu(_i, 1000, 200);
    s->change_at = UINT64_C(2000) * WAVE;
    s->factor = 20;
    run_batch(s, 1, 3000 * WAVE);
    ck_assert_uint_le(s->long_rounds, 1 + s->traits.may_be_wider);
    ck_assert_double_le(s->now, 1.1 * (2000 + 1000 * s->factor) * 1000 * s->trip_ns);
}
END_TEST

START_TEST(costs_that_fall_midway_let_slices_grow)
{
    simulation *s = new_either_gpu(_i, 1000, 40000);
    s->change_at = UINT64_C(10) * WAVE;
    s->factor = 0.001;
    run_batch(s, 1, 10000 * WAVE);
    ck_assert_uint_ge(s->widest, 20 * (uint64_t)WAVE);
    ck_assert_double_le(s->longest_round, 2.1 * 40 * MS);
}
END_TEST

START_TEST(cheap_data_cannot_lift_the_worst_case)
{
    enum { BOUND = 16000 };
    simulation *s = new_stated_gpu(1, 1);
    ck_assert_int_eq(try_batch(s, 1, 10000 * WAVE, BOUND), KVM_OK);
    ck_assert_uint_gt(s->widest, WAVE);
    ck_assert_uint_le(s->widest / WAVE * BOUND, s->traits.policy.most_instructions / 8);
}
END_TEST

START_TEST(compiling_in_the_first_dispatch_shrinks_nothing)
{
    simulation *cold = new_stated_gpu(10, 100), *warm = new_stated_gpu(10, 100);
    cold->cold_ns = 1000.0 * MS;
    run_batch(cold, 1, 5000 * WAVE);
    run_batch(warm, 1, 5000 * WAVE);
    ck_assert_uint_le(cold->dispatches, warm->dispatches + 1);
}
END_TEST

START_TEST(fuel_outgrows_a_dear_pause)
{
    const double pause_ns[] = {0, 20 * MS, 49 * MS, 80 * MS, 300 * MS};
    simulation *s = new_stated_gpu(20000000, 1000);
    s->pause_ns = pause_ns[_i];
    ck_assert_double_ge(run_batch(s, 1, 2), s->pause_ns ? 0.3 : 0.99);
    ck_assert_double_le(s->longest_round, fmax(1.2 * GPU_ROUND_NS, 4 * s->pause_ns));
}
END_TEST

START_TEST(fuel_follows_a_loop_that_becomes_costly)
{
    simulation *s = new_stated_gpu(2000000, 100);
    s->change_at = 2;
    s->factor = 10;
    run_batch(s, 4, 1);
    ck_assert_uint_le(s->long_rounds, 2);
    ck_assert_uint_le(s->rounds, 1.2 * s->now / GPU_ROUND_NS);
}
END_TEST

START_TEST(a_chain_learns_the_fuel_that_it_needs)
{
    simulation *s = new_stated_gpu(20000, 10);
    run_batch(s, MOST_LAUNCHES, 1);
    ck_assert_uint_le(s->dispatches, MOST_LAUNCHES + 20);
    ck_assert_uint_le(s->rounds, 100);
}
END_TEST

START_TEST(a_chain_that_must_pause_is_not_sent_again_and_again)
{
    simulation *s = new_stated_gpu(250, 10);
    s->traits.forced.fuel = 100;
    run_batch(s, MOST_LAUNCHES, 1);
    ck_assert_uint_le(s->dispatches, 3 * MOST_LAUNCHES + 20);
}
END_TEST

START_TEST(slow_launches_of_one_block_do_not_hide_behind_a_wide_one)
{
    simulation *s = new_stated_gpu(10000, 500);
    run_batch(s, 1, 100 * WAVE);
    run_batch(s, MOST_LAUNCHES, 1);
    ck_assert_double_le(s->longest_round, 1.2 * GPU_ROUND_NS);
}
END_TEST

START_TEST(a_stop_waits_for_one_round_however_many_blocks_are_left)
{
    simulation *s = new_either_gpu(_i, _i / 2 % 2 ? 10000 : 10000000, 1000);
    s->stop_ns = 500 * MS;
    ck_assert_int_eq(try_batch(s, 1, _i / 4 ? 16000000 : 100 * WAVE, s->trips), KVM_ERROR_CANCELLED);
    ck_assert_double_le(s->now - s->stop_ns, 1.2 * GPU_ROUND_NS);
}
END_TEST

START_TEST(a_long_fill_goes_in_pieces_and_can_be_cancelled)
{
    simulation *s = new_stated_gpu(1, 1);
    s->stop_ns = _i * 500 * MS;
    kvm_command fill = {.kind = KVM_COMMAND_FILL,
                        .to = {&s->moved, 0},
                        .size = UINT64_C(12) << 33,
                        .pattern_size = 12,
                        .stop = &s->stop};
    size_t done;
    ck_assert_int_eq(gpu_execute(&s->queue, (kvm_command *[]){&fill}, 1, &done, &(kvm_error){0}),
                     _i ? KVM_ERROR_CANCELLED : KVM_OK);
    ck_assert(done == !_i && (_i ? s->now < s->stop_ns + 200 * MS : s->moved == fill.size));
}
END_TEST

/* Short launches, and ones that pause; with a compiler that works, and one that fails. */
START_TEST(a_kernel_is_specialised_once_that_is_worth_the_wait)
{
    simulation *s = new_stated_gpu(_i % 2 ? 1000000 : 1000, _i % 2 ? 300 : 10000);
    s->cannot_compile = _i / 2;
    for (bc_gpu_pace pace = BC_GPU_SHORT; pace <= BC_GPU_RESUMABLE; pace++)
        gpu_start_program(&s->programs[pace], s->programs[pace].interface, &s->traits);
    run_batch(s, MOST_LAUNCHES, WAVE);
    ck_assert_uint_eq(s->compilations, 1);
    ck_assert(s->compiled_at > 1000 * MS && s->compiled_at < 3000.0 * MS);
    ck_assert(s->cannot_compile ? !s->specialised_dispatches : s->specialised_dispatches > s->dispatches / 3);
}
END_TEST

START_TEST(a_print_that_never_fires_costs_no_wait)
{
    simulation *silent = new_stated_gpu(1, 100);
    prints = true;
    simulation *quiet = new_stated_gpu(1, 100);
    prints = false;
    run_batch(silent, MOST_LAUNCHES, WAVE);
    run_batch(quiet, MOST_LAUNCHES, WAVE);
    ck_assert_uint_eq(quiet->dispatches, MOST_LAUNCHES);
    ck_assert_uint_le(quiet->rounds, silent->rounds + 1);
}
END_TEST

/* A dispatch that was never sent, and one that cannot pause. */
START_TEST(a_false_report_loses_the_device)
{
    prints = true;
    simulation *s = new_gpu(1, 1);
    prints = false;
    s->false_ticket = _i ? 1 : UINT32_MAX;
    ck_assert_int_eq(try_batch(s, 1, 1, 1), KVM_ERROR_DEVICE);
    ck_assert(s->is_lost);
}
END_TEST

START_TEST(a_software_device_gets_the_same_for_each_core)
{
    simulation *s = new_stated_gpu(1000, 100);
    s->traits.processors = s->wave = 6;
    s->traits.processor_blocks = 1;
    s->traits.is_software = true;
    ck_assert_double_ge(run_batch(s, 1, 60000), 0.99);
    ck_assert_uint_eq(s->widest % 6, 0);
    ck_assert_double_le(s->longest_round, 1.2 * GPU_ROUND_NS);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("pacing");
    TCase *tests = add_case_with_arena(suite, "simulated");
    tcase_add_loop_test(tests, rounds_grow_to_the_target_and_stay_there, 0, 6);
    tcase_add_loop_test(tests, slow_blocks_still_fill_the_device, 0, 8);
    tcase_add_loop_test(tests, a_launch_of_one_wave_is_one_dispatch_from_the_start, 0, 2);
    tcase_add_loop_test(tests, costs_that_rise_midway_make_one_long_round, 0, 2);
    tcase_add_loop_test(tests, costs_that_fall_midway_let_slices_grow, 0, 2);
    tcase_add_test(tests, cheap_data_cannot_lift_the_worst_case);
    tcase_add_test(tests, compiling_in_the_first_dispatch_shrinks_nothing);
    tcase_add_loop_test(tests, fuel_outgrows_a_dear_pause, 0, 5);
    tcase_add_test(tests, fuel_follows_a_loop_that_becomes_costly);
    tcase_add_test(tests, a_chain_learns_the_fuel_that_it_needs);
    tcase_add_test(tests, a_chain_that_must_pause_is_not_sent_again_and_again);
    tcase_add_test(tests, slow_launches_of_one_block_do_not_hide_behind_a_wide_one);
    tcase_add_loop_test(tests, a_stop_waits_for_one_round_however_many_blocks_are_left, 0, 8);
    tcase_add_loop_test(tests, a_long_fill_goes_in_pieces_and_can_be_cancelled, 0, 2);
    tcase_add_loop_test(tests, a_kernel_is_specialised_once_that_is_worth_the_wait, 0, 4);
    tcase_add_test(tests, a_print_that_never_fires_costs_no_wait);
    tcase_add_loop_test(tests, a_false_report_loses_the_device, 0, 2);
    tcase_add_test(tests, a_software_device_gets_the_same_for_each_core);
    return run_suite(suite);
}
