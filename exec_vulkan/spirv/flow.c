/* Structured control flow as SPIR-V's blocks. Code that nothing reaches is left out. */
#include "bytecode/op_cases.h"
#include "exec_vulkan/spirv/translator.h"

/* How many jumps a driver that limits nesting is trusted with as they are. */
enum { FREE_EXITS = 4 };

typedef struct construct {
    vks_id header; /* a loop's; 0 for an `if` */
    vks_id other;  /* a loop's continue block; an `if`'s else block, until it begins */
    vks_id merge;
    bool is_merged;    /* something branches to `merge` */
    bool had_no_lane;  /* `may_have_no_lane` at its start */
    bool has_jump;     /* an `if`: some lanes may leave it by a jump; a loop: by a return */
    bool has_continue; /* an `if` */
    uint32_t outer_exits, outer_continues;
    uint32_t outer_loop; /* counted from 1 */
} construct;

typedef struct flow {
    vks_translator *t;
    vks_writer *w;
    const uint32_t *partners;
    BC_LIST(construct) open;
    uint32_t loop;             /* the innermost in `open`, counted from 1 */
    uint32_t exits, continues; /* so far, but for those of loops that have ended */
    bool is_in_block;          /* false after a jump */
} flow;

static void begin_block(flow *f, vks_id label) {
    VKS_PUT(f->w, VKS_BODY, SpvOpLabel, label);
    f->is_in_block = true;
}

static void end_block(flow *f, SpvOp op) {
    vks_put(f->w, VKS_BODY, op, NULL, 0);
    f->is_in_block = false;
}

/* Says whether control can get here to take the branch. */
static bool branch(flow *f, vks_id label) {
    if (!f->is_in_block) return false;
    VKS_PUT(f->w, VKS_BODY, SpvOpBranch, label);
    f->is_in_block = false;
    return true;
}

static void begin_if(flow *f, vks_id condition, bool has_else) {
    construct c = {.merge = vks_new_id(f->w),
                   .other = has_else ? vks_new_id(f->w) : 0,
                   .is_merged = !has_else,
                   .had_no_lane = f->t->may_have_no_lane};
    vks_id then = vks_new_id(f->w);
    VKS_PUT(f->w, VKS_BODY, SpvOpSelectionMerge, c.merge, SpvSelectionControlMaskNone);
    VKS_PUT(f->w, VKS_BODY, SpvOpBranchConditional, condition, then, has_else ? c.other : c.merge);
    BC_PUSH(f->w->arena, f->open, c);
    begin_block(f, then);
    uint32_t nesting = f->open.count + f->continues + FREE_EXITS;
    if (f->t->nesting < nesting) f->t->nesting = nesting;
}

static void begin_else(flow *f) {
    construct *c = &f->open.at[f->open.count - 1];
    c->is_merged |= branch(f, c->merge);
    begin_block(f, c->other);
    f->t->may_have_no_lane = c->had_no_lane;
}

static void begin_loop(flow *f, bool must_stay) {
    construct c = {.header = vks_new_id(f->w),
                   .had_no_lane = f->t->may_have_no_lane,
                   .outer_loop = f->loop,
                   .outer_exits = f->exits,
                   .outer_continues = f->continues};
    c.other = vks_new_id(f->w);
    c.merge = vks_new_id(f->w);
    vks_id body = vks_new_id(f->w);
    branch(f, c.header);
    begin_block(f, c.header);
    VKS_PUT(f->w, VKS_BODY, SpvOpLoopMerge, c.merge, c.other,
            must_stay ? SpvLoopControlDontUnrollMask : SpvLoopControlMaskNone);
    branch(f, body);
    begin_block(f, body);
    BC_PUSH(f->w->arena, f->open, c);
    f->loop = f->open.count;
}

/* RADV skips an arm that no lane enters, and ends a loop when the last lane breaks. But when the last lane of
 * an arm jumps, or that of a trip continues, it may run the rest with no lane. */
static void note_lost_lanes(flow *f, const construct *ended) {
    construct *outer = f->open.count ? &f->open.at[f->open.count - 1] : NULL;
    bool is_in_arm = outer && !outer->header;
    f->t->may_have_no_lane = ended->had_no_lane || ended->has_continue || (ended->has_jump && is_in_arm);
}

static void end_construct(flow *f) {
    construct c = f->open.at[--f->open.count];
    note_lost_lanes(f, &c);
    if (c.header) {
        branch(f, c.other);
        begin_block(f, c.other);
        branch(f, c.header);
        f->loop = c.outer_loop;
        f->exits = c.outer_exits;
        f->continues = c.outer_continues;
    } else {
        c.is_merged |= branch(f, c.merge);
    }
    begin_block(f, c.merge);
    if (!c.is_merged) end_block(f, SpvOpUnreachable);
}

static void jump(flow *f, bc_op op) {
    for (uint32_t level = op == BC_RETURN ? 0 : f->loop; level < f->open.count; level++) {
        f->open.at[level].has_jump = true;
        f->open.at[level].has_continue |= op == BC_CONTINUE;
    }
    if (op == BC_RETURN) {
        end_block(f, SpvOpReturn);
        return;
    }
    construct *loop = &f->open.at[f->loop - 1];
    loop->is_merged |= op == BC_BREAK;
    branch(f, op == BC_BREAK ? loop->merge : loop->other);
}

/* Mesa's optimiser nests all that follows a jump one level deeper, which its software driver cannot bear for
 * long. It leaves alone a break or return that it cannot prove is taken. `condition` may be 0. */
static void write_jump(flow *f, bc_op op, vks_id condition) {
    vks_translator *t = f->t;
    f->continues += op == BC_CONTINUE;
    bool is_disguised = op != BC_CONTINUE && ++f->exits > FREE_EXITS && t->profile->is_software;
    if (condition) begin_if(f, condition, false);
    if (is_disguised) begin_if(f, VKS_OP(t, SpvOpIEqual, KVM_BOOL, t->hidden_zero, vks_u32(t, 0)), false);
    jump(f, op);
    if (is_disguised) end_construct(f);
    if (condition) end_construct(f);
}

/* Whether a loop's only exit is at its top, with nothing before it but one comparison, as in a `for`. */
static bool leaves_only_at_top(const flow *f, const bc_inst *loop) {
    const bc_inst *first = f->t->code->insts.at, *test = loop + 1;
    while (test->op == BC_BITS) test++;
    if (bc_op_is(test->op, BC_IS_PURE) && bc_scalar_of(f->t->code, test->dst[0]) == KVM_BOOL) test++;
    if (test->op != BC_BREAK) return false;
    for (const bc_inst *inst = test + 1; inst < first + f->partners[loop - first]; inst++) {
        if (inst->op == BC_BREAK) return false;
        if (inst->op == BC_LOOP) inst = first + f->partners[inst - first];
    }
    return true;
}

/* Lavapipe 22.3 masks what is carried between blocks, but computes everything else again on each trip, even
 * for lanes that have left the loop. So a value that is made in a loop and read behind it is lost, and Mesa's
 * optimiser makes such values of any copy that we write. With an exit at the top, which is never taken,
 * nothing in the loop dominates what follows. Each depth has its own test, since Mesa would fold a repeated
 * one. */
static void write_unused_exit(flow *f) {
    vks_translator *t = f->t;
    write_jump(f, BC_BREAK, VKS_OP(t, SpvOpULessThan, KVM_BOOL, vks_u32(t, f->open.count), t->hidden_zero));
}

static void write_flow(flow *f, const bc_inst *inst) {
    const bc_inst *first = f->t->code->insts.at;
    vks_id condition = inst->src_count ? vks_read(f->t, inst->src[0]) : 0;
    switch (inst->op) {
    case BC_IF: begin_if(f, condition, first[f->partners[inst - first]].op == BC_ELSE); break;
    case BC_ELSE: begin_else(f); break;
    case BC_LOOP:
        begin_loop(f, !f->t->profile->is_software && f->t->hoisting.must_stay[inst - first]);
        if (f->t->profile->is_software && !leaves_only_at_top(f, inst)) write_unused_exit(f);
        break;
    case BC_END: end_construct(f); break;
    default: write_jump(f, inst->op, condition); break;
    }
}

static vks_id translate_operation(vks_translator *t, const bc_inst *inst) {
    switch ((bc_op)inst->op) {
    case BC_CASES_BASIC:
    case BC_CASES_MATH: return vks_compute(t, inst);
    case BC_CASES_ATOMIC:
    case BC_LOAD:
    case BC_STORE: return vks_access(t, inst);
    case BC_FENCE:
    case BC_BARRIER:
    case BC_WARP_SYNC:
    case BC_WARP_BALLOT:
    case BC_WARP_SHFL: return vks_cooperate(t, inst);
    /* compile.c denies these. */
    case BC_RAND_U32:
    case BC_WARP_ALL:
    case BC_WARP_ANY:
    case BC_WARP_MATCH:
    case BC_WARP_ADD:
    case BC_WARP_MIN:
    case BC_WARP_MAX:
    case BC_BLOCK_ANY:
    case BC_BLOCK_ALL:
    case BC_CASES_FLOW:
    case BC_CASES_NOT_ON_GPU: break;
    }
    bc_throw(t->w.arena, KVM_ERROR_STATE);
}

static void write_operation(vks_translator *t, const bc_inst *inst) {
    vks_id result = translate_operation(t, inst);
    if (inst->dst_count) vks_write(t, inst->dst[0], result);
}

/* The ELSE or END that closes the arm in which `inst` stands, or the end of the code. */
static const bc_inst *skip_arm(const bc_inst *inst, const bc_inst *end) {
    for (uint32_t depth = 0; inst < end; inst++) {
        if (!depth && (inst->op == BC_ELSE || inst->op == BC_END)) break;
        depth += inst->op == BC_IF || inst->op == BC_LOOP;
        depth -= inst->op == BC_END;
    }
    return inst;
}

/* Outside a loop, Mesa nests what follows even a disguised return. */
static bool needs_outer_loop(const bc_code *code) {
    uint32_t returns = 0;
    BC_EACH (const bc_inst, inst, code->insts) returns += inst->op == BC_RETURN;
    return returns > FREE_EXITS;
}

/* Lavapipe 22.3 fills a workgroup's last vector with lanes that load zeros and still steer loops. One more
 * trip for them takes their whole vector through barriers that the rest never reach. */
static bool has_idle_lanes(const vks_translator *t) {
    enum { WIDEST_VECTOR = 16 };
    return t->profile->is_software && t->source->threads % WIDEST_VECTOR && bc_contains(t->code, BC_LOOP);
}

void vks_write_body(vks_translator *t) {
    const bc_code *code = t->code;
    flow f = {.t = t, .w = &t->w, .partners = bc_partners(t->w.arena, code), .is_in_block = true};
    BC_RESERVE(t->w.arena, f.open, BC_MAX_LOWERED_NESTING);
    bool is_wrapped = t->profile->is_software && needs_outer_loop(code);
    if (is_wrapped) begin_loop(&f, false);
    if (has_idle_lanes(t)) write_jump(&f, BC_RETURN, vks_is_past_workgroup(t));
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *first = code->insts.at;
        if (!f.is_in_block) i = (uint32_t)(skip_arm(first + i, first + code->insts.count) - first);
        if (i == code->insts.count) break;
        if (bc_op_is(first[i].op, BC_IS_FLOW))
            write_flow(&f, first + i);
        else
            write_operation(t, first + i);
    }
    if (is_wrapped) {
        if (f.is_in_block) write_jump(&f, BC_BREAK, 0);
        end_construct(&f);
    }
    if (f.is_in_block) end_block(&f, SpvOpReturn);
}
