/* Runs a block whose threads may take different ways to its barriers. Each thread goes on until it reaches a
 * barrier or returns, and the block meets at the end of that round, in the one barrier that is left.
 *
 *     return if i >= n            loop
 *     A                               if waits_at != RETURNED
 *     barrier          becomes            resumes_at, waits_at = waits_at, 0
 *     B                                   loop
 *                                             if resumes_at == 0
 *                                                 if i >= n: waits_at = RETURNED; break
 *                                                 A
 *                                                 waits_at = 1; break
 *                                             resumes_at = 0 if resumes_at == 1
 *                                             B
 *                                             waits_at = RETURNED; break
 *                                     first = block.min waits_at
 *                                     break if first == RETURNED
 *                                     trap unless waits_at is first or RETURNED
 *
 * A thread finds its way back to a place by skipping all that comes before it. Every thread that has not
 * returned runs in every round, so none waits for ever. */
#include "assembler/spirv/importer.h"

#define RETURNED UINT32_MAX

typedef struct rewriter {
    spv_importer *im;
    const bc_inst *insts;
    const uint32_t *partners;
    const uint32_t *places_before;
    uint32_t *stops_before, *last_barrier; /* for each position; a stop is a barrier or a return */
    bool *is_local;                        /* for each value */
    bc_ref waits_at, resumes_at;
    bc_ref wrote_behind; /* the last barrier that the thread had left behind it when it wrote memory */
} rewriter;

/* Which barriers a thread cannot come back to. */
typedef struct progress {
    uint32_t last_behind;
    bool is_in_loop;
} progress;

static bool opens(bc_op op) {
    return op == BC_IF || op == BC_LOOP;
}

/* The END of a construct, or else the instruction itself. */
static uint32_t last_of(const rewriter *r, uint32_t at) {
    if (!opens(r->insts[at].op)) return at;
    while (r->insts[at].op != BC_END) at = r->partners[r->insts[at].op == BC_ELSE_IF ? at + 1 : at];
    return at;
}

static void stop(const rewriter *r, uint32_t number) {
    bc_assign(&r->im->b, r->waits_at, spv_u32(r->im, number));
    bc_break(&r->im->b, BC_NONE);
}

static bool writes_memory(const rewriter *r, const bc_inst *inst) {
    return bc_op_is(inst->op, BC_IS_ACCESS) && inst->op != BC_LOAD && inst->op != BC_ATOMIC_LOAD &&
           !r->is_local[inst->src[0]];
}

/* The instructions from `from` up to `to`, of which none is a place. */
static void copy_code(const rewriter *r, uint32_t from, uint32_t to, progress p) {
    spv_importer *im = r->im;
    for (uint32_t at = from; at < to; at++) {
        const bc_inst *inst = &r->insts[at];
        im->b.loc = inst->loc;
        if (p.last_behind && writes_memory(r, inst))
            bc_assign(&im->b, r->wrote_behind, spv_u32(im, p.last_behind));
        if (inst->op == BC_RETURN)
            stop(r, RETURNED);
        else
            bc_add_copy(im->b.code, inst);
        uint32_t start = inst->op == BC_END ? r->partners[at] : at;
        if (r->insts[start].op == BC_LOOP && r->stops_before[start] < r->stops_before[at])
            bc_break(&im->b, spv_op_int(im, BC_NE, r->waits_at, 0));
    }
}

static uint32_t rewrite_code(const rewriter *r, uint32_t from, uint32_t to, progress p);

static bool always_jumps(const bc_inst *inst) {
    return (inst->op == BC_RETURN || inst->op == BC_BREAK || inst->op == BC_CONTINUE) && !inst->src_count;
}

/* Returns the last barrier that is behind a thread which goes on after it, as the next two do. */
static uint32_t rewrite_if(const rewriter *r, uint32_t start, progress p) {
    spv_importer *im = r->im;
    uint32_t end = last_of(r, start), last_behind = p.last_behind;
    /* Nothing may stand between the arms, so all conditions are made first. */
    BC_LIST(bc_ref) conditions = {0};
    bc_ref is_running = spv_op_int(im, BC_EQ, r->resumes_at, 0);
    for (uint32_t at = start; at < end; at = r->partners[at]) {
        at += r->insts[at].op == BC_ELSE_IF;
        if (r->insts[at].op == BC_ELSE) break;
        bc_ref resumes_here = spv_op_int(im, BC_LE, r->resumes_at, r->places_before[r->partners[at]]);
        bc_ref enters = spv_op3(im, BC_SELECT, is_running, r->insts[at].src[0], resumes_here);
        BC_PUSH(im->scratch, conditions, enters);
    }
    for (uint32_t at = start, arm = 0; at < end; at = r->partners[at], arm++) {
        if (r->insts[at].op == BC_ELSE_IF) bc_add_copy(im->b.code, &r->insts[at++]);
        bc_inst *head = bc_add_copy(im->b.code, &r->insts[at]);
        if (arm < conditions.count) head->src[0] = conditions.at[arm];
        uint32_t behind = rewrite_code(r, at + 1, r->partners[at], p);
        if (behind > last_behind && !always_jumps(&r->insts[r->partners[at] - 1])) last_behind = behind;
    }
    bc_end(&im->b);
    return last_behind;
}

static uint32_t rewrite_loop(const rewriter *r, uint32_t start, progress p) {
    uint32_t end = r->partners[start];
    progress inner = p;
    inner.is_in_loop |= !always_jumps(&r->insts[end - 1]);
    for (uint32_t at = start; at < end; at++)
        inner.is_in_loop |= r->insts[at].op == BC_CONTINUE && r->partners[at] == start;
    bc_loop(&r->im->b);
    rewrite_code(r, start + 1, end, inner);
    copy_code(r, end, end + 1, p);
    return p.is_in_loop || r->last_barrier[end] == r->last_barrier[start] ? p.last_behind
                                                                          : r->last_barrier[end];
}

/* A thread that comes here is either running, or resumes at one of the places here. */
static uint32_t rewrite_code(const rewriter *r, uint32_t from, uint32_t to, progress p) {
    spv_importer *im = r->im;
    for (uint32_t at = from, next; at < to; at = next) {
        next = last_of(r, at) + 1;
        uint32_t number = r->places_before[next];
        if (number == r->places_before[at]) continue;
        bc_op op = r->insts[at].op;
        bc_if(&im->b, spv_op_int(im, BC_EQ, r->resumes_at, 0));
        copy_code(r, from, at, p);
        im->b.loc = r->insts[at].loc;
        if (op == BC_BARRIER) stop(r, number);
        bc_end(&im->b);
        if (!opens(op)) {
            bc_emit(&im->b, BC_SELECT, r->resumes_at, spv_op_int(im, BC_EQ, r->resumes_at, number),
                    spv_u32(im, 0), r->resumes_at);
            if (op == BC_BARRIER && !p.is_in_loop) p.last_behind = number;
        } else {
            bool has_more = number < r->places_before[to];
            if (has_more) bc_if(&im->b, spv_op_int(im, BC_LE, r->resumes_at, number));
            p.last_behind = op == BC_IF ? rewrite_if(r, at, p) : rewrite_loop(r, at, p);
            if (has_more) bc_end(&im->b);
        }
        from = next;
    }
    copy_code(r, from, to, p);
    return p.last_behind;
}

/* The trap stands at the first barrier that a thread waits at, and is that of a thread which missed it. */
static void end_round(const rewriter *r, uint32_t count) {
    spv_importer *im = r->im;
    bc_ref first = bc_op1(&im->b, BC_BLOCK_MIN, r->waits_at);
    bc_break(&im->b, spv_op_int(im, BC_EQ, first, RETURNED));
    bc_ref is_elsewhere = spv_op2(im, BC_NE, r->waits_at, first);
    is_elsewhere = spv_op2(im, BC_AND, is_elsewhere, spv_op_int(im, BC_NE, r->waits_at, RETURNED));
    bc_if(&im->b, spv_op2(im, BC_OR, is_elsewhere, spv_op2(im, BC_LE, first, r->wrote_behind)));
    for (uint32_t at = 0; at < count; at++) {
        if (r->insts[at].op != BC_BARRIER) continue;
        im->b.loc = r->insts[at].loc;
        spv_assert(
            im, spv_op_int(im, BC_NE, first, r->places_before[at + 1]),
            "the block parts at this barrier: some threads wait here, and this one went on without it");
    }
    bc_end(&im->b);
}

void spv_run_in_rounds(spv_importer *im, const spv_rounds *rounds) {
    const bc_inst *insts = rounds->insts;
    uint32_t count = rounds->count;
    bc_builder *b = &im->b;
    rewriter r = {.im = im,
                  .insts = insts,
                  .partners = rounds->partners,
                  .places_before = rounds->places_before,
                  .waits_at = rounds->waits_at,
                  .last_barrier = BC_NEW(im->scratch, uint32_t, count + 1),
                  .stops_before = BC_NEW(im->scratch, uint32_t, count + 1),
                  .is_local = BC_NEW(im->scratch, bool, b->code->values.count)};
    for (uint32_t at = 0; at < count; at++) {
        bc_op op = insts[at].op;
        r.last_barrier[at + 1] = op == BC_BARRIER ? r.places_before[at + 1] : r.last_barrier[at];
        r.stops_before[at + 1] = r.stops_before[at] + (op == BC_BARRIER || op == BC_RETURN);
        if (op == BC_LOCAL) r.is_local[insts[at].dst[0]] = true;
    }
    b->loc = im->kernel->loc;
    r.wrote_behind = bc_variable(b, spv_u32(im, 0));
    bc_loop(b);
    bc_if(b, spv_op_int(im, BC_NE, r.waits_at, RETURNED));
    r.resumes_at = bc_variable(b, r.waits_at);
    bc_assign(b, r.waits_at, spv_u32(im, 0));
    bc_loop(b);
    rewrite_code(&r, im->prologue.count, count, (progress){0});
    b->loc = im->kernel->loc;
    stop(&r, RETURNED);
    bc_end(b);
    bc_end(b);
    end_round(&r, count);
    bc_end(b);
}
