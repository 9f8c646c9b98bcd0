/* For lanes in lock step. A variable that outlives a loop from which lanes break one by one would have to be
 * assigned under a mask on every trip, and could never be uniform. Instead each `break` copies it, which
 * costs only when some lane leaves.
 *
 *     loop                     loop
 *         k = add k, 1             k = add k, 1
 *         break if done   =>       if done
 *     end                              copy = k; break
 *     store y[i], k                end
 *                              end
 *                              store y[i], copy
 */
#include "bytecode/analysis/flow.h"
#include "bytecode/passes/passes.h"

/* Past this many copies for one loop, the masks are cheaper. */
enum { MOST_COPIES = 48 };

typedef struct capture {
    bc_ref variable, copy;
} capture;

typedef struct loop {
    uint32_t breaks;
    BC_LIST(capture) captures;
} loop;

typedef struct capturer {
    const uint32_t *partners;
    loop *loops; /* for each instruction */
    uint32_t next;
} capturer;

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    capturer *c = context;
    const loop *l = &c->loops[c->partners[c->next++]];
    if ((inst->op != BC_BREAK && inst->op != BC_END) || !l->captures.count) return false;
    if (l->breaks * (uint64_t)l->captures.count > MOST_COPIES) return false;
    if (inst->op == BC_END) {
        bc_end(b);
        BC_EACH (const capture, each, l->captures) bc_assign(b, each->variable, each->copy);
        return true;
    }
    if (inst->src_count) bc_if(b, inst->src[0]);
    BC_EACH (const capture, each, l->captures) bc_assign(b, each->copy, each->variable);
    bc_break(b, BC_NONE);
    if (inst->src_count) bc_end(b);
    return true;
}

/* The members that are read afterwards, and assigned outside any inner construct: on every trip. */
static bool *find_busy_members(const bc_flow *flow, const bool *live) {
    bool *busy = BC_NEW(flow->arena, bool, flow->members.count);
    for (uint32_t i = 0; i < flow->code->insts.count; i++)
        for (unsigned k = 0; k < flow->code->insts.at[i].dst_count; k++)
            busy[flow->scopes[flow->offsets[i] + k]] = true;
    for (uint32_t m = 1; m < flow->members.count; m++) busy[m] &= live[flow->members.at[m].merges[0]];
    return busy;
}

void bc_capture_exits(bc_code *code, const bool *diverges) {
    bc_arena *scratch = bc_arena_child(code->arena);
    const bc_flow *flow = bc_build_flow(scratch, code);
    const bool *busy = find_busy_members(flow, bc_find_live(flow));
    capturer c = {.partners = flow->partners, .loops = BC_NEW(scratch, loop, code->insts.count)};
    for (uint32_t i = 0; i < code->insts.count; i++)
        c.loops[c.partners[i]].breaks += code->insts.at[i].op == BC_BREAK;
    bool any = false;
    for (uint32_t m = 1; m < flow->members.count; m++) {
        const bc_member *member = &flow->members.at[m];
        uint32_t start = flow->nodes.at[member->merges[0]].inst;
        if (!busy[m] || code->insts.at[start].op != BC_LOOP || !diverges[start]) continue;
        bc_ref copy = bc_add_register(code, bc_type_of(code, member->value), NULL);
        BC_PUSH(scratch, c.loops[start].captures, (capture){member->value, copy});
        any = true;
    }
    if (any) bc_rewrite(code, rewrite, &c);
    if (any) bc_split_registers(code);
    bc_arena_free(scratch);
}
