/* Finds the counter that ends each loop, and records its start, bound and step as terms over the inputs.
 * A loop that is called bounded here is never polled or paused, so each pattern must hold for any code. */
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

enum {
    /* Retries have no bound, but every one means that another thread has succeeded. */
    RETRY_PASSES = 1024,
    MOST_TERM_DEPTH = 5,
    MOST_BRIEF_PASSES = 1024,
    /* Brief loops are part of a resumable kernel's upkeep. */
    MOST_BRIEF_PASSES_IN_ALL = 1536
};

typedef struct assignments {
    uint32_t count, first, last;
} assignments;

typedef struct finder {
    bc_gpu_lowering *g;
    const bc_inst *insts;
    const uint32_t *partners;
    assignments *assigned;   /* for each value */
    uint32_t *input_numbers; /* for each value, plus one */
    uint32_t *enclosing;     /* for each instruction: its innermost LOOP, plus one */
    uint32_t *continues;     /* for each LOOP: its first CONTINUE, or 0 */
} finder;

static const bc_inst *definition(const finder *f, bc_ref ref) {
    return f->assigned[ref].count == 1 ? &f->insts[f->assigned[ref].first] : NULL;
}

static bool keeps_bits(const finder *f, const bc_inst *inst) {
    return inst && (inst->op == BC_COPY ||
                    (inst->op == BC_BITS && bc_is_int(bc_scalar_of(f->g->code, inst->src[0]))));
}

/* The value whose bits `ref` has. If that is a variable, `*read_at` becomes where it was read. */
static bc_ref source_of(const finder *f, bc_ref ref, uint32_t *read_at) {
    for (unsigned depth = 0; depth < MOST_TERM_DEPTH && keeps_bits(f, definition(f, ref)); depth++) {
        if (read_at) *read_at = f->assigned[ref].first;
        ref = definition(f, ref)->src[0];
    }
    return ref;
}

static const bc_inst *source_inst(const finder *f, bc_ref ref, bc_op op) {
    const bc_inst *inst = definition(f, source_of(f, ref, NULL));
    return inst && inst->op == op ? inst : NULL;
}

static bool same_bits(const finder *f, bc_ref x, bc_ref y) {
    const bc_code *code = f->g->code;
    x = source_of(f, x, NULL), y = source_of(f, y, NULL);
    if (bc_is_constant(code, x) && bc_is_constant(code, y))
        return code->values.at[x].bits == code->values.at[y].bits;
    return x == y && f->assigned[x].count <= 1;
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
        term.bits = f->g->interface.workgroup[value.part - 1] - 1;
    } else if (f->input_numbers[ref]) {
        term.op = BC_GPU_TERM_INPUT;
        term.input = f->g->inputs.at[f->input_numbers[ref] - 1];
    }
    return add_term(f, term);
}

static bool is_zero(const finder *f, bc_ref ref) {
    return bc_is_constant(f->g->code, ref) && !f->g->code->values.at[ref].bits;
}

/* Whether `ref` is the distance from the counter to its bound, in this trip of the loop at `start`. */
static bool is_what_is_left(const finder *f, bc_ref ref, const bc_inst *update, bc_ref bound,
                            uint32_t start) {
    bool down = update->op == BC_SUB;
    uint32_t read_at = start;
    if (source_of(f, ref, &read_at) == update->dst[0]) return down && read_at >= start && is_zero(f, bound);
    const bc_inst *left = source_inst(f, ref, BC_SUB), *clamp = source_inst(f, bound, BC_MAX);
    if (!left || left < &f->insts[start] || left->src[!down] != update->dst[0]) return false;
    if (same_bits(f, left->src[down], bound)) return true;
    /* A signed loop from 0 compares, unsigned, with max(bound, 0). */
    return !down && clamp && is_zero(f, clamp->src[1]) && !bc_is_signed(bc_scalar_of(f->g->code, bound)) &&
           same_bits(f, left->src[0], clamp->src[0]);
}

/* A `for` whose counter might wrap steps by min(what is left, step). Returns that step, or BC_NONE. */
static bc_ref saturating_step(const finder *f, const bc_inst *update, bc_ref bound, uint32_t start) {
    const bc_inst *least = source_inst(f, update->src[1], BC_MIN);
    if (!least || least < &f->insts[start] || bc_is_signed(bc_scalar_of(f->g->code, least->dst[0])))
        return BC_NONE;
    for (unsigned k = 0; k < 2; k++)
        if (is_what_is_left(f, least->src[k], update, bound, start)) return least->src[!k];
    return BC_NONE;
}

/* `for i in base, base + n` goes round as `for i in 0, n` does, or not at all. Returns n, or BC_NONE. */
static bc_ref distance(const finder *f, const bc_inst *initial, bc_ref bound) {
    const bc_inst *sum = source_inst(f, bound, BC_ADD);
    for (unsigned k = 0; sum && keeps_bits(f, initial) && k < 2; k++)
        if (same_bits(f, sum->src[k], initial->src[0])) return sum->src[!k];
    return BC_NONE;
}

static bool runs_each_trip(const finder *f, uint32_t start, uint32_t inst) {
    if (f->enclosing[inst] != start + 1 || (f->continues[start] && f->continues[start] < inst)) return false;
    uint32_t at = start + 1;
    while (at < inst) at = f->insts[at].op == BC_IF || f->insts[at].op == BC_ELSE ? f->partners[at] : at + 1;
    return at == inst;
}

/* Tries operand `side` of a test that ends the loop as its counter. */
static bool match_counter(finder *f, uint32_t start, uint32_t tested_at, unsigned side, bc_gpu_loop *loop) {
    const bc_code *code = f->g->code;
    const bc_inst *test = &f->insts[tested_at];
    uint32_t read_at = tested_at;
    bc_ref counter = source_of(f, test->src[side], &read_at), bound = test->src[!side];
    assignments assigned = f->assigned[counter];
    if (assigned.count != 2 || assigned.first > start || read_at < start ||
        !runs_each_trip(f, start, assigned.last))
        return false;
    const bc_inst *update = &f->insts[assigned.last], *initial = &f->insts[assigned.first];
    if (update->src_count != 2 || !bc_can_eval(update->op) || !bc_is_int(bc_scalar_of(code, counter)))
        return false;
    unsigned step_side = update->src[0] == counter;
    if (!step_side && (update->src[1] != counter || !bc_op_is(update->op, BC_IS_COMMUTES))) return false;

    bool updates_first = assigned.last < read_at,
         restarts = f->enclosing[assigned.first] == f->enclosing[start];
    bool is_for = !updates_first && test->op == BC_LE && update->op == (side ? BC_ADD : BC_SUB);
    bc_ref step = is_for && step_side ? saturating_step(f, update, bound, start) : BC_NONE;
    loop->saturates = step != BC_NONE;
    if (!loop->saturates) step = update->src[step_side];
    loop->test = test->op;
    loop->update = update->op;
    loop->test_type = bc_scalar_of(code, bound);
    loop->update_type = bc_scalar_of(code, counter);
    loop->counter_is_first = !side;
    loop->step = term_of(f, step, MOST_TERM_DEPTH);

    bool cannot_wrap = loop->saturates || (bc_is_constant(code, step) && code->values.at[step].bits == 1);
    bc_ref span = is_for && side && restarts && cannot_wrap ? distance(f, initial, bound) : BC_NONE;
    if (span != BC_NONE) {
        loop->test_type = bc_unsigned(loop->test_type);
        loop->start = add_term(f, (bc_gpu_term){.op = BC_GPU_TERM_CONSTANT, .result = loop->test_type});
        loop->bound = term_of(f, span, MOST_TERM_DEPTH);
        return true;
    }
    loop->bound = term_of(f, bound, MOST_TERM_DEPTH);
    loop->start = restarts ? term_of_result(f, initial, MOST_TERM_DEPTH) : unknown(f, loop->update_type);
    if (updates_first)
        loop->start = add_term(f, (bc_gpu_term){.op = update->op,
                                                .result = loop->update_type,
                                                .operand_count = 2,
                                                .operands = {loop->start, loop->step}});
    return true;
}

static bool match_exit(finder *f, uint32_t start, const bc_inst *exit, bc_gpu_loop *loop) {
    if (!exit->src_count) {
        loop->fixed_passes = 2;
        return true;
    }
    const bc_inst *test = definition(f, source_of(f, exit->src[0], NULL));
    if (!test || (test->op != BC_LE && test->op != BC_LT && test->op != BC_EQ)) return false;
    uint32_t tested_at = (uint32_t)(test - f->insts);
    return match_counter(f, start, tested_at, 1, loop) || match_counter(f, start, tested_at, 0, loop);
}

static uint32_t own_instructions(const finder *f, uint32_t start) {
    uint32_t count = 0;
    for (uint32_t i = start + 1; i < f->partners[start]; i++, count++)
        if (f->insts[i].op == BC_LOOP) i = f->partners[i];
    return count;
}

static bc_gpu_loop describe(finder *f, uint32_t start, uint32_t depth) {
    enum { MOST_EXITS_TRIED = 8 };
    bc_gpu_loop loop = {.depth = depth,
                        .weight = (uint32_t)bc_gpu_weigh(f->g, own_instructions(f, start)),
                        .fixed_passes = f->insts[start].aux & BC_GPU_RETRIES ? RETRY_PASSES : 0};
    uint32_t end = f->continues[start] ? f->continues[start] : f->partners[start];
    for (uint32_t i = start + 1, tried = 0; i < end && !loop.fixed_passes; i++) {
        const bc_inst *inst = &f->insts[i];
        if (inst->op == BC_BREAK && (!inst->src_count || tried++ < MOST_EXITS_TRIED) &&
            match_exit(f, start, inst, &loop))
            break;
        if (inst->op == BC_IF || inst->op == BC_LOOP) i = f->partners[i];
        if (f->insts[i].op == BC_ELSE) i = f->partners[i];
    }
    return loop;
}

static void survey(finder *f, uint32_t count) {
    for (uint32_t i = 0, loop = 0; i < count; i++) {
        const bc_inst *inst = &f->insts[i];
        f->enclosing[i] = loop;
        if (inst->op == BC_LOOP) loop = i + 1;
        if (inst->op == BC_END && f->partners[i] + 1 == loop) loop = f->enclosing[loop - 1];
        if (inst->op == BC_CONTINUE && !f->continues[f->partners[i]]) f->continues[f->partners[i]] = i;
        for (unsigned k = 0; k < inst->dst_count; k++) {
            assignments *assigned = &f->assigned[inst->dst[k]];
            if (!assigned->count++) assigned->first = i;
            assigned->last = i;
        }
    }
}

static void mark_brief_loops(bc_gpu_lowering *g, const uint32_t *starts) {
    uint64_t allowed = g->pace == BC_GPU_RESUMABLE ? MOST_BRIEF_PASSES_IN_ALL : UINT64_MAX;
    for (uint32_t first = 0, end; first < g->loops.count; first = end) {
        end = first;
        uint64_t passes = bc_gpu_count_nest(g->loops.at, g->loops.count, &end, g->terms.at, NULL, false);
        if (passes > MOST_BRIEF_PASSES || passes > allowed ||
            g->loops.at[first].fixed_passes == RETRY_PASSES) {
            end = first + 1;
            continue;
        }
        allowed -= passes;
        for (uint32_t n = first; n < end; n++)
            g->code->insts.at[starts[n]].aux |=
                (uint32_t)bc_gpu_count_passes(&g->loops.at[n], g->terms.at, NULL) << BC_GPU_PASSES_SHIFT;
    }
}

void bc_gpu_bound_loops(bc_gpu_lowering *g) {
    const bc_code *code = g->code;
    if (!bc_contains(code, BC_LOOP)) return;
    bc_arena *scratch = bc_arena_child(g->arena);
    uint32_t count = code->insts.count, *starts = BC_NEW(scratch, uint32_t, count);
    finder f = {.g = g,
                .insts = code->insts.at,
                .partners = bc_partners(scratch, code),
                .assigned = BC_NEW(scratch, assignments, code->values.count),
                .input_numbers = BC_NEW(scratch, uint32_t, code->values.count),
                .enclosing = BC_NEW(scratch, uint32_t, count),
                .continues = BC_NEW(scratch, uint32_t, count)};
    for (uint32_t k = 0; k < code->params.count; k++) f.input_numbers[code->params.at[k]] = k + 1;
    survey(&f, count);
    for (uint32_t i = 0, depth = 0; i < count; i++) {
        depth -= f.insts[i].op == BC_END && f.insts[f.partners[i]].op == BC_LOOP;
        if (f.insts[i].op != BC_LOOP) continue;
        bc_gpu_loop loop = describe(&f, i, depth++);
        g->interface.has_unbounded_loop |= !loop.test && !loop.fixed_passes;
        starts[g->loops.count] = i;
        BC_PUSH(g->arena, g->loops, loop);
    }
    mark_brief_loops(g, starts);
    bc_arena_free(scratch);
}
