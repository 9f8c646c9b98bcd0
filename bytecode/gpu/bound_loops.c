/* Records each loop's start, bound and step as terms over the inputs, so that a launch can tell from its own
 * arguments whether it is short. For `for i in lid.x, n`, in a block of 64:
 *
 *     start: unknown, at most 63      bound: the input n      step: the constant 1
 *
 * A loop that is called bounded here is never polled or paused. */
#include "bytecode/analysis/loops.h"
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

enum {
    /* Retries have no bound, but every one means that another thread has succeeded. */
    RETRY_ITERATIONS = 1024,
    MOST_TERM_DEPTH = 5,
    MOST_BRIEF_ITERATIONS = 1024,
    MOST_BRIEF_INSTRUCTIONS = 1 << 18,
    /* Brief loops are part of a resumable kernel's upkeep. */
    MOST_BRIEF_ITERATIONS_IN_ALL = 1536
};

typedef struct finder {
    bc_gpu_lowering *g;
    const bc_inst *insts;
    bc_loops loops;
    const uint32_t *assignments;
    const uint64_t *costs;   /* of the instructions before each */
    uint32_t *input_numbers; /* for each value, plus one */
} finder;

static const bc_inst *definition(const finder *f, bc_ref ref) {
    return f->assignments[ref] < BC_ASSIGNED_OFTEN ? &f->insts[f->assignments[ref]] : NULL;
}

static uint32_t add_term(finder *f, bc_gpu_term term) {
    BC_PUSH(f->g->arena, f->g->terms, term);
    return f->g->terms.count - 1;
}

static uint32_t unknown(finder *f, kvm_scalar type) {
    return add_term(f, (bc_gpu_term){.op = BC_GPU_TERM_UNKNOWN, .result = type, .bits = bc_type_mask(type)});
}

static uint32_t term_of(finder *f, bc_ref ref, unsigned depth);

static uint32_t term_of_result(finder *f, const bc_inst *inst, unsigned depth) {
    const bc_code *code = f->g->code;
    bc_gpu_term term = {.op = inst->op,
                        .result = bc_scalar_of(code, inst->dst[0]),
                        .operand_count = (uint8_t)inst->src_count};
    /* Floats would depend on the host's rounding mode, and in a `fast` kernel on the device. */
    if (!depth || !bc_can_eval(inst->op) || bc_is_float(bc_scalar_of(code, inst->src[0])))
        return unknown(f, term.result);
    for (unsigned k = 0; k < inst->src_count; k++) term.operands[k] = term_of(f, inst->src[k], depth - 1);
    return add_term(f, term);
}

static uint32_t term_of(finder *f, bc_ref ref, unsigned depth) {
    if (definition(f, ref)) return term_of_result(f, definition(f, ref), depth);
    bc_value value = f->g->code->values.at[ref];
    bc_gpu_term term = {
        .op = BC_GPU_TERM_UNKNOWN, .result = value.type.scalar, .bits = bc_type_mask(value.type.scalar)};
    if (value.kind == BC_CONSTANT) {
        term.op = BC_GPU_TERM_CONSTANT;
        term.bits = value.bits;
    } else if (value.kind == BC_BUILTIN && value.bits == BC_LID) {
        term.bits = f->g->interface.workgroup[value.component - 1] - 1;
    } else if (f->input_numbers[ref]) {
        term.op = BC_GPU_TERM_INPUT;
        term.input = f->g->inputs.at[f->input_numbers[ref] - 1];
    }
    return add_term(f, term);
}

/* `for i in base, base + n` goes round as `for i in 0, n` does, or not at all. Returns n, or BC_NONE. */
static bc_ref distance(const finder *f, const bc_loop_facts *loop) {
    const bc_code *code = f->g->code;
    const bc_induction *counter = loop->counter;
    bool steps_by_one = bc_is_constant(code, counter->step) && code->values.at[counter->step].bits == 1;
    if (loop->counting.test != BC_LE || loop->counting.counter_is_first || loop->counting.updates_first ||
        !(counter->op == BC_STEP_UP || (counter->op == BC_ADD && steps_by_one)) ||
        counter->initial == BC_NONE)
        return BC_NONE;
    const bc_inst *initial = &f->insts[counter->initial];
    const bc_inst *sum = definition(f, bc_source_of(&f->loops, code, loop->bound));
    for (unsigned k = 0; sum && sum->op == BC_ADD && bc_keeps_bits(code, initial) && k < 2; k++)
        if (bc_have_same_bits(&f->loops, code, sum->src[k], initial->src[0])) return sum->src[!k];
    return BC_NONE;
}

static void describe_counter(finder *f, const bc_loop_facts *facts, bc_gpu_loop *loop) {
    const bc_induction *counter = facts->counter;
    bc_ref span = distance(f, facts);
    loop->counting = facts->counting;
    loop->step = term_of(f, counter->step, MOST_TERM_DEPTH);
    loop->bound = term_of(f, span != BC_NONE ? span : facts->bound, MOST_TERM_DEPTH);
    if (span != BC_NONE) {
        loop->counting.test_type = bc_unsigned(loop->counting.test_type);
        loop->start =
            add_term(f, (bc_gpu_term){.op = BC_GPU_TERM_CONSTANT, .result = loop->counting.test_type});
    } else {
        loop->start = counter->initial != BC_NONE
                          ? term_of_result(f, &f->insts[counter->initial], MOST_TERM_DEPTH)
                          : unknown(f, loop->counting.update_type);
    }
}

static uint64_t own_instructions(const finder *f, const bc_loop_facts *loop) {
    uint64_t count = 0;
    for (uint32_t i = loop->first + 1; i < loop->last; i++) {
        count += f->costs[i + 1] - f->costs[i];
        if (f->insts[i].op == BC_LOOP) i = bc_loop_at(&f->loops, i)->last;
    }
    return count;
}

static bc_gpu_loop describe(finder *f, const bc_loop_facts *facts) {
    bc_gpu_loop loop = {.depth = facts->depth,
                        .weight = (uint32_t)bc_gpu_weigh(f->g, own_instructions(f, facts))};
    if (f->insts[facts->first].aux & BC_GPU_RETRIES)
        loop.fixed_iterations = RETRY_ITERATIONS;
    else if (!facts->repeats)
        loop.fixed_iterations = BC_GPU_LAST_ITERATIONS;
    else if (facts->counter)
        describe_counter(f, facts, &loop);
    else
        f->g->interface.has_unbounded_loop = true;
    return loop;
}

static void mark_brief_loops(bc_gpu_lowering *g, const bc_loops *loops) {
    uint64_t allowed = g->pace == BC_GPU_RESUMABLE ? MOST_BRIEF_ITERATIONS_IN_ALL : UINT64_MAX;
    for (uint32_t first = 0, end; first < g->loops.count; first = end) {
        end = first;
        bool is_heavy = bc_gpu_count_nest(g->loops.at, g->loops.count, &end, g->terms.at, NULL, true) >
                        bc_gpu_weigh(g, MOST_BRIEF_INSTRUCTIONS);
        end = first;
        uint64_t iterations = bc_gpu_count_nest(g->loops.at, g->loops.count, &end, g->terms.at, NULL, false);
        if (is_heavy || iterations > MOST_BRIEF_ITERATIONS || iterations > allowed ||
            g->loops.at[first].fixed_iterations == RETRY_ITERATIONS) {
            end = first + 1;
            continue;
        }
        allowed -= iterations;
        for (uint32_t n = first; n < end; n++)
            g->code->insts.at[loops->all.at[n].first].aux |=
                (uint32_t)bc_gpu_count_iterations(&g->loops.at[n], g->terms.at, NULL)
                << BC_GPU_ITERATIONS_SHIFT;
    }
}

void bc_gpu_bound_loops(bc_gpu_lowering *g) {
    const bc_code *code = g->code;
    if (!bc_contains(code, BC_LOOP)) return;
    bc_arena *scratch = bc_arena_child(g->arena);
    finder f = {.g = g,
                .insts = code->insts.at,
                .loops = bc_find_loops(scratch, code),
                .assignments = bc_find_assignments(scratch, code),
                .costs = bc_gpu_sum_costs(scratch, g),
                .input_numbers = BC_NEW(scratch, uint32_t, code->values.count)};
    for (uint32_t k = 0; k < code->params.count; k++) f.input_numbers[code->params.at[k]] = k + 1;
    BC_EACH (const bc_loop_facts, facts, f.loops.all) {
        bc_gpu_loop loop = describe(&f, facts);
        BC_PUSH(g->arena, g->loops, loop);
    }
    mark_brief_loops(g, &f.loops);
    bc_arena_free(scratch);
}
