/* What a thread does to memory as it leaves a loop is moved behind the loop. Lanes then do it together, and a
 * driver that goes through untaken arms does so once, not on every trip.
 *
 *     loop                         loop
 *         if done                      if done
 *             store y[i], v   =>           taken = 1; copy = v
 *             break                        break
 *         end                          end
 *         ...                          ...
 *     end                          end
 *                                  if taken == 1: store y[i], copy
 */
#include "bytecode/gpu/teams.h"

typedef struct sinker {
    bc_gpu_lowering *g;
    bc_builder b;
    const bc_inst *insts;
    const uint32_t *partners, *assignments;
    const bc_gpu_mentions *mentions;
    bc_ref *copies; /* for each register: what carries it out of the current loop, plus one */
} sinker;

/* Only innermost loops, without team work. One with an atomic's result may be waiting for what another lane
 * does as it leaves. */
static bool is_plain_loop(const sinker *s, uint32_t start) {
    if (s->insts[start].op != BC_LOOP) return false;
    for (const bc_inst *inst = &s->insts[start + 1]; inst < &s->insts[s->partners[start]]; inst++)
        if (inst->op == BC_LOOP || bc_op_is(inst->op, BC_IS_WARP | BC_IS_BLOCK) ||
            (bc_op_is(inst->op, BC_IS_ATOMIC) && inst->dst_count))
            return false;
    return true;
}

static bool needs_copy(const sinker *s, bc_ref ref, uint32_t start, uint32_t arm) {
    return s->assignments[ref] > start && s->assignments[ref] < arm;
}

static bool can_leave(const sinker *s, bc_ref ref, uint32_t start, uint32_t arm) {
    bc_gpu_mentions life = s->mentions[ref];
    return s->assignments[ref] == BC_NEVER_ASSIGNED || life.first < start || needs_copy(s, ref, start, arm) ||
           (life.first > arm && life.last < s->partners[arm]);
}

static bool is_worth_sinking(const sinker *s, uint32_t start, uint32_t arm) {
    if (s->insts[arm].op != BC_IF) return false;
    const bc_inst *jump = &s->insts[s->partners[arm] - 1];
    if (jump[1].op != BC_END || (jump->op != BC_BREAK && jump->op != BC_RETURN) || jump->src_count)
        return false;
    bool touches_memory = false;
    for (const bc_inst *inst = &s->insts[arm + 1]; inst < jump; inst++) {
        if (inst->op == BC_BREAK || inst->op == BC_CONTINUE) return false;
        touches_memory |= bc_op_is(inst->op, BC_IS_ACCESS) || inst->op == BC_PRINT;
        for (unsigned k = 0; k < inst->src_count; k++)
            if (!can_leave(s, inst->src[k], start, arm)) return false;
        for (unsigned k = 0; k < inst->dst_count; k++)
            if (!can_leave(s, inst->dst[k], start, arm)) return false;
    }
    return touches_memory;
}

/* The first such arm at or after the statement `from`, or else the loop's END. */
static uint32_t find_arm(const sinker *s, uint32_t start, uint32_t from) {
    while (from < s->partners[start] && !is_worth_sinking(s, start, from))
        from = bc_gpu_statement_end(s->insts, s->partners, from);
    return from;
}

static uint32_t next_arm(const sinker *s, uint32_t start, uint32_t arm) {
    return find_arm(s, start, s->partners[arm] + 1);
}

typedef enum phase { DECLARE, FILL, USE } phase;

static void handle_copies(sinker *s, uint32_t start, uint32_t arm, phase when) {
    for (const bc_inst *inst = &s->insts[arm + 1]; inst < &s->insts[s->partners[arm]]; inst++)
        for (bc_ref *ref = inst->src; ref < inst->src + inst->src_count; ref++) {
            if (!needs_copy(s, *ref, start, arm)) continue;
            bc_ref *copy = &s->copies[*ref];
            if (when == DECLARE && !*copy) *copy = bc_variable(&s->b, bc_like(&s->b, *ref, 0)) + 1;
            if (when == FILL) bc_assign(&s->b, *copy - 1, *ref);
            if (when == USE) *ref = *copy - 1;
        }
}

static void sink_arms(sinker *s, uint32_t start, uint32_t first_arm) {
    bc_builder *b = &s->b;
    uint32_t end = s->partners[start], kept = start;
    b->loc = s->insts[start].loc;
    bc_ref taken = bc_variable(b, bc_u32(b, 0));
    for (uint32_t arm = first_arm; arm < end; arm = next_arm(s, start, arm))
        handle_copies(s, start, arm, DECLARE);
    for (uint32_t arm = first_arm; arm < end; arm = next_arm(s, start, arm)) {
        bc_gpu_keep(s->g, &s->insts[kept], arm + 1 - kept);
        handle_copies(s, start, arm, FILL);
        bc_assign(b, taken, bc_u32(b, arm));
        bc_break(b, BC_NONE);
        kept = s->partners[arm];
    }
    bc_gpu_keep(s->g, &s->insts[kept], end + 1 - kept);
    for (uint32_t arm = first_arm; arm < end; arm = next_arm(s, start, arm)) {
        uint32_t jump = s->partners[arm] - 1;
        handle_copies(s, start, arm, USE);
        bc_if(b, bc_op_int(b, BC_EQ, taken, arm));
        bc_gpu_keep(s->g, &s->insts[arm + 1], jump - arm - (s->insts[jump].op == BC_BREAK));
        bc_end(b);
    }
}

void bc_gpu_sink_exits(bc_gpu_lowering *g) {
    if (!g->target->pays_for_untaken_arms || !bc_contains(g->code, BC_LOOP)) return;
    bc_arena *scratch = bc_arena_child(g->arena);
    sinker s = {.g = g,
                .b = bc_gpu_builder(g),
                .partners = bc_partners(scratch, g->code),
                .assignments = bc_find_assignments(scratch, g->code),
                .mentions = bc_gpu_find_mentions(scratch, g->code),
                .copies = BC_NEW(scratch, bc_ref, g->code->values.count)};
    bc_gpu_old_code old = bc_gpu_take_code(g);
    s.insts = old.at;
    for (uint32_t i = 0; i < old.count; i++) {
        uint32_t arm = is_plain_loop(&s, i) ? find_arm(&s, i, i + 1) : BC_NONE;
        if (arm < s.partners[i]) {
            sink_arms(&s, i, arm);
            i = s.partners[i];
        } else {
            bc_gpu_keep(g, &old.at[i], 1);
        }
    }
    bc_arena_free(scratch);
}
