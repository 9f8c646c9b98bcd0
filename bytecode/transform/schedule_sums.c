/* How much scratch each sum of a launch gets, and how often the kernel runs.
 *
 *   few terms beside the cells   a hash table with two slots for each term
 *   else, if that is not much    a slot for each cell
 *   else, if the kernel can      a window of cells, and one run of the kernel for each window
 *   be repeated
 *   else                         the same choices with all the memory that there is; and last, a hash table
 * of that size, which may fill up */
#include "bytecode/analysis/array_uses.h"
#include "bytecode/support/error.h"
#include "bytecode/transform/accumulator.h"
#include "bytecode/transform/atomics.h"

#include <inttypes.h>
#include <math.h>

enum {
    FEWEST_HASHED_SLOTS = 64,
    MOST_FINISHING_THREADS = 1 << 17, /* they stride through the list */
    USUAL_RUNS = 16,                  /* a window grows rather than have more than these */
    ALIGNMENT = 256
};

typedef struct sum {
    uint32_t param;
    kvm_scalar type;
    uint32_t cells, slots;
    bool is_hashed;
    double terms;
    uint64_t offset; /* in the scratch */
} sum;

static uint32_t count_rows(kvm_scalar type, bool is_hashed) {
    return BC_ACCUMULATOR_FIRST_WORD + bc_accumulator_words(type) + is_hashed;
}

static double slots_in(const sum *s, uint64_t bytes) {
    double columns = ((double)bytes - ALIGNMENT) / (4.0 * count_rows(s->type, true));
    return fmax(floor(columns) - BC_ACCUMULATOR_HEADER, FEWEST_HASHED_SLOTS);
}

static void size_scratch(sum *s, bc_scratch_budget budget, uint32_t most_runs) {
    double ample = slots_in(s, budget.ample), most = slots_in(s, budget.most);
    double hashed = fmax(2 * s->terms, FEWEST_HASHED_SLOTS), slots = fmin(hashed, s->cells);
    s->is_hashed = hashed < s->cells;
    if (slots > ample && most_runs > 1) {
        double window = fmin(fmax(ample, ceil((double)s->cells / fmin(USUAL_RUNS, most_runs))), most);
        if (window < slots && window * most_runs >= s->cells) {
            s->is_hashed = false;
            slots = window;
        }
    }
    s->is_hashed |= slots > most;
    s->slots = (uint32_t)fmin(slots, most);
}

static uint32_t count_runs(const sum *s) {
    return s->is_hashed || !s->cells ? 1 : (s->cells - 1) / s->slots + 1;
}

/* A sum that has no window left gets one that holds no cell. */
static uint32_t window_of(const sum *s, uint32_t run) {
    return run < count_runs(s) ? run * s->slots : UINT32_MAX;
}

static bc_stage_arg scratch_of(const sum *s) {
    return (bc_stage_arg){.source = BC_FROM_SCRATCH,
                          .shape = {count_rows(s->type, s->is_hashed), s->slots + BC_ACCUMULATOR_HEADER},
                          .bits = s->offset};
}

static bc_stage finishing_stage(bc_arena *arena, const bc_accumulation *a, const sum *s, uint32_t run,
                                bool is_last) {
    const bc_stage_arg args[] = {
        scratch_of(s),
        {.source = BC_FROM_VIEW, .param = s->param, .shape = {s->cells, bc_scalar_size(s->type) / 4}},
        {.source = BC_FROM_NUMBER, .bits = window_of(s, run)},
        {.source = BC_FROM_NUMBER, .bits = is_last ? 0 : window_of(s, run + 1)}};
    double listed = run < count_runs(s) ? fmin(s->slots, s->terms) : 0;
    return (bc_stage){.kernel = a->finish[s->type == KVM_F64],
                      .threads = {(uint32_t)fmax(fmin(listed, MOST_FINISHING_THREADS), 1), 1, 1},
                      .args = bc_duplicate(arena, args, BC_COUNT(args), sizeof *args),
                      .cleans_scratch = true};
}

static uint32_t count_cells(bc_arena *arena, const bc_param *param, const uint32_t *shape, kvm_error *error) {
    double cells = param->type.components;
    for (unsigned d = 0; d < param->type.rank; d++) cells *= shape[d];
    if (cells < UINT32_MAX - BC_ACCUMULATOR_HEADER) return (uint32_t)cells;
    bc_fail(error, KVM_ERROR_UNSUPPORTED,
            "'%s' has %.0f scalars, and an exact sum on this device has fewer than %" PRIu32, param->name,
            cells, UINT32_MAX - BC_ACCUMULATOR_HEADER);
    bc_hint(error, "split the array, or mark the kernel 'fast'");
    bc_throw(arena, KVM_ERROR_UNSUPPORTED);
}

bc_stages bc_schedule_sums(bc_arena *arena, const bc_accumulation *a, const uint32_t threads[3],
                           const bc_argument *args, const double *terms, bc_scratch_budget budget,
                           kvm_error *error) {
    const bc_function *source = a->source;
    uint32_t count = (uint32_t)__builtin_popcountll(source->array_uses->sums), runs = 1;
    uint32_t most_runs = bc_can_repeat(source) ? BC_MAX_STAGES / (1 + count) : 1;
    sum *sums = BC_NEW(arena, sum, count), *s = sums;
    bc_stage_arg *main_args = BC_NEW(arena, bc_stage_arg, source->params.count + count);
    bc_stages stages = {0};
    for (uint32_t p = 0; p < source->params.count; p++) {
        main_args[p] = (bc_stage_arg){.source = BC_FROM_LAUNCH, .param = p};
        if (!bc_is_sum(source, p)) continue;
        const bc_param *param = &source->params.at[p];
        *s = (sum){.param = p,
                   .type = param->type.scalar,
                   .cells = count_cells(arena, param, args[p].shape, error),
                   .terms = terms[p],
                   .offset = stages.scratch_size};
        size_scratch(s, (bc_scratch_budget){budget.ample / count, budget.most / count}, most_runs);
        if (count_runs(s) > runs) runs = count_runs(s);
        bc_stage_arg scratch = main_args[source->params.count + (s - sums)] = scratch_of(s);
        uint64_t bytes = 4 * (uint64_t)scratch.shape[0] * scratch.shape[1];
        stages.scratch_size += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        s++;
    }

    bc_stage main_stage = {a->kernel, {threads[0], threads[1], threads[2]}, main_args, false};
    for (uint32_t run = 0; run < runs; run++) {
        BC_PUSH(arena, stages.list, main_stage);
        for (s = sums; s < sums + count; s++)
            BC_PUSH(arena, stages.list, finishing_stage(arena, a, s, run, run + 1 == runs));
    }
    return stages;
}
