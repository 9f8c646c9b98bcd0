/* Decides the bounds checks of a run of statements with one branch in front of it. A GPU's compiler moves no
 * load across a branch, so with a branch for each check the loads would wait for memory one by one.
 *
 *     check i < len x                if i >= len x or j >= len x
 *     a = load x[i]                      the run as it was, up to its last check
 *     store y[0], a           =>     end
 *     check j < len x                a = load x[i]
 *     b = load x[j]                  store y[0], a
 *                                    b = load x[j]
 *
 * A thread that enters the `if` is sure to trap in it, after the same work and with the same values.
 *
 * An index must be computed in front of the run. In the first *stage* that takes only arithmetic. The second
 * also repeats loads of `in` arrays whose checks the first has decided, as for x[columns[k]]. The pass
 * repeats all that it can; `sweep` drops what no test needs, and `simplify` reuses the rest. */
#include "bytecode/analysis/loops.h"
#include "bytecode/gpu/teams.h"

enum { LONGEST_RUN = 512, LONGEST_RETRY = 24, MOST_GROWTH = 16384 };

typedef enum stage { FROM_ARITHMETIC, FROM_LOADS, TOO_LATE } stage;

/* What the current walk of a run knows of a register that the run has assigned. */
typedef struct known {
    uint32_t walk;
    stage stage;
    bc_ref copy; /* what holds it in front of the run, or in the `if` */
    bc_ref base; /* it is this plus `offset` */
    uint32_t offset;
    bool is_invariant; /* in the loop around the run */
} known;

/* The checks of base + c < length, for each c from `least` to `most`. The two ends decide them all, since a
 * length that is compared as a u32 is below 2^31. */
typedef struct interval {
    known least, most, length;
} interval;

typedef struct merger {
    bc_gpu_lowering *g;
    bc_builder b;
    const bc_inst *insts;
    const uint32_t *partners, *assignments;
    bc_loops loops;
    const bc_loop_facts *loop; /* around the run, or NULL */
    known *values;
    uint32_t walk;
    bc_map sums; /* from a walk and two bases to the base of their sum, plus one */
    bc_arena *scratch;
    uint8_t *stages; /* for each instruction: when its result, or whether it fails, can be known */
    bc_ref fails[2]; /* the test so far, or BC_NONE: the part that varies, and the invariant one */
} merger;

static uint32_t end_of(const merger *m, uint32_t at) {
    return bc_gpu_statement_end(m->insts, m->partners, at);
}

static known known_of(const merger *m, bc_ref ref) {
    if (m->values[ref].walk == m->walk) return m->values[ref];
    known k = {.copy = ref, .base = ref, .is_invariant = m->loop && bc_is_invariant(&m->loops, m->loop, ref)};
    const bc_inst *sum = m->assignments[ref] < BC_ASSIGNED_OFTEN ? &m->insts[m->assignments[ref]] : NULL;
    if (sum && sum->op == BC_ADD && bc_is_constant(m->b.code, sum->src[1]) &&
        m->assignments[sum->src[0]] != BC_ASSIGNED_OFTEN) {
        k.base = sum->src[0];
        k.offset = (uint32_t)m->b.code->values.at[sum->src[1]].bits;
    }
    return k;
}

static void set_known(merger *m, bc_ref ref, known k) {
    k.walk = m->walk;
    m->values[ref] = k;
}

/* ---- Finding a run ---- */

/* It has no jump, nothing that threads do together, and no loop but an atomic's retries. */
static bool can_join_run(const merger *m, uint32_t first) {
    uint32_t end = end_of(m, first), loop_end = first;
    if (m->insts[first].op == BC_END || m->insts[first].op == BC_ELSE) return false;
    for (uint32_t at = first; at < end; at++) {
        const bc_inst *inst = &m->insts[at];
        if (inst->op == BC_LOOP) loop_end = m->partners[at];
        if (inst->op == BC_LOOP && (!(inst->aux & BC_GPU_RETRIES) || loop_end - at > LONGEST_RETRY))
            return false;
        if ((bc_gpu_is_jump(inst->op) && (at >= loop_end || inst->op == BC_RETURN)) ||
            inst->op == BC_ASSERT || bc_op_is(inst->op, BC_IS_WARP | BC_IS_BLOCK))
            return false;
    }
    return true;
}

static void forget_results(merger *m, uint32_t first, uint32_t end) {
    for (const bc_inst *inst = &m->insts[first]; inst < &m->insts[end]; inst++)
        for (unsigned k = 0; k < inst->dst_count; k++) set_known(m, inst->dst[k], (known){.stage = TOO_LATE});
}

static stage latest_operand(const merger *m, const bc_inst *inst, unsigned count, stage latest) {
    for (unsigned k = 0; k < count; k++)
        if (latest < known_of(m, inst->src[k]).stage) latest = known_of(m, inst->src[k]).stage;
    return latest;
}

/* `reached` is when it is known whether a thread gets here. */
static stage stage_of(const merger *m, const bc_inst *inst, stage reached, bool is_in_arm) {
    const bc_code *code = m->b.code;
    if (inst->op == BC_CHECK_INDEX) return latest_operand(m, inst, 2, reached);
    if (inst->op == BC_IF) return latest_operand(m, inst, 1, reached);
    if (inst->dst_count != 1) return TOO_LATE;
    stage operands = latest_operand(m, inst, inst->src_count, FROM_ARITHMETIC);
    if (inst->op == BC_LOAD && bc_type_of(code, inst->src[0]).access == KVM_IN)
        return operands == FROM_ARITHMETIC && !is_in_arm ? FROM_LOADS : TOO_LATE;
    /* An integer division must stay behind its check. */
    bool divides = (inst->op == BC_DIV || inst->op == BC_REM || inst->op == BC_MOD) &&
                   bc_is_int(bc_scalar_of(code, inst->dst[0]));
    return bc_op_is(inst->op, BC_IS_PURE) && !divides ? operands : TOO_LATE;
}

static void find_stages(merger *m, uint32_t first, uint32_t end, stage reached, bool is_in_arm) {
    for (uint32_t at = first; at < end; at = end_of(m, at)) {
        const bc_inst *inst = &m->insts[at];
        stage when = stage_of(m, inst, reached, is_in_arm);
        m->stages[at] = (uint8_t)when;
        for (uint32_t arm = at; inst->op == BC_IF && m->insts[arm].op != BC_END; arm = m->partners[arm]) {
            find_stages(m, arm + 1, m->partners[arm], when, true);
            forget_results(m, arm + 1, m->partners[arm]);
        }
        if (inst->op == BC_LOOP) memset(&m->stages[at], TOO_LATE, end_of(m, at) - at);
        forget_results(m, at, end_of(m, at));
        if (inst->dst_count == 1) set_known(m, inst->dst[0], (known){.stage = when});
    }
}

static uint32_t count_checks(const merger *m, uint32_t first, uint32_t end, stage when) {
    uint32_t count = 0;
    for (uint32_t at = first; at < end; at++)
        count += m->insts[at].op == BC_CHECK_INDEX && m->stages[at] == when;
    return count;
}

/* A check that comes too late for this run may start the next. */
static uint32_t find_run(merger *m, uint32_t first, uint32_t count) {
    uint32_t at = first;
    for (m->walk++; at < count && end_of(m, at) - first <= LONGEST_RUN && can_join_run(m, at);
         at = end_of(m, at)) {
        find_stages(m, at, end_of(m, at), FROM_ARITHMETIC, false);
        if (m->insts[at].op == BC_CHECK_INDEX && m->stages[at] == TOO_LATE) break;
    }
    return at;
}

/* ---- The test ---- */

/* Of an integer. `result` starts as its own base. */
static void find_base(merger *m, const bc_inst *inst, known *result) {
    const bc_code *code = m->b.code;
    if (inst->op != BC_ADD && inst->op != BC_SUB && !bc_keeps_bits(code, inst)) return;
    known x = known_of(m, inst->src[0]),
          y = inst->src_count > 1 ? known_of(m, inst->src[1]) : (known){.base = BC_NONE};
    if (y.base != BC_NONE && bc_is_constant(code, y.base))
        y = (known){.base = BC_NONE, .offset = y.offset + (uint32_t)code->values.at[y.base].bits};
    result->offset = x.offset + (inst->op == BC_SUB ? -y.offset : y.offset);
    if (y.base == BC_NONE) {
        result->base = x.base;
        return;
    }
    bool swaps = inst->op == BC_ADD && y.base < x.base;
    const uint32_t key[] = {m->walk, inst->op, swaps ? y.base : x.base, swaps ? x.base : y.base};
    uint32_t *name = bc_map_slot(m->scratch, &m->sums, key, sizeof key);
    /* Only a name: no instruction computes the sum without its offset. */
    if (!*name) *name = bc_temporary(&m->b, KVM_U32) + 1;
    result->base = *name - 1;
}

static void repeat(merger *m, const bc_inst *inst) {
    bc_code *code = m->b.code;
    known result = {.copy = bc_temporary(&m->b, bc_scalar_of(code, inst->dst[0])),
                    .is_invariant = inst->op != BC_LOAD};
    bc_inst *copy = bc_add_copy(code, inst);
    copy->dst[0] = result.base = result.copy;
    for (unsigned k = 0; k < inst->src_count; k++) {
        copy->src[k] = known_of(m, inst->src[k]).copy;
        result.is_invariant &= known_of(m, inst->src[k]).is_invariant;
    }
    if (bc_is_int(bc_scalar_of(code, inst->dst[0]))) find_base(m, inst, &result);
    set_known(m, inst->dst[0], result);
}

/* `reached` is BC_NONE for a check that every thread makes. */
static void add_to_test(merger *m, known index, known length, bc_ref reached) {
    bc_ref fails = bc_op2(&m->b, BC_LE, length.copy, index.copy);
    if (reached != BC_NONE) fails = bc_op2(&m->b, BC_AND, reached, fails);
    bc_ref *part = &m->fails[reached == BC_NONE && index.is_invariant && length.is_invariant];
    *part = *part == BC_NONE ? fails : bc_op2(&m->b, BC_OR, *part, fails);
}

typedef BC_LIST(interval) interval_list;

static bool is_near(known index) {
    enum { NEAR = 1 << 29 };
    return index.offset + NEAR < 2u * NEAR;
}

static void add_to_intervals(merger *m, interval_list *intervals, known index, known length) {
    bool can_join = bc_scalar_of(m->b.code, index.copy) == KVM_U32 && is_near(index);
    BC_EACH (interval, other, *intervals) {
        if (!can_join || !is_near(other->least) || other->least.base != index.base ||
            other->length.base != length.base || other->length.offset != length.offset)
            continue;
        if ((int32_t)index.offset < (int32_t)other->least.offset) other->least = index;
        if ((int32_t)index.offset > (int32_t)other->most.offset) other->most = index;
        return;
    }
    BC_PUSH(m->scratch, *intervals, (interval){index, index, length});
}

static void write_terms(merger *m, uint32_t first, uint32_t end, stage now, bc_ref reached,
                        interval_list *intervals) {
    for (uint32_t at = first; at < end; at = end_of(m, at)) {
        const bc_inst *inst = &m->insts[at];
        if (m->stages[at] > now) continue;
        if (inst->op == BC_IF) {
            bc_ref taken = known_of(m, inst->src[0]).copy;
            for (uint32_t arm = at; m->insts[arm].op != BC_END; arm = m->partners[arm]) {
                if (arm != at) taken = bc_op1(&m->b, BC_NOT, taken);
                bc_ref both = reached == BC_NONE ? taken : bc_op2(&m->b, BC_AND, reached, taken);
                write_terms(m, arm + 1, m->partners[arm], now, both, intervals);
            }
        } else if (inst->op != BC_CHECK_INDEX) {
            repeat(m, inst);
        } else if (m->stages[at] == now && reached == BC_NONE) {
            add_to_intervals(m, intervals, known_of(m, inst->src[0]), known_of(m, inst->src[1]));
        } else if (m->stages[at] == now) {
            add_to_test(m, known_of(m, inst->src[0]), known_of(m, inst->src[1]), reached);
        }
    }
}

/* Whether a thread will fail any of this stage's checks. */
static bc_ref write_test(merger *m, uint32_t first, uint32_t end, stage now) {
    interval_list intervals = {0};
    m->walk++;
    m->fails[0] = m->fails[1] = BC_NONE;
    write_terms(m, first, end, now, BC_NONE, &intervals);
    BC_EACH (const interval, checks, intervals) {
        add_to_test(m, checks->least, checks->length, BC_NONE);
        if (checks->most.offset != checks->least.offset)
            add_to_test(m, checks->most, checks->length, BC_NONE);
    }
    if (m->fails[0] == BC_NONE || m->fails[1] == BC_NONE) return m->fails[m->fails[0] == BC_NONE];
    return bc_op2(&m->b, BC_OR, m->fails[0], m->fails[1]);
}

/* ---- The way to the trap ---- */

static bool is_decided_before(const merger *m, uint32_t at, stage now) {
    return m->insts[at].op == BC_CHECK_INDEX && m->stages[at] < now;
}

/* No message shows this operand. The last check is sure to fail, and compilers gain from seeing that. Any
 * other must not look like its part of the test, or each part would be kept in a register on the usual way.
 */
static bc_ref index_to_check(merger *m, const bc_inst *check, bool is_last) {
    bc_ref index = known_of(m, check->src[is_last]).copy;
    if (is_last) return index;
    bc_ref zero = bc_op_int(&m->b, BC_SHR, bc_gpu_hidden(m->g, BC_GPU_TICKET, 0, 0), 31);
    return bc_op2(&m->b, BC_OR, index, bc_to(&m->b, bc_scalar_of(m->b.code, index), zero));
}

/* The copy has registers of its own, so the run itself finds its values as they were. */
static void write_trapping_copy(merger *m, uint32_t first, uint32_t end, stage now) {
    bc_code *code = m->b.code;
    uint32_t last = first;
    for (uint32_t at = first; at < end; at = end_of(m, at))
        if (count_checks(m, at, end_of(m, at), now)) last = at;
    end = end_of(m, last);
    m->walk++;
    for (const bc_inst *inst = &m->insts[first]; inst < &m->insts[end]; inst++)
        for (const bc_ref *ref = inst->dst; ref < inst->dst + inst->dst_count; ref++)
            if (known_of(m, *ref).copy == *ref) set_known(m, *ref, (known){.copy = bc_variable(&m->b, *ref)});
    for (uint32_t at = first; at < end; at++) {
        if (is_decided_before(m, at, now)) continue;
        const bc_inst *inst = &m->insts[at];
        bc_ref index = inst->op == BC_CHECK_INDEX ? index_to_check(m, inst, at == last) : BC_NONE;
        bc_inst *copy = bc_add_copy(code, inst);
        for (unsigned k = 0; k < copy->src_count; k++) copy->src[k] = known_of(m, copy->src[k]).copy;
        for (unsigned k = 0; k < copy->dst_count; k++) copy->dst[k] = known_of(m, copy->dst[k]).copy;
        if (index != BC_NONE) copy->src[0] = index;
    }
}

/* Whether a check of the first stage has another before it, or a load from the device's memory. */
static bool gains(const merger *m, uint32_t first, uint32_t end) {
    bool is_in_the_way = false;
    for (uint32_t at = first; at < end; at++) {
        const bc_inst *inst = &m->insts[at];
        bool is_early = is_decided_before(m, at, FROM_LOADS);
        if (is_early && is_in_the_way) return true;
        is_in_the_way |= is_early || (inst->op == BC_LOAD && bc_is_register(m->b.code, inst->src[0]));
    }
    return false;
}

static bool merge(merger *m, uint32_t first, uint32_t end) {
    /* The first that is left alone. */
    stage stages = count_checks(m, first, end, FROM_LOADS) > 1 ? TOO_LATE
                   : gains(m, first, end)                      ? FROM_LOADS
                                                               : FROM_ARITHMETIC;
    for (stage now = FROM_ARITHMETIC; now < stages; now++) {
        if (!count_checks(m, first, end, now)) continue;
        bc_if(&m->b, write_test(m, first, end, now));
        write_trapping_copy(m, first, end, now);
        bc_end(&m->b);
    }
    for (uint32_t at = first; stages && at < end; at++)
        if (!is_decided_before(m, at, stages)) bc_gpu_keep(m->g, &m->insts[at], 1);
    return stages != FROM_ARITHMETIC;
}

bool bc_gpu_merge_checks(bc_gpu_lowering *g) {
    bc_code *code = g->code;
    if (!bc_contains(code, BC_CHECK_INDEX)) return false;
    bc_arena *scratch = bc_arena_child(g->arena);
    merger m = {.g = g,
                .scratch = scratch,
                .partners = bc_partners(scratch, code),
                .assignments = bc_find_assignments(scratch, code),
                .loops = bc_find_loops(scratch, code),
                .values = BC_NEW(scratch, known, code->values.count),
                .stages = BC_NEW(scratch, uint8_t, code->insts.count)};
    bc_gpu_old_code old = bc_gpu_take_code(g);
    m.insts = old.at;
    const bc_loop_facts *around[BC_MAX_LOWERED_NESTING + 1] = {NULL};
    for (uint32_t at = 0, depth = 0, tried = 0; at < old.count;) {
        const bc_inst *inst = &old.at[at];
        m.b = (bc_builder){code, inst->loc, inst->origin};
        m.loop = around[depth];
        /* Where a run gains nothing as a whole, the arms of its `if`s may. */
        bool starts_arm = !at || inst[-1].op == BC_IF || inst[-1].op == BC_ELSE;
        if ((at >= tried || starts_arm) && code->insts.count < at + MOST_GROWTH) {
            uint32_t end = find_run(&m, at, old.count);
            if (tried < end) tried = end;
            if (merge(&m, at, end)) {
                at = end;
                continue;
            }
        }
        if (inst->op == BC_LOOP) around[++depth] = bc_loop_at(&m.loops, at);
        if (inst->op == BC_END && old.at[m.partners[at]].op == BC_LOOP && depth) depth--;
        bc_gpu_keep(g, &old.at[at++], 1);
    }
    bc_arena_free(scratch);
    if (code->insts.count == old.count) return false;
    bc_split_registers(code);
    return true;
}
