/* Reshapes innermost loops so that a GPU's own compiler can make the most of them.
 *
 * That compiler neither unrolls a loop that has checks in it, nor starts a load before the check in front of
 * it has passed. So `versions` adds a copy without the checks that one test before the loop can decide:
 *
 *     for i in 0, n                  if n <= len x
 *         check i < len x                for i in 0, n
 *         v = load x[i]        =>            v = load x[i]
 *     end                                end
 *                                    else
 *                                        the loop as it was
 *                                    end
 *
 * `unroll_memory` then writes out short loops over shared and local arrays, and runs small loops that load
 * from other memory four trips at a time.
 *
 * Both follow the 32-bit integers that grow by a fixed step on each trip. They only look at the instructions
 * that stand directly in the loop, and so run on every trip that gets as far. */
#include "bytecode/analysis/loops.h"
#include "bytecode/eval.h"
#include "bytecode/passes/passes.h"

enum {
    LONGEST_LOOP = 512,
    MOST_TRIPS = 32,
    LONGEST_UNROLLED = 1024,
    MOST_GROWTH = 8192,
    GROUP = 4,
    LONGEST_GROUPED = 64
};

/* first + trip * step, modulo 2^32. Both are u32 values that exist before the loop. */
typedef struct line {
    bc_ref first, step;
} line;

static const line unknown = {BC_NONE, BC_NONE};

typedef struct shaper {
    bc_builder b;
    const bc_inst *insts; /* the code as it was */
    const uint32_t *partners;
    bc_loops loops;
    const bc_loop_facts *loop; /* the current one */
    line *lines;               /* for each register that it assigns */
} shaper;

static bool is_word(const shaper *s, bc_ref ref) {
    return bc_scalar_of(s->b.code, ref) == KVM_U32 || bc_scalar_of(s->b.code, ref) == KVM_I32;
}

static bool is_fixed(const shaper *s, bc_ref ref) {
    return bc_is_invariant(&s->loops, s->loop, ref);
}

static bool is_constant(const shaper *s, bc_ref ref) {
    return ref != BC_NONE && bc_is_constant(s->b.code, ref);
}

static uint32_t value_of(const shaper *s, bc_ref constant) {
    return (uint32_t)s->b.code->values.at[constant].bits;
}

static bc_ref as_u32(shaper *s, bc_ref ref) {
    return is_constant(s, ref) ? bc_int(&s->b, KVM_U32, value_of(s, ref)) : bc_bits(&s->b, KVM_U32, ref);
}

static bc_ref combine(shaper *s, bc_op op, bc_ref x, bc_ref y) {
    if (!is_constant(s, x) || !is_constant(s, y)) return bc_op2(&s->b, op, x, y);
    return bc_constant(s->b.code, KVM_U32, bc_eval(op, KVM_U32, KVM_U32, value_of(s, x), value_of(s, y), 0));
}

/* The next instruction that stands directly in the loop. */
static uint32_t after(const shaper *s, uint32_t at) {
    while (s->insts[at].op == BC_IF || s->insts[at].op == BC_ELSE) at = s->partners[at];
    return at + 1;
}

/* Whether the loop is small and simple, and ends at a plain `break` when a counter rises to its bound. */
static bool is_candidate(const shaper *s) {
    const bc_loop_facts *loop = s->loop;
    if (!loop->counter || !loop->is_innermost || loop->has_continue ||
        loop->last - loop->first > LONGEST_LOOP)
        return false;
    for (const bc_inst *inst = &s->insts[loop->first]; inst < &s->insts[loop->last]; inst++)
        if (bc_op_is(inst->op, BC_IS_WARP | BC_IS_BLOCK)) return false;
    return s->insts[loop->exit].op == BC_BREAK && loop->counting.test == BC_LE &&
           !loop->counting.counter_is_first && is_fixed(s, loop->bound);
}

static void start_lines(shaper *s) {
    for (const bc_inst *inst = &s->insts[s->loop->first]; inst < &s->insts[s->loop->last]; inst++)
        for (unsigned k = 0; k < inst->dst_count; k++) s->lines[inst->dst[k]] = unknown;
    BC_EACH (const bc_induction, induction, s->loop->inductions) {
        if ((induction->op != BC_ADD && induction->op != BC_SUB) || !is_word(s, induction->variable))
            continue;
        bc_ref step = as_u32(s, induction->step);
        if (induction->op == BC_SUB) step = combine(s, BC_SUB, bc_int(&s->b, KVM_U32, 0), step);
        s->lines[induction->variable] =
            (line){as_u32(s, induction->start != BC_NONE ? induction->start : induction->variable), step};
    }
}

static line line_of(shaper *s, bc_ref ref) {
    if (!is_word(s, ref)) return unknown;
    return is_fixed(s, ref) ? (line){as_u32(s, ref), bc_int(&s->b, KVM_U32, 0)} : s->lines[ref];
}

static bool is_level(const shaper *s, line x) {
    return is_constant(s, x.step) && !value_of(s, x.step);
}

static line line_of_result(shaper *s, const bc_inst *inst) {
    bc_op op = inst->op;
    if (!is_word(s, inst->dst[0])) return unknown;
    if (op == BC_COPY || op == BC_BITS) return line_of(s, inst->src[0]);
    if (op != BC_ADD && op != BC_SUB && op != BC_MUL && op != BC_SHL) return unknown;
    line x = line_of(s, inst->src[0]), y = line_of(s, inst->src[1]);
    if (x.first == BC_NONE || y.first == BC_NONE) return unknown;
    if (op == BC_ADD || op == BC_SUB)
        return (line){combine(s, op, x.first, y.first), combine(s, op, x.step, y.step)};
    if (is_level(s, y)) return (line){combine(s, op, x.first, y.first), combine(s, op, x.step, y.first)};
    if (op == BC_SHL || !is_level(s, x)) return unknown;
    return (line){combine(s, op, x.first, y.first), combine(s, op, x.first, y.step)};
}

static void step_over(shaper *s, uint32_t at) {
    const bc_inst *inst = &s->insts[at];
    if (inst->dst_count) {
        line result = line_of_result(s, inst);
        s->lines[inst->dst[0]] = result;
    }
    for (uint32_t inner = at + 1, next = after(s, at); inner < next; inner++)
        if (s->insts[inner].dst_count) s->lines[s->insts[inner].dst[0]] = unknown;
}

/* The `limit <= index` just before a jump, on which it depends, if `limit` is fixed and `index` on a line. */
static const bc_inst *find_comparison(shaper *s, uint32_t jump, line *index) {
    const bc_inst *test = &s->insts[jump - 1];
    if (test->op != BC_LE || test->dst[0] != s->insts[jump].src[0] || !is_fixed(s, test->src[0])) return NULL;
    *index = line_of(s, test->src[1]);
    return index->first == BC_NONE ? NULL : test;
}

typedef struct count {
    bc_ref first; /* what the counter holds at the exit on the first trip */
    bc_ref last;  /* the number of the last trip that passes the exit, if any does */
} count;

/* Follows the lines as far as the exit, and writes the code that counts the trips. */
static bool count_trips(shaper *s, count *found) {
    start_lines(s);
    line counter = unknown;
    for (uint32_t at = s->loop->first + 1; at < s->loop->exit; step_over(s, at), at = after(s, at))
        if (at == s->loop->test) counter = line_of(s, s->insts[at].src[1]);
    if (!is_constant(s, counter.step)) return false;
    bc_ref bound = as_u32(s, s->loop->bound);
    uint32_t step = value_of(s, counter.step);
    bool is_small = is_constant(s, bound) && (uint64_t)value_of(s, bound) + step <= INT32_MAX;
    /* Else the counter might leap over the bound, and wrap. */
    if (!step || (step > 1 && !is_small)) return false;
    bc_ref span = combine(s, BC_SUB, combine(s, BC_SUB, bound, counter.first), bc_int(&s->b, KVM_U32, 1));
    *found = (count){counter.first, step == 1 ? span : combine(s, BC_DIV, span, counter.step)};
    return true;
}

/* An `if` with no `else` that leaves the loop, as a failed check does. */
static bool is_way_out(const shaper *s, uint32_t at) {
    if (s->insts[at].op != BC_IF) return false;
    const bc_inst *end = &s->insts[s->partners[at]];
    return end->op == BC_END && (end[-1].op == BC_RETURN || (end[-1].op == BC_BREAK && !end[-1].src_count));
}

/* A bool that, if true before the loop, means that no trip takes this way out; or BC_NONE. */
static bc_ref prove_untaken(shaper *s, uint32_t at, bc_ref last) {
    bc_builder *b = &s->b;
    if (is_fixed(s, s->insts[at].src[0])) return bc_op1(b, BC_NOT, s->insts[at].src[0]);
    line index;
    const bc_inst *test = find_comparison(s, at, &index);
    if (!test || bc_scalar_of(b->code, test->src[0]) != KVM_U32) return BC_NONE;
    bc_ref starts_within = bc_op2(b, BC_LT, index.first, test->src[0]);
    if (is_level(s, index)) return starts_within;
    /* In 64 bits, with the step read as signed, nothing wraps; so the first and last index enclose the rest.
     */
    bc_ref step = bc_to(b, KVM_U64, bc_bits(b, KVM_I32, index.step));
    bc_ref rise = bc_op2(b, BC_MUL, bc_to(b, KVM_U64, last), step);
    bc_ref final = bc_op2(b, BC_ADD, bc_to(b, KVM_U64, index.first), rise);
    return bc_op2(b, BC_AND, starts_within, bc_op2(b, BC_LT, final, bc_to(b, KVM_U64, test->src[0])));
}

static void keep(shaper *s, uint32_t from, uint32_t to) {
    for (uint32_t at = from; at < to; at++) BC_PUSH(s->b.code->arena, s->b.code->insts, s->insts[at]);
}

static bool version(shaper *s, count counted) {
    bool proven[LONGEST_LOOP] = {0};
    bc_ref all = BC_NONE;
    for (uint32_t at = s->loop->exit + 1; at < s->loop->last; step_over(s, at), at = after(s, at)) {
        bc_ref untaken = is_way_out(s, at) ? prove_untaken(s, at, counted.last) : BC_NONE;
        if (untaken == BC_NONE) continue;
        proven[at - s->loop->first] = true;
        all = all == BC_NONE ? untaken : bc_op2(&s->b, BC_AND, all, untaken);
    }
    if (all == BC_NONE) return false;
    bc_if(&s->b, all);
    keep(s, s->loop->first, s->loop->first + 1);
    for (uint32_t at = s->loop->first + 1; at < s->loop->last; at = after(s, at))
        if (!proven[at - s->loop->first]) keep(s, at, after(s, at));
    bc_end(&s->b);
    bc_else(&s->b);
    keep(s, s->loop->first, s->loop->last + 1);
    bc_end(&s->b);
    return true;
}

static bool touches_own_arrays(const shaper *s) {
    for (const bc_inst *inst = &s->insts[s->loop->first]; inst < &s->insts[s->loop->last]; inst++) {
        if (!bc_op_is(inst->op, BC_IS_ACCESS)) continue;
        bc_value_kind kind = s->b.code->values.at[inst->src[0]].kind;
        if (kind == BC_SHARED_ARRAY || kind == BC_LOCAL_ARRAY) return true;
    }
    return false;
}

static bool has_way_out(const shaper *s) {
    for (uint32_t at = s->loop->first + 1; at < s->loop->last; at = after(s, at))
        if (is_way_out(s, at)) return true;
    return false;
}

static void keep_trips(shaper *s, uint64_t trips) {
    for (uint64_t trip = 0; trip < trips; trip++) {
        keep(s, s->loop->first + 1, s->loop->exit);
        keep(s, s->loop->exit + 1, s->loop->last);
    }
}

/* The LOOP stays, for other BREAKs to leave, and runs once. */
static bool unroll_whole(shaper *s) {
    uint64_t trips = s->loop->has_exact_trips ? s->loop->most_trips : 0;
    if (!trips || trips > MOST_TRIPS || trips * (s->loop->last - s->loop->first) > LONGEST_UNROLLED ||
        !touches_own_arrays(s) || has_way_out(s))
        return false;
    keep(s, s->loop->first, s->loop->first + 1);
    keep_trips(s, trips);
    keep(s, s->loop->first + 1, s->loop->exit);
    bc_break(&s->b, BC_NONE);
    bc_end(&s->b);
    return true;
}

static bool is_straight_and_loads(const shaper *s) {
    bool loads = false;
    for (uint32_t at = s->loop->first + 1; at < s->loop->last; at++) {
        if (at != s->loop->exit && bc_op_is(s->insts[at].op, BC_IS_FLOW)) return false;
        loads |= s->insts[at].op == BC_LOAD && bc_is_register(s->b.code, s->insts[at].src[0]);
    }
    return loads;
}

/* Runs the trips in groups, whose loads are then in flight together, and leaves the rest to the loop itself.
 */
static bool unroll_in_groups(shaper *s, count counted) {
    if (s->loop->last - s->loop->first > LONGEST_GROUPED || !is_straight_and_loads(s)) return false;
    bc_builder *b = &s->b;
    bc_ref bound = s->loop->bound;
    bc_ref enters = bc_op2(b, BC_LT, bc_bits(b, bc_scalar_of(b->code, bound), counted.first), bound);
    bc_ref left = bc_op3(b, BC_SELECT, enters, bc_op_int(b, BC_ADD, counted.last, 1), bc_int(b, KVM_U32, 0));
    bc_loop(b);
    bc_break(b, bc_op_int(b, BC_LT, left, GROUP));
    keep_trips(s, GROUP);
    bc_assign(b, left, bc_op_int(b, BC_SUB, left, GROUP));
    bc_end(b);
    keep(s, s->loop->first, s->loop->last + 1);
    return true;
}

static bool unroll(shaper *s, count counted) {
    return unroll_whole(s) || unroll_in_groups(s, counted);
}

/* Copies of an instruction share its operand lists, which nothing changes from here on. */
static void reshape(bc_code *code, bool (*change)(shaper *s, count counted)) {
    if (!bc_contains(code, BC_LOOP)) return;
    bc_arena *scratch = bc_arena_child(code->arena);
    uint32_t length = code->insts.count;
    shaper s = {.b.code = code,
                .insts = bc_duplicate(scratch, code->insts.at, length, sizeof(bc_inst)),
                .partners = bc_partners(scratch, code),
                .loops = bc_find_loops(scratch, code),
                .lines = BC_NEW(scratch, line, code->values.count)};
    code->insts.count = 0;
    for (uint32_t at = 0; at < length; at++) {
        uint32_t before = code->insts.count;
        count counted;
        s.loop = s.insts[at].op == BC_LOOP ? bc_loop_at(&s.loops, at) : NULL;
        s.b.loc = s.insts[at].loc;
        if (s.loop && before < at + MOST_GROWTH && is_candidate(&s) && count_trips(&s, &counted) &&
            change(&s, counted)) {
            at = s.loop->last;
        } else {
            code->insts.count = before;
            keep(&s, at, at + 1);
        }
    }
    bc_arena_free(scratch);
}

void bc_version_loops(bc_code *code) {
    reshape(code, version);
}

void bc_unroll_memory_loops(bc_code *code) {
    reshape(code, unroll);
}
