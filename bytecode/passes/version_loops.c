/* Adds a copy of an innermost loop without the checks that one test before it can decide.
 *
 *     for i in 0, n                  if n <= len x
 *         check i < len x                for i in 0, n
 *         v = load x[i]        =>            v = load x[i]
 *     end                                end
 *                                    else
 *                                        the loop as it was
 *                                    end
 *
 * A thread that would trap takes the loop as it was, and so traps at the same point with the same values.
 *
 * The pass follows the 32-bit integers that change by a fixed step on each trip, through the instructions
 * that stand directly in the loop. The test adds, multiplies and compares u32s, as an address does: it rests
 * on none of the arithmetic that drivers have got wrong. */
#include "bytecode/analysis/loops.h"
#include "bytecode/eval.h"
#include "bytecode/passes/passes.h"

enum { LONGEST_LOOP = 512, MOST_GROWTH = 8192 };

/* first + trip * step, modulo 2^32. Both are u32 values that exist before the loop. */
typedef struct line {
    bc_ref first, step;
} line;

static const line unknown = {BC_NONE, BC_NONE};

typedef struct versioner {
    bc_builder b;
    const bc_inst *insts; /* the code as it was */
    const uint32_t *partners;
    bc_loops loops;
    const bc_loop_facts *loop; /* the current one */
    line *lines;               /* for each register that it assigns */
    bc_ref last_trip;          /* the number of the last trip that passes the exit, if any does */
    bc_ref is_safe;            /* the test so far, or BC_NONE */
} versioner;

static bool is_word(const versioner *v, bc_ref ref) {
    return bc_scalar_of(v->b.code, ref) == KVM_U32 || bc_scalar_of(v->b.code, ref) == KVM_I32;
}

static bool is_invariant(const versioner *v, bc_ref ref) {
    return bc_is_invariant(&v->loops, v->loop, ref);
}

static uint32_t value_of(const versioner *v, bc_ref constant) {
    return (uint32_t)v->b.code->values.at[constant].bits;
}

static bc_ref u32(versioner *v, uint32_t value) {
    return bc_constant(v->b.code, KVM_U32, value);
}

static bc_ref as_u32(versioner *v, bc_ref ref) {
    return bc_is_constant(v->b.code, ref) ? u32(v, value_of(v, ref)) : bc_bits(&v->b, KVM_U32, ref);
}

static bc_ref combine(versioner *v, bc_op op, bc_ref x, bc_ref y) {
    if (op == BC_MUL && (x == u32(v, 0) || y == u32(v, 0))) return u32(v, 0);
    if (!bc_is_constant(v->b.code, x) || !bc_is_constant(v->b.code, y)) return bc_op2(&v->b, op, x, y);
    return u32(v, (uint32_t)bc_eval(op, KVM_U32, KVM_U32, value_of(v, x), value_of(v, y), 0));
}

static void require(versioner *v, bc_op comparison, bc_ref x, bc_ref y) {
    bc_ref holds = bc_op2(&v->b, comparison, x, y);
    v->is_safe = v->is_safe == BC_NONE ? holds : bc_op2(&v->b, BC_AND, v->is_safe, holds);
}

/* The next instruction that stands directly in the loop. */
static uint32_t after(const versioner *v, uint32_t at) {
    while (v->insts[at].op == BC_IF || v->insts[at].op == BC_ELSE) at = v->partners[at];
    return at + 1;
}

/* ---- Lines ---- */

static void start_lines(versioner *v) {
    for (const bc_inst *inst = &v->insts[v->loop->first]; inst < &v->insts[v->loop->last]; inst++)
        for (unsigned k = 0; k < inst->dst_count; k++) v->lines[inst->dst[k]] = unknown;
    BC_EACH (const bc_induction, induction, v->loop->inductions) {
        bc_op op = induction->op;
        /* A STEP_ instruction falls short of its step only once the loop is over. */
        bool is_steady = op == BC_ADD || op == BC_SUB || (bc_is_step(op) && induction == v->loop->counter);
        if (!is_steady || !is_word(v, induction->variable)) continue;
        bc_ref step = as_u32(v, induction->step);
        if (op == BC_SUB || op == BC_STEP_DOWN) step = combine(v, BC_SUB, u32(v, 0), step);
        v->lines[induction->variable] =
            (line){as_u32(v, induction->start != BC_NONE ? induction->start : induction->variable), step};
    }
}

static line line_of(versioner *v, bc_ref ref) {
    if (!is_word(v, ref)) return unknown;
    return is_invariant(v, ref) ? (line){as_u32(v, ref), u32(v, 0)} : v->lines[ref];
}

static line line_of_result(versioner *v, const bc_inst *inst) {
    bc_op op = inst->op;
    if (!is_word(v, inst->dst[0])) return unknown;
    if (op == BC_COPY || op == BC_BITS) return line_of(v, inst->src[0]);
    if (op != BC_ADD && op != BC_SUB && op != BC_MUL && op != BC_SHL) return unknown;
    line x = line_of(v, inst->src[0]), y = line_of(v, inst->src[1]);
    if (x.first == BC_NONE || y.first == BC_NONE) return unknown;
    bc_ref first = combine(v, op, x.first, y.first);
    if (op == BC_ADD || op == BC_SUB) return (line){first, combine(v, op, x.step, y.step)};
    if (y.step == u32(v, 0)) return (line){first, combine(v, op, x.step, y.first)};
    return op == BC_MUL && x.step == u32(v, 0) ? (line){first, combine(v, op, x.first, y.step)} : unknown;
}

static void step_over(versioner *v, uint32_t at) {
    const bc_inst *inst = &v->insts[at];
    line result = inst->dst_count == 1 ? line_of_result(v, inst) : unknown;
    for (const bc_inst *end = &v->insts[after(v, at)]; inst < end; inst++)
        for (unsigned k = 0; k < inst->dst_count; k++) v->lines[inst->dst[k]] = result;
}

/* ---- The test ---- */

/* Follows the lines as far as the exit, and writes the code that finds the last trip. */
static bool count_trips(versioner *v) {
    const bc_loop_facts *loop = v->loop;
    bool down = loop->counting.counter_is_first;
    start_lines(v);
    line counter = unknown;
    for (uint32_t at = loop->first + 1; at < loop->exit; step_over(v, at), at = after(v, at))
        if (at == loop->test) counter = line_of(v, v->insts[at].src[!down]);
    if (counter.first == BC_NONE) return false;
    bc_ref one = u32(v, 1), bound = as_u32(v, loop->bound);
    bc_ref step = down ? combine(v, BC_SUB, u32(v, 0), counter.step) : counter.step;
    bc_ref distance = combine(v, BC_SUB, down ? counter.first : bound, down ? bound : counter.first);
    bc_ref span = v->last_trip = combine(v, BC_SUB, distance, one);
    if (step == one) return true;
    v->last_trip = combine(v, BC_DIV, span, combine(v, BC_MAX, step, one));
    /* This confirms the quotient, and fails for a step of 0. */
    require(v, BC_LT, combine(v, BC_SUB, span, combine(v, BC_MUL, v->last_trip, step)), step);
    if (bc_is_step(loop->counter->op)) return true;
    /* The counter must not leap over the bound and wrap. */
    uint32_t least = bc_is_signed(loop->counting.test_type) ? 1u << 31 : 0;
    bc_ref beyond = combine(v, BC_SUB, down ? bound : u32(v, least - 1), down ? u32(v, least) : bound);
    require(v, BC_LE, combine(v, BC_SUB, step, one), beyond);
    return true;
}

/* The first index is within the array, and the rest do not go further than there is room for. */
static void require_within(versioner *v, line index, bc_ref length) {
    require(v, BC_LT, index.first, length);
    if (index.step == u32(v, 0)) return;
    bc_ref room = combine(v, BC_SUB, combine(v, BC_SUB, length, index.first), u32(v, 1)), step = index.step;
    /* A step that is no constant falls only with the counter. A wrong guess makes it huge, and fails. */
    bool falls =
        bc_is_constant(v->b.code, step) ? value_of(v, step) > INT32_MAX : v->loop->counting.counter_is_first;
    if (falls) room = index.first, step = combine(v, BC_SUB, u32(v, 0), step);
    if (step != u32(v, 1)) require(v, BC_EQ, combine(v, BC_MULHI, v->last_trip, step), u32(v, 0));
    require(v, BC_LE, combine(v, BC_MUL, v->last_trip, step), room);
}

/* Adds to the test what makes this check pass on every trip, if it can. */
static bool decide(versioner *v, const bc_inst *check) {
    if (check->op == BC_CHECK_DIVISOR && is_invariant(v, check->src[0])) {
        require(v, BC_NE, check->src[0], bc_constant(v->b.code, bc_scalar_of(v->b.code, check->src[0]), 0));
        return true;
    }
    if (check->op != BC_CHECK_INDEX || !is_invariant(v, check->src[1])) return false;
    line index = line_of(v, check->src[0]);
    if (index.first != BC_NONE) require_within(v, index, check->src[1]);
    return index.first != BC_NONE;
}

static bool is_candidate(const versioner *v) {
    const bc_loop_facts *loop = v->loop;
    if (!loop->counter || !loop->is_innermost || loop->last - loop->first > LONGEST_LOOP) return false;
    /* Threads that cooperate must take the same copy. */
    for (const bc_inst *inst = &v->insts[loop->first]; inst < &v->insts[loop->last]; inst++)
        if (bc_op_is(inst->op, BC_IS_WARP | BC_IS_BLOCK)) return false;
    return v->insts[loop->exit].op == BC_BREAK && loop->counting.test == BC_LE &&
           is_invariant(v, loop->bound);
}

static bool write_versions(versioner *v) {
    const bc_loop_facts *loop = v->loop;
    bool is_decided[LONGEST_LOOP + 1] = {0}, gains = false;
    v->is_safe = BC_NONE;
    if (!count_trips(v)) return false;
    for (uint32_t at = loop->exit + 1; at < loop->last; step_over(v, at), at = after(v, at))
        gains |= is_decided[at - loop->first] = decide(v, &v->insts[at]);
    if (!gains) return false;
    bc_if(&v->b, v->is_safe);
    for (uint32_t at = loop->first; at <= loop->last; at++)
        if (!is_decided[at - loop->first]) bc_add_copy(v->b.code, &v->insts[at]);
    bc_else(&v->b);
    bc_add_copy(v->b.code, &v->insts[loop->first])->is_cold = true;
    for (uint32_t at = loop->first + 1; at <= loop->last; at++) bc_add_copy(v->b.code, &v->insts[at]);
    bc_end(&v->b);
    return true;
}

bool bc_version_loops(bc_code *code) {
    if (!bc_contains(code, BC_LOOP)) return false;
    bc_arena *scratch = bc_arena_child(code->arena);
    uint32_t length = code->insts.count;
    versioner v = {.b.code = code,
                   .insts = bc_duplicate(scratch, code->insts.at, length, sizeof(bc_inst)),
                   .partners = bc_partners(scratch, code),
                   .loops = bc_find_loops(scratch, code),
                   .lines = BC_NEW(scratch, line, code->values.count)};
    code->insts.count = 0;
    for (uint32_t at = 0; at < length; at++) {
        uint32_t before = code->insts.count;
        v.loop = v.insts[at].op == BC_LOOP ? bc_loop_at(&v.loops, at) : NULL;
        v.b = (bc_builder){code, v.insts[at].loc, v.insts[at].origin};
        if (v.loop && before < at + MOST_GROWTH && is_candidate(&v) && write_versions(&v)) {
            at = v.loop->last;
        } else {
            code->insts.count = before;
            BC_PUSH(code->arena, code->insts, v.insts[at]);
        }
    }
    bc_arena_free(scratch);
    if (code->insts.count == length) return false;
    bc_split_registers(code);
    return true;
}
