#include "bytecode/analysis/loops.h"

#include "bytecode/eval.h"

/* How many copies and changes of sign to look through. */
enum { MOST_COPIES = 5 };

typedef struct finder {
    bc_arena *arena;
    const bc_code *code;
    const uint32_t *partners;
    bc_loops loops;
    /* For each instruction: */
    uint32_t *enclosing; /* its innermost LOOP, or BC_NONE */
    uint32_t *arm_ends;  /* the ELSE or END that ends the arm or loop in which it stands */
    bool *is_steady;     /* every trip of that loop runs it, before it goes round again */
} finder;

/* ---- Assignments ---- */

static void list_assignments(finder *f) {
    const bc_code *code = f->code;
    uint32_t *starts = BC_NEW(f->arena, uint32_t, (size_t)code->values.count + 2);
    BC_EACH (const bc_inst, inst, code->insts)
        for (unsigned k = 0; k < inst->dst_count; k++) starts[inst->dst[k] + 2]++;
    for (bc_ref v = 0; v < code->values.count; v++) starts[v + 2] += starts[v + 1];
    f->loops.assigners = BC_NEW(f->arena, uint32_t, starts[code->values.count + 1]);
    for (uint32_t i = 0; i < code->insts.count; i++)
        for (unsigned k = 0; k < code->insts.at[i].dst_count; k++)
            f->loops.assigners[starts[code->insts.at[i].dst[k] + 1]++] = i;
    f->loops.starts = starts;
    f->loops.value_count = code->values.count;
}

/* Where in `assigners` those of a value begin that lie at or behind an instruction. */
static uint32_t first_assigner_from(const bc_loops *loops, bc_ref value, uint32_t inst) {
    uint32_t low = loops->starts[value], high = loops->starts[value + 1];
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (loops->assigners[middle] < inst)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool bc_is_invariant(const bc_loops *loops, const bc_loop_facts *loop, bc_ref value) {
    return value >= loops->value_count ||
           first_assigner_from(loops, value, loop->first) == first_assigner_from(loops, value, loop->last);
}

static uint32_t count_assigners(const bc_loops *loops, bc_ref value) {
    return loops->starts[value + 1] - loops->starts[value];
}

bc_ref bc_source_of(const bc_loops *loops, const bc_code *code, bc_ref value) {
    for (unsigned copies = 0; copies < MOST_COPIES && count_assigners(loops, value) == 1; copies++) {
        const bc_inst *inst = &code->insts.at[loops->assigners[loops->starts[value]]];
        if (!bc_keeps_bits(code, inst) || count_assigners(loops, inst->src[0]) > 1) break;
        value = inst->src[0];
    }
    return value;
}

bool bc_have_same_bits(const bc_loops *loops, const bc_code *code, bc_ref x, bc_ref y) {
    x = bc_source_of(loops, code, x), y = bc_source_of(loops, code, y);
    if (bc_is_constant(code, x) && bc_is_constant(code, y))
        return code->values.at[x].bits == code->values.at[y].bits;
    return x == y && count_assigners(loops, x) <= 1;
}

/* The only instruction of the loop that assigns a value, if every trip runs it; else BC_NONE. */
static uint32_t steady_assigner(const finder *f, const bc_loop_facts *loop, bc_ref value) {
    uint32_t k = first_assigner_from(&f->loops, value, loop->first);
    if (first_assigner_from(&f->loops, value, loop->last) != k + 1) return BC_NONE;
    uint32_t at = f->loops.assigners[k];
    return f->enclosing[at] == loop->first && f->is_steady[at] ? at : BC_NONE;
}

/* ---- Structure ---- */

typedef struct construct {
    uint32_t start, arm;
    uint32_t loop;      /* the innermost LOOP at or around it, or BC_NONE */
    bool was_reached;   /* its start; for an `if`, until an `else` uses that up */
    bool reaches_after; /* by a `break`, or from the end of an `if`'s first arm */
} construct;

static bc_loop_facts *loop_at(const finder *f, uint32_t first) {
    return &f->loops.all.at[f->loops.numbers[first]];
}

static void open_loop(finder *f, uint32_t first, uint32_t outer) {
    bc_loop_facts loop = {
        .first = first, .last = f->partners[first], .is_innermost = true, .most_trips = BC_ENDLESS};
    if (outer != BC_NONE) {
        loop_at(f, outer)->is_innermost = false;
        loop.depth = loop_at(f, outer)->depth + 1;
    }
    f->loops.numbers[first] = f->loops.all.count;
    BC_PUSH(f->arena, f->loops.all, loop);
}

/* Returns whether the instruction behind a jump is reached. */
static bool note_jump(finder *f, construct *top, const bc_inst *jump, bool is_reached) {
    if (jump->op == BC_CONTINUE) {
        loop_at(f, top->loop)->has_continue = true;
        loop_at(f, top->loop)->repeats |= is_reached;
    } else if (jump->op == BC_BREAK) {
        while (top->start != top->loop) top--;
        top->reaches_after |= is_reached;
    }
    return is_reached && jump->op != BC_RETURN && jump->src_count;
}

static void survey(finder *f) {
    const bc_code *code = f->code;
    construct open[BC_MAX_LOWERED_NESTING + 1], *top = open;
    *top = (construct){.start = BC_NONE, .arm = BC_NONE, .loop = BC_NONE};
    bool is_reached = true;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        f->enclosing[i] = top->loop;
        f->arm_ends[i] = top == open ? code->insts.count : f->partners[top->arm];
        f->is_steady[i] =
            top->loop != BC_NONE && top->start == top->loop && !loop_at(f, top->loop)->has_continue;
        if (inst->op == BC_IF || inst->op == BC_LOOP) {
            if (inst->op == BC_LOOP) open_loop(f, i, top->loop);
            top[1] = (construct){i, i, inst->op == BC_LOOP ? i : top->loop, is_reached, false};
            top++;
        } else if (inst->op == BC_ELSE) {
            top->arm = i;
            top->reaches_after = is_reached;
            is_reached = top->was_reached;
            top->was_reached = false;
        } else if (inst->op == BC_END && top > open) {
            if (top->start == top->loop) loop_at(f, top->loop)->repeats |= is_reached;
            is_reached = top->reaches_after || (top->start != top->loop && (is_reached || top->was_reached));
            top--;
        } else if (inst->op == BC_RETURN || inst->op == BC_BREAK || inst->op == BC_CONTINUE) {
            is_reached = note_jump(f, top, inst, is_reached);
        }
    }
}

/* The next instruction that stands directly in the same loop. */
static uint32_t next_statement(const finder *f, uint32_t at) {
    const bc_inst *insts = f->code->insts.at;
    while (insts[at].op == BC_IF || insts[at].op == BC_ELSE || insts[at].op == BC_LOOP) at = f->partners[at];
    return at + 1;
}

/* ---- Induction variables ---- */

/* A register's bits, as an instruction reads them. */
typedef struct reading {
    bc_ref value;
    uint32_t at;
} reading;

/* What gave a value earlier in the same trip, or BC_NONE. */
static uint32_t earlier_assigner(const finder *f, const bc_loop_facts *loop, reading r) {
    uint32_t at = steady_assigner(f, loop, r.value);
    return at < r.at ? at : BC_NONE;
}

/* Follows copies back through the trip. */
static reading source_of(const finder *f, const bc_loop_facts *loop, reading r) {
    for (unsigned copies = 0; copies < MOST_COPIES; copies++) {
        uint32_t at = earlier_assigner(f, loop, r);
        if (at == BC_NONE || !bc_keeps_bits(f->code, &f->code->insts.at[at])) break;
        r = (reading){f->code->insts.at[at].src[0], at};
    }
    return r;
}

static void find_initial(const finder *f, const bc_loop_facts *loop, bc_induction *induction) {
    uint32_t k = first_assigner_from(&f->loops, induction->variable, loop->first);
    uint32_t at = k > f->loops.starts[induction->variable] ? f->loops.assigners[k - 1] : BC_NONE;
    induction->initial = induction->start = BC_NONE;
    if (at == BC_NONE || f->arm_ends[at] < loop->first || f->enclosing[at] != f->enclosing[loop->first])
        return;
    const bc_inst *initial = &f->code->insts.at[at];
    induction->initial = at;
    if (initial->op == BC_COPY && bc_is_constant(f->code, initial->src[0]))
        induction->start = initial->src[0];
}

static void try_induction(const finder *f, bc_loop_facts *loop, uint32_t update) {
    const bc_inst *inst = &f->code->insts.at[update];
    if (inst->dst_count != 1 || !bc_is_int(bc_scalar_of(f->code, inst->dst[0]))) return;
    bc_induction found = {.variable = inst->dst[0], .operation = update, .update = update};
    if (bc_keeps_bits(f->code, inst)) {
        found.operation = earlier_assigner(f, loop, source_of(f, loop, (reading){inst->src[0], update}));
        if (found.operation == BC_NONE) return;
        inst = &f->code->insts.at[found.operation];
    }
    found.op = inst->op;
    if (!bc_can_eval(found.op) || (inst->src_count != 2 && !bc_is_step(found.op))) return;
    for (unsigned k = 0; k <= bc_op_is(found.op, BC_IS_COMMUTES); k++) {
        found.step = inst->src[!k];
        if (source_of(f, loop, (reading){inst->src[k], found.operation}).value != found.variable ||
            !bc_is_invariant(&f->loops, loop, found.step) ||
            steady_assigner(f, loop, found.variable) != update)
            continue;
        find_initial(f, loop, &found);
        BC_PUSH(f->arena, loop->inductions, found);
        return;
    }
}

/* ---- The counter ---- */

static bool is_exit(const finder *f, uint32_t at) {
    const bc_inst *inst = &f->code->insts.at[at];
    if (inst->op != BC_IF) return inst->op == BC_BREAK && inst->src_count;
    const bc_inst *last = &f->code->insts.at[f->partners[at] - 1];
    return last->op == BC_BREAK && !last->src_count && f->is_steady[next_statement(f, at)];
}

/* A STEP_ instruction ends the loop only at the test that its `for` came with. */
static bool stops_at_test(const finder *f, const bc_loop_facts *loop, bc_counting c, bc_ref limit,
                          bc_ref bound) {
    if (c.test != BC_LE || c.updates_first || c.counter_is_first != (c.update == BC_STEP_DOWN)) return false;
    return bc_is_invariant(&f->loops, loop, limit) && bc_is_invariant(&f->loops, loop, bound) &&
           (limit == bound || bc_have_same_bits(&f->loops, f->code, limit, bound));
}

static bc_range range_of(const bc_code *code, bc_ref value, kvm_scalar type) {
    bool is_constant = value != BC_NONE && bc_is_constant(code, value);
    return (bc_range){is_constant ? code->values.at[value].bits : bc_type_mask(type), is_constant};
}

static bool try_counter(const finder *f, bc_loop_facts *loop, uint32_t test, unsigned side) {
    const bc_code *code = f->code;
    const bc_inst *inst = &code->insts.at[test];
    reading tested = source_of(f, loop, (reading){inst->src[side], test});
    uint32_t given_at = earlier_assigner(f, loop, tested);
    BC_EACH (const bc_induction, induction, loop->inductions) {
        if (tested.value != induction->variable && given_at != induction->operation) continue;
        const bc_inst *operation = &code->insts.at[induction->operation];
        bc_ref bound = inst->src[!side];
        bc_counting c = {.test = inst->op,
                         .update = (uint16_t)induction->op,
                         .test_type = bc_scalar_of(code, bound),
                         .update_type = bc_scalar_of(code, operation->dst[0]),
                         .counter_is_first = !side,
                         .updates_first = given_at != BC_NONE};
        if (bc_is_step(c.update) && !stops_at_test(f, loop, c, operation->src[2], bound)) return false;
        bc_range start = range_of(code, induction->start, c.update_type),
                 end = range_of(code, bound, c.test_type);
        loop->counter = induction;
        loop->test = test;
        loop->bound = bound;
        loop->counting = c;
        loop->most_trips = bc_count_trips(c, start, end, range_of(code, induction->step, c.update_type));
        loop->has_exact_trips = start.exact && end.exact && loop->most_trips != BC_ENDLESS;
        return true;
    }
    return false;
}

static void find_counter(const finder *f, bc_loop_facts *loop) {
    /* Each try searches the induction variables. */
    enum { MOST_EXITS_TRIED = 8 };
    const bc_inst *insts = f->code->insts.at;
    for (uint32_t at = loop->first + 1, tried = 0; at < loop->last && f->is_steady[at];
         at = next_statement(f, at)) {
        if (!is_exit(f, at)) continue;
        uint32_t test = earlier_assigner(f, loop, source_of(f, loop, (reading){insts[at].src[0], at}));
        if (test == BC_NONE ||
            (insts[test].op != BC_LE && insts[test].op != BC_LT && insts[test].op != BC_EQ))
            continue;
        loop->exit = at;
        if (try_counter(f, loop, test, 1) || try_counter(f, loop, test, 0) || ++tried == MOST_EXITS_TRIED)
            return;
    }
}

bc_loops bc_find_loops(bc_arena *arena, const bc_code *code) {
    if (!bc_contains(code, BC_LOOP)) return (bc_loops){0};
    bc_arena *scratch = bc_arena_child(arena);
    uint32_t count = code->insts.count;
    finder f = {.arena = arena,
                .code = code,
                .partners = bc_partners(scratch, code),
                .loops.numbers = BC_NEW(arena, uint32_t, count),
                .enclosing = BC_NEW(scratch, uint32_t, count),
                .arm_ends = BC_NEW(scratch, uint32_t, count),
                .is_steady = BC_NEW(scratch, bool, count)};
    list_assignments(&f);
    survey(&f);
    BC_EACH (bc_loop_facts, loop, f.loops.all) {
        for (uint32_t at = loop->first + 1; at < loop->last && f.is_steady[at]; at = next_statement(&f, at))
            try_induction(&f, loop, at);
        find_counter(&f, loop);
    }
    bc_arena_free(scratch);
    return f.loops;
}
