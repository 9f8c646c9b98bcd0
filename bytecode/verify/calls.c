/* Checks what depends on the call graph: recursion, what kernels and host functions may each do, and a
 * kernel's size once its calls are written out. */
#include "bytecode/verify/checker.h"

#include <inttypes.h>

uint32_t *bc_order_by_calls(bc_checker *c) {
    enum { UNSEEN, OPEN, DONE };
    uint32_t count = c->module->functions.count, done = 0, depth = 0;
    uint32_t *order = BC_NEW(c->scratch, uint32_t, count);
    uint8_t *states = BC_NEW(c->scratch, uint8_t, count);
    bc_site *path = BC_NEW(c->scratch, bc_site, count);
    for (uint32_t root = 0; root < count; root++) {
        if (states[root] == UNSEEN) path[depth++] = (bc_site){root, 0};
        while (depth) {
            c->at = path[depth - 1];
            path[depth - 1].inst++;
            bc_code *code = &bc_checked_function(c)->code;
            states[c->at.function] = OPEN;
            if (c->at.inst == code->insts.count) {
                states[c->at.function] = DONE;
                order[done++] = path[--depth].function;
                continue;
            }
            bc_inst *inst = &code->insts.at[c->at.inst];
            if (inst->op != BC_CALL || states[inst->aux] == DONE) continue;
            if (states[inst->aux] == UNSEEN) {
                path[depth++] = (bc_site){inst->aux, 0};
                continue;
            }
            bc_reject(c, BC_NONE, "this call of '%s' is recursive, and there is no recursion",
                      c->module->functions.at[inst->aux].name);
            bc_advise(c, "use a loop, with a local array as its stack");
            inst->op = BC_FAULTY;
        }
    }
    return order;
}

/* Far past every limit, and far from overflow. */
static uint64_t capped(uint64_t number) {
    return number < UINT64_C(1) << 62 ? number : UINT64_C(1) << 62;
}

static uint64_t array_bytes(const bc_code *code, const bc_inst *inst) {
    uint64_t bytes = bc_element_size(bc_type_of(code, inst->dst[0]));
    for (unsigned d = 0; d < inst->src_count; d++)
        if (__builtin_mul_overflow(bytes, code->values.at[inst->src[d]].bits, &bytes))
            bytes = capped(UINT64_MAX);
    return capped(bytes);
}

static bc_ref builtin_operand(const bc_code *code, const bc_inst *inst) {
    for (unsigned k = 0; k < inst->src_count; k++)
        if (code->values.at[inst->src[k]].kind == BC_BUILTIN) return inst->src[k];
    return BC_NONE;
}

static bool is_for_host(const bc_checker *c, const bc_code *code, const bc_inst *inst) {
    if (inst->op == BC_CALL && c->module->functions.at[inst->aux].kind == KVM_HOST) return true;
    for (unsigned k = 0; (inst->op == BC_COPY || inst->op == BC_RETURN) && k < inst->src_count; k++)
        if (bc_type_of(code, inst->src[k]).rank) return true;
    return bc_op_is(inst->op, BC_IS_HOST);
}

/* What the instruction at `site` does that its context may forbid. */
static const char *deed_at(const bc_checker *c, bc_site site, bool for_host) {
    const bc_code *code = &c->module->functions.at[site.function].code;
    const bc_inst *inst = &code->insts.at[site.inst];
    bc_ref builtin = builtin_operand(code, inst);
    if (!for_host && builtin != BC_NONE)
        return bc_sprintf(c->scratch, "use '%s'", bc_value_name(code, builtin).text);
    if (inst->op == BC_CALL) return "call a host function";
    if (inst->op == BC_COPY) return "assign an array";
    if (inst->op == BC_RETURN) return "return an array";
    return bc_sprintf(c->scratch, "use '%s'",
                      bc_op_is(inst->op, BC_IS_LAUNCH) ? "launch" : bc_ops[inst->op].mnemonic);
}

static void need(bc_checker *c, const bc_inst *inst, bc_site deed, bool for_host) {
    const bc_function *function = bc_checked_function(c);
    bc_summary *summary = &c->summaries[c->at.function];
    if (deed.function == BC_NONE || c->error_count >= BC_MAX_FAULTS) return;
    if (function->kind == KVM_FUNC) *(for_host ? &summary->needs_host : &summary->needs_thread) = deed;
    if (function->kind != (for_host ? KVM_KERNEL : KVM_HOST)) return;
    const char *kind = bc_function_kind_name(function->kind), *owner = for_host ? "host function" : "kernel";
    if (deed.function == c->at.function) {
        bc_reject(c, for_host ? BC_NONE : builtin_operand(&function->code, inst),
                  "a %s cannot %s; only a %s can", kind, deed_at(c, deed, for_host), owner);
        return;
    }
    bc_reject(c, BC_NONE, "a %s cannot call '%s'", kind, c->module->functions.at[inst->aux].name);
    bc_note(c, deed, BC_NONE, "only a %s can %s", owner, deed_at(c, deed, for_host));
}

static void check_context(bc_checker *c, const bc_code *code, const bc_inst *inst) {
    if (inst->op == BC_FAULTY) return;
    if (is_for_host(c, code, inst)) need(c, inst, c->at, true);
    if (bc_op_is(inst->op, BC_IS_THREAD) || builtin_operand(code, inst) != BC_NONE)
        need(c, inst, c->at, false);
    if (inst->op != BC_CALL) return;
    need(c, inst, c->summaries[inst->aux].needs_host, true);
    need(c, inst, c->summaries[inst->aux].needs_thread, false);
}

/* A func that returns early is written out as one more level. */
static bool returns_early(const bc_function *function, uint32_t i) {
    const bc_inst *inst = &function->code.insts.at[i];
    return function->kind == KVM_FUNC && inst->op == BC_RETURN &&
           (i + 1 < function->code.insts.count || inst->src_count > function->results.count);
}

static void add_callee(bc_facts *facts, const bc_facts *callee, uint32_t depth) {
    facts->inst_count = capped(facts->inst_count + callee->inst_count);
    facts->math_count = capped(facts->math_count + callee->math_count);
    facts->shared_bytes = capped(facts->shared_bytes + callee->shared_bytes);
    facts->local_bytes = capped(facts->local_bytes + callee->local_bytes);
    if (depth + callee->nesting > facts->nesting) facts->nesting = depth + callee->nesting;
    facts->features |= callee->features;
    facts->needs_whole_blocks |= callee->needs_whole_blocks;
    facts->uses_warps |= callee->uses_warps;
    facts->prints |= callee->prints;
}

static void note_array_owner(bc_checker *c, uint32_t callee) {
    const bc_facts *facts = &c->module->functions.at[callee].facts;
    if ((!facts->shared_bytes && !facts->local_bytes) || c->summaries[callee].listed_by == c->at.function + 1)
        return;
    c->summaries[callee].listed_by = c->at.function + 1;
    BC_PUSH(c->scratch, c->summaries[c->at.function].array_owners, callee);
}

static void gather_facts(bc_checker *c, bc_function *function) {
    const bc_code *code = &function->code;
    bc_summary *summary = &c->summaries[c->at.function];
    bc_facts facts = {.inst_count = code->insts.count};
    uint32_t depth = 0;
    bool early_return = false;
    BC_EACH (const bc_value, value, code->values)
        if (bc_is_64(value->type.scalar))
            facts.features |= value->type.scalar == KVM_F64 ? KVM_FEATURE_F64 : KVM_FEATURE_INT64;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        bc_op op = inst->op;
        depth += (op == BC_IF || op == BC_LOOP || op == BC_FOR) - (op == BC_END && depth);
        if (depth > facts.nesting) facts.nesting = depth;
        if (op == BC_CALL) add_callee(&facts, &c->module->functions.at[inst->aux].facts, depth);
        if (op == BC_CALL) note_array_owner(c, inst->aux);
        if (bc_op_is(op, BC_IS_MATH)) facts.math_count += bc_type_of(code, inst->dst[0]).components;
        if (op == BC_SHARED)
            summary->own_shared_bytes = capped(summary->own_shared_bytes + array_bytes(code, inst));
        if (op == BC_LOCAL)
            summary->own_local_bytes = capped(summary->own_local_bytes + array_bytes(code, inst));
        if (bc_op_is(op, BC_IS_ATOMIC) && bc_is_64(bc_scalar_of(code, inst->src[0])))
            facts.features |= KVM_FEATURE_ATOMIC64;
        facts.needs_whole_blocks |=
            bc_op_is(op, BC_IS_BLOCK) || (op == BC_SHARED && function->kind == KVM_FUNC);
        facts.uses_warps |= bc_op_is(op, BC_IS_WARP);
        facts.prints |= op == BC_PRINT;
        early_return |= returns_early(function, i);
    }
    facts.nesting += early_return;
    facts.shared_bytes = capped(facts.shared_bytes + summary->own_shared_bytes);
    facts.local_bytes = capped(facts.local_bytes + summary->own_local_bytes);
    function->facts = facts;
}

/* A func's arrays exist once however often it is called, so a kernel counts each func once. */
static void count_memory_once(bc_checker *c, bc_facts *facts) {
    bc_arena *scratch = bc_arena_child(c->scratch);
    BC_LIST(uint32_t) pending = {0};
    BC_PUSH(scratch, pending, c->at.function);
    facts->shared_bytes = facts->local_bytes = 0;
    while (pending.count) {
        uint32_t f = pending.at[--pending.count];
        facts->shared_bytes = capped(facts->shared_bytes + c->summaries[f].own_shared_bytes);
        facts->local_bytes = capped(facts->local_bytes + c->summaries[f].own_local_bytes);
        BC_EACH (const uint32_t, callee, c->summaries[f].array_owners) {
            if (c->summaries[*callee].visited_by != c->at.function + 1) BC_PUSH(scratch, pending, *callee);
            c->summaries[*callee].visited_by = c->at.function + 1;
        }
        c->owners_visited += c->summaries[f].array_owners.count;
    }
    bc_arena_free(scratch);
}

static void check_limit(bc_checker *c, uint64_t amount, const char *unit, uint64_t limit,
                        const char *limit_text) {
    if (amount <= limit) return;
    bc_reject(c, BC_NONE, "with its calls written out, '%s' has %s%" PRIu64 " %s, past the limit of %s",
              bc_checked_function(c)->name, amount == capped(UINT64_MAX) ? "over " : "", amount, unit,
              limit_text);
}

void bc_check_context_and_limits(bc_checker *c) {
    bc_function *function = bc_checked_function(c);
    bc_facts *facts = &function->facts;
    for (c->at.inst = 0; c->at.inst < function->code.insts.count; c->at.inst++)
        check_context(c, &function->code, &function->code.insts.at[c->at.inst]);
    c->at.inst = BC_NONE;
    gather_facts(c, function);
    if (function->kind != KVM_KERNEL) return;
    /* Past this, a module's kernels times their funcs would be quadratic; the sum over calls is still safe.
     */
    enum { MOST_OWNERS_VISITED = 1 << 26 };
    if (c->owners_visited < MOST_OWNERS_VISITED) count_memory_once(c, facts);
    check_limit(c, facts->inst_count, "instructions", BC_MAX_KERNEL_INSTS, "1,000,000");
    if (facts->inst_count <= BC_MAX_KERNEL_INSTS)
        check_limit(c, facts->math_count, "uses of math functions", BC_MAX_KERNEL_MATH, "50,000");
    if (!c->summaries[c->at.function].bad_flow)
        check_limit(c, facts->nesting, "levels of nesting", BC_MAX_NESTING, "48");
    check_limit(c, facts->shared_bytes, "bytes of shared memory", BC_MAX_SHARED_BYTES, "48 KiB");
    check_limit(c, facts->local_bytes, "bytes of local memory", BC_MAX_LOCAL_BYTES, "256 KiB");
}
