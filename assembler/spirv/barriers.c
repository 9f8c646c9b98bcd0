/* Makes a shader's barriers uniform. If that cannot be proved, the block votes on each branch that decides
 * who reaches a barrier. While it agrees, the code runs as it was written. Once it does not, each thread goes
 * on from that branch in a second, slower copy of the code: see rounds.c.
 *
 *     if c                        loop
 *         return                      any = block.any c
 *     end             becomes         if any != block.all c: waits_at = 1; break
 *     barrier                         if any: return
 *                                     barrier
 *                                     return
 *                                 end
 *                                 the rounds, from place 1 */
#include "assembler/spirv/importer.h"
#include "bytecode/marks.h"
#include "bytecode/verify/broadcasts.h"

static const bool *find_varying(const spv_importer *im, bc_flow *flow) {
    return bc_find_varying_in_block(flow, &(bc_spread_rules){.block = im->kernel->block});
}

static bool are_barriers_uniform(spv_importer *im) {
    const bc_code *code = im->b.code;
    bc_arena *arena = bc_arena_child(im->scratch);
    bc_flow *flow = bc_build_flow(arena, code);
    const bool *varies = find_varying(im, flow);
    bool are_uniform = true;
    for (uint32_t at = 0; at < code->insts.count; at++)
        are_uniform &= !bc_op_is(code->insts.at[at].op, BC_IS_BLOCK) || !varies[flow->controls[at]];
    bc_arena_free(arena);
    return are_uniform;
}

static bool has_condition(const bc_inst *inst) {
    return inst->op == BC_IF || inst->op == BC_THEN;
}

/* The IF or THEN of the next arm that has a condition; else the ELSE or END. */
static uint32_t next_arm(const bc_inst *insts, const uint32_t *partners, uint32_t at) {
    return partners[at] + (insts[partners[at]].op == BC_ELSE_IF);
}

/* For each position, how many instructions before it the whole block must reach together: barriers, returns,
 * and the jumps of a loop that holds either. */
static uint32_t *count_meetings(const bc_flow *flow) {
    const bc_code *code = flow->code;
    uint32_t *stops = BC_NEW(flow->arena, uint32_t, code->insts.count + 1);
    uint32_t *meetings = BC_NEW(flow->arena, uint32_t, code->insts.count + 1);
    for (uint32_t at = 0; at < code->insts.count; at++)
        stops[at + 1] =
            stops[at] + (code->insts.at[at].op == BC_BARRIER || code->insts.at[at].op == BC_RETURN);
    for (uint32_t at = 0; at < code->insts.count; at++) {
        bool jumps = code->insts.at[at].op == BC_BREAK || code->insts.at[at].op == BC_CONTINUE;
        uint32_t first = jumps ? flow->partners[at] : at, end = jumps ? flow->partners[first] : at + 1;
        meetings[at + 1] = meetings[at] + (stops[first] < stops[end]);
    }
    return meetings;
}

/* Puts a NOP before each `if` that needs a vote. Returns, for each position in the new code, whether a
 * condition there is voted on. */
static bool *mark_votes(spv_importer *im) {
    bc_code *code = im->b.code;
    bc_arena *arena = bc_arena_child(im->scratch);
    uint32_t count = code->insts.count;
    const bc_inst *insts = bc_duplicate(arena, code->insts.at, count, sizeof *insts);
    bc_flow *flow = bc_build_flow(arena, code);
    const bool *varies = find_varying(im, flow);
    const uint32_t *meetings = count_meetings(flow);
    bool *needs_vote = BC_NEW(arena, bool, count), *needs_mark = BC_NEW(arena, bool, count);
    for (uint32_t at = 0; at < count; at++) {
        uint32_t end = at;
        while (insts[at].op == BC_IF && insts[end].op != BC_END) end = next_arm(insts, flow->partners, end);
        if (meetings[at] == meetings[end]) continue;
        for (uint32_t arm = at; has_condition(&insts[arm]); arm = next_arm(insts, flow->partners, arm)) {
            needs_vote[arm] = varies[bc_operand_node(flow, arm, 0)];
            needs_mark[at] |= needs_vote[arm];
        }
    }
    bool *is_voted = BC_NEW(im->scratch, bool, 2 * (size_t)count);
    code->insts.count = 0;
    for (uint32_t at = 0; at < count; at++) {
        if (needs_mark[at]) bc_add_inst(code, BC_NOP, 0, 0, insts[at].loc);
        is_voted[code->insts.count] = needs_vote[at];
        BC_PUSH(code->arena, code->insts, insts[at]);
    }
    bc_arena_free(arena);
    return is_voted;
}

static bc_ref implied_vote(spv_importer *im, bc_op op, bc_ref condition) {
    bc_ref result = bc_temporary(&im->b, KVM_BOOL);
    bc_emit(&im->b, op, result, condition, BC_NONE, BC_NONE)->aux = BC_IMPLIED;
    return result;
}

/* Votes on the conditions of the `if` behind a mark, and leaves if the block disagrees on one. */
static void vote(spv_importer *im, const spv_rounds *rounds, const bool *is_voted, uint32_t mark,
                 bc_ref *agreed) {
    bc_ref agrees = BC_NONE;
    for (uint32_t arm = mark + 1; has_condition(&rounds->insts[arm]);
         arm = next_arm(rounds->insts, rounds->partners, arm)) {
        bc_ref condition = agreed[arm] = rounds->insts[arm].src[0];
        if (!is_voted[arm]) continue;
        agreed[arm] = implied_vote(im, BC_BLOCK_ANY, condition);
        bc_ref all = implied_vote(im, BC_BLOCK_ALL, condition);
        agrees = spv_both(im, agrees, spv_op2(im, BC_EQ, agreed[arm], all));
    }
    bc_if(&im->b, spv_op1(im, BC_NOT, agrees));
    bc_assign(&im->b, rounds->waits_at, spv_u32(im, rounds->places_before[mark + 1]));
    bc_break(&im->b, BC_NONE);
    bc_end(&im->b);
}

static void run_while_agreed(spv_importer *im, const spv_rounds *rounds, const bool *is_voted) {
    bc_ref *agreed = BC_NEW(im->scratch, bc_ref, rounds->count);
    uint32_t last_mark = 0;
    bc_loop(&im->b);
    for (uint32_t at = im->prologue.count; at < rounds->count; at++) {
        const bc_inst *inst = &rounds->insts[at];
        im->b.loc = inst->loc;
        if (inst->op == BC_NOP) {
            vote(im, rounds, is_voted, last_mark = at, agreed);
            continue;
        }
        bc_inst *copy = bc_add_copy(im->b.code, inst);
        if (is_voted[at]) copy->src[0] = agreed[at];
        uint32_t start = rounds->partners[at];
        if (inst->op == BC_END && rounds->insts[start].op == BC_LOOP && start < last_mark)
            bc_break(&im->b, spv_op_int(im, BC_NE, rounds->waits_at, 0));
    }
    bc_emit(&im->b, BC_RETURN, BC_NONE, BC_NONE, BC_NONE, BC_NONE);
    bc_end(&im->b);
}

static void check_barriers(spv_importer *im) {
    bc_code *code = im->b.code;
    const bool *is_voted = mark_votes(im);
    spv_rounds rounds = {.insts =
                             bc_duplicate(im->scratch, code->insts.at, code->insts.count, sizeof(bc_inst)),
                         .count = code->insts.count,
                         .partners = bc_partners(im->scratch, code),
                         .places_before = BC_NEW(im->scratch, uint32_t, code->insts.count + 1)};
    for (uint32_t at = 0; at < rounds.count; at++)
        rounds.places_before[at + 1] =
            rounds.places_before[at] + (rounds.insts[at].op == BC_BARRIER || rounds.insts[at].op == BC_NOP);
    code->insts.count = im->prologue.count;
    im->b.loc = im->kernel->loc;
    rounds.waits_at = bc_variable(&im->b, spv_u32(im, 0));
    run_while_agreed(im, &rounds, is_voted);
    spv_run_in_rounds(im, &rounds);
    spv_check_nesting(im);
}

static void add_broadcasts(spv_importer *im) {
    spv_zero_unassigned(im);
    bc_add_shader_broadcasts(im->b.code, im->kernel->block);
}

void spv_make_barriers_uniform(spv_importer *im) {
    bc_code *code = im->b.code;
    uint32_t count = code->insts.count;
    const bc_inst *written = bc_duplicate(im->scratch, code->insts.at, count, sizeof *written);
    add_broadcasts(im);
    if (are_barriers_uniform(im)) return;
    code->insts.count = 0;
    for (uint32_t at = 0; at < count; at++) BC_PUSH(code->arena, code->insts, written[at]);
    check_barriers(im);
    add_broadcasts(im);
}
