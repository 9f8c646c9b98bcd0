/* Makes all threads of a team reach each of its warp and block instructions; teams.h has the terms.
 *
 * The whole team must take the same way at a convergent `if` or loop. If inactive threads can evaluate the
 * condition too, all branch on it. Otherwise they vote, and all enter if any needs to. One register, `state`,
 * says whether a thread is active and else until where, and guards its own work.
 *
 *     if c                      state = select c, ACTIVE, until_end
 *         v = load x[i]         if warp.any(state == ACTIVE)
 *         s = warp.add v   =>       if state == ACTIVE
 *         store y[i], s                 v = load x[i]
 *     end                           end
 *                                   s = warp.add v, state == ACTIVE
 *                                   if state == ACTIVE
 *                                       store y[i], s
 *                                   end
 *                               end
 *                               state = select state == until_end, ACTIVE, state
 *
 * So warp instructions never depend on where the hardware reconverges, and a warp can be emulated with
 * barriers. Checks become `if`s here, and long loops get their polls. Behind the last convergent construct, a
 * thread that traps or returns just leaves. */
#include "bytecode/gpu/teams.h"

/* What `state` holds. Above these, two numbers for each level of nesting: see until_next and until_end. */
enum { ACTIVE, ENDED };

/* A thread polls after about this many instructions, which is some milliseconds. */
enum { POLL_PERIOD = 1 << 20 };

typedef struct rewriter {
    bc_gpu_lowering *g;
    bc_builder b;
    const bc_inst *insts;
    bc_gpu_teams teams;
    const bc_gpu_mentions *mentions;
    const uint64_t *costs; /* of the instructions before each; only if loops poll */
    bc_ref state;
    bc_ref active;               /* state == ACTIVE, while that is at hand; else BC_NONE */
    bc_ref countdowns[BC_TEAMS]; /* to the next poll; each is the same for its whole team */
} rewriter;

/* Where a sequence of statements stands. */
typedef struct level {
    bc_team team;        /* of all threads that are here together */
    uint32_t depth;      /* convergent constructs around it */
    uint32_t loop_depth; /* that of the innermost convergent loop's body */
    uint32_t loop_end;   /* its END */
    bool all_active;     /* in a private `if`: so far, every thread here is */
} level;

static uint32_t until_next(uint32_t depth) {
    return 2 * depth;
}

static uint32_t until_end(uint32_t depth) {
    return 2 * depth + 1;
}

static uint32_t end_of(const rewriter *s, uint32_t i) {
    return bc_gpu_statement_end(s->insts, s->teams.partners, i);
}

static bc_ref active(rewriter *s) {
    if (s->active == BC_NONE) s->active = bc_op_int(&s->b, BC_EQ, s->state, ACTIVE);
    return s->active;
}

static void set_state(rewriter *s, bc_ref value) {
    bc_assign(&s->b, s->state, value);
    s->active = BC_NONE;
}

static void deactivate_if(rewriter *s, bc_ref condition, uint32_t until) {
    set_state(s, bc_select(&s->b, condition, bc_u32(&s->b, until), s->state));
}

static void reactivate(rewriter *s, uint32_t until) {
    deactivate_if(s, bc_op_int(&s->b, BC_EQ, s->state, until), ACTIVE);
}

static void emit_flow(rewriter *s, bc_op op, bc_ref condition, uint32_t aux) {
    bc_emit(&s->b, op, BC_NONE, condition, BC_NONE, BC_NONE)->aux = aux;
    if (op != BC_IF) s->active = BC_NONE;
}

static void end(rewriter *s) {
    emit_flow(s, BC_END, BC_NONE, 0);
}

/* A thread that ends either leaves, or is inactive for good and breaks out of its private loop, if it is in
 * one.
 */
typedef enum exit_kind { RETURNS, DEACTIVATES, DEACTIVATES_AND_BREAKS } exit_kind;

static void emit_exit(rewriter *s, exit_kind how) {
    if (how != RETURNS) set_state(s, bc_u32(&s->b, ENDED));
    if (how != DEACTIVATES) bc_emit_bare(&s->b, how == RETURNS ? BC_RETURN : BC_BREAK);
}

static void emit_poll(rewriter *s, uint32_t start, bc_team team, exit_kind how) {
    bc_builder *b = &s->b;
    if (!s->costs || !bc_gpu_polls(s->g, &s->insts[start])) return;
    bc_ref countdown = s->countdowns[team];
    uint64_t cost = s->costs[s->teams.partners[start]] - s->costs[start];
    bc_emit(b, BC_SUB, countdown, countdown,
            bc_int(b, KVM_I32, cost < POLL_PERIOD ? (int64_t)cost : POLL_PERIOD), BC_NONE);
    bc_if(b, bc_op_int(b, BC_LT, countdown, 0));
    bc_ref must_end = bc_gpu_must_end(s->g, b);
    bc_if(b, bc_gpu_vote(b, team, must_end));
    bc_assign(b, countdown, bc_int(b, KVM_I32, 0));
    emit_exit(s, how);
    end(s);
    bc_assign(b, countdown, bc_int(b, KVM_I32, POLL_PERIOD));
    end(s);
}

/* The instruction behind which a loop polls: its exit, if that comes first. A compiler can then move the test
 * to the loop's end, and a loop that makes no trip pays nothing. */
static uint32_t place_of_poll(const rewriter *s, uint32_t start) {
    uint32_t at = start + 1;
    while (bc_op_is(s->insts[at].op, BC_IS_PURE)) at++;
    return s->insts[at].op == BC_BREAK && s->insts[at].src_count ? at : start;
}

/* Code that a thread runs by itself, active: the tail, or a private loop. In the tail a loop may still hold a
 * barrier, but one that ignores exits. */
static void emit_alone(rewriter *s, uint32_t first, uint32_t last, exit_kind how) {
    for (uint32_t i = first, loop = BC_NONE, poll = BC_NONE; i < last; i++) {
        const bc_inst *inst = &s->insts[i];
        s->b.loc = inst->loc;
        if (bc_gpu_is_check(inst->op)) {
            bc_gpu_open_trap(s->g, &s->b, inst);
            emit_exit(s, how);
            end(s);
        } else if (inst->op == BC_RETURN) {
            emit_exit(s, how);
        } else {
            bc_gpu_keep(s->g, inst, 1);
        }
        if (inst->op == BC_LOOP) loop = i, poll = place_of_poll(s, i);
        if (i == poll) emit_poll(s, loop, BC_TEAM_THREAD, how);
        uint32_t start = s->teams.partners[i];
        if (inst->op == BC_END && how != RETURNS && start != first && s->insts[start].op == BC_LOOP &&
            s->teams.roles[start].escapes)
            bc_break(&s->b, bc_op_int(&s->b, BC_NE, s->state, ACTIVE));
    }
    s->active = BC_NONE;
}

static bool needs_guard(const rewriter *s, uint32_t i, const level *l) {
    const bc_gpu_role *role = &s->teams.roles[i];
    return l->team ? role->has_inactive || role->after_trap : !l->all_active;
}

/* Whether no inactive thread can need what a register held before instruction `i`. */
static bool is_fresh(const rewriter *s, bc_ref ref, uint32_t i, const level *l) {
    return s->mentions[ref].first == i && s->mentions[ref].last < l->loop_end;
}

static bool is_uniform(const rewriter *s, const bc_inst *inst) {
    return bc_op_is(inst->op, BC_IS_PURE) && !s->teams.varies[inst->dst[0]];
}

static bool divides_integers(const rewriter *s, const bc_inst *inst) {
    return (inst->op == BC_DIV || inst->op == BC_REM || inst->op == BC_MOD) &&
           bc_is_int(bc_scalar_of(s->b.code, inst->dst[0]));
}

static bool is_harmless(const rewriter *s, uint32_t i, const level *l) {
    const bc_inst *inst = &s->insts[i];
    return bc_op_is(inst->op, BC_IS_PURE) && inst->dst_count == 1 && is_fresh(s, inst->dst[0], i, l) &&
           !divides_integers(s, inst);
}

/* Inactive threads run it too, and so may come with a divisor that has failed its check. */
static void emit_unguarded(rewriter *s, const bc_inst *inst) {
    bc_builder *b = &s->b;
    if (divides_integers(s, inst)) {
        bc_ref divisor = inst->src[1];
        divisor = bc_select(b, bc_op_int(b, BC_EQ, divisor, 0), bc_like(b, divisor, 1), divisor);
        bc_emit(b, inst->op, inst->dst[0], inst->src[0], divisor, BC_NONE);
    } else {
        bc_gpu_keep(s->g, inst, 1);
    }
}

/* Statements that share one guard. Only the last may escape, and only if it is a check or a loop. */
static uint32_t find_run(const rewriter *s, uint32_t first, uint32_t last) {
    for (uint32_t i = first; i < last; i = end_of(s, i)) {
        const bc_inst *inst = &s->insts[i];
        const bc_gpu_role *role = &s->teams.roles[i];
        if (role->team || is_uniform(s, inst)) return i;
        if (role->escapes) return inst->op == BC_LOOP || bc_gpu_is_check(inst->op) ? end_of(s, i) : i;
    }
    return last;
}

/* Gives a value to what outlives a guard, which would else seem live from the kernel's start. */
static void define_results(rewriter *s, uint32_t first, uint32_t last, const level *l) {
    for (uint32_t i = first; i < last; i++)
        for (unsigned k = 0; k < s->insts[i].dst_count; k++) {
            bc_ref ref = s->insts[i].dst[k];
            if (is_fresh(s, ref, i, l) && s->mentions[ref].last >= last)
                bc_assign(&s->b, ref, bc_like(&s->b, ref, 0));
        }
}

static void emit_run(rewriter *s, uint32_t first, uint32_t last, level *l) {
    bool guarded = needs_guard(s, first, l);
    if (guarded) {
        define_results(s, first, last, l);
        bc_if(&s->b, active(s));
    }
    bc_ref still_active = s->active;
    for (uint32_t i = first, next; i < last; i = next) {
        next = end_of(s, i);
        if (!s->teams.roles[i].escapes) {
            bc_gpu_keep(s->g, &s->insts[i], next - i);
            continue;
        }
        emit_alone(s, i, next, s->insts[i].op == BC_LOOP ? DEACTIVATES_AND_BREAKS : DEACTIVATES);
        still_active = BC_NONE;
        l->all_active = false;
    }
    if (guarded) end(s);
    s->active = still_active;
}

static bc_ref if_active(rewriter *s, uint32_t i, const level *l, bc_ref condition) {
    if (!needs_guard(s, i, l)) return condition;
    return bc_op2(&s->b, BC_AND, active(s), condition);
}

/* `i` is the jump's statement, which is the jump itself or an `if` around it. */
static void emit_jump(rewriter *s, uint32_t i, level *l) {
    uint32_t jump = i + (s->insts[i].op == BC_IF);
    bc_op op = s->insts[jump].op;
    if (!s->teams.roles[jump].diverges) {
        bc_gpu_keep(s->g, &s->insts[i], end_of(s, i) - i);
        return;
    }
    bc_ref condition = s->insts[i].src_count ? s->insts[i].src[0] : bc_bool(&s->b, true);
    deactivate_if(s, if_active(s, i, l, condition),
                  op == BC_RETURN  ? ENDED
                  : op == BC_BREAK ? until_end(l->loop_depth)
                                   : until_next(l->loop_depth));
    l->all_active = false;
}

/* A trapped thread counts as active, which spares most warp instructions their mask. The optimiser assumes
 * nothing about their results, so what it brings can do no harm. */
static void emit_collective(rewriter *s, uint32_t i, const level *l) {
    bc_builder *b = &s->b;
    const bc_gpu_role *role = &s->teams.roles[i];
    bc_inst inst = s->insts[i];
    bc_ref operands[3], result = inst.dst_count ? inst.dst[0] : BC_NONE, given = result;
    for (unsigned k = 0; k < inst.src_count; k++) operands[k] = inst.src[k];
    if (bc_op_is(inst.op, BC_IS_WARP))
        operands[inst.src_count++] = role->has_inactive ? active(s) : bc_bool(b, true);
    if (result != BC_NONE && role->has_inactive && s->teams.varies[result] && !is_fresh(s, result, i, l))
        given = bc_temporary(b, bc_scalar_of(b->code, result));
    inst.src = operands;
    inst.dst = &given;
    bc_emit_copy(b, &inst);
    if (given != result) bc_emit(b, BC_SELECT, result, active(s), given, result);
}

static void emit_statements(rewriter *s, uint32_t first, uint32_t last, level l);

/* An `if` that is a real branch: a private one that escapes, or a convergent one on a uniform condition. */
static void emit_branch(rewriter *s, uint32_t start, level *l) {
    uint32_t middle = s->teams.partners[start];
    bc_ref condition = s->insts[start].src[0];
    level arm = *l, other;
    if (!s->teams.roles[start].team) {
        arm.team = BC_TEAM_THREAD;
        arm.all_active = true;
        condition = if_active(s, start, l, condition);
    }
    other = arm;
    other.all_active = !needs_guard(s, start, l);
    emit_flow(s, BC_IF, condition, arm.team);
    emit_statements(s, start + 1, middle, arm);
    if (s->insts[middle].op == BC_ELSE) {
        emit_flow(s, BC_ELSE, BC_NONE, 0);
        emit_statements(s, middle + 1, s->teams.partners[middle], other);
    }
    end(s);
    l->all_active = false;
}

static void emit_voted_arm(rewriter *s, uint32_t head, level arm) {
    emit_flow(s, BC_IF, bc_gpu_vote(&s->b, arm.team, active(s)), arm.team);
    emit_statements(s, head + 1, s->teams.partners[head], arm);
    end(s);
}

static void emit_voted_if(rewriter *s, uint32_t start, const level *l) {
    bc_builder *b = &s->b;
    uint32_t middle = s->teams.partners[start];
    level arm = *l;
    arm.team = s->teams.roles[start].team;
    uint32_t waiting = until_end(++arm.depth);
    deactivate_if(s, if_active(s, start, l, bc_op1(b, BC_NOT, s->insts[start].src[0])), waiting);
    emit_voted_arm(s, start, arm);
    if (s->insts[middle].op == BC_ELSE) {
        bc_ref ran = active(s);
        reactivate(s, waiting);
        deactivate_if(s, ran, waiting);
        emit_voted_arm(s, middle, arm);
    }
    reactivate(s, waiting);
}

static void emit_convergent_loop(rewriter *s, uint32_t start, const level *l) {
    const bc_gpu_role *role = &s->teams.roles[start];
    level body = {role->team, l->depth + 1, l->depth + 1, s->teams.partners[start], false};
    emit_flow(s, BC_LOOP, BC_NONE, s->insts[start].aux | body.team);
    if (role->reactivates_at_next) reactivate(s, until_next(body.depth));
    emit_poll(s, start, body.team, body.team == s->g->team ? RETURNS : DEACTIVATES_AND_BREAKS);
    if (role[1].has_inactive)
        bc_break(&s->b, bc_op1(&s->b, BC_NOT, bc_gpu_vote(&s->b, body.team, active(s))));
    emit_statements(s, start + 1, body.loop_end, body);
    end(s);
    if (role->reactivates_at_end) reactivate(s, until_end(body.depth));
}

/* Returns the next statement. */
static uint32_t emit_statement(rewriter *s, uint32_t i, uint32_t last, level *l) {
    const bc_inst *inst = &s->insts[i];
    const bc_gpu_role *role = &s->teams.roles[i];
    s->b.loc = inst->loc;
    if (bc_gpu_is_jump(inst->op) || bc_gpu_is_guarded_jump(inst)) {
        emit_jump(s, i, l);
    } else if (inst->op == BC_IF && role->team && s->teams.varies[inst->src[0]]) {
        emit_voted_if(s, i, l);
    } else if (inst->op == BC_IF && (role->team || role->escapes)) {
        emit_branch(s, i, l);
    } else if (inst->op == BC_LOOP && role->team) {
        emit_convergent_loop(s, i, l);
    } else if (role->team) {
        emit_collective(s, i, l);
    } else if (is_uniform(s, inst) || is_harmless(s, i, l)) {
        emit_unguarded(s, inst);
    } else {
        last = find_run(s, i, last);
        emit_run(s, i, last, l);
        return last;
    }
    return end_of(s, i);
}

static void emit_statements(rewriter *s, uint32_t first, uint32_t last, level l) {
    while (first < last) first = emit_statement(s, first, last, &l);
}

/* A block that starts after a stop or a trap does nothing, so the delay does not grow with the grid. */
static void start_polling(rewriter *s) {
    bc_builder *b = &s->b;
    bc_if(b, bc_gpu_vote(b, s->g->team, bc_gpu_must_not_start(s->g, b)));
    emit_exit(s, RETURNS);
    end(s);
    for (bc_team team = 0; team < BC_TEAMS; team++)
        s->countdowns[team] = bc_variable(b, bc_int(b, KVM_I32, POLL_PERIOD));
}

void bc_gpu_keep_in_step(bc_gpu_lowering *g) {
    bc_arena *scratch = bc_arena_child(g->arena);
    rewriter s = {.g = g,
                  .b = bc_gpu_builder(g),
                  .teams = bc_gpu_find_teams(scratch, g),
                  .mentions = bc_gpu_find_mentions(scratch, g->code),
                  .costs = g->pace == BC_GPU_POLLED ? bc_gpu_sum_costs(scratch, g) : NULL,
                  .active = BC_NONE};
    bool polls = s.costs && bc_contains(g->code, BC_LOOP);
    bc_gpu_old_code old = bc_gpu_take_code(g);
    s.insts = old.at;
    if (polls) start_polling(&s);
    if (s.teams.tail) {
        g->has_guards = true;
        s.state = bc_variable(&s.b, bc_u32(&s.b, ACTIVE));
        emit_statements(&s, 0, s.teams.tail, (level){.team = g->team, .loop_end = old.count});
    }
    if (s.teams.tail && s.teams.tail < old.count) {
        bc_if(&s.b, bc_op_int(&s.b, BC_NE, s.state, ACTIVE));
        emit_exit(&s, RETURNS);
        end(&s);
    }
    emit_alone(&s, s.teams.tail, old.count, RETURNS);
    bc_arena_free(scratch);
}
