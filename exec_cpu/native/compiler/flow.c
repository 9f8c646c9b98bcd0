/* Control flow. Where lanes agree it is jumps. Where they may diverge, those that do not go on wait in a mask
 * of their construct, and a jump skips what no lane is left to run. */
#include "bytecode/op_cases.h"
#include "exec_cpu/native/compiler/generator.h"

/* What a construct holds. */
enum { HAS_LEAVE = 1, HAS_RETURN = 2, HAS_BARRIER = 4, HAS_EFFECT = 8 };

typedef struct construct {
    uint32_t start;
    unsigned holds;
    bool diverges;
    bool is_flat;    /* an `if` so short that it runs without a branch, even for no lane */
    bool was_full;   /* at its start */
    bool other_full; /* on the other way to an `if`'s end */
    bool copies;     /* see gen_copy_saved */
    gen_masks masks;
    ir_block rejoin; /* where its lanes are next needed, once none is active; NULL if nowhere */
    ir_block next;   /* an `if`'s other arm or its end; a loop's next trip */
    ir_block top, after;
    struct construct *loop;
} construct;

typedef struct walker {
    generator *g;
    construct open[BC_MAX_LOWERED_NESTING + 1], *top;
} walker;

static unsigned survey(const generator *g, uint32_t start) {
    unsigned holds = 0;
    for (uint32_t i = start + 1, end = gen_end_of(g, start); i < end; i++) {
        bc_op op = g->code.insts.at[i].op;
        if ((op == BC_BREAK || op == BC_CONTINUE) && g->partners[i] < start) holds |= HAS_LEAVE;
        if (op == BC_RETURN) holds |= HAS_RETURN;
        if (bc_op_is(op, BC_IS_BLOCK)) holds |= HAS_BARRIER;
        if (!bc_op_is(op, BC_IS_PURE) && op != BC_ELSE) holds |= HAS_EFFECT;
    }
    return holds;
}

/* Where the group goes once no lane is active in a construct. */
static ir_block rejoin_of(const generator *g, const construct *c) {
    return c->rejoin ? c->rejoin : gen_phase_at(g, g->at)->next_group;
}

static void set_active(generator *g, gen_value mask) {
    gen_set_mask(g, g->active, mask);
    g->is_full = false;
}

static gen_value join(generator *g, gen_value mask, gen_variable others) {
    return gen_mask_op(g, LLVMOr, mask, gen_get_mask(g, others));
}

static void go_on_if_any(generator *g, ir_block otherwise) {
    gen_unless(g, gen_any(g, gen_active(g)), otherwise, GEN_EVEN);
}

/* What follows an unconditional jump is never reached, so anything may be said of it. */
static void leave_for(generator *g, ir_block to) {
    gen_jump(g, to, gen_block(g));
    g->is_full = true;
}

/* A condition on which the active lanes agree. */
static ir decision(generator *g, bc_ref condition) {
    gen_value value = gen_read(g, condition);
    return gen_is_uniform(value.shape) ? value.at[0]
                                       : gen_any(g, gen_mask_op(g, LLVMAnd, value, gen_active(g)));
}

static construct *open_construct(walker *w, uint32_t i) {
    generator *g = w->g;
    construct *outer = w->top++, *c = w->top;
    *c = (construct){.start = i,
                     .holds = survey(g, i),
                     .diverges = g->copy->lanes.diverges[i],
                     .was_full = g->is_full,
                     .other_full = g->is_full,
                     .rejoin = outer->rejoin,
                     .next = gen_block(g),
                     .loop = outer->loop};
    if (!c->diverges) return c;
    if (!g->masks[i].entered.at[0])
        g->masks[i] = (gen_masks){gen_new_mask(g), gen_new_mask(g), gen_new_mask(g)};
    c->masks = g->masks[i];
    c->rejoin = gen_block(g);
    gen_set_mask(g, c->masks.entered, gen_active(g));
    gen_set_mask(g, c->masks.waiting, gen_constant_mask(g, false));
    return c;
}

/* Brings back the lanes that wait for a diverging construct's end. */
static void gather_lanes(walker *w, const construct *c) {
    generator *g = w->g;
    if (c->holds & (HAS_LEAVE | HAS_RETURN)) {
        set_active(g, join(g, gen_get_mask(g, g->active), c->masks.waiting));
        go_on_if_any(g, rejoin_of(g, c - 1));
    } else {
        set_active(g, gen_get_mask(g, c->masks.entered));
        g->is_full = c->was_full;
    }
}

static void begin_if(walker *w, uint32_t i, const bc_inst *inst) {
    enum { LONGEST_FLAT = 10 };
    generator *g = w->g;
    construct *c = open_construct(w, i);
    if (!c->diverges) {
        gen_unless(g, decision(g, inst->src[0]), c->next, GEN_EVEN);
        return;
    }
    gen_value active = gen_active(g),
              taken = gen_mask_op(g, LLVMAnd, active, gen_read_lanes(g, inst->src[0]));
    c->is_flat = !(c->holds & HAS_EFFECT) && gen_end_of(g, i) - i <= LONGEST_FLAT;
    if (!c->is_flat) gen_unless(g, gen_any(g, taken), c->next, GEN_EVEN);
    gen_set_mask(g, c->masks.waiting, gen_mask_op(g, LLVMXor, active, taken));
    set_active(g, taken);
}

static void begin_else(walker *w) {
    generator *g = w->g;
    construct *c = w->top;
    ir_block end = gen_block(g);
    if (c->diverges) {
        gen_enter(g, c->rejoin);
        c->rejoin = gen_block(g);
        gen_value done = gen_get_mask(g, g->active);
        set_active(g, gen_get_mask(g, c->masks.waiting));
        gen_set_mask(g, c->masks.waiting, done);
        if (!c->is_flat) go_on_if_any(g, c->rejoin);
        gen_enter(g, c->next);
    } else {
        c->other_full = g->is_full;
        gen_jump(g, end, c->next);
        g->is_full = c->was_full;
    }
    c->next = end;
}

static void end_if(walker *w, const construct *c) {
    generator *g = w->g;
    if (c->diverges) {
        gen_enter(g, c->rejoin);
        gather_lanes(w, c);
    }
    gen_enter(g, c->next);
    g->is_full &= c->other_full;
}

static void begin_loop(walker *w, uint32_t i) {
    generator *g = w->g;
    construct *c = open_construct(w, i);
    c->loop = c;
    c->top = gen_block(g);
    c->after = gen_block(g);
    c->copies = !g->is_in_loop && !(c->holds & HAS_BARRIER);
    if (c->copies) gen_copy_saved(g, i, true);
    g->is_in_loop |= c->copies;
    g->is_in_turns |= g->parked[i] && !g->is_second_copy;
    gen_enter(g, c->top);
    g->is_full &= !c->diverges && !(c->holds & HAS_RETURN);
    if (c->diverges) gen_set_mask(g, c->masks.continuing, gen_constant_mask(g, false));
}

static void enter_with(generator *g, const construct *c, gen_value lanes) {
    gen_set_mask(g, c->masks.entered, lanes);
    gen_set_mask(g, c->masks.waiting, gen_constant_mask(g, false));
    gen_set_mask(g, c->masks.continuing, gen_constant_mask(g, false));
}

/* For code that is entered from elsewhere, with no lane waiting in any construct. */
static void reset_masks(walker *w, gen_value active) {
    gen_set_mask(w->g, w->g->active, active);
    for (const construct *c = w->top; c > w->open; c--)
        if (c->diverges) enter_with(w->g, c, active);
}

static void end_loop(walker *w, const construct *c) {
    generator *g = w->g;
    if (c->diverges) {
        /* Without a `continue`, lanes that get here are active, and none are if they jump. */
        bool continues = bc_loop_at(&g->loops, c->start)->has_continue;
        gen_jump(g, continues ? c->rejoin : c->next, c->rejoin);
        set_active(g, join(g, gen_get_mask(g, g->active), c->masks.continuing));
        if (continues) go_on_if_any(g, c->after);
        gen_jump(g, continues ? c->next : c->after, c->next);
    } else {
        gen_enter(g, c->next);
    }
    if (!gen_few_trips(g, c->start)) gen_poll(g);
    if (g->parked[c->start] && !g->is_second_copy) {
        gen_give_way(g, c->start, c->top);
        reset_masks(w, gen_constant_mask(g, true));
        g->is_in_turns = false;
    }
    gen_repeat(g, c->start, c->top);
    LLVMPositionBuilderAtEnd(g->b, c->after);
    g->is_full = c->was_full && !(c->holds & HAS_RETURN);
    if (c->copies) gen_copy_saved(g, c->start, false);
    g->is_in_loop &= !c->copies;
    if (c->diverges) gather_lanes(w, c);
}

static void leave_loop(walker *w, const bc_inst *inst) {
    generator *g = w->g;
    const construct *loop = w->top->loop;
    if (!loop) return;
    bool diverges = loop->diverges && inst->src_count && !gen_is_uniform(gen_shape_of(g, inst->src[0]));
    ir_block stay = gen_block(g);
    if (inst->src_count && !diverges) gen_unless(g, decision(g, inst->src[0]), stay, GEN_EVEN);
    if (loop->diverges) {
        gen_variable target = inst->op == BC_BREAK ? loop->masks.waiting : loop->masks.continuing;
        gen_value active = gen_active(g);
        gen_value leaving = diverges ? gen_mask_op(g, LLVMAnd, active, gen_read(g, inst->src[0])) : active;
        gen_set_mask(g, target, join(g, leaving, target));
        set_active(g, gen_mask_op(g, LLVMXor, active, leaving));
        if (diverges) go_on_if_any(g, w->top->rejoin);
        gen_jump(g, diverges ? stay : w->top->rejoin, stay);
    } else {
        gen_jump(g, inst->op == BC_BREAK ? loop->after : loop->next, stay);
    }
}

/* Takes in the groups that cross here. No lane waits in a construct that did not diverge in the fast copy. */
static void meet_crossing(walker *w, ir_block crossing) {
    generator *g = w->g;
    ir_block joined = gen_block(g);
    gen_jump(g, joined, crossing);
    gen_take_registers(g);
    gen_value inside = gen_get_mask(g, g->active);
    for (const construct *c = w->top; c > w->open; c--) {
        if (g->fast->lanes.diverges[c->start])
            inside = gen_get_mask(g, c->masks.entered);
        else if (c->diverges)
            enter_with(g, c, inside);
    }
    gen_enter(g, joined);
    g->is_full = false;
}

static void start_group(walker *w, uint32_t place) {
    generator *g = w->g;
    gen_resume(g, gen_phase_at(g, place), place);
    reset_masks(w, g->starts_full ? gen_constant_mask(g, true) : gen_bits_mask(g, gen_get(g, g->threads)));
    g->is_full = g->starts_full;
}

static void meet_barrier(walker *w, const bc_inst *inst) {
    generator *g = w->g;
    if (inst->dst_count) gen_block_arrive(g, inst);
    gen_store(g, gen_u32(g->at + 1), g->next_barrier);
    LLVMBuildBr(g->b, gen_phase_at(g, g->at)->next_group);
    start_group(w, g->at + 1);
    if (inst->dst_count) gen_block_leave(g, inst);
}

/* Returns how many instructions it has dealt with. */
static unsigned emit(walker *w, uint32_t i) {
    generator *g = w->g;
    const bc_inst *inst = &g->code.insts.at[i];
    switch ((bc_op)inst->op) {
    case BC_CASES_BASIC:
    case BC_CASES_STEPS:
    case BC_LEN:
    case BC_RSQRT:
    case BC_RAND_U32: gen_pure(g, inst); break;
    case BC_LOAD: return gen_load_element(g, inst);
    case BC_STORE: return gen_store_element(g, inst);
    case BC_IF: begin_if(w, i, inst); break;
    case BC_ELSE: begin_else(w); break;
    case BC_LOOP: begin_loop(w, i); break;
    case BC_END:
        (w->top->loop == w->top ? end_loop : end_if)(w, w->top);
        w->top--;
        break;
    case BC_BREAK:
    case BC_CONTINUE: leave_loop(w, inst); break;
    case BC_RETURN:
        set_active(g, gen_constant_mask(g, false));
        leave_for(g, rejoin_of(g, w->top));
        break;
    case BC_CASES_ATOMIC: return gen_atomic(g, inst);
    case BC_CASES_CHECKS: gen_check(g, inst); break;
    case BC_CASES_WARP: gen_warp(g, inst); break;
    case BC_CASES_BLOCK: meet_barrier(w, inst); break;
    case BC_FENCE: LLVMBuildFence(g->b, LLVMAtomicOrderingSequentiallyConsistent, false, ""); break;
    case BC_PRINT: gen_help(g, inst); break;
    case BC_CASES_NOT_ON_CPU: bc_throw(g->arena, KVM_ERROR_UNSUPPORTED);
    }
    return 1;
}

void gen_body(generator *g) {
    walker w = {.g = g};
    w.top = w.open;
    start_group(&w, 0);
    gen_clear_stack_arrays(g);
    for (g->at = 0; g->at < g->code.insts.count;) {
        if (g->is_second_copy && g->crossings[g->at]) meet_crossing(&w, g->crossings[g->at]);
        gen_test_assumptions(g);
        uint32_t taken = emit(&w, g->at);
        g->at += taken;
    }
    LLVMBuildBr(g->b, gen_phase_at(g, g->at)->next_group);
}
